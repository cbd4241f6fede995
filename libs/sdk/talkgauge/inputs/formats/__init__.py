"""Readers for the forms in which conversations and traces are written.

Each platform's module has `recognises(value)`, `read(value)` and `STEREO`, the order of its
recordings' channels where that is known. Readers raise ValueError, and open nothing.
"""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from talkgauge import contract, jsontext
from talkgauge.contract.proto_dict import FieldError, from_plain, kind_of
from talkgauge.inputs.formats import chat, speakers
from talkgauge.inputs.formats.chat_message import is_message
from talkgauge.inputs.formats.overlay import overlay
from talkgauge.inputs.formats.parts import has_key
from talkgauge.v1 import conversation_pb2 as pb

NAMES = contract.enum_names(pb.Format.DESCRIPTOR)

_CHATS = (
    *(pb.FORMAT_TALKGAUGE, pb.FORMAT_OPENAI, pb.FORMAT_ANTHROPIC, pb.FORMAT_BEDROCK),
    *(pb.FORMAT_GEMINI, pb.FORMAT_LANGCHAIN, pb.FORMAT_VERCEL, pb.FORMAT_DEEPEVAL),
    pb.FORMAT_GENAI,
)
# In the order in which they are tried: ElevenLabs and Coval both have a `transcript`.
_PLATFORMS = (
    pb.FORMAT_VAPI,
    pb.FORMAT_RETELL,
    pb.FORMAT_LIVEKIT,
    pb.FORMAT_ELEVENLABS,
    pb.FORMAT_COVAL,
)
_TRANSCRIBERS = (
    pb.FORMAT_CONTACT_LENS,
    pb.FORMAT_AMAZON_TRANSCRIBE,
    pb.FORMAT_DEEPGRAM,
    pb.FORMAT_ASSEMBLYAI,
    pb.FORMAT_WHISPERX,
)
# A key that only one platform's messages have, and where that platform keeps them.
_BARE_LISTS = {
    "secondsFromStart": (pb.FORMAT_VAPI, "messages"),
    "ParticipantId": (pb.FORMAT_CONTACT_LENS, "Transcript"),
    "start": (pb.FORMAT_WHISPERX, "segments"),
    "words": (pb.FORMAT_RETELL, "transcript_with_tool_calls"),
    "metrics": (pb.FORMAT_LIVEKIT, "items"),
    "new_agent_id": (pb.FORMAT_LIVEKIT, "items"),
    "time_in_call_secs": (pb.FORMAT_ELEVENLABS, "transcript"),
    "timeInCallSecs": (pb.FORMAT_ELEVENLABS, "transcript"),
    "start_time": (pb.FORMAT_COVAL, "transcript"),
}
_WITH_TOOL_CALLS = {"time_in_call_secs", "timeInCallSecs", "start_time", "secondsFromStart"}
# Fields of ours that a user may add to a platform's object.
_ADDED = ("recordings", "test_case", "observations")


@dataclass(slots=True)
class Reading:
    """A conversation, with what its format says of files that may be found beside it."""

    conversation: pb.Conversation
    stereo: Sequence[pb.Channel.ValueType] = ()
    """For a recording that is found later."""
    names_recordings: bool = False
    """Whether a user listed the recordings, so that none found beside the file replaces them."""


def read(value: Any, format: pb.Format.ValueType = pb.FORMAT_UNSPECIFIED) -> Reading:
    """Read parsed JSON, in the given format or else the one that its shape shows."""
    if isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value):
        format, value = _wrapped(value, format)
    if not isinstance(value, Mapping):
        raise FieldError("", f"a conversation is an object, not {kind_of(value, quoted=False)}")
    kind = format or _recognised(value)
    if kind in _CHATS:
        conversation = chat.read(value, format)
        listed = bool(conversation.recordings)
        return Reading(conversation, unpack(conversation), listed)
    platform = _module(kind)
    conversation = platform.read(value)
    if added := {key: value[key] for key in _ADDED if value.get(key)}:
        overlay(conversation, from_plain(added, pb.Conversation()))
    _give_order(conversation, platform.STEREO)
    if kind in _TRANSCRIBERS:
        speakers.assign(conversation, {})
    return Reading(conversation, platform.STEREO, "recordings" in added)


