"""The one definition of the tables. It fills them, and it describes them to authors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from talkgauge import contract
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.conversation_pb2 import Message, Role
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge_common.conversation import transcript
from talkgauge_common.conversation.tools import span_clock, tool_uses
from talkgauge_common.outcomes import Failure, Skip
from talkgauge_common.worker.context import Context

START, END = "start_offset_milliseconds", "end_offset_milliseconds"

_ROLES = contract.enum_names(Role.DESCRIPTOR)
_MOST_SECONDS = 1e15


@dataclass(frozen=True)
class Column:
    name: str
    type: Literal["BIGINT", "DOUBLE", "BOOLEAN", "VARCHAR", "JSON"]
    description: str
    cells: Callable[[Sequence[Any]], Sequence[Any]]
    """Makes the column from one conversation's items."""
    enum_values: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    items: Callable[[Context], Sequence[Any]]
    """One item for each row. Raises Skip if the table's source was not captured."""
    columns: tuple[Column, ...]
    needs: tuple[pb.Need.ValueType, ...] = ()


def _messages(context: Context) -> Sequence[Any]:
    if not context.conversation.messages:
        raise Skip("the conversation has no messages")
    return list(context.conversation.messages)


def _tool_calls(context: Context) -> Sequence[Any]:
    if (uses := tool_uses(context.conversation)) is None:
        raise Skip("the conversation's tool calls were not captured")
    return uses


def _events(context: Context) -> Sequence[Any]:
    conversation = context.conversation
    if not (conversation.events or conversation.messages or conversation.spans):
        raise Skip("the conversation has no events, messages or trace")
    return conversation.events


def _spans(context: Context) -> Sequence[Any]:
    if not context.conversation.spans:
        raise Skip("the conversation has no trace")
    clock = span_clock(context.conversation)
    spans = sorted(context.conversation.spans, key=lambda span: span.start_time_unix_nano)
    return [(span, *clock(span)) for span in spans]


def _metadata(context: Context) -> Sequence[Any]:
    # Raw values keep the digits that they were written with.
    text = context.conversation.metadata_json or "{}"
    return list((msgspec.json.decode(text, type=dict[str, msgspec.Raw] | None) or {}).items())


