"""A conversation as it is uploaded to Coval, or one that Coval gives back or has simulated."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from talkgauge import jsontext
from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs.formats import blocks, parts, unread
from talkgauge.inputs.formats.content import result_of, text_of
from talkgauge.v1 import conversation_pb2 as pb

STEREO = (pb.CHANNEL_AGENT, pb.CHANNEL_USER)

_WRAPPERS = ("conversation", "uploaded_conversation", "simulation", "simulated_conversation")
_FACTS = (
    *("agent_id", "tags", "occurred_at"),
    *("run_id", "persona_id", "test_set_id", "test_case_id", "mutation_name"),
)


class _Entry(Struct):
    role: str
    content: Any = None
    message: Any = None
    tool_calls: list[Any] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    is_tool_call: bool | None = None
    tool_call_owner: str | None = None
    is_interrupted: bool | None = None
    is_estimated: bool | None = None
    start_time: float | None = None
    end_time: float | None = None
    first_word: float | None = field(default=None, name="firstWordStart")
    last_word: float | None = field(default=None, name="lastWordEnd")
    start_timestamp: float | None = None
    end_timestamp: float | None = None
    start_offset: float | None = None
    end_offset: float | None = None


_ENTRY_KEYS = parts.keys_of(_Entry)


class _Upload(Struct):
    transcript: list[_Entry] | None = None
    audio_url: str | None = None
    id: str | int | None = None
    conversation_id: str | None = None
    external_conversation_id: str | None = None
    simulation_id: str | None = None
    metadata: dict[str, Any] | None = None


_UPLOAD_KEYS = parts.keys_of(_Upload, "metrics", "metric_results", "results")


def recognises(value: Mapping[str, Any]) -> bool:
    body = _body(value)
    return "messages" not in body and (
        isinstance(body.get("transcript"), list) or "audio_url" in body
    )


def read(value: Mapping[str, Any]) -> pb.Conversation:
    upload = parts.typed(body := _body(value), _Upload)
    if upload.transcript is None and not upload.audio_url:
        raise FieldError("transcript", "is missing")
    name = upload.external_conversation_id or upload.conversation_id or upload.simulation_id
    conversation = pb.Conversation(
        id=str(name or upload.id or ""),
        metadata_json=parts.as_object(parts.picked(body, _FACTS), upload.metadata),
    )
    entries = upload.transcript or ()
    parts.read_each(entries, "transcript", lambda entry: _read_entry(entry, conversation))
    left = unread.beyond(_ENTRY_KEYS, body.get("transcript") or ())
    left += (("message", e.message) for e in entries if e.content and e.role != "tool")
    left += unread.beyond(_UPLOAD_KEYS, [body])
    unread.note(conversation, left)
    if upload.audio_url:
        conversation.recordings.add(url=upload.audio_url, from_export=True)
    return conversation


def _body(value: Mapping[str, Any]) -> Mapping[str, Any]:
    return parts.inner(value, next((key for key in _WRAPPERS if key in value), ""))


def _read_entry(entry: _Entry, conversation: pb.Conversation) -> None:
    role = parts.role_of(entry.role)
    content = entry.message if entry.message and not entry.content else entry.content
    start = _seconds(entry.start_time, entry.first_word, entry.start_timestamp, entry.start_offset)
    end = _seconds(entry.end_time, entry.last_word, entry.end_timestamp, entry.end_offset)
    # An estimated end would pass for a measured latency.
    end = None if entry.is_estimated else end
    if role != pb.ROLE_TOOL:
        if content is entry.message is None and not (entry.tool_calls or entry.is_interrupted):
            raise FieldError("content", "is missing, and so is `message`")
        message = parts.add_speech(conversation, role, text_of(content), start, end)
        if entry.is_interrupted:
            message.interrupted = True
        if entry.tool_calls:
            conversation.messages.extend(blocks.read_calls(entry.tool_calls, message))
    elif entry.is_tool_call is False or entry.tool_call_owner == "user":
        # A setup record, or the simulated caller's own tool: not something that the agent did.
        name = "dtmf" if entry.name == "dtmf_tool" else entry.name or "record"
        arguments, _ = _arguments_and_result(content)
        digit = arguments.get("digits") if name == "dtmf" and isinstance(arguments, dict) else None
        parts.add_event(conversation, name, start, content=content, digit=digit)
    else:
        if entry.is_tool_call:
            arguments, content = _arguments_and_result(content)
            caller = parts.add_speech(conversation, pb.ROLE_AGENT, None, start)
            parts.add_call(caller, entry.tool_call_id, entry.name, arguments)
        message = parts.add_speech(conversation, role, result_of(content), start, end)
        message.tool_call_id, message.name = entry.tool_call_id or "", entry.name or ""


def _seconds(*times: float | None) -> float | None:
    """The first that is given. The last of them is in milliseconds."""
    for seconds in times[:-1]:
        if seconds is not None:
            return seconds
    return times[-1] and times[-1] / 1000


def _arguments_and_result(content: Any) -> tuple[Any, Any]:
    """A tool entry holds both in its content, in a form that Coval does not publish."""
    value = content
    with suppress(TypeError, ValueError):
        value = jsontext.loads(content)
    if isinstance(value, dict) and "arguments" in value:
        return value["arguments"], value.get("result", content)
    return None, content
