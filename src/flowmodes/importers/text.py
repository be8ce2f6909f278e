"""Rows of numbers in a text file: where they start, how they are separated, and their values."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from flowmodes.errors import FlowmodesError

HEAD_BYTES = 2**16
MAX_BYTES = 2**32
BLANKS = r"\s+"
_RUN = 4  # this many rows in a row end the header
_NUMBER = re.compile(r"[+\-−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[ed][+-]?\d+)?|nan|inf(?:inity)?)", re.I)
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "-1.#IND", "1.#QNAN")
_REMARK = r"#(?![A-Z]+[/!?])"  # but #DIV/0! is a spreadsheet's cell
_COMMENT = re.compile(rf"(?:^|(?<=[\r\n]))[ \t]*(?:{_REMARK}|```)[^\r\n]*".encode())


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


def decode(raw: bytes) -> str:
    return raw.decode("utf-8", errors="replace")


def _is_row(text: str) -> bool:
    tokens = re.findall(r'[^;,\s"]+', text)
    numbers = sum(1 for token in tokens if _NUMBER.fullmatch(token))
    return numbers >= max(2, len(tokens) / 2) and not re.match(rf"\s*(%|{_REMARK})", text)


def head(path: Path, start: int = 0) -> list[Line]:
    """A file's lines, without the empty ones, up to its first few rows of numbers."""
    with path.open("rb") as file:
        file.seek(start)
        raw = file.read(HEAD_BYTES)
    lines: list[Line] = []
    run = 0
    skip = len(codecs.BOM_UTF8) * raw.startswith(codecs.BOM_UTF8)
    for match in re.compile(rb"[^\r\n]+").finditer(raw, skip):
        text = decode(match[0])
        if not text.strip(' \t,;"'):
            continue
        lines.append(Line(start + match.start(), text, _is_row(text)))
        run = run + 1 if lines[-1].is_row else 0
        if run == _RUN:
            break
    return lines


def holds_numbers(path: Path) -> bool:
    """Whether a file is a table rather than, say, a README."""
    lines = head(path)
    rows = sum(line.is_row for line in lines)
    return rows >= _RUN or 0 < len(lines) <= 2 * rows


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


def read_bytes(path: Path, start: int, stop: int | None = None) -> bytes:
    size = (path.stat().st_size if stop is None else stop) - start
    if size > MAX_BYTES:
        raise FlowmodesError(
            f"{path} holds a table of {size:,} bytes; the limit is {MAX_BYTES:,}. "
            "Write a file for each snapshot."
        )
    with path.open("rb") as file:
        file.seek(start)
        body = file.read(size)
    if b"#" in body or b"`" in body:
        body = _COMMENT.sub(b"", body)
    return body if body.isascii() else body.replace("−".encode(), b"-")


def _check_rows(path: Path, start: int, body: bytes, dialect: Dialect, columns: int) -> None:
    """Stop at the first row that is cut short, too long or not numeric."""
    with path.open("rb") as file:
        above = len((file.read(start) + b".").splitlines())
    for number, raw in enumerate(body.splitlines(), above):
        row = cells(decode(raw), dialect.separator) if raw.strip() else []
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
    path: Path, dialect: Dialect, columns: int, start: int, stop: int | None = None
) -> list[np.ndarray]:
    """The first `columns` columns of the rows between two byte offsets."""
    body = read_bytes(path, start, stop)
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
            encoding_errors="replace",
            low_memory=len(body) > 2**24,
        )
    except ValueError:
        _check_rows(path, start, body, dialect, columns)
        raise
    if frame.shape[1] < columns:
        _check_rows(path, start, body, dialect, columns)
    table = [frame[i].to_numpy() for i in frame] if dialect.words else list(frame.to_numpy().T)
    if (gaps := pd.isna(table[columns - 1])).any():
        # pandas pads a short row with NaN. Counting the cells tells it from a missing value.
        if dialect.separator == BLANKS:
            count = len(body.split())
        else:
            count = body.count(dialect.separator.encode()) + len(frame)
        if count != frame.size:
            _check_rows(path, start, body, dialect, columns)
        empty = np.logical_and.reduce([gaps, *map(pd.isna, table)])
        table = [column[~empty] for column in table]
    return table[:columns]
