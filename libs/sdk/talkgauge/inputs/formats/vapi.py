"""A Vapi call, or the end-of-call report that its webhook sends."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs.formats import blocks, parts, unread
from talkgauge.inputs.formats.content import result_of
from talkgauge.v1 import conversation_pb2 as pb

STEREO = parts.USER_FIRST

# Not the assistant's configuration, which can hold secrets.
_FACTS = ("assistantId", "squadId", "workflowId", "endedReason", "cost", "analysis")
_CLOCKS_AGREE_SECONDS = 600


class _Word(Struct):
    word: str = ""
    punctuated_word: str | None = None
    start: float | None = None
    end: float | None = None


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
    metadata: Any = None


_ENTRY_KEYS = parts.keys_of(_Entry, "source", "assistantName", "assistantId")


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
    performance_metrics: Any = None


class _Call(Struct, rename="camel"):
    id: str | None = None
    started_at: Any = None
    ended_at: Any = None
    ended_reason: str | None = None
    metadata: dict[str, Any] | None = None
    overrides: dict[str, Any] | None = field(default=None, name="assistantOverrides")


# Vapi's configuration, and its other views of the same talk, are not searched for unread words.
_CALL_KEYS = parts.keys_of(
    _Artifact,
    *("artifact", "call", "chat", "messagesOpenAIFormatted", "messagesOpenAiFormatted", "nodes"),
    *("assistant", "assistantOverrides", "squad", "squadOverrides", "workflow"),
    *("workflowOverrides", "endedMessage", "destination", "phoneNumber", "customer"),
    *("artifactPlan", "compliance", "costs", "costBreakdown", "variables", "variableValues"),
    *("scorecards", "monitor", "transport", "skippedStructuredOutputs"),
)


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
    given = parts.inner(facts, "artifact")
    fields = facts | {key: item for key, item in given.items() if item}
    artifact = parts.typed(fields, _Artifact)
    if artifact.transcript and not artifact.messages:
        cause = "is missing, and `transcript` alone does not mark speakers"
        raise FieldError("artifact.messages", cause)
    origin = _origin(artifact, call)
    conversation = parts.new_call(call.id, origin, *_facts(facts, artifact, call))
    entries = artifact.messages or ()
    parts.read_each(entries, "messages", lambda entry: _read_entry(entry, conversation, origin))
    left = unread.beyond(_ENTRY_KEYS, fields.get("messages") or ())
    left += unread.beyond(_CALL_KEYS, [fields])
    left += (("content", entry.content) for entry in entries if entry.content)
    if isinstance(copy := facts.get("messages"), list) and len(copy) > len(entries):
        left.append(("messages", copy))
    if all(entry.role == "system" for entry in entries):
        left += parts.picked(fields, ("transcript", "messagesOpenAIFormatted", "nodes")).items()
    unread.note(conversation, left)
    _add_events(artifact, conversation)
    ended = parts.since(origin, parts.unix_seconds(call.ended_at))
    parts.end_call(conversation, ended, call.ended_reason)
    _add_recordings(artifact, conversation)
    return conversation


def _facts(facts: Mapping[str, Any], artifact: _Artifact, call: _Call) -> list[Any]:
    assistant, overrides = facts.get("assistant"), call.overrides or {}
    active = (artifact.assistant_activations or [{}])[0]
    named = {
        "agent_name": parts.at(assistant, "name") or active.get("assistantName"),
        "agent_version": facts.get("assistantVersion") or active.get("assistantVersion"),
        "structuredOutputs": artifact.structured_outputs,
        "performanceMetrics": artifact.performance_metrics,
    }
    own = (overrides.get("variableValues"), overrides.get("metadata"), call.metadata)
    return [parts.picked(facts, _FACTS), named, parts.at(assistant, "metadata"), *own]


def _origin(artifact: _Artifact, call: _Call) -> float | None:
    """The messages count from when audio began, which is a little off the call's start."""
    started = parts.unix_seconds(call.started_at)
    for entry in artifact.messages or ():
        if entry.role != "system" and entry.time and entry.seconds_from_start is not None:
            origin = round(entry.time / 1000 - entry.seconds_from_start, 6)
            if origin > 1e9 and abs(origin - (started or origin)) < _CLOCKS_AGREE_SECONDS:
                return origin
    return started


