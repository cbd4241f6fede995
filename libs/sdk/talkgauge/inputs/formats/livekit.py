"""A LiveKit session report, or its chat history alone."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs.formats import parts
from talkgauge.v1 import conversation_pb2 as pb

STEREO = parts.USER_FIRST

_FACTS = ("room", "room_id", "job_id", "agent_name", "tags", "close_reason")


class _Speech(Struct):
    started_speaking_at: float | None = None
    stopped_speaking_at: float | None = None


class _Item(Struct):
    type: str = "message"
    role: str | None = None
    content: Any = None
    interrupted: bool | None = None
    metrics: _Speech | None = None
    created_at: float | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    output: Any = None
    is_error: bool | None = None
    old_agent_id: str | None = None
    new_agent_id: str | None = None
    instructions: Any = None


class _History(Struct):
    items: list[_Item]


class _Event(Struct):
    type: str = ""
    reason: Any = None
    created_at: float | None = None


class _Report(Struct):
    chat_history: _History
    events: list[_Event] | None = None
    id: str | None = None
    job_id: str | None = None
    path: str | None = field(default=None, name="audio_recording_path")
    recorded_from: float | None = field(default=None, name="audio_recording_started_at")


def recognises(value: Mapping[str, Any]) -> bool:
    return isinstance(parts.inner(value, "chat_history").get("items"), list)


def read(value: Mapping[str, Any]) -> pb.Conversation:
    items = parts.inner(value, "chat_history").get("items")
    if isinstance(items, list) and any(parts.has_key([x], "createdAt", "callId") for x in items):
        value = parts.respelt(value, _from_node, "metadata")
    report = parts.typed({**value, "chat_history": parts.inner(value, "chat_history")}, _Report)
    items = report.chat_history.items
    starts = [t for item in items if item.metrics and (t := item.metrics.started_speaking_at)]
    created = [item.created_at for item in items if item.created_at]
    clock = [report.recorded_from] if report.recorded_from else created
    origin = min(map(_unix_seconds, [*starts, *clock]), default=0)
    conversation = pb.Conversation(
        id=report.job_id or report.id or "",
        start_unix_seconds=origin or None,
        metadata_json=parts.as_object(parts.picked(value, _FACTS), value.get("metadata")),
    )
    for index, item in enumerate(items):
        try:
            _read_item(item, conversation, origin, timed=bool(starts))
        except FieldError as error:
            raise error.within(f"items[{index}]") from None
    for event in report.events or ():
        if event.type == "close":
            when = _seconds(origin, event.created_at)
            parts.add_event(conversation, "call_ended", when, reason=event.reason)
    if report.path:
        offset = _seconds(origin, report.recorded_from) or 0
        conversation.recordings.add(path=report.path, offset_seconds=offset)
    return conversation


def _from_node(key: str) -> str:
    return "arguments" if key == "args" else parts.snake(key)


def _read_item(item: _Item, conversation: pb.Conversation, origin: float, *, timed: bool) -> None:
    add, created = conversation.messages.add, _seconds(origin, item.created_at)
    match item.type:
        case "message":
            role, speech = parts.role_of(item.role), item.metrics or _Speech()
            # When an item was made is not when it was said, so the two clocks are never mixed.
            start = _seconds(origin, speech.started_speaking_at) if timed else created
            add(
                role=role,
                content=parts.text_of(item.content),
                interrupted=item.interrupted,
                start_seconds=None if role == pb.ROLE_SYSTEM else start,
                end_seconds=_seconds(origin, speech.stopped_speaking_at),
            )
        case "function_call":
            call = parts.tool_call(item.call_id, item.name, item.arguments)
            add(role=pb.ROLE_AGENT, tool_calls=[call], start_seconds=created)
        case "function_call_output":
            add(
                role=pb.ROLE_TOOL,
                content=parts.result_of(item.output),
                tool_call_id=item.call_id,
                name=item.name,
                is_error=item.is_error,
                start_seconds=created,
            )
        case "agent_handoff":
            # The first agent's arrival is written as a hand-off from nobody.
            if item.old_agent_id:
                origin_agent = {"from": item.old_agent_id}
                parts.add_event(
                    conversation, "handoff", created, to=item.new_agent_id, **origin_agent
                )
        case "agent_config_update":
            if isinstance(item.instructions, str) and item.instructions:
                add(role=pb.ROLE_SYSTEM, content=item.instructions)
        case other:
            parts.add_event(conversation, other, created)


def _seconds(origin: float, instant: float | None) -> float | None:
    """What was set up before the recording began is placed at its start."""
    return parts.since(origin, max(_unix_seconds(instant), origin)) if origin and instant else None


def _unix_seconds(instant: float) -> float:
    """LiveKit for Node counts in milliseconds. As seconds, these would be after the year 5000."""
    return instant / 1000 if instant > 1e11 else instant
