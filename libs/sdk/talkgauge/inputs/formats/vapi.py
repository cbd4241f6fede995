"""A Vapi call, or the end-of-call report that its webhook sends."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct, field

from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs.formats import openai, parts
from talkgauge.v1 import conversation_pb2 as pb

STEREO = parts.USER_FIRST

# Not the assistant's configuration, which can hold secrets.
_FACTS = ("assistantId", "squadId", "workflowId", "endedReason", "cost", "analysis")


class _Entry(Struct, rename="camel"):
    role: str
    message: str | None = None
    content: str | None = None
    seconds_from_start: float | None = None
    time: float | None = None
    end_time: float | None = None
    duration: float | None = None
    tool_calls: list[Any] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    result: Any = None
    error: Any = None


class _Tracks(Struct, rename="camel"):
    combined_url: str | None = None
    assistant_url: str | None = None
    customer_url: str | None = None


class _Recording(Struct, rename="camel"):
    stereo_url: str | None = None
    mono: _Tracks | None = None


class _Artifact(Struct, rename="camel"):
    messages: list[_Entry] | None = None
    transcript: Any = None
    recording: _Recording | None = None
    recording_url: str | None = None
    stereo_recording_url: str | None = None
    presigned_mono_url: str | None = None
    presigned_stereo_url: str | None = None
    presigned_assistant_url: str | None = None
    presigned_customer_url: str | None = None
    transfers: list[Any] | None = None
    assistant_activations: list[dict[str, Any]] | None = None
    structured_outputs: Any = None


class _Call(Struct, rename="camel"):
    id: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    ended_reason: str | None = None
    metadata: dict[str, Any] | None = None
    overrides: dict[str, Any] | None = field(default=None, name="assistantOverrides")


def recognises(value: Mapping[str, Any]) -> bool:
    body = parts.inner(value, "message")
    if parts.has_key(body.get("messages"), "secondsFromStart", "seconds_from_start"):
        return True
    is_webhook = body is not value and {"type", "call"} <= body.keys()
    return is_webhook or isinstance(body.get("artifact"), Mapping) or "orgId" in body


def read(value: Mapping[str, Any]) -> pb.Conversation:
    body = parts.inner(value, "message")
    if parts.has_key(parts.inner(body, "artifact").get("messages"), "seconds_from_start"):
        own = ("metadata", "variableValues", "structuredData", "structuredOutputs")
        body = parts.respelt(body, parts.camel, *own)
    # A report has the final facts, and the call inside it is as it stood at the start.
    facts = {**parts.inner(body, "call"), **{k: v for k, v in body.items() if v is not None}}
    if "call" in body and body.get("type", "end-of-call-report") != "end-of-call-report":
        raise FieldError("type", "of Vapi's webhooks, only end-of-call-report holds a whole call")
    if not recognises(value):
        raise FieldError("artifact", "is missing, and no `messages` have `secondsFromStart`")
    call = parts.typed(facts, _Call)
    # Older calls have the artifact's fields at the top.
    artifact = parts.typed(facts | dict(parts.inner(facts, "artifact")), _Artifact)
    if artifact.transcript and not artifact.messages:
        cause = "is missing, and `transcript` alone does not mark speakers"
        raise FieldError("artifact.messages", cause)
    overrides = call.overrides or {}
    conversation = pb.Conversation(
        id=call.id or "",
        start_unix_seconds=_origin(artifact, call),
        metadata_json=parts.as_object(
            parts.picked(facts, _FACTS),
            {"structuredOutputs": artifact.structured_outputs},
            overrides.get("variableValues"),
            overrides.get("metadata"),
            call.metadata,
        ),
    )
    for index, entry in enumerate(artifact.messages or ()):
        try:
            _read_entry(entry, conversation)
        except FieldError as error:
            raise error.within(f"messages[{index}]") from None
    _add_events(artifact, call, conversation)
    _add_recordings(artifact, conversation)
    return conversation


def _origin(artifact: _Artifact, call: _Call) -> float | None:
    for entry in artifact.messages or ():
        if entry.role != "system" and entry.time and entry.seconds_from_start is not None:
            return round(entry.time / 1000 - entry.seconds_from_start, 6)
    return parts.unix_seconds(call.started_at)


def _read_entry(entry: _Entry, conversation: pb.Conversation) -> None:
    start = entry.seconds_from_start
    if start is None and entry.time and conversation.HasField("start_unix_seconds"):
        start = parts.since(conversation.start_unix_seconds, entry.time / 1000)
    message = conversation.messages.add(start_seconds=start)
    if (role := entry.role.strip().lower()) == "tool_calls":
        message.role = pb.ROLE_AGENT
        message.tool_calls.extend(openai.tool_calls(entry.tool_calls or []))
    elif role == "tool_call_result":
        message.role, message.is_error = pb.ROLE_TOOL, bool(entry.error)
        message.content = parts.result_of(entry.error or entry.result)
        message.tool_call_id, message.name = entry.tool_call_id or "", entry.name or ""
    else:
        message.role = parts.role_of("agent" if role == "bot" else role)
        message.content = entry.message or entry.content or ""
        # `duration` is in milliseconds, although Vapi's SDK says seconds.
        length = entry.end_time - entry.time if entry.end_time and entry.time else entry.duration
        if message.role == pb.ROLE_SYSTEM:
            message.ClearField("start_seconds")
        elif start is not None and length is not None:
            message.end_seconds = round(start + length / 1000, 6)


def _add_events(artifact: _Artifact, call: _Call, conversation: pb.Conversation) -> None:
    for assistant in (artifact.assistant_activations or [])[1:]:
        parts.add_event(conversation, "handoff", None, to=assistant.get("assistantName"))
    for transfer in artifact.transfers or ():
        facts = parts.picked(transfer, ("mode", "status")) if isinstance(transfer, dict) else {}
        parts.add_event(conversation, "transfer", None, **facts)
    if call.ended_reason:
        origin = _origin(artifact, call)
        ended = parts.since(origin, parts.unix_seconds(call.ended_at))
        parts.add_event(
            conversation, "call_ended", ended and max(ended, 0), reason=call.ended_reason
        )


def _add_recordings(artifact: _Artifact, conversation: pb.Conversation) -> None:
    recording = artifact.recording or _Recording()
    tracks = recording.mono or _Tracks()
    agent = artifact.presigned_assistant_url or tracks.assistant_url
    user = artifact.presigned_customer_url or tracks.customer_url
    stereo = artifact.presigned_stereo_url or recording.stereo_url or artifact.stereo_recording_url
    mono = artifact.presigned_mono_url or tracks.combined_url or artifact.recording_url
    if agent and user:
        conversation.recordings.add(url=agent, channels=[pb.CHANNEL_AGENT])
        conversation.recordings.add(url=user, channels=[pb.CHANNEL_USER])
    elif url := stereo or mono:
        conversation.recordings.add(url=url)
