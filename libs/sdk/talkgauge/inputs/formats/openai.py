"""What OpenAI's chat messages and Responses items have beyond ours."""

from collections.abc import Mapping
from typing import Any

from talkgauge.contract.proto_dict import FieldError, from_plain, kind_of
from talkgauge.inputs.formats.parts import result_of, text_of, tool_call
from talkgauge.v1 import conversation_pb2 as pb

MESSAGE_KEYS = {"function_call", "refusal", "audio", "annotations", "id", "type", "status"}

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_UNSPOKEN = (
    *("reasoning", "item_reference", "compaction"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
)
ITEM_TYPES = (*_CALLS, *_OUTPUTS, *_UNSPOKEN)


def tool_calls(value: Any) -> list[pb.ToolCall]:
    """A message's `tool_calls`, each nested as OpenAI's are or flat as ours are."""
    calls = []
    for index, call in enumerate(value if isinstance(value, list | tuple) else [value]):
        if not isinstance(call, Mapping):
            cause = f"expected keys and values, not {kind_of(call, quoted=False)}"
            raise FieldError(f"tool_calls[{index}]", cause)
        if isinstance(body := call.get("function") or call.get("custom"), Mapping):
            calls.append(_call(call.get("id"), body))
            continue
        flat = {key: item for key, item in call.items() if key not in ("type", "index")}
        from_plain(flat, pb.ToolCall(), f"tool_calls[{index}]")
        calls.append(_call(call.get("id"), call))
    return calls


def read_field(item: Mapping[str, Any], key: str, message: pb.Message) -> None:
    """Take in one of MESSAGE_KEYS."""
    value = item[key]
    if key == "function_call" and isinstance(value, Mapping):
        message.tool_calls.append(_call("", value))
    elif key == "refusal" and not item.get("content"):
        message.content = text_of(value)
    elif key == "audio" and isinstance(value, Mapping) and not item.get("content"):
        message.content = text_of(value.get("transcript"))


def read_item(item: Mapping[str, Any], conversation: pb.Conversation) -> bool:
    """Take in a Responses item that has no role. False if it is not one."""
    kind, add = str(item.get("type")), conversation.messages.add
    name = str(item.get("call_id") or item.get("id") or "")
    if kind in _CALLS:
        add(role=pb.ROLE_AGENT, tool_calls=[_call(name, item)])
    elif kind.endswith("_call"):
        # A tool that OpenAI runs itself, such as web_search_call.
        body = {"name": kind.removesuffix("_call"), "arguments": item.get("action")} | dict(item)
        add(role=pb.ROLE_AGENT, tool_calls=[_call(name, body)])
    elif not kind.endswith("_call_output"):
        return kind in _UNSPOKEN
    error = item.get("error")
    if (output := error or item.get("output")) is not None:
        failed = bool(error or item.get("is_error"))
        add(role=pb.ROLE_TOOL, tool_call_id=name, content=result_of(output), is_error=failed)
    return True


def reply(value: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """The model's answer and its key, where a log keeps that beside the request."""
    match value:
        case {"choices": [{"message": message}, *_]}:
            return "choices", [message]
        case {"output": [{"role": _} | {"type": "reasoning" | "function_call"}, *_] as items}:
            return "output", list(items)
        case {"response": {"role": "assistant", "content": content}}:
            return "response", [{"role": "assistant", "content": content}]
        case {"response": dict(response)} if items := reply(response)[1]:
            return "response", items
    return "", []


def _call(id: Any, body: Mapping[str, Any]) -> pb.ToolCall:
    return tool_call(id, body.get("name"), body.get("arguments", body.get("input")))
