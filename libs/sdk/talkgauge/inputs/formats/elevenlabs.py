"""An ElevenLabs conversation, or its post-call webhook."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from talkgauge import jsontext
from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs.formats import parts, unread
from talkgauge.inputs.formats.content import result_of, text_of
from talkgauge.v1 import conversation_pb2 as pb

STEREO = ()

_FACTS = ("agent_id", "agent_name", "branch_id", "status", "analysis")
_EVENTS = {"transfer_to_number": "transfer", "transfer_to_agent": "handoff"}


class _Call(Struct):
    tool_name: str
    request_id: str | None = None
    params_as_json: Any = None


class _Result(Struct):
    request_id: str | None = None
    tool_name: str | None = None
    result_value: Any = None
    is_error: bool | None = None
    result: Any = None


class _Step(Struct):
    """A step of a workflow, which may call tools of its own."""

    requests: list[_Call] | None = None
    results: list[_Result] | None = None


class _Voices(Struct):
    parts: list[dict[str, Any]] | None = None


class _Entry(Struct):
    role: str
    message: str | None = None
    time_in_call_secs: float | None = None
    interrupted: bool | None = None
    source_medium: str | None = None
    tool_calls: list[_Call] | None = None
    tool_results: list[_Result] | None = None
    multivoice_message: _Voices | None = None
    conversation_turn_metrics: dict[str, Any] | None = None


_ENTRY_KEYS = parts.keys_of(
    _Entry,
    *("agent_metadata", "feedback", "llm_override", "llm_usage", "rag_retrieval_info"),
    *("original_message", "reasoning", "triggered_guardrails", "contextual_update_info"),
)


class _Metadata(Struct):
    start_time_unix_secs: float | None = None
    call_duration_secs: float | None = None
    termination_reason: str | None = None


class _Conversation(Struct):
    transcript: list[_Entry]
    conversation_id: str | None = None
    metadata: _Metadata | None = None
    conversation_initiation_client_data: dict[str, Any] | None = None
    otlp_traces: dict[str, Any] | None = None


_CONVERSATION_KEYS = parts.keys_of(_Conversation, "visited_agents")


def recognises(value: Mapping[str, Any]) -> bool:
    match parts.inner(value, "data"):
        case {"transcript": [{"time_in_call_secs": _} | {"timeInCallSecs": _}, *_]}:
            return True
        case {"transcript": list(), "metadata": {"start_time_unix_secs": _}}:
            return True
    return value.get("type") == "post_call_transcription"


def read(value: Mapping[str, Any]) -> pb.Conversation:
    body = parts.inner(value, "data")
    if parts.has_key(body.get("transcript"), "timeInCallSecs"):
        body = parts.respelt(body, parts.snake, "dynamic_variables", "otlp_traces")
    elif body.get("transcript") and not recognises(value):
        raise FieldError("transcript[0].time_in_call_secs", "is missing")
    source = parts.typed(body, _Conversation)
    facts = source.metadata or _Metadata()
    variables = (source.conversation_initiation_client_data or {}).get("dynamic_variables")
    conversation = parts.new_call(
        source.conversation_id,
        facts.start_time_unix_secs,
        parts.picked(body, _FACTS),
        {"agent_version": body.get("version_id"), "latency": parts.averages(_latencies(source))},
        body.get("metadata"),
        variables,
    )
    parts.read_each(source.transcript, "transcript", lambda entry: _read_entry(entry, conversation))
    left = unread.beyond(_ENTRY_KEYS, body["transcript"])
    left += unread.beyond(_CONVERSATION_KEYS, [body])
    voices = (entry.multivoice_message for entry in source.transcript)
    unread.note(conversation, left + [("parts", each.parts) for each in voices if each])
    parts.end_call(conversation, facts.call_duration_secs, facts.termination_reason)
    if source.otlp_traces:
        from talkgauge.inputs.formats import otlp

        otlp.add_spans(conversation, otlp.read_spans(jsontext.dumps(source.otlp_traces).encode()))
    return conversation


def _latencies(source: _Conversation) -> Iterator[tuple[str, Any]]:
    for entry in source.transcript:
        # An entry for a tool call repeats the figures of its turn.
        if entry.message and entry.conversation_turn_metrics:
            for name, figure in parts.inner(entry.conversation_turn_metrics, "metrics").items():
                yield name, parts.at(figure, "elapsed_time")


def _read_entry(entry: _Entry, conversation: pb.Conversation) -> None:
    # Times are whole seconds and have no end. An invented end would pass for a latency.
    role, text, start = parts.role_of(entry.role), entry.message, entry.time_in_call_secs
    if not text and entry.multivoice_message:
        text = text_of(entry.multivoice_message.parts)
    if entry.source_medium == "dtmf":
        parts.add_event(conversation, "dtmf", start, digit=text)
    elif text or entry.tool_calls or (text == "" and not entry.tool_results):
        message = parts.add_speech(conversation, role, text, start)
        if entry.interrupted:
            message.interrupted = True
        _add_calls(entry.tool_calls, message)
    _add_results(entry.tool_results, conversation, start)


def _add_calls(calls: list[_Call] | None, message: pb.Message) -> None:
    for call in calls or ():
        parts.add_call(message, call.request_id, call.tool_name, call.params_as_json)


def _add_results(
    results: list[_Result] | None, conversation: pb.Conversation, start: float | None
) -> None:
    for result in results or ():
        text = result_of(result.result_value)
        message = parts.add_speech(conversation, pb.ROLE_TOOL, text, start)
        message.tool_call_id, message.name = result.request_id or "", result.tool_name or ""
        message.is_error = bool(result.is_error)
        if (event := _EVENTS.get(result.tool_name or "")) and not result.is_error:
            parts.add_event(conversation, event, start)
        if steps := parts.at(result.result, "steps"):
            for step in parts.typed(steps, list[_Step], "tool_results.result.steps"):
                if step.requests:
                    caller = parts.add_speech(conversation, pb.ROLE_AGENT, None, start)
                    _add_calls(step.requests, caller)
                _add_results(step.results, conversation, start)
