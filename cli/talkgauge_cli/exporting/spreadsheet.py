"""CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from talkgauge.results.atomic_write import atomic_write

Cell = str | float | bool | None

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20']|[\t\r\n]")
# Such as 007, 1e5, 3-4 or a 19-digit id, which would be saved as 7, 100000, a date or 1.2E+18.
_NUMBER_OR_DATE = re.compile(r"[\s$(.]*\d[\d\s.,:/%)+\-]*([eE][+-]?\d+|[aApP][mM])?")
_UNCHANGED = re.compile(r"0|[1-9]\d{0,10}")


def as_text(text: str) -> str:
    """An apostrophe comes first wherever a spreadsheet would run or rewrite the text."""
    rewritten = _NUMBER_OR_DATE.fullmatch(text) and not _UNCHANGED.fullmatch(text)
    return f"'{text}" if rewritten or _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """Undoes `as_text`, unless the spreadsheet already has."""
    return cell[1:] if cell == as_text(cell[1:]) else cell


def write_sheet(path: Path, rows: Iterable[Iterable[Cell]]) -> None:
    # Without a byte order mark, Excel takes UTF-8 for the system's code page.
    with atomic_write(path) as file, io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        writer = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerows(map(_written, row) for row in rows)


def _written(cell: Cell) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    return as_text(cell) if isinstance(cell, str) else repr(cell).removesuffix(".0")