def _each(cell: Callable[[Any], Any]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    return lambda items: list(map(cell, items))


def _offsets(
    start: Callable[[Any], float | None], end: Callable[[Any], float | None]
) -> tuple[Column, Column]:
    def column(name: str, verb: str, seconds: Callable[[Any], float | None]) -> Column:
        description = f"When it {verb}, from the start of the conversation. NULL if not known."
        return Column(name, "BIGINT", description, lambda items: _milliseconds(seconds, items))

    return column(START, "began", start), column(END, "ended", end)


def _milliseconds(seconds: Callable[[Any], float | None], items: Sequence[Any]) -> list[int | None]:
    times = list(map(seconds, items))
    if max(filter(None, times), default=0) > _MOST_SECONDS:
        raise Failure(ERROR_CODE_INVALID_INPUT, "a time is too large to count in milliseconds")
    return [None if time is None else round(time * 1000) for time in times]


def _word_count(message: Message) -> int | None:
    count = len(transcript.words(message.content))
    return count if count or transcript.is_utterance(message) else None


_OPTIONAL_OFFSETS = _offsets(
    lambda item: item.start_seconds or (0 if item.HasField("start_seconds") else None),
    lambda item: item.end_seconds or (0 if item.HasField("end_seconds") else None),
)
_OFFSETS = _offsets(lambda item: item.start_seconds, lambda item: item.end_seconds)

_TRANSCRIPT_MESSAGES = Table(
    "transcript_messages",
    "One row for each message. Unavailable without messages.",
    _messages,
    (
        Column("message_index", "BIGINT", "Its position, from 0.", lambda all: range(len(all))),
        Column(
            "turn_index",
            "BIGINT",
            "Its turn, from 0: what the user said, then all that the agent said and did in reply.",
            transcript.turn_indexes,
        ),
        Column(
            "role",
            "VARCHAR",
            "Who produced it.",
            _each(lambda message: _ROLES.get(message.role)),
            tuple(_ROLES.values()),
        ),
        Column(
            "content",
            "VARCHAR",
            "What was said, or a tool's result. Empty if it is only a tool call.",
            _each(lambda message: message.content),
        ),
        Column(
            "word_count",
            "BIGINT",
            "NULL if it is only a tool call, or only tags such as [noise].",
            _each(_word_count),
        ),
        Column(
            "interrupted",
            "BOOLEAN",
            "Whether the transcript says that the speaker was cut off.",
            _each(lambda message: message.interrupted),
        ),
        *_OPTIONAL_OFFSETS,
    ),
    needs=(pb.NEED_WORDS,),
)

_TOOL_CALLS = Table(
    "tool_calls",
    "One row for each tool call, from when it was made until its result came. The trace fills it"
    " if the messages hold none. Unavailable if tool calls were not captured.",
    _tool_calls,
    (
        Column(
            "message_index",
            "BIGINT",
            "The message that made the call. NULL if only the trace shows it.",
            _each(lambda use: use.message_index),
        ),
        Column(
            "tool_call_id",
            "VARCHAR",
            "Its id, if it has one. Ids can repeat.",
            _each(lambda use: use.call.id or None),
        ),
        Column("tool_name", "VARCHAR", "The tool's name.", _each(lambda use: use.call.name)),
        Column(
            "arguments",
            "JSON",
            "The arguments. NULL if they were not recorded.",
            _each(lambda use: use.call.arguments_json or None),
        ),
        Column(
            "result",
            "VARCHAR",
            "What the tool returned, which need not be JSON. NULL if nothing came back.",
            _each(lambda use: use.result),
        ),
        Column(
            "is_error",
            "BOOLEAN",
            "Whether the result or span is marked as an error.",
            _each(lambda use: use.is_error),
        ),
        *_OFFSETS,
    ),
    needs=(pb.NEED_TOOL_CALLS,),
)

_EVENTS = Table(
    "events",
    "One row for each key press, transfer, hand-off or other event that the conversation lists."
    " Unavailable if it has no events, messages or trace.",
    _events,
    (
        Column(
            "name",
            "VARCHAR",
            "Its kind, such as dtmf, transfer, handoff or call_ended.",
            _each(lambda event: event.name),
        ),
        Column(
            "attributes",
            "JSON",
            "An object of its particulars.",
            _each(lambda event: event.attributes_json or "{}"),
        ),
        *_OPTIONAL_OFFSETS,
    ),
)

_VOICE_ACTIVITY = Table(
    "voice_activity",
    "One row for each stretch of speech. Unavailable without a recording.",
    lambda context: context.activity.speech,
    (
        Column(
            "role",
            "VARCHAR",
            "Who spoke.",
            _each(lambda speech: _ROLES.get(speech.role)),
            ("agent", "user"),
        ),
        *_OFFSETS,
    ),
    needs=(pb.NEED_ACTIVITY,),
)

_AUDIO_SEGMENTS = Table(
    "audio_segments",
    "The recording, cut up with no gaps by who is heard. Unavailable without a recording.",
    lambda context: context.activity.segments,
    (
        Column(
            "kind",
            "VARCHAR",
            "Who is heard.",
            _each(lambda segment: segment.kind),
            ("agent", "user", "overlap", "silence"),
        ),
        Column(
            "level_dbfs",
            "DOUBLE",
            "Its RMS level. NULL for digital silence.",
            _each(lambda segment: segment.level_dbfs if segment.HasField("level_dbfs") else None),
        ),
        *_OFFSETS,
    ),
    needs=(pb.NEED_ACTIVITY,),
)

_SPANS = Table(
    "spans",
    "One row for each span of the agent's trace. Unavailable without a trace.",
    _spans,
    (
        Column("span_id", "VARCHAR", "Its id, in hex.", _each(lambda item: item[0].span_id)),
        Column(
            "parent_span_id",
            "VARCHAR",
            "Its parent's id. NULL for a root.",
            _each(lambda item: item[0].parent_span_id or None),
        ),
        Column("name", "VARCHAR", "The operation's name.", _each(lambda item: item[0].name)),
        Column(
            "is_error",
            "BOOLEAN",
            "Whether it ended in an error.",
            _each(lambda item: item[0].is_error),
        ),
        Column(
            "attributes",
            "JSON",
            "An object. Quote a key that has dots: attributes->>'$.\"gen_ai.request.model\"'.",
            _each(lambda item: item[0].attributes_json or "{}"),
        ),
        *_offsets(lambda item: item[1], lambda item: item[2]),
    ),
)

_METADATA = Table(
    "metadata",
    "One row for each top-level key of the conversation's metadata.",
    _metadata,
    (
        Column("key", "VARCHAR", "The key.", _each(lambda pair: pair[0])),
        Column(
            "value",
            "JSON",
            "Its value. Read it as text with value->>'$', or as a number with value::DOUBLE.",
            _each(lambda pair: bytes(pair[1]).decode()),
        ),
    ),
)

TABLES = {
    table.name: table
    for table in (
        _TRANSCRIPT_MESSAGES,
        _TOOL_CALLS,
        _EVENTS,
        _VOICE_ACTIVITY,
        _AUDIO_SEGMENTS,
        _SPANS,
        _METADATA,
    )
}
