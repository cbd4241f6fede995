"""Content given as a list of blocks, which in Anthropic's form also hold tool use."""

from collections.abc import Mapping, Sequence
from typing import Any

from talkgauge.inputs.formats.parts import result_of, text_of, tool_call
from talkgauge.v1 import conversation_pb2 as pb


def read_blocks(blocks: Sequence[Any], conversation: pb.Conversation) -> None:
    """Fill the conversation's last message. Each tool result becomes a message of its own."""
    messages = conversation.messages
    message = messages[-1]
    spoken, calls, results, kinds = [], [], [], set()
    for block in blocks:
        kind = str(block.get("type")) if isinstance(block, Mapping) else "text"
        kinds.add(kind)
        if kind.endswith("tool_use"):
            calls.append(tool_call(block.get("id"), block.get("name"), block.get("input")))
        elif kind.endswith("tool_result"):
            results.append(_result(block))
        else:
            spoken.append(block)
    message.content = text_of(spoken)
    message.tool_calls.extend(calls)
    if message.content or message.tool_calls:
        if results and message.role == pb.ROLE_USER:
            # The results answer the agent's calls, and so come before what the user adds.
            results.append(messages.pop())
    elif results or kinds <= {"thinking", "redacted_thinking"}:
        # Nobody spoke: left in, it would count as an empty turn.
        for result in results:
            for time in ("start_seconds", "end_seconds"):
                if message.HasField(time):
                    setattr(result, time, getattr(message, time))
        messages.pop()
    messages.extend(results)


def _result(block: Mapping[str, Any]) -> pb.Message:
    content = block.get("content")
    failed = isinstance(content, Mapping) and str(content.get("type")).endswith("_error")
    return pb.Message(
        role=pb.ROLE_TOOL,
        tool_call_id=str(block.get("tool_use_id") or ""),
        content=result_of(content),
        is_error=failed or block.get("is_error") is True,
    )
