"""The values in a file of JSON or JSON Lines, one at a time."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from talkgauge import jsontext
from talkgauge.inputs.formats.chat_message import is_message

LINES_SUFFIXES = (".jsonl", ".ndjson")

_NOT_UTF8 = "the text is not UTF-8: save the file as UTF-8"


def read_values(file: Path) -> Iterator[tuple[str, Any]]:
    """Each conversation's JSON, or a ValueError, with its position: `:17`, `[3]` or nothing."""
    # Bytes that are not UTF-8 are let through, so that they cost only their own line.
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if not line.isspace())
        if (first := next(lines, None)) is None:
            return
        number, line = first
        if "\0" in line[:8]:
            yield "", ValueError(f"not JSON, or {_NOT_UTF8}")
            return
        by_name = file.suffix.lower() in LINES_SUFFIXES and line.strip() not in ("{", "[", "[{")
        if not by_name and not _is_whole(line):
            yield from _document("\n" * (number - 1) + line + text.read())
        elif (second := next(lines, None)) is None and not (by_name and "{" in line.lstrip()[0]):
            yield from _document("\n" * (number - 1) + line)
        else:
            yield from _lines(itertools.chain(filter(None, [first, second]), lines))


def _is_whole(line: str) -> bool:
    return not isinstance(_parse(line, msgspec.Raw), ValueError)


def _lines(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[str, Any]]:
    values = ((f":{number}", _parse(line)) for number, line in lines)
    head = list(itertools.islice(values, 2))
    broken = isinstance(head[-1][1], ValueError)
    if not is_message(head[0][1]) or not (broken or is_message(head[-1][1])):
        yield from head
        yield from values
        return
    # A message on each line: the file is one conversation.
    messages = [*head, *values]
    faults = (item for item in messages if isinstance(item[1], ValueError))
    yield next(faults, ("", [message for _, message in messages]))


def _document(text: str) -> Iterator[tuple[str, Any]]:
    # An array's items are parsed one by one, so that memory holds little more than the text.
    is_array = bool(re.match(r"\s*\[", text))
    value = _parse(text, list[msgspec.Raw] if is_array else Any, whole_file=True)
    if (page := _page(value)) is not None:
        yield from ((f"[{index}]", item) for index, item in enumerate(page))
    elif not isinstance(value, list):
        yield "", value
    elif value and is_message(_parse(value[0])):
        yield "", _parse(text, whole_file=True)
    else:
        yield from ((f"[{index}]", _parse(item)) for index, item in enumerate(value))


def _page(value: Any) -> list[Any] | None:
    """The conversations, if it is an object that lists them, as Retell's and Vapi's APIs give."""
    match value:
        case {"messages": _}:
            return None
        case (
            {"conversations": [*_] as page}
            | {"calls": [*_] as page}
            | {"items": [{"call_status": _} | {"chat_status": _}, *_] as page}
            | {"results": [{"orgId": _}, *_] as page}
        ):
            return list(page)
    return None


def _parse(text: Any, kind: Any = Any, *, whole_file: bool = False) -> Any:
    try:
        return jsontext.loads(text) if kind is Any else msgspec.json.decode(text, type=kind)
    except UnicodeError:
        return ValueError(_NOT_UTF8)
    except (ValueError, RecursionError) as error:
        return ValueError(f"not valid JSON: {_explained(str(error), text, whole_file)}")


def _explained(cause: str, text: Any, whole_file: bool) -> str:
    cause = cause.removeprefix("JSON is malformed: ").replace("Input data was", "it is")
    if not isinstance(text, str) or not (found := re.search(r" \(byte (\d+)\)", cause)):
        return cause
    data, offset = text.encode(), int(found[1])
    before = data[:offset].decode(errors="ignore")
    if re.match(rb"NaN|Infinity", data[offset : offset + 8]):
        cause = "NaN and Infinity are not JSON, so write null"
    line = f"line {before.count(chr(10)) + 1}, " if whole_file else ""
    return f"{cause.removesuffix(found[0])} ({line}column {len(before) - before.rfind(chr(10))})"
