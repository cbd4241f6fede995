"""A LiveKit session report, or its chat history alone."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from msgspec import Struct, field

from talkgauge.inputs.formats import parts, unread
from talkgauge.inputs.formats.content import result_of, text_of
from talkgauge.v1 import conversation_pb2 as pb

STEREO = parts.USER_FIRST

_FACTS = ("room", "room_id", "job_id", "agent_name", "tags", "close_reason")
_LATENCIES = (
    *("e2e_latency", "end_of_turn_delay", "transcription_delay", "llm_node_ttft", "tts_node_ttfb"),
)
_STATE_EVENTS = {"user_state_changed": "user", "agent_state_changed": "assistant"}
# Where a report, or an agent's own log, keeps the chat history.
_HISTORIES = ("chat_history", "history", "transcript", "chatHistory")


class _Speech(Struct):
    started_speaking_at: float | None = None
    stopped_speaking_at: float | None = None
    e2e_latency: Any = None
    end_of_turn_delay: Any = None
    transcription_delay: Any = None
    llm_node_ttft: Any = None
    tts_node_ttfb: Any = None


class _Item(Struct):
    id: str | None = None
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


_ITEM_KEYS = parts.keys_of(_Item, "transcript_confidence", "hash", "tools_added")


class _History(Struct):
    items: list[_Item]


class _Event(Struct):
    type: str = ""
    reason: Any = None
    function_calls: Any = None
    new_state: Any = None
    item: Any = None
    created_at: float | None = None


class _Report(Struct):
    chat_history: _History
    events: list[_Event] | None = None
    id: str | None = None
    job_id: str | None = None
    timestamp: Any = None
    path: str | None = field(default=None, name="audio_recording_path")
    recorded_from: float | None = field(default=None, name="audio_recording_started_at")


_REPORT_KEYS = parts.keys_of(_Report, "items", "options", "usage")


def recognises(value: Mapping[str, Any]) -> bool:
    return "messages" not in value and isinstance(_history(value).get("items"), list)


def read(value: Mapping[str, Any]) -> pb.Conversation:
    listed = _history(value).get("items")
    if isinstance(listed, list) and any(map(_is_from_node, listed)):
        value = parts.respelt(value, _from_node, "metadata")
    report = parts.typed({**value, "chat_history": _history(value)}, _Report)
    items = report.chat_history.items
    if report.events:
        _time_from_states(items, report.events)
    measured = [item.metrics for item in items if item.metrics]
    starts = [speech.started_speaking_at for speech in measured if speech.started_speaking_at]
    created = [item.created_at for item in items if item.created_at]
    clock = [report.recorded_from] if report.recorded_from else created
    origin = min(map(_unix_seconds, [*starts, *clock]), default=0)
    by_name = ((name, filter(None, map(attrgetter(name), measured))) for name in _LATENCIES)
    figures = ((name, figure) for name, each in by_name for figure in each)
    conversation = parts.new_call(
        report.job_id or report.id,
        origin,
        parts.picked(value, _FACTS),
        {"latency": parts.averages(figures)},
        value.get("metadata"),
    )
    timed = bool(starts)
    parts.read_each(items, "items", lambda item: _read_item(item, conversation, origin, timed))
    events = report.events or ()
    left = unread.beyond(_ITEM_KEYS, _history(value)["items"])
    left += unread.beyond(_REPORT_KEYS | {_history_key(value)}, [value])
    left += (("output", item.output) for item in items if item.output and item.type == "message")
    left += (("function_calls", event.function_calls) for event in events if event.function_calls)
    unread.note(conversation, left)
    if closed := [event for event in events if event.type == "close"]:
        parts.end_call(
            conversation, _seconds(origin, closed[-1].created_at), closed[-1].reason or "unknown"
        )
    elif parts.number(report.timestamp):
        # The report is made as the session ends.
        parts.end_call(conversation, _seconds(origin, report.timestamp), None)
    if report.path:
        offset = _seconds(origin, report.recorded_from) or 0
        conversation.recordings.add(path=report.path, offset_seconds=offset, from_export=True)
    return conversation


def _history(value: Mapping[str, Any]) -> Mapping[str, Any]:
    return parts.inner(value, _history_key(value))


def _history_key(value: Mapping[str, Any]) -> str:
    return next((key for key in _HISTORIES if key in value), "")


def _time_from_states(items: list[_Item], events: list[_Event]) -> None:
    """Where a message's own times are missing or reversed, take when its party was speaking."""
    by_id = {item.id: item for item in items if item.id and item.type == "message"}
    # Each party's speech since its last message.
    speech: dict[str | None, _Speech] = {}
    for event in events:
        if role := _STATE_EVENTS.get(event.type):
            if event.new_state == "speaking":
                heard = speech.setdefault(role, _Speech(event.created_at))
                heard.stopped_speaking_at = None
            elif role in speech and not speech[role].stopped_speaking_at:
                speech[role].stopped_speaking_at = event.created_at
        elif event.type == "conversation_item_added":
            item = by_id.get(str(parts.at(event.item, "id")))
            if item is None or item.role not in speech:
                continue
            heard, own = speech.pop(item.role), item.metrics or _Speech()
            start, stop = own.started_speaking_at, own.stopped_speaking_at
            if not (start and stop and start <= stop):
                # The agent's message is added as it stops speaking.
                added = event.created_at if item.role == "assistant" else None
                own.started_speaking_at = start or heard.started_speaking_at
                own.stopped_speaking_at = heard.stopped_speaking_at or added
                item.metrics = own


