"""A Retell call or chat, or the webhook that wraps it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from talkgauge.contract.needs import SPEAKERS
from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs.formats import parts, unread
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
    *("disconnection_reason", "call_analysis", "chat_analysis", "agent_tag", "latency"),
)
_LAYERS = ("retell_llm_dynamic_variables", "collected_dynamic_variables", "metadata")


class _Word(Struct):
    word: str = ""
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


_ENTRY_KEYS = parts.keys_of(_Entry, "metadata", "type", "message_id", "created_timestamp")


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


_CALL_KEYS = parts.keys_of(
    _Call,
    *(*_LISTS, *_FACTS, *_LAYERS, "transcript", "call_cost", "chat_cost", "llm_token_usage"),
    *(
        f"{scrubbed}{when}_session_{kind}_with_tool_calls"
        for scrubbed in ("", "scrubbed_")
        for when in ("pre", "post")
        for kind in ("transcript", "message")
    ),
)


def recognises(value: Mapping[str, Any]) -> bool:
    return bool(_body(value).keys() & {*_LISTS, "call_status", "chat_status"})


def read(value: Mapping[str, Any]) -> pb.Conversation:
    call = parts.typed(body := _body(value), _Call)
    if not recognises(value):
        raise FieldError(_LISTS[0], "is missing")
    key = next((key for key in _LISTS if body.get(key)), "")
    if not key and body.get("transcript"):
        raise FieldError(_LISTS[0], "is missing, and `transcript` alone does not mark speakers")
    start = call.start_timestamp and call.start_timestamp / 1000
    facts = ({"agent_version": body.get("version")}, parts.picked(body, _FACTS))
    conversation = parts.new_call(
        call.call_id or call.chat_id, start, *facts, *map(body.get, _LAYERS)
    )
    if key == "transcript_object" and body.get(_LISTS[0]) is None:
        conversation.tools_captured = False
    left = unread.beyond(_CALL_KEYS, [body])
    # Tools can also run before and after the talk.
    stem = "message_with_tool_calls" if call.chat_id else "transcript_with_tool_calls"
    for name in (f"pre_session_{stem}", key, f"post_session_{stem}"):
        if listed := body.get(name):
            entries = parts.typed(listed, list[_Entry], name)
            parts.read_each(entries, name, lambda entry: _read_entry(entry, conversation))
            left += unread.beyond(_ENTRY_KEYS, listed)
    said = sum(message.role in SPEAKERS for message in conversation.messages)
    if isinstance(plain := body.get("transcript_object"), list) and len(plain) > said:
        left.append(("transcript_object", [e for e in plain if parts.at(e, "role") == "agent"]))
    if not any(m.content and m.role in SPEAKERS for m in conversation.messages):
        left += parts.picked(body, ("transcript", "transcript_object")).items()
    unread.note(conversation, left)
    ended = parts.since(start, call.end_timestamp and call.end_timestamp / 1000)
    parts.end_call(conversation, ended, call.disconnection_reason)
    _end_at_takeover(conversation)
    stereo = call.recording_multi_channel_url or call.scrubbed_recording_multi_channel_url
    if url := stereo or call.recording_url or call.scrubbed_recording_url:
        conversation.recordings.add(url=url, from_export=True)
    return conversation


def _end_at_takeover(conversation: pb.Conversation) -> None:
    """The time after a person has taken the call over is not the agent's silence."""
    if starts := [e.start_seconds for e in conversation.events if e.name == "transfer_target"]:
        last = max((message.end_seconds for message in conversation.messages), default=0)
        if later := [start for start in starts if start > last]:
            conversation.end_seconds = min(later)


def _body(value: Mapping[str, Any]) -> Mapping[str, Any]:
    return parts.inner(value, "chat" if "chat" in value else "call")


def _read_entry(entry: _Entry, conversation: pb.Conversation) -> None:
    start, end = entry.time_sec, None
    if words := entry.words:
        start, end = words[0].start, words[-1].end
        if start is None or end is None:
            start = next((word.start for word in words if word.start is not None), entry.time_sec)
            end = next((word.end for word in reversed(words) if word.end is not None), None)
    match entry.role:
        case "tool_call_invocation":
            message = parts.add_speech(conversation, pb.ROLE_AGENT, entry.content, start)
            parts.add_call(message, entry.tool_call_id, entry.name, entry.arguments)
        case "tool_call_result":
            message = parts.add_speech(conversation, pb.ROLE_TOOL, entry.content, start)
            message.tool_call_id = entry.tool_call_id or ""
            message.is_error = entry.successful is False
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
            text = entry.content or " ".join(word.word.strip() for word in words or ())
            message = parts.add_speech(conversation, role, text, start, end)
            if words:
                parts.add_words(message, [(word.word, word.start, word.end) for word in words])
