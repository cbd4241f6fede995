"""Checks a conversation as it arrives, so that workers can rely on it."""

import asyncio
import math
from collections.abc import Sequence
from typing import Any

from talkgauge import jsontext
from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs import formats
from talkgauge.limits import MAX_JSON_DEPTH, MAX_JSON_MARKS, MAX_MESSAGES
from talkgauge.results.phrases import NEVER_AVAILABLE
from talkgauge.v1 import result_pb2
from talkgauge.v1.conversation_pb2 import (
    NEED_ROLES,
    ROLE_AGENT,
    ROLE_MUSIC,
    ROLE_UNKNOWN,
    ROLE_USER,
    Conversation,
    Event,
    Message,
)
from talkgauge_common import telemetry
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.chunks import Chunks
from talkgauge_gateway.job import Job
from talkgauge_gateway.recording_urls import RecordingUrls

_SLOWEST_WORD_SECONDS = 60
_UNKNOWN_SPEAKER = (
    "nothing says which speaker is the agent: give each message its role, or --speakers"
)
_KNOWN_ROLES = frozenset(range(ROLE_AGENT, ROLE_MUSIC + 1))
_MANY_PARTS = 2000
_LONG_JSON = 100_000


class BadConversation(Failure):
    """A conversation that is wrong as a whole, and the field that makes it so."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(result_pb2.ERROR_CODE_INVALID_INPUT, f"{field}: {cause}")
        self.field = field
        self.cause = cause


async def admit(conversation: Conversation, chunks: Chunks, urls: RecordingUrls) -> Job:
    """Raises Failure if the conversation is wrong as a whole."""
    try:
        if _is_large(conversation):
            return await asyncio.to_thread(_checked, conversation, chunks, urls)
        return _checked(conversation, chunks, urls)
    except Failure:
        raise
    except Exception as error:
        raise telemetry.crashed("reading a conversation", error) from None


def _is_large(conversation: Conversation) -> bool:
    """Whether reading it would keep other callers waiting."""
    parts = len(conversation.messages) + len(conversation.events) + len(conversation.spans)
    return (
        parts > _MANY_PARTS
        or len(conversation.payload_json) > _LONG_JSON
        or bool(conversation.otlp_traces)
    )


def _checked(conversation: Conversation, chunks: Chunks, urls: RecordingUrls) -> Job:
    _check_size(conversation.payload_json, "payload")
    try:
        # First, so that what a payload holds is checked too, and its paths are refused below.
        formats.unpack(conversation)
    except FieldError as error:
        raise BadConversation(error.field, error.cause) from None
    if len(conversation.messages) > MAX_MESSAGES:
        reason = f"it has {len(conversation.messages):,} messages; the limit is {MAX_MESSAGES:,}"
        raise Failure(result_pb2.ERROR_CODE_LIMIT_EXCEEDED, reason)
    _check_messages(conversation)
    for index, event in enumerate(conversation.events[:]):
        _check_times(event, "events", index)
        _object(event.attributes_json, f"events[{index}].attributes")
    for index, span in enumerate(conversation.spans[:]):
        _object(span.attributes_json, f"spans[{index}].attributes")
        _json(span.tool_call.arguments_json, f"spans[{index}].tool_call.arguments")
    if not 0 <= conversation.start_unix_seconds < 1e10:
        raise BadConversation("start_unix_seconds", "is not a time in seconds since 1970")
    _object(conversation.observations_json, "observations")
    _object(conversation.test_case.attributes_json, "test_case.attributes")
    _json(conversation.test_case.expected_output_json, "test_case.expected_output")
    metadata = _object(conversation.metadata_json, "metadata")
    if not 0 <= conversation.end_seconds < math.inf:
        raise BadConversation("end_seconds", "must be 0 or more")
    if not (conversation.recordings or chunks):
        return Job(conversation, [], metadata)
    inline = any(recording.HasField("data") for recording in conversation.recordings)
    audio = _claim_audio(conversation, chunks)
    if inline:
        # A message keeps the memory of a cleared field for as long as it lives.
        conversation = Conversation.FromString(conversation.SerializeToString())
    job = Job(conversation, audio, metadata)
    _drop_never_available(job, urls)
    return job


def _check_messages(conversation: Conversation) -> None:
    timed, reversed_at, arguments = 0, [], []
    # A repeated field is quicker to test and to slice than to iterate.
    for index, message in enumerate(conversation.messages[:]):
        if (role := message.role) not in _KNOWN_ROLES:
            if role != ROLE_UNKNOWN:
                raise BadConversation(f"messages[{index}].role", "is required")
            if all(gap.need != NEED_ROLES for gap in conversation.gaps):
                conversation.gaps.add(need=NEED_ROLES, cause=_UNKNOWN_SPEAKER)
        if message.start_seconds or message.end_seconds:
            timed += 1
            reversed_at += [index] * _check_times(message, "messages", index)
        if calls := message.tool_calls:
            for call in calls[:]:
                arguments.append((index, call.arguments_json))
    for index, text in arguments:
        if not _is_short_json(text):
            _json(text, f"messages[{index}].tool_calls.arguments")
    if len(reversed_at) > max(timed / 2, 1):
        cause = "ends before it starts, as most do. Are the ends really durations?"
        raise BadConversation(f"messages[{reversed_at[0]}]", cause)
    if timed:
        _check_unit(conversation.messages)


def _is_short_json(text: str) -> bool:
    """Such text cannot be too deep or too large, which saves checking most tool calls for it."""
    try:
        return len(text) <= 2 * MAX_JSON_DEPTH and jsontext.loads(text) is not None
    except ValueError:
        return False


def _drop_never_available(job: Job, urls: RecordingUrls) -> None:
    """What only an export pointed to, and could never be had, counts as no recording."""
    recordings = job.conversation.recordings
    for index, recording in reversed(list(enumerate(recordings))):
        if recording.from_export and not job.audio[index]:
            cause = urls.refusal(recording.url) if recording.url else "its file is not there"
            if cause:
                job.no_recording = f"{NEVER_AVAILABLE}: {cause}"
                del recordings[index], job.audio[index]


def _claim_audio(conversation: Conversation, chunks: Chunks) -> list[bytes]:
    audio = chunks.claim(conversation)
    for index, (recording, data) in enumerate(zip(conversation.recordings, audio, strict=True)):
        if not 0 <= recording.offset_seconds < math.inf:
            raise BadConversation(f"recordings[{index}].offset_seconds", "must be 0 or more")
        if recording.HasField("path"):
            recording.unreadable = "a server never opens a path: send the recording's bytes or URL"
        elif not data and not recording.WhichOneof("audio"):
            recording.unreadable = f"recordings[{index}] has no audio"
    return audio


def _check_times(timed: Message | Event, field: str, index: int) -> bool:
    """Whether it ended before it began. Platforms write such times, so only that end is dropped."""
    start, end = timed.start_seconds, timed.end_seconds
    if 0 <= start <= end < math.inf:
        return False
    path = f"{field}[{index}]"
    for name, value in (("start_seconds", start), ("end_seconds", end)):
        if not 0 <= value < math.inf:
            raise BadConversation(f"{path}.{name}", f"is {value:g}, but must be 0 or more")
    is_reversed = timed.HasField("end_seconds")
    timed.ClearField("end_seconds")
    return is_reversed


def _check_unit(messages: Sequence[Message]) -> None:
    """Nobody takes a minute over every word, but times in milliseconds look that way."""
    slow = []
    for index, message in enumerate(messages):
        if message.role <= ROLE_USER and message.content:
            if not message.HasField("start_seconds") or not message.end_seconds:
                return
            seconds = message.end_seconds - message.start_seconds
            if seconds > _SLOWEST_WORD_SECONDS * len(message.content.split()):
                slow.append((index, seconds))
            elif seconds:
                return
    if len(slow) > 1:
        cause = "and the others are as slow. Times must be in seconds: are they in milliseconds?"
        raise BadConversation(f"messages[{slow[0][0]}]", f"lasts {slow[0][1]:,g} s, {cause}")


def _check_size(text: str, path: str) -> None:
    """Parsed, JSON of many tiny values takes fifty times its size."""
    if len(text) > MAX_JSON_MARKS and sum(map(text.count, "[{,")) > MAX_JSON_MARKS:
        cause = f"holds too many values: over {MAX_JSON_MARKS:,} opening brackets and commas"
        raise BadConversation(path, cause)


def _json(text: str, path: str) -> Any:
    if not text:
        return None
    _check_size(text, path)
    try:
        return jsontext.loads_shallow(text)
    except ValueError as error:
        raise BadConversation(path, str(error)) from None


def _object(text: str, path: str) -> dict[str, Any]:
    if not isinstance(value := _json(text, path), dict | None):
        raise BadConversation(path, "must be a JSON object")
    return value or {}
