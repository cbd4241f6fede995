"""Reads the files of a suite's knowledge base into text."""

import csv
import io
import logging
import statistics
from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path

from talkgauge import jsontext
from talkgauge.contract.proto_dict import FieldError
from talkgauge.errors import MissingExtra
from talkgauge.inputs.textfile import NOT_TEXT, decode
from talkgauge.limits import MIB
from talkgauge.v1.suite_pb2 import Suite

MAX_FILE_BYTES = 64 * MIB
MAX_TEXT_BYTES = 16 * MIB
"""For a whole base. It travels with the suite."""


def read_knowledge(suite: Suite, folder: Path) -> list[FieldError]:
    """Replace each entry's `path` with its text. Gives the faults."""
    total, faults = 0, []
    for index, entry in enumerate(suite.agent.knowledge_base):
        if not entry.path:
            continue
        field, file = f"agent.knowledge_base[{index}].path", folder / entry.path
        if entry.text:
            faults.append(FieldError(field, "give only one of 'path' and 'text'"))
            continue
        try:
            entry.text = _read(file)
        except (ValueError, MissingExtra) as error:
            faults.append(FieldError(field, f"{entry.path}: {error}"))
            continue
        if (total := total + len(entry.text.encode())) > MAX_TEXT_BYTES:
            return [*faults, FieldError(field, "the knowledge base holds more than 16 MiB of text")]
        entry.name = entry.name or file.stem
        entry.ClearField("path")
    return faults


def _read(file: Path) -> str:
    if (reader := _READERS.get(file.suffix.lower())) is None:
        raise ValueError(f"its name must end in one of {', '.join(_READERS)}")
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("it is larger than 64 MiB")
        data = file.read_bytes()
    except OSError as error:
        raise ValueError(error.strerror) from None
    try:
        text = reader(data).strip()
    except ModuleNotFoundError as error:
        raise MissingExtra("knowledge", error) from None
    except Exception as error:
        # Parsers raise all manner of things for a damaged file.
        raise ValueError(f"it cannot be read as {file.suffix[1:].upper()}: {error}") from None
    if "\0" in text and reader is not _pdf:
        raise ValueError(NOT_TEXT)
    if not text:
        raise ValueError("it holds no text. A scanned page needs text recognition first")
    return text


def _html(data: bytes | str) -> str:
    import bs4
    import markdownify

    page = bs4.BeautifulSoup(data, "html.parser")
    for hidden in page(["script", "style", "template", "img", "svg"]):
        hidden.decompose()
    converter = markdownify.MarkdownConverter(
        heading_style="ATX",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return str(converter.convert_soup(page))


def _docx(data: bytes) -> str:
    import mammoth

    return _html(mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda _: []).value)


def _pdf(data: bytes) -> str:
    import pypdf

    # It warns of every oddity that it has coped with.
    logging.getLogger("pypdf").setLevel(logging.ERROR)
    return "\n\n".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(data)).pages)


def _table(data: bytes) -> str:
    """Each row names its columns, so that it still makes sense in an extract."""
    text = decode(data)
    readings = (csv.reader(io.StringIO(text), delimiter=mark) for mark in ",;\t|")
    tables = [[row for row in map(_trimmed, rows) if row] for rows in readings]
    # A comma also turns up in "1,50" and in prose, but only the delimiter is in every row.
    rows = max(tables, key=lambda rows: sum(len(row) > 1 for row in rows))
    # Titles and notes above the header are narrower than the table.
    width = statistics.mode([len(row) for row in rows if len(row) > 1] or [2])
    lines, names = [], None
    for row in rows:
        cells = zip_longest(names or (), row, fillvalue="")
        lines.append("; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell))
        if names is None and len(row) >= width:
            names = row
    return "\n".join(lines)


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _json(data: bytes) -> str:
    return "\n".join(_records(jsontext.loads_shallow(decode(data)), ""))


def _records(value: object, path: str) -> Iterator[str]:
    """Short lines that each give their own place, so that they still make sense in an extract."""
    text = jsontext.dumps(value)
    if len(text) > 400 and isinstance(value, dict):
        for key, item in value.items():
            yield from _records(item, f"{path}.{key}" if path else key)
    elif len(text) > 400 and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _records(item, f"{path}[{index}]")
    else:
        yield f"{path}: {text}" if path else text


_READERS: dict[str, Callable[[bytes], str]] = {
    ".txt": decode,
    ".md": decode,
    ".markdown": decode,
    ".html": _html,
    ".htm": _html,
    ".pdf": _pdf,
    ".docx": _docx,
    ".csv": _table,
    ".tsv": _table,
    ".json": _json,
}