def recognises(value: Any) -> bool:
    """Whether it has the shape of a conversation, even one with faults."""
    if isinstance(value, list):
        return bool(value) and is_message(value[0])
    return isinstance(value, Mapping) and bool(value) and _shape(value) is not None


def unpack(conversation: pb.Conversation) -> Sequence[pb.Channel.ValueType]:
    """Put what its payload and raw traces hold in their place. Gives the payload's stereo order."""
    stereo: Sequence[pb.Channel.ValueType] = ()
    if conversation.payload_json:
        try:
            reading = _read_payload(conversation)
        except ValueError as error:
            raise FieldError("payload", str(error)) from None
        conversation.ClearField("payload_json")
        conversation.ClearField("payload_format")
        overlay(reading.conversation, conversation)
        conversation.CopyFrom(reading.conversation)
        _give_order(conversation, stereo := reading.stereo)
    if conversation.otlp_traces or conversation.spans:
        from talkgauge.inputs.formats import otlp

        spans: list[pb.Span] = []
        for index, data in enumerate(conversation.otlp_traces):
            try:
                spans += otlp.read_spans(data)
            except (ValueError, RecursionError) as error:
                raise FieldError(f"otlp_traces[{index}]", str(error)) from None
        conversation.ClearField("otlp_traces")
        try:
            otlp.add_spans(conversation, spans)
        except ValueError as error:
            raise FieldError("otlp_traces", str(error)) from None
    return stereo


def _read_payload(conversation: pb.Conversation) -> Reading:
    if conversation.payload_format and conversation.payload_format not in NAMES:
        raise ValueError("its format is one that this version does not know")
    value = jsontext.loads_shallow(conversation.payload_json.removeprefix("\ufeff"))
    return read(value, conversation.payload_format)


def _shape(value: Mapping[str, Any]) -> pb.Format.ValueType | None:
    ours = value.keys() <= chat.OWN_KEYS
    if ours and value and not has_key(value.get("messages"), "secondsFromStart"):
        return pb.FORMAT_TALKGAUGE
    for kind in (*_PLATFORMS, *_TRANSCRIBERS):
        if _module(kind).recognises(value):
            return kind
    return pb.FORMAT_TALKGAUGE if not value or chat.recognises(value) else None


def _recognised(value: Mapping[str, Any]) -> pb.Format.ValueType:
    if kind := _shape(value):
        return kind
    keys = ", ".join(f"{key!s:.30}" for key in list(value)[:8])
    raise FieldError("", f"not a conversation in a known format. Its keys: {keys}")


def _wrapped(
    messages: Sequence[Mapping[str, Any]], format: pb.Format.ValueType
) -> tuple[pb.Format.ValueType, dict[str, Any]]:
    keys: set[str] = set().union(*messages)
    is_chat = "start_seconds" in keys or ("tool_calls" in keys and not keys & _WITH_TOOL_CALLS)
    if "text" not in keys:
        keys.discard("start")
    if "type" not in keys:
        keys.discard("metrics")
    for mark, (kind, key) in _BARE_LISTS.items():
        if kind == format or (not format and not is_chat and mark in keys):
            return kind, {key: messages}
    return format, {"messages": messages}


def _give_order(conversation: pb.Conversation, stereo: Sequence[pb.Channel.ValueType]) -> None:
    for recording in conversation.recordings:
        if not recording.channels and not recording.platform_channels:
            recording.platform_channels.extend(stereo)


@cache
def _module(kind: pb.Format.ValueType) -> Any:
    return importlib.import_module(f"{__name__}.{NAMES[kind]}")
