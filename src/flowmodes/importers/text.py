"""Rows of numbers in a text file: where they start, how they are separated, and their values."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from flowmodes.errors import FlowmodesError
from flowmodes.importers.names import NUMBER

HEAD_BYTES = 2**16
MAX_ROW = 2**13
MAX_BYTES = 2**32
BLANKS = r"\s+"
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_RUN = 4  # this many rows in a row end the header
_NUMBER = re.compile(r"[+\-−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[ed][+-]?\d+)?|nan|inf(?:inity)?)", re.I)
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "-1.#IND", "1.#QNAN")
_REMARK = r"#(?![A-Z]+[/!?])"  # but #DIV/0! is a spreadsheet's cell
_COMMENT = re.compile(rf"(?:^|(?<=[\r\n]))[ \t]*(?:{_REMARK}|```)[^\r\n]*".encode())
# Time = 0.5 s, AUXDATA time="0.5" and Dantec's TimeStamp:#3, 0.5 s; not a clock's 12:30.
_STATED = re.compile(
    r"(?:^|[,;#%\t\"]|AUXDATA) *([A-Za-z][\w ]{,30}?) *(?:[\[(](\w+)[\])] *)?[:=][ \t\"]*"
    rf"(?:#\d+, *)?([+-]?\d+,\d+|{NUMBER})(?: *\[?([muµ]?s|k?Hz)\]?)?(?= *(?:$|[;\t\"]|,(?!\d)))"
)


@dataclass(frozen=True)
class Line:
    offset: int
    text: str
    is_row: bool


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int
    words: tuple[int, ...] = ()  # the columns that hold text


def _utf8(raw: bytes) -> bytes:
    # Samples of one byte leave nothing to guess from: the first encoding that fits is taken.
    fits = from_bytes(raw, 1, 1, math.inf, _ENCODINGS, preemptive_behaviour=False)
    return str(fits.best()).encode()


def load(path: Path) -> bytes:
    """A text file in UTF-8. All offsets count in these bytes."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise FlowmodesError(
            f"{path} holds {size:,} bytes of text; the limit is {MAX_BYTES:,}. "
            "Write a file for each snapshot."
        )
    return _utf8(path.read_bytes())


def _is_row(text: str) -> bool:
    tokens = re.findall(r'[^;,\s"]+', text)
    numbers = sum(1 for token in tokens if _NUMBER.fullmatch(token))
    return numbers >= max(2, len(tokens) / 2) and not re.match(rf"\s*(%|{_REMARK})", text)


def head(raw: bytes, start: int = 0) -> list[Line]:
    """A text's lines, without the empty ones, up to its first few rows of numbers."""
    lines: list[Line] = []
    run = 0
    for number, match in enumerate(re.compile(rb"[^\r\n]+").finditer(raw, start)):
        text = match[0].decode()
        if match.start() - start > HEAD_BYTES and number > 32:
            break
        if not text.strip(' \t,;"'):
            continue
        lines.append(Line(match.start(), text, _is_row(text[:MAX_ROW])))
        run = run + 1 if lines[-1].is_row else 0
        if run == _RUN:
            break
    return lines


def stated(lines: Iterable[str]) -> dict[str, float]:
    """The single numbers that a header gives, each by its name and unit."""
    return {
        f"{name} [{before or after}]": float(value.replace(",", "."))
        for line in lines
        for name, before, value, after in _STATED.findall(line[:MAX_ROW])
    }


def holds_numbers(path: Path) -> bool:
    """Whether a file is a table rather than, say, a README."""
    with path.open("rb") as file:
        lines = head(_utf8(file.read(HEAD_BYTES)))
    rows = sum(line.is_row for line in lines)
    return rows >= _RUN or 0 < len(lines) <= 2 * rows or any(" @ t=" in line.text for line in lines)


def cells(text: str, separator: str) -> list[str]:
    if separator == BLANKS:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', text)]
    row = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in row]