def _is_from_node(item: Any) -> bool:
    return isinstance(item, dict) and ("createdAt" in item or "callId" in item)


def _from_node(key: str) -> str:
    return "arguments" if key == "args" else parts.snake(key)


def _read_item(item: _Item, conversation: pb.Conversation, origin: float, timed: bool) -> None:
    if item.type == "message":
        role, speech = parts.role_of(item.role), item.metrics or _Speech()
        # When an item was made is not when it was said, so the two clocks are never mixed.
        start = _seconds(origin, speech.started_speaking_at if timed else item.created_at)
        end = _seconds(origin, speech.stopped_speaking_at)
        start = None if role == pb.ROLE_SYSTEM else start
        message = parts.add_speech(conversation, role, text_of(item.content), start, end)
        if item.interrupted:
            message.interrupted = True
        return
    created = _seconds(origin, item.created_at)
    match item.type:
        case "function_call":
            message = parts.add_speech(conversation, pb.ROLE_AGENT, text_of(item.content), created)
            parts.add_call(message, item.call_id, item.name, item.arguments)
        case "function_call_output":
            message = parts.add_speech(conversation, pb.ROLE_TOOL, result_of(item.output), created)
            message.tool_call_id, message.name = item.call_id or "", item.name or ""
            message.is_error = bool(item.is_error)
        case "agent_handoff":
            # The first agent's arrival is written as a hand-off from nobody.
            if item.old_agent_id:
                agents = {"to": item.new_agent_id, "from": item.old_agent_id}
                parts.add_event(conversation, "handoff", created, **agents)
        case "agent_config_update":
            if isinstance(item.instructions, str) and item.instructions:
                conversation.messages.add(role=pb.ROLE_SYSTEM, content=item.instructions)
        case other:
            parts.add_event(conversation, other, created)
            if item.content:
                unread.add_gap(conversation, pb.NEED_WORDS, other)
            if item.arguments is not None or item.call_id:
                unread.add_gap(conversation, pb.NEED_TOOL_CALLS, other)


def _seconds(origin: float, instant: float | None) -> float | None:
    """What was set up before the recording began is placed at its start."""
    if not (origin and instant):
        return None
    seconds = _unix_seconds(instant) - origin
    # The same as round(seconds, 6), which would be a fifth of the work of reading.
    return round(min(seconds, 1e12) * 1e6) / 1e6 if seconds > 0 else 0.0


def _unix_seconds(instant: float) -> float:
    """LiveKit for Node counts in milliseconds. As seconds, these would be after the year 5000."""
    return instant / 1000 if instant > 1e11 else instant
