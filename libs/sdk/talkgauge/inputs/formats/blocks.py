"""A message's content as a list of blocks, which may hold tool calls and their results.

Anthropic, Bedrock, Gemini, LangChain, Vercel and OpenTelemetry differ here only in their names.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from talkgauge.contract.proto_dict import FieldError, from_plain, kind_of
from talkgauge.inputs.formats.content import result_of, text_of
from talkgauge.inputs.formats.parts import add_call, first
from talkgauge.inputs.formats.unread import Unread
from talkgauge.v1 import conversation_pb2 as pb

# Bedrock and Gemini have no `type`: the block's key says what it is.
_CALL_KEYS = ("toolUse", "functionCall", "function_call", "toolCall", "tool_call", "toolInvocation")
_RESULT_KEYS = (
    *("toolResult", "functionResponse", "function_response", "toolResponse", "tool_response"),
)
_WRAPPERS = {*_CALL_KEYS, *_RESULT_KEYS}
_ID = ("call_id", "tool_use_id", "toolUseId", "toolCallId", "tool_call_id", "id")
_NAME = ("name", "toolName", "tool_name")
_ARGUMENTS = ("arguments", "input", "args", "input_parameters", "inputParameters")
_OUTPUT = ("output", "result", "errorText")
_RESULT = ("content", "response", *_OUTPUT)
_BESIDE_ARGUMENTS = {
    *(*_ID, *_NAME, *_ARGUMENTS, *_OUTPUT),
    *("type", "index", "state", "step", "description", "reasoning", "turn", "error"),
}
_TEXT_TYPES = (None, "text", "input_text", "output_text")
_THOUGHTS = {"thinking", "redacted_thinking", "reasoning"}


def read_blocks(blocks: Sequence[Any], conversation: pb.Conversation, unread: Unread) -> None:
    """Fill the conversation's last message. Each tool result becomes a message of its own."""
    messages = conversation.messages
    message = messages[-1]
    spoken: list[Any] = []
    results: list[pb.Message] = []
    # LangChain repeats the provider's blocks in `tool_calls`.
    given = {call.id for call in message.tool_calls if call.id}
    for block in blocks:
        kind, body = _classified(block)
        if results and kind != "result" and message.role == pb.ROLE_AGENT:
            # One message of a user interface holds all the steps of a reply.
            _finish(spoken, results, conversation)
            message, spoken, results = messages.add(role=pb.ROLE_AGENT), [], []
        if kind == "call":
            if str(first(body, _ID)) not in given:
                results += _read_call(body, message)
        elif kind == "result":
            results.append(_result(body, first(body, _RESULT)))
        elif kind == "data":
            unread.append(("content", body.get("data")))
        elif kind == "text":
            spoken.append(block)
    _finish(spoken, results, conversation)


def read_calls(value: Any, message: pb.Message) -> list[pb.Message]:
    """Add a list of calls to the message. Gives the results that stand inside them."""
    results = []
    for index, call in enumerate(value if isinstance(value, list | tuple) else [value]):
        if type(call) is not dict and not isinstance(call, Mapping):
            cause = f"expected keys and values, not {kind_of(call, quoted=False)}"
            raise FieldError(f"tool_calls[{index}]", cause)
        if isinstance(body := call.get("function") or call.get("custom"), dict):
            add_call(message, call.get("id"), body.get("name"), first(body, _ARGUMENTS))
            continue
        if first(call, _ARGUMENTS) is None:
            # An unknown key may well be where the arguments are.
            unknown = {key: call[key] for key in call.keys() - _BESIDE_ARGUMENTS}
            from_plain(unknown, pb.ToolCall(), f"tool_calls[{index}]")
        results += _read_call(call, message)
    return results


def _read_call(body: Mapping[str, Any], message: pb.Message) -> list[pb.Message]:
    """Add one call. Gives its result if that stands in it."""
    id, name, kind = first(body, _ID), first(body, _NAME), str(body.get("type"))
    if not name and kind.startswith("tool-") and kind != "tool-call":
        name = kind.removeprefix("tool-")
    add_call(message, id, name, first(body, _ARGUMENTS))
    output = first(body, _OUTPUT)
    return [] if output is None else [_result({**body, "name": name}, output)]


def only_text(block: Any) -> str | None:
    """The words of a plain block of text, which most messages are."""
    if type(block) is not dict or (kind := block.get("type")) not in _TEXT_TYPES:
        return None
    text = block.get("text") or block.get("content")
    others = len(block) - 1 - bool(kind)
    is_alone = not others or list(block.values()).count(None) == others
    return text if is_alone and type(text) is str else None


def _classified(block: Any) -> tuple[str, Any]:
    """Whether it is text, a thought, data, a call or a result, and the object with its fields."""
    if type(block) is not dict and not isinstance(block, Mapping):
        return "text", block
    if not _WRAPPERS.isdisjoint(block):
        for key in _WRAPPERS.intersection(block):
            if isinstance(body := block[key], Mapping):
                if block.get("text"):
                    raise FieldError("content", f"a part holds both text and '{key}'")
                return "call" if key in _CALL_KEYS else "result", body
    if block.get("thought") is True or block.get("reasoningContent"):
        return "thought", block
    return _kind(str(block.get("type"))), block


@lru_cache(1024)
def _kind(name: str) -> str:
    if name.endswith(("tool_result", "tool-result", "tool_call_response", "_call_output")):
        return "result"
    if name.startswith("data-"):
        return "data"
    if name in _THOUGHTS or name.startswith("tool-approval"):
        return "thought"
    is_call = name.endswith(("tool_use", "tool_call", "function_call", "dynamic-tool"))
    return "call" if is_call or name.startswith("tool-") else "text"


def _finish(spoken: list[Any], results: list[pb.Message], conversation: pb.Conversation) -> None:
    messages = conversation.messages
    message = messages[-1]
    if text := text_of(spoken):
        message.content = text
    if message.content or message.tool_calls:
        if results and message.role == pb.ROLE_USER:
            # The results answer the agent's calls, and so come before what the user adds.
            results.append(messages.pop())
    elif results or not spoken or message.role == pb.ROLE_AGENT:
        # Nobody spoke: left in, it would count as an empty turn.
        for result in results:
            for time in ("start_seconds", "end_seconds"):
                if message.HasField(time):
                    setattr(result, time, getattr(message, time))
        del messages[-1]
    if results:
        messages.extend(results)


def _result(body: Mapping[str, Any], output: Any) -> pb.Message:
    failed = body.get("is_error") is True or body.get("isError") is True
    failed |= body.get("status") == "error" or body.get("state") == "output-error"
    if isinstance(output, Mapping):
        kind = str(output.get("type"))
        failed |= kind.endswith("_error") or kind.startswith("error-")
        # Gemini reports a failure as a response that holds just an error.
        failed |= output.keys() == {"error"} and bool(output["error"])
        if output.keys() == {"type", "value"}:
            output = output["value"]
    return pb.Message(
        role=pb.ROLE_TOOL,
        tool_call_id=str(first(body, _ID) or ""),
        name=str(first(body, _NAME) or ""),
        content=result_of(output),
        is_error=failed,
    )


def holds_results(content: Any) -> bool:
    """Whether a tool message's content is blocks of results, rather than one result."""
    is_list = isinstance(content, list) and bool(content)
    return is_list and all(_classified(block)[0] == "result" for block in content)
