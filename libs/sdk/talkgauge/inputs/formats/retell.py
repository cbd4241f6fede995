"""A Retell call or chat, or the webhook that wraps it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs.formats import parts
from talkgauge.v1 import conversation_pb2 as pb

STEREO = ()

# The fullest first. Only `transcript_object` leaves tool calls out.
_LISTS = (
    "transcript_with_tool_calls",
    "message_with_tool_calls",
    "scrubbed_transcript_with_tool_calls",
    "transcript_object",
)
_FACTS = (
    *("agent_id", "agent_name", "agent_version", "call_type", "direction", "call_status"),
    *("disconnection_reason", "call_analysis", "chat_analysis"),
)
_LAYERS = ("retell_llm_dynamic_variables", "collected_dynamic_variables", "metadata")


class _Word(Struct):
    start: float | None = None
    end: float | None = None


class _Entry(Struct):
    role: str
    content: str | None = None
    words: list[_Word] | None = None
    time_sec: float | None = None
    tool_call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    successful: bool | None = None
    digit: str | int | None = None
    former_node_name: str | None = None
    new_node_name: str | None = None
    former_state_name: str | None = None
    new_state_name: str | None = None


class _Call(Struct):
    call_id: str | None = None
    chat_id: str | None = None
    start_timestamp: float | None = None
    end_timestamp: float | None = None
    disconnection_reason: str | None = None
    recording_multi_channel_url: str | None = None
    scrubbed_recording_multi_channel_url: str | None = None
    recording_url: str | None = None
    scrubbed_recording_url: str | None = None
    transcript_with_tool_calls: list[_Entry] | None = None
    message_with_tool_calls: list[_Entry] | None = None
    scrubbed_transcript_with_tool_calls: list[_Entry] | None = None
    transcript_object: list[_Entry] | None = None


def recognises(value: Mapping[str, Any]) -> bool:
    return bool(_body(value).keys() & {*_LISTS, "call_status", "chat_status"})


def read(value: Mapping[str, Any]) -> pb.Conversation:
    call = parts.typed(body := _body(value), _Call)
    if not recognises(value):
        raise FieldError(_LISTS[0], "is missing")
    key = next((key for key in _LISTS if getattr(call, key)), None)
    if key is None and body.get("transcript"):
        raise FieldError(_LISTS[0], "is missing, and `transcript` alone does not mark speakers")
    start = call.start_timestamp and call.start_timestamp / 1000
    conversation = pb.Conversation(
        id=call.call_id or call.chat_id or "",
        start_unix_seconds=start,
        metadata_json=parts.as_object(parts.picked(body, _FACTS), *map(body.get, _LAYERS)),
    )
    if key == "transcript_object" and call.transcript_with_tool_calls is None:
        conversation.tools_captured = False
    for index, entry in enumerate(getattr(call, key) if key else ()):
        try:
            _read_entry(entry, conversation)
        except FieldError as error:
            raise error.within(f"{key}[{index}]") from None
    if call.disconnection_reason:
        ended = parts.since(start, call.end_timestamp and call.end_timestamp / 1000)
        parts.add_event(conversation, "call_ended", ended, reason=call.disconnection_reason)
    stereo = call.recording_multi_channel_url or call.scrubbed_recording_multi_channel_url
    if url := stereo or call.recording_url or call.scrubbed_recording_url:
        conversation.recordings.add(url=url)
    return conversation


def _body(value: Mapping[str, Any]) -> Mapping[str, Any]:
    return parts.inner(value, "chat" if "chat" in value else "call")


def _read_entry(entry: _Entry, conversation: pb.Conversation) -> None:
    add, words = conversation.messages.add, entry.words or []
    start = next((word.start for word in words if word.start is not None), entry.time_sec)
    end = next((word.end for word in reversed(words) if word.end is not None), None)
    match entry.role:
        case "tool_call_invocation":
            call = parts.tool_call(entry.tool_call_id, entry.name, entry.arguments)
            add(role=pb.ROLE_AGENT, tool_calls=[call], start_seconds=start)
        case "tool_call_result":
            add(
                role=pb.ROLE_TOOL,
                content=entry.content,
                tool_call_id=entry.tool_call_id,
                is_error=entry.successful is False,
                start_seconds=start,
            )
        case "dtmf":
            parts.add_event(conversation, "dtmf", start, digit=str(entry.digit))
        case "node_transition" | "state_transition":
            origin = {"from": entry.former_node_name or entry.former_state_name}
            to = entry.new_node_name or entry.new_state_name
            parts.add_event(conversation, entry.role, start, to=to, **origin)
        case "transfer_target" | "sms":
            # Neither party's speech: the first is whoever took the call over.
            parts.add_event(conversation, entry.role, start, content=entry.content)
        case role:
            role = parts.role_of("system" if role == "injected" else role)
            add(role=role, content=entry.content, start_seconds=start, end_seconds=end)