def _read_entry(entry: _Entry, conversation: pb.Conversation, origin: float | None) -> None:
    start = entry.seconds_from_start
    if (start is None or start > 1e9) and entry.time:
        start = parts.since(origin, entry.time / 1000)
    name = entry.role.strip().lower()
    text = entry.message or entry.content
    if name == "tool_call_result":
        result = result_of(entry.error or entry.result)
        message = parts.add_speech(conversation, pb.ROLE_TOOL, result, start)
        message.is_error = bool(entry.error)
        message.tool_call_id, message.name = entry.tool_call_id or "", entry.name or ""
    elif name == "tool_calls":
        message = parts.add_speech(conversation, pb.ROLE_AGENT, text, start)
    elif (role := parts.role_of(name)) == pb.ROLE_SYSTEM:
        message = parts.add_speech(conversation, role, text, None)
    else:
        # `duration` is the time spoken, in milliseconds although Vapi's SDK says seconds.
        length = entry.end_time - entry.time if entry.end_time and entry.time else entry.duration
        end = None if start is None or length is None else round(start + length / 1000, 6)
        message = parts.add_speech(conversation, role, text, start, end)
        if entry.duration and length and 0 < entry.duration < length - 1:
            message.spoken_seconds = round(entry.duration) / 1000
        if entry.metadata and start is not None:
            # Each transcriber writes its words in its own way, and the call is whole without them.
            with suppress(FieldError):
                words = parts.typed(parts.at(entry.metadata, "wordLevelConfidence"), list[_Word])
                _add_words(words, message, start)
    if entry.tool_calls:
        conversation.messages.extend(blocks.read_calls(entry.tool_calls, message))


def _add_words(words: list[_Word], message: pb.Message, start: float) -> None:
    # Where Vapi has joined several utterances, it often keeps the words of only the first.
    if len(words) < (len(message.content.split()) or 1) or (zero := words[0].start) is None:
        return
    # Some transcribers give seconds into the call, and others milliseconds since 1970.
    unit = 1000 if zero > 1e9 else 1

    def placed(time: float | None) -> float | None:
        return None if time is None else round(start + (time - zero) / unit, 6)

    timed = [(w.punctuated_word or w.word, placed(w.start), placed(w.end)) for w in words]
    parts.add_words(message, timed)


def _add_events(artifact: _Artifact, conversation: pb.Conversation) -> None:
    for assistant in (artifact.assistant_activations or [])[1:]:
        parts.add_event(conversation, "handoff", None, to=assistant.get("assistantName"))
    for transfer in artifact.transfers or ():
        facts = parts.picked(transfer, ("mode", "status")) if isinstance(transfer, dict) else {}
        parts.add_event(conversation, "transfer", None, **facts)


def _add_recordings(artifact: _Artifact, conversation: pb.Conversation) -> None:
    recording = artifact.recording or _Recording()
    tracks = recording.mono or _Tracks()
    agent = artifact.presigned_assistant_url or tracks.assistant_url
    user = artifact.presigned_customer_url or tracks.customer_url
    stereo = artifact.presigned_stereo_url or recording.stereo_url or artifact.stereo_recording_url
    mono = artifact.presigned_mono_url or tracks.combined_url or artifact.recording_url
    if agent and user:
        conversation.recordings.add(url=agent, from_export=True, channels=[pb.CHANNEL_AGENT])
        conversation.recordings.add(url=user, from_export=True, channels=[pb.CHANNEL_USER])
    elif url := stereo or mono:
        conversation.recordings.add(url=url, from_export=True)
