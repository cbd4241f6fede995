"""The one definition of the tables. It fills them, and it describes them to authors."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from talkgauge import contract, jsontext
from talkgauge.contract.needs import SPEAKERS
from talkgauge.inputs.formats.traces.tree import span_clock
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.conversation_pb2 import Message, Role
from talkgauge_common.conversation import transcript
from talkgauge_common.conversation.text import plain
from talkgauge_common.conversation.tools import tool_uses
from talkgauge_common.conversation.waits import STAGES, Wait, waits
from talkgauge_common.outcomes import Skip
from talkgauge_common.worker.context import Context
from talkgauge_sql.columns import Column, Table, each, offsets

_ROLES = contract.enum_names(Role.DESCRIPTOR)


class _Transcript(list[Message]):
    """A conversation's messages, with what several columns need of them."""

    @cached_property
    def cuts(self) -> list[tuple[int, int]]:
        """Each message that finishes a cut sentence and the one before it, from the last."""
        return list(reversed(transcript.cut_sentences(self).items()))


def _messages(context: Context) -> Sequence[Any]:
    if not context.conversation.messages:
        raise Skip("the conversation has no messages")
    return _Transcript(context.conversation.messages)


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
    return list(_members(context.conversation.metadata_json).items())


def _test_case(context: Context) -> Sequence[Any]:
    case = context.conversation.test_case
    if not case.ByteSize():
        raise Skip("the conversation has no test case")
    behaviors = jsontext.dumps(list(case.expected_behaviors)) if case.expected_behaviors else ""
    named = {"expected_behaviors": behaviors, "expected_output": case.expected_output_json}
    given = {key: text for key, text in named.items() if text}
    return list((_members(case.attributes_json) | given).items())


def _members(text: str) -> dict[str, str]:
    """The JSON of each value in an object, with numbers in the digits that they were given in."""
    members = msgspec.json.decode(text or "{}", type=dict[str, msgspec.Raw] | None) or {}
    return {key: bytes(value).decode() for key, value in members.items()}


def _words(context: Context) -> Sequence[Any]:
    messages = context.conversation.messages
    if not any(message.words for message in messages):
        raise Skip("the transcript has no word times")
    return [(index, m.role, word) for index, m in enumerate(messages) for word in m.words]


def _contents(messages: _Transcript) -> list[str]:
    texts = [plain(m.content) if m.role in SPEAKERS else m.content for m in messages]
    for later, earlier in messages.cuts:
        texts[earlier], texts[later] = f"{texts[earlier].rstrip()} {texts[later].lstrip()}", ""
    return texts


def _word_counts(messages: _Transcript) -> list[int | None]:
    counts: list[int | None] = [len(transcript.words(m.content)) or _no_words(m) for m in messages]
    for later, earlier in messages.cuts:
        counts[earlier], counts[later] = (counts[earlier] or 0) + (counts[later] or 0), None
    return counts


def _no_words(message: Message) -> int | None:
    """0 for a reply that says nothing, and None for a tool call or a noise, which is no reply."""
    is_noise = transcript.spoken_text(message.content) != plain(message.content)
    return None if is_noise or (message.tool_calls and not message.content.strip()) else 0


def _time(item: Any, name: str) -> float | None:
    return getattr(item, name) if item.HasField(name) else None


_OPTIONAL_OFFSETS = offsets(
    lambda item: item.start_seconds or (0 if item.HasField("start_seconds") else None),
    lambda item: item.end_seconds or (0 if item.HasField("end_seconds") else None),
)
_OFFSETS = offsets(lambda item: item.start_seconds, lambda item: item.end_seconds)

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
            each(lambda message: _ROLES.get(message.role)),
            tuple(_ROLES.values()),
        ),
        Column(
            "content",
            "VARCHAR",
            "What was said, with plain quotes, hyphens and spaces and no SSML, or a tool's result."
            " Empty if it is only a tool call. A sentence that tool entries cut in two is whole in"
            " its first message.",
            _contents,
        ),
        Column(
            "word_count",
            "BIGINT",
            "NULL if it is only a tool call, or only tags such as [noise].",
            _word_counts,
        ),
        Column(
            "interrupted",
            "BOOLEAN",
            "Whether the transcript says that the speaker was cut off.",
            each(lambda message: message.interrupted),
        ),
        *_OPTIONAL_OFFSETS,
        Column(
            "raw_content",
            "VARCHAR",
            "The message's text just as it was written.",
            each(lambda message: message.content),
        ),
    ),
    needs=(pb.NEED_WORDS,),
)

