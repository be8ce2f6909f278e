"""Users' text as a value in one of Hydra's overrides."""

from hydra.core.override_parser.types import Quote, QuotedString


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()
