"""Users' text as a value in one of Hydra's overrides."""

import re


def quoted(text: str) -> str:
    """A value that Hydra reads as this very text."""
    reserved = text.lower() in ("null", "true", "false", "nan", "inf")
    if re.fullmatch(r"[A-Za-z_/][\w./\-]*", text, re.ASCII) and not reserved:
        return text
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # not an interpolation
    return '"' + re.sub(r'(\\*)("|$)', lambda m: 2 * m[1] + (m[2] and '\\"'), text) + '"'