def filled(row: list[str]) -> int:
    """The length of a row without the empty cells at its end."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index]), 0)


def _separators(row: str) -> Iterator[str]:
    if ";" in row:
        yield ";"
    elif "," in row and not re.fullmatch(r"\s*([^\s,]+(,\d\S*)?\s+)+[^\s,]+(,\d\S*)?\s*", row):
        yield ","
    else:
        if "\t" in row:
            yield "\t"
        yield BLANKS
        if "," in row:
            yield ","


def dialects(rows: list[str]) -> Iterator[tuple[Dialect, range]]:
    """The ways to split these rows, likeliest first, each with the column counts it allows."""
    for separator in _separators(rows[-1]):
        table = [cells(row, separator) for row in rows]
        lengths = [len(row) for row in table]
        width = max(lengths, key=lengths.count)
        table = [row for row in table if len(row) == width]
        words = tuple(
            index
            for index, column in enumerate(zip(*table, strict=True))
            if all(_is_word(cell) for cell in column)
        )
        yield Dialect(separator, width, words), range(max(map(filled, table)), width + 1)


def _is_word(cell: str) -> bool:
    """Text, such as a label or a date; not a number, however oddly written."""
    if cell in _MISSING or _NUMBER.fullmatch(cell):
        return False
    return not re.fullmatch(r"[+\-−(]?[\d.,'\s]+[)\-]?|#.*|(?i:true|false)", cell)


def without_comments(body: bytes) -> bytes:
    if b"#" in body or b"`" in body:
        body = _COMMENT.sub(b"", body)
    return body if body.isascii() else body.replace("−".encode(), b"-")


def _check_rows(path: Path, header: bytes, body: bytes, dialect: Dialect, columns: int) -> None:
    """Stop at the first row that is cut short, too long or not numeric."""
    above = len((header + b".").splitlines())
    for number, raw in enumerate(body.splitlines(), above):
        row = cells(raw.decode(), dialect.separator) if raw.strip() else []
        if any(row) and not columns <= len(row) <= dialect.width:
            raise FlowmodesError(
                f"{path}, line {number}: {len(row)} values where {columns} are expected. "
                "The file may be truncated: export it again, or leave it out."
            )
        for index, cell in enumerate(row):
            number_like = _NUMBER.fullmatch(cell) and cell.isascii()
            two_marks = "," in cell and b"." in body
            if (
                index not in dialect.words
                and cell not in _MISSING
                and (two_marks or not number_like)
            ):
                raise FlowmodesError(
                    f"{path}, line {number}: '{cell[:40]}' is not a plain number. Write numbers "
                    "like -1234.5, with one kind of decimal mark, and NaN for a missing one."
                )


def read_columns(
    path: Path, raw: bytes, dialect: Dialect, columns: int, start: int, stop: int | None = None
) -> list[np.ndarray]:
    """The first `columns` columns of the rows between two byte offsets."""
    body = without_comments(raw[start:stop])
    commas = b"," in body and b"." not in body and (dialect.separator != "," or b'"' in body)
    types = {index: object if index in dialect.words else float for index in range(dialect.width)}
    try:
        frame = pd.read_csv(
            io.BytesIO(body),
            sep=dialect.separator,
            decimal="," if commas else ".",
            header=None,
            dtype=types if dialect.words else float,
            skipinitialspace=dialect.separator != "\t",
            low_memory=len(body) > 2**24,
        )
    except ValueError:
        _check_rows(path, raw[:start], body, dialect, columns)
        raise
    if frame.shape[1] < columns:
        _check_rows(path, raw[:start], body, dialect, columns)
    table = [frame[i].to_numpy() for i in frame] if dialect.words else list(frame.to_numpy().T)
    if (gaps := pd.isna(table[columns - 1])).any():
        # pandas pads a short row with NaN. Counting the cells tells it from a missing value.
        if dialect.separator == BLANKS:
            count = len(body.split())
        else:
            count = body.count(dialect.separator.encode()) + len(frame)
        if count != frame.size:
            _check_rows(path, raw[:start], body, dialect, columns)
        empty = np.logical_and.reduce([gaps, *map(pd.isna, table)])
        table = [column[~empty] for column in table]
    return table[:columns]
