"""The values in a file of JSON or JSON Lines, one at a time."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from talkgauge import jsontext
from talkgauge.inputs import file_kinds
from talkgauge.inputs.formats.chat_message import is_message
from talkgauge.inputs.formats.parts import has_key
from talkgauge.inputs.textfile import NOT_TEXT, open_text

Values = Iterator[tuple[str, Any]]
"""Each conversation's JSON, or a ValueError, with its position: `:17`, `[3]` or nothing."""

_BOM = "\ufeff"
_PAGE_KEYS = {"conversations", "calls", "items", "results", "test_cases"}


def read_values(file: Path) -> Values:
    """Raises OSError if the file cannot be read."""
    try:
        with open_text(file) as text:
            lines = ((number, line) for number, line in enumerate(text, 1) if not line.isspace())
            if (first := next(lines, None)) is None:
                return
            number, line = first
            is_lines = file_kinds.split(file.name)[1] in file_kinds.LINES
            by_name = is_lines and line.strip() not in ("{", "[", "[{")
            if not by_name and not _is_whole(line):
                yield from _document("\n" * (number - 1) + line + text.read())
            elif (second := next(lines, None)) is None and not (
                by_name and "{" in line.lstrip()[0]
            ):
                yield from _document("\n" * (number - 1) + line)
            else:
                yield from _lines(itertools.chain(filter(None, [first, second]), lines))
    except ValueError as error:
        yield "", error


def _is_whole(line: str) -> bool:
    return not isinstance(_parse(line, msgspec.Raw), ValueError)


def _lines(lines: Iterable[tuple[int, str]]) -> Values:
    values = _line_values(lines)
    head = list(itertools.islice(values, 2))
    broken = bool(head) and isinstance(head[-1][1], ValueError)
    if not head or not is_message(head[0][1]) or not (broken or is_message(head[-1][1])):
        yield from head
        yield from values
        return
    # A message on each line: the file is one conversation.
    messages = [*head, *values]
    faults = (item for item in messages if isinstance(item[1], ValueError))
    yield next(faults, ("", [message for _, message in messages]))


def _line_values(lines: Iterable[tuple[int, str]]) -> Values:
    for number, line in lines:
        value = _parse(line)
        if (several := _several(value, line)) is None:
            yield f":{number}", value
        elif len(several) == 1 and isinstance(value, ValueError):
            yield f":{number}", several[0]
        else:
            yield from ((f":{number}[{index}]", item) for index, item in enumerate(several))


def _document(text: str) -> Values:
    # An array's items are parsed one by one, so that memory holds little more than the text.
    is_array = bool(re.match(r"\s*\[", text))
    value = _parse(text, list[msgspec.Raw] if is_array else Any, whole_file=True)
    if not isinstance(value, list):
        several = _several(value, text)
        if several is None:
            yield "", value
        yield from ((f"[{index}]", item) for index, item in enumerate(several or ()))
    elif value and is_message(_parse(value[0])):
        yield "", _parse(text, whole_file=True)
    else:
        yield from ((f"[{index}]", _parse(item)) for index, item in enumerate(value))


def _several(value: Any, text: str) -> list[Any] | None:
    """The conversations, if the text is several files joined, or a page of an API's list."""
    if not isinstance(value, ValueError):
        return _page(value)
    with suppress(ValueError, RecursionError):
        # Each file may bring its byte order mark, and may lack a last line end.
        joined = re.sub(rf"(^|(?<=[]}}\n])){_BOM}(?=\s*([{{[]|$))", "", text)
        values = msgspec.json.Decoder().decode_lines(joined)
        if all(isinstance(each, dict | list) for each in values):
            return [item for each in values for item in _page(each) or [each]]
    return None


def _page(value: Any) -> list[Any] | None:
    if type(value) is dict and (_PAGE_KEYS.isdisjoint(value) or "messages" in value):
        return None
    match value:
        case (
            {"conversations": [*_] as page}
            | {"calls": [*_] as page}
            | {"test_cases": [{"turns": _}, *_] as page}
            | {"items": [{"call_status": _} | {"chat_status": _}, *_] as page}
            | {"results": [{"orgId": _}, *_] as page}
            | ([dict(), *_] as page)
        ) if not (page and (is_message(page[0]) or has_key(page, "parts"))):
            return list(page)
    return None


def _parse(text: Any, kind: Any = Any, *, whole_file: bool = False) -> Any:
    try:
        return jsontext.loads(text) if kind is Any else msgspec.json.decode(text, type=kind)
    except UnicodeError:
        return ValueError(NOT_TEXT)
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