_TRANSCRIPT_WORDS = Table(
    "transcript_words",
    "One row for each word whose time is known. Unavailable without word times.",
    _words,
    (
        Column("message_index", "BIGINT", "Its message.", each(lambda item: item[0])),
        Column(
            "role",
            "VARCHAR",
            "Who said it.",
            each(lambda item: _ROLES.get(item[1])),
            ("agent", "user", "unknown"),
        ),
        Column("word", "VARCHAR", "The word.", each(lambda item: plain(item[2].text).strip())),
        *offsets(lambda item: item[2].start_seconds, lambda item: item[2].end_seconds),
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
            each(lambda use: use.message_index),
        ),
        Column(
            "tool_call_id",
            "VARCHAR",
            "Its id, if it has one. Ids can repeat.",
            each(lambda use: use.call.id or None),
        ),
        Column("tool_name", "VARCHAR", "The tool's name.", each(lambda use: use.call.name)),
        Column(
            "arguments",
            "JSON",
            "The arguments. NULL if they were not recorded.",
            each(lambda use: use.call.arguments_json or None),
        ),
        Column(
            "result",
            "VARCHAR",
            "What the tool returned, which need not be JSON. NULL if nothing came back.",
            each(lambda use: use.result),
        ),
        Column(
            "is_error",
            "BOOLEAN",
            "Whether the result or span is marked as an error.",
            each(lambda use: use.is_error),
        ),
        *_OFFSETS,
        Column(
            "result_message_index",
            "BIGINT",
            "The message that holds the result. NULL if there is none.",
            each(lambda use: use.result_index),
        ),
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
            each(lambda event: event.name),
        ),
        Column(
            "attributes",
            "JSON",
            "An object of its particulars.",
            each(lambda event: event.attributes_json or "{}"),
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
            each(lambda speech: _ROLES.get(speech.role)),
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
            each(lambda segment: segment.kind),
            ("agent", "user", "overlap", "silence"),
        ),
        Column(
            "level_dbfs",
            "DOUBLE",
            "Its RMS level. NULL for digital silence.",
            each(lambda segment: segment.level_dbfs if segment.HasField("level_dbfs") else None),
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
        Column("span_id", "VARCHAR", "Its id, in hex.", each(lambda item: item[0].span_id)),
        Column(
            "parent_span_id",
            "VARCHAR",
            "Its parent's id. NULL for a root.",
            each(lambda item: item[0].parent_span_id or None),
        ),
        Column("name", "VARCHAR", "The operation's name.", each(lambda item: item[0].name)),
        Column(
            "is_error",
            "BOOLEAN",
            "Whether it ended in an error.",
            each(lambda item: item[0].is_error),
        ),
        Column(
            "attributes",
            "JSON",
            "An object. Quote a key that has dots: attributes->>'$.\"gen_ai.request.model\"'.",
            each(lambda item: item[0].attributes_json or "{}"),
        ),
        *offsets(lambda item: item[1], lambda item: item[2]),
    ),
)


def _stage(name: str, description: str) -> Column:
    def milliseconds(wait: Wait) -> float | None:
        return round(wait.seconds[name] * 1000, 3) if name in wait.seconds else None

    return Column(f"{name}_milliseconds", "DOUBLE", description, each(milliseconds))


_LATENCY_BREAKDOWN = Table(
    "latency_breakdown",
    "One row for each wait for a reply, split into stages that add up to it. Unavailable without a"
    " trace that times the replies.",
    lambda context: waits(context.conversation),
    (
        _stage("total", "From the end of the user's speech until the reply begins."),
        *(_stage(name, f"The part due to {name}. NULL if the trace lacks it.") for name in STAGES),
        _stage("other", "The part that the trace does not account for."),
        *_OFFSETS,
    ),
)

_CONVERSATION = Table(
    "conversation",
    "One row, for the whole conversation.",
    lambda context: [context.conversation],
    (
        Column("id", "VARCHAR", "Its id, if it has one.", each(lambda call: call.id or None)),
        Column(
            "start_unix_seconds",
            "DOUBLE",
            "When it began, in seconds since 1970. NULL if not known.",
            each(lambda call: _time(call, "start_unix_seconds")),
        ),
        *offsets(lambda call: 0, lambda call: _time(call, "end_seconds")),
    ),
)

_KEY_AND_VALUE = (
    Column("key", "VARCHAR", "The key.", each(lambda pair: pair[0])),
    Column(
        "value",
        "JSON",
        "Its value. Compare it with text as it is, read a number with value::DOUBLE, and a member"
        " with value->>'name'.",
        each(lambda pair: pair[1]),
    ),
)

_METADATA = Table(
    "metadata",
    "One row for each top-level key of the conversation's metadata.",
    _metadata,
    _KEY_AND_VALUE,
)

_TEST_CASE = Table(
    "test_case",
    "One row for each attribute of the test case, and for its expected_output and"
    " expected_behaviors. Unavailable without a test case.",
    _test_case,
    _KEY_AND_VALUE,
)

TABLES = {
    table.name: table
    for table in (
        _TRANSCRIPT_MESSAGES,
        _TRANSCRIPT_WORDS,
        _TOOL_CALLS,
        _EVENTS,
        _VOICE_ACTIVITY,
        _AUDIO_SEGMENTS,
        _SPANS,
        _LATENCY_BREAKDOWN,
        _CONVERSATION,
        _METADATA,
        _TEST_CASE,
    )
}
