"""The conversations in one file of JSON, a table or subtitles."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from talkgauge.inputs import file_kinds, formats
from talkgauge.inputs.formats import Reading, speakers, subtitles, table
from talkgauge.inputs.jsonfile import read_values
from talkgauge.inputs.textfile import NOT_TEXT, open_text
from talkgauge.v1 import conversation_pb2 as pb

Readings = Iterator[tuple[str, Reading | ValueError]]
"""Each conversation or its fault, with its position in the file: `:17`, `[3]` or nothing."""

_READABLE = "Conversations are read from JSON, JSON Lines, CSV, TSV, SRT, WebVTT, audio and OTLP"


class NotConversations(Exception):
    """The file holds something else."""


class OwnFile(NotConversations):
    """It is another of talkgauge's files, which nobody expects to be scored."""


def read(file: Path, format: pb.Format.ValueType) -> Readings:
    """Raises NotConversations before it gives anything, or OSError at any point."""
    suffix = file_kinds.split(file.name)[1]
    try:
        if suffix in file_kinds.TABLES:
            for position, item in table.read(lambda: open_text(file)):
                yield position, _named(item) if isinstance(item, ValueError) else _reading(item)
        elif suffix in file_kinds.SUBTITLES:
            with open_text(file) as lines:
                yield "", _reading(subtitles.read(lines))
        else:
            yield from _read_json(file, format, suffix)
    except table.NoHeader as error:
        raise NotConversations(str(error)) from None
    except ValueError as error:
        yield "", _named(error)


def _reading(conversation: pb.Conversation) -> Reading:
    speakers.assign(conversation, {})
    return Reading(conversation)


def _named(error: ValueError) -> ValueError:
    """A fault of encoding would quote the text."""
    return ValueError(NOT_TEXT) if isinstance(error, UnicodeError) else error


def _read_json(file: Path, format: pb.Format.ValueType, suffix: str) -> Readings:
    values = read_values(file)
    head = list(itertools.islice(values, 1))
    first = head[0][1] if head else None
    if kind := _own_kind(first):
        raise OwnFile(f"this is {kind}, not a conversation")
    if suffix not in file_kinds.JSON and isinstance(first, ValueError):
        raise NotConversations(f"{first}. {_READABLE} files")
    for position, value in itertools.chain(head, values):
        try:
            if isinstance(value, ValueError):
                raise value
            if not value:
                raise ValueError("it is empty, and not a conversation")
            yield position, formats.read(value, format)
        except (ValueError, RecursionError) as error:
            if value is first and suffix not in file_kinds.JSON and not formats.recognises(value):
                raise NotConversations(str(error)) from None
            yield position, ValueError(str(error))


def _own_kind(value: Any) -> str | None:
    """What the first value of a file shows it to be, if it is another file of ours."""
    match value:
        case {"messages": _} | {"transcript": _} | {"audio_url": _} | {"recordings": _}:
            return None
        case {"conversation_id": _, "results": list()}:
            return "a results file"
        case {"metrics": [dict(), *_]} if not formats.recognises(value):
            return "a suite"
        case {"$schema": _, "properties": _} | {"$schema": _, "$defs": _}:
            return "a JSON Schema"
    return None
