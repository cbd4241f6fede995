"""The items of OpenAI's Responses API that have no role."""

from collections.abc import Mapping
from typing import Any

from talkgauge.inputs.formats.content import result_of
from talkgauge.inputs.formats.parts import add_call, first
from talkgauge.v1 import conversation_pb2 as pb

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_UNSPOKEN = (
    *("reasoning", "item_reference", "compaction"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
)
ITEM_TYPES = (*_CALLS, *_OUTPUTS, *_UNSPOKEN)


def read_item(item: Mapping[str, Any], conversation: pb.Conversation) -> bool:
    """Take in an item. False if it is not one."""
    kind, add = str(item.get("type")), conversation.messages.add
    id = str(item.get("call_id") or item.get("id") or "")
    if kind.endswith("_call"):
        # A tool that OpenAI runs itself, such as web_search_call, is named by its type.
        name = item.get("name", None if kind in _CALLS else kind.removesuffix("_call"))
        arguments = first(item, ("arguments", "input", "action"))
        add_call(add(role=pb.ROLE_AGENT), id, name, arguments)
    elif not kind.endswith("_call_output"):
        return kind in _UNSPOKEN
    error = item.get("error")
    if (output := error or item.get("output")) is not None:
        failed = bool(error or item.get("is_error"))
        add(role=pb.ROLE_TOOL, tool_call_id=id, content=result_of(output), is_error=failed)
    return True
