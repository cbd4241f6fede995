"""What one conversation's page shows, as JSON. It needs nothing from the rest of a run."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from talkgauge import Evaluation, Result, jsontext
from talkgauge.contract.proto_dict import to_plain
from talkgauge.results.phrases import target_text, value_text
from talkgauge.v1.conversation_pb2 import Conversation, Message, Role, ToolCall
from talkgauge_common.conversation.tools import ToolUse, tool_uses
from talkgauge_report.findings import findings

_ROLES = {number: name.removeprefix("ROLE_").lower() for name, number in Role.items()}


def call(
    evaluation: Evaluation, descriptions: Mapping[str, str] | None = None, note: str = ""
) -> dict[str, Any]:
    """`descriptions` are the metrics', by name, and `note` is shown as a warning.

    Free-form JSON travels as text, as a browser would round a 19-digit number.
    """
    whole, transcript = evaluation.conversation, evaluation.proto.transcript
    return {
        "id": evaluation.conversation_id,
        "source": whole.source,
        "note": note,
        "metadata": list(flattened(evaluation.metadata)),
        "hasRecording": bool(whole.recordings),
        "transcribedBy": (transcript.model or "a speech model") if transcript.messages else "",
        "messages": _messages(evaluation),
        "events": [
            to_plain(event) | {"attributes": event.attributes_json} for event in whole.events
        ],
        "results": [_result(result, descriptions or {}) for result in evaluation],
    }


def cell(result: Result) -> tuple[str, str, float | None]:
    """A result's state, its value in words, and its number."""
    if (value := result.value) is None:
        return result.status.lower(), "", None
    state = {True: "passed", False: "missed", None: "measured"}[result.passed]
    text = _value_text(value, result.unit, result.proto.target_json)
    return state, text, None if isinstance(value, str) else value


def flattened(metadata: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each value as text, with its path, such as `agent.version`. A plain list is one value."""
    waiting = list(reversed(metadata.items()))
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict) and value:
            waiting += reversed([(f"{path}.{key}", item) for key, item in value.items()])
        elif not isinstance(value, list):
            yield path, _text(value)
        elif any(isinstance(item, dict | list) for item in value):
            waiting += reversed([(f"{path}[{n}]", item) for n, item in enumerate(value)])
        else:
            yield path, ", ".join(map(_text, value))


def _messages(evaluation: Evaluation) -> list[dict[str, Any]]:
    """The transcript, with the tool calls that only the trace shows put among it by time."""
    shown = [_message(message) for message in evaluation.messages]
    conversation = evaluation.conversation
    if not conversation.spans and not any("tool_calls" in message for message in shown):
        return shown
    if evaluation.proto.transcript.messages:
        conversation = Conversation()
        conversation.CopyFrom(evaluation.conversation)
        del conversation.messages[:]
        conversation.messages.extend(evaluation.messages)
    traced = []
    for use in tool_uses(conversation) or ():
        if use.message_index is None:
            traced.append(use)
        else:
            called = _tool_call(use.call) | {"result_index": use.result_index}
            shown[use.message_index]["tool_calls"].append(called)
    merged: list[dict[str, Any]] = []
    traced.reverse()
    for message in shown:
        start = message.get("start_seconds", -math.inf)
        while traced and (traced[-1].start_seconds or 0) < start:
            merged += _traced(traced.pop())
        merged.append(message)
    return merged + [message for use in reversed(traced) for message in _traced(use)]


def _message(message: Message) -> dict[str, Any]:
    shown = {field.name: value for field, value in message.ListFields()}
    shown["role"] = _ROLES.get(message.role, "")
    shown.pop("words", None)
    if "tool_calls" in shown:
        shown["tool_calls"] = []
    return shown


def _traced(use: ToolUse) -> list[dict[str, Any]]:
    times = {"start_seconds": use.start_seconds, "end_seconds": use.end_seconds}
    called = {"role": "agent", "traced": True, "tool_calls": [_tool_call(use.call)]}
    shown = [called | {name: time for name, time in times.items() if time is not None}]
    if use.result is not None or use.is_error:
        answer = {"name": use.call.name, "content": use.result or "", "is_error": use.is_error}
        shown.append({"role": "tool", "traced": True} | answer)
    return shown


def _tool_call(called: ToolCall) -> dict[str, Any]:
    arguments = called.arguments_json
    if "\\u" in arguments:
        # Escaped letters could be neither read nor searched for.
        with contextlib.suppress(ValueError):
            arguments = jsontext.dumps(jsontext.loads(arguments))
    return {"name": called.name, "arguments": arguments}


def _result(result: Result, descriptions: Mapping[str, str]) -> dict[str, Any]:
    proto = result.proto
    state, value, _ = cell(result)
    optional = {
        "target": _target(proto.target_json)[1],
        "description": descriptions.get(proto.name),
        "why": proto.explanation or proto.reason,
        "code": result.code,
        "details": proto.details_json,
        "model": proto.usage.model,
        "transcribedBy": proto.transcribed_by,
    }
    shown = {"name": proto.name, "state": state, "value": value, "findings": findings(result)}
    return shown | {name: text for name, text in optional.items() if text}


@functools.lru_cache(maxsize=1024)
def _target(json: str) -> tuple[dict[str, Any], str]:
    target = jsontext.loads(json or "{}")
    return target, target_text(target)


# Each value is worded for its row and again for its page, and many values repeat.
@functools.lru_cache(maxsize=1024)
def _value_text(value: float | str, unit: str, target_json: str) -> str:
    return value_text(value, unit, _target(target_json)[0])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value)
