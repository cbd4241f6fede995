"""Requests to a language model: what went in and came out, in each vocabulary that records it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from talkgauge import jsontext
from talkgauge.inputs import formats
from talkgauge.inputs.formats.traces.tree import Node
from talkgauge.v1 import conversation_pb2 as pb

KEYS = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions"),
    *("gen_ai.prompt", "gen_ai.completion", "llm.input_messages", "llm.output_messages"),
    *("ai.prompt", "ai.response.text", "ai.response.object", "ai.response.toolCalls"),
)
"""How the attributes begin that are read here."""

_OPERATIONS = ("chat", "generate_content", "text_completion")


@dataclass(slots=True)
class Request:
    """One span's messages."""

    node: Node
    given: list[pb.Message] = field(default_factory=list)
    reply: list[pb.Message] = field(default_factory=list)
    unreadable: bool = False


def is_model(node: Node) -> bool:
    """Whether the span times a request to a model, whether or not it holds the messages."""
    return (
        node.text("gen_ai.operation.name", "llm.request.type") in _OPERATIONS
        or node.text("openinference.span.kind") == "LLM"
        or node.name.endswith((".doGenerate", ".doStream"))
    )


def read(node: Node) -> Request | None:
    """None if the span holds no messages."""
    if not any(key.startswith(KEYS) for key in node.attributes):
        return None
    try:
        given, reply = _genai(node) or _openinference(node) or _traceloop(node) or _vercel(node)
        return Request(node, messages([*instructions(node), *given]), messages(reply))
    # Attributes can hold anything, and exporters cut long ones short.
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
        return Request(node, unreadable=True)


def messages(items: Any) -> list[pb.Message]:
    """A list in any chat format. Raises ValueError if any of it is not understood."""
    if not items:
        return []
    conversation = formats.read({"messages": items}).conversation
    if conversation.gaps or conversation.HasField("tools_captured"):
        raise ValueError("a part of the messages is not understood")
    return list(conversation.messages)


def parsed(value: Any) -> Any:
    """An attribute's value, which may be given as JSON text."""
    return jsontext.loads_shallow(value) if isinstance(value, str) and value else value or []


def instructions(node: Node) -> list[Any]:
    text = node.attributes.get("gen_ai.system_instructions")
    if not isinstance(text, str) or text.startswith("[{"):
        text = "\n".join(str(part.get("content", "")) for part in parsed(text))
    return [{"role": "system", "content": text}] if text else []


_Lists = tuple[list[Any], list[Any]]


def _genai(node: Node) -> _Lists | None:
    given, reply = (parsed(node.attributes.get(key)) for key in KEYS[:2])
    return (given, reply) if given or reply else None


def _openinference(node: Node) -> _Lists | None:
    def message(item: Mapping[str, Any], role: str) -> dict[str, Any]:
        fields = item["message"]
        parts = [part["message_content"] for part in _listed(fields.get("contents"))]
        texts = [part.get("text") for part in parts if part.get("type") != "reasoning"]
        calls = [call["tool_call"] for call in _listed(fields.get("tool_calls"))]
        if name := fields.get("function_call_name"):
            arguments = fields.get("function_call_arguments_json")
            calls.append({"function": {"name": name, "arguments": arguments}})
        return _message(fields, role, list(filter(None, texts)), calls)

    given = [message(item, "user") for item in _numbered(node, "llm.input_messages")]
    reply = [message(item, "agent") for item in _numbered(node, "llm.output_messages")]
    return (given, reply) if given or reply else None


def _traceloop(node: Node) -> _Lists | None:
    def message(fields: Mapping[str, Any], role: str) -> dict[str, Any]:
        calls = [*_listed(fields.get("tool_calls")), *filter(None, [fields.get("function_call")])]
        nested = [{"id": c.get("id"), "function": c.get("function", c)} for c in calls]
        content = fields.get("content")
        # Content that is a list of parts is written as JSON.
        if isinstance(content, str) and content.startswith('[{"type"'):
            fields = {**fields, "content": parsed(content)}
        return _message(fields, role, fields.get("refusal"), nested)

    def side(key: str, role: str) -> list[Any]:
        if whole := node.text(key):
            return parsed(whole) if whole.startswith("[{") else [{"role": role, "content": whole}]
        return [message(fields, role) for fields in _numbered(node, key)]

    given, reply = side("gen_ai.prompt", "user"), side("gen_ai.completion", "agent")
    return (given, reply) if given or reply else None


def _vercel(node: Node) -> _Lists:
    # The span of a whole generation has `ai.prompt`, and that of each step `ai.prompt.messages`.
    prompt = parsed(node.attributes.get("ai.prompt")) or {}
    given = parsed(node.attributes.get("ai.prompt.messages"))
    given = given or prompt.get("messages") or prompt.get("prompt") or []
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    calls = [
        {
            "id": call.get("toolCallId"),
            "function": {
                "name": call["toolName"],
                "arguments": call.get("input", call.get("args")),
            },
        }
        for call in parsed(node.attributes.get("ai.response.toolCalls"))
    ]
    text = node.text("ai.response.text", "ai.response.object")
    return given, [_message({}, "agent", text, calls)] if text or calls else []


def _message(fields: Mapping[str, Any], role: str, text: Any, calls: list[Any]) -> dict[str, Any]:
    """In OpenAI's form. The role and text are for where the fields have none."""
    return {
        "role": fields.get("role") or role,
        "content": fields.get("content") or text or "",
        "tool_calls": calls,
        "tool_call_id": fields.get("tool_call_id"),
    }


def _numbered(node: Node, prefix: str) -> list[Any]:
    """The list that was flattened into attributes such as `prefix.0.message.role`."""
    root: dict[str, Any] = {}
    for key, value in node.attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key.removeprefix(f"{prefix}.").split(".")
            level = root
            for part in path:
                level = level.setdefault(part, {})
            level[last] = value
    return _listed(root)


def _listed(items: Mapping[str, Any] | None) -> list[Any]:
    numbers = sorted(filter(str.isdecimal, items or ()), key=int)
    return [items[number] for number in numbers] if items else []
