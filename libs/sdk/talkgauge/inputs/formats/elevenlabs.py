"""An ElevenLabs conversation, or its post-call webhook."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from talkgauge import jsontext
from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs.formats import parts
from talkgauge.v1 import conversation_pb2 as pb

STEREO = ()

_FACTS = ("agent_id", "agent_name", "status", "analysis")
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


class _Entry(Struct):
    role: str
    message: str | None = None
    time_in_call_secs: float | None = None
    interrupted: bool | None = None
    source_medium: str | None = None
    tool_calls: list[_Call] | None = None
    tool_results: list[_Result] | None = None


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
    if isinstance(variables, dict):
        variables = {k: v for k, v in variables.items() if not k.startswith("secret__")}
    conversation = pb.Conversation(
        id=source.conversation_id or "",
        start_unix_seconds=facts.start_time_unix_secs,
        metadata_json=parts.as_object(parts.picked(body, _FACTS), body.get("metadata"), variables),
    )
    for index, entry in enumerate(source.transcript):
        try:
            _read_entry(entry, conversation)
        except FieldError as error:
            raise error.within(f"transcript[{index}]") from None
    if reason := facts.termination_reason:
        parts.add_event(conversation, "call_ended", facts.call_duration_secs, reason=reason)
    if source.otlp_traces:
        from talkgauge.inputs.formats import otlp

        otlp.add_spans(conversation, otlp.read_spans(jsontext.dumps(source.otlp_traces).encode()))
    return conversation


def _read_entry(entry: _Entry, conversation: pb.Conversation) -> None:
    # Times are whole seconds and have no end. An invented end would pass for a latency.
    add, start = conversation.messages.add, entry.time_in_call_secs
    calls = [
        parts.tool_call(call.request_id, call.tool_name, call.params_as_json)
        for call in entry.tool_calls or ()
    ]
    role = parts.role_of(entry.role)
    if entry.source_medium == "dtmf":
        parts.add_event(conversation, "dtmf", start, digit=entry.message)
    elif entry.message or calls or (entry.message == "" and not entry.tool_results):
        add(
            role=role,
            content=entry.message,
            tool_calls=calls,
            interrupted=entry.interrupted,
            start_seconds=start,
        )
    for result in entry.tool_results or ():
        add(
            role=pb.ROLE_TOOL,
            content=parts.result_of(result.result_value),
            tool_call_id=result.request_id,
            name=result.tool_name,
            is_error=result.is_error,
            start_seconds=start,
        )
        if (event := _EVENTS.get(result.tool_name or "")) and not result.is_error:
            parts.add_event(conversation, event, start)
