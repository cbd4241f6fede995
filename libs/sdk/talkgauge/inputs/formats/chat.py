"""A chat log: a list of messages, perhaps with a model's reply and other keys beside it.

This is our own form, and that of every model API and agent framework. One log may mix them.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from talkgauge import jsontext
from talkgauge.contract.proto_dict import FieldError, from_plain, keys_of, kind_of
from talkgauge.inputs.formats import chat_message, unread
from talkgauge.inputs.formats.chat_message import check_unknown, is_message, meant_key
from talkgauge.inputs.formats.content import text_of
from talkgauge.inputs.formats.parts import first, is_secret
from talkgauge.v1 import conversation_pb2 as pb

OWN_KEYS = keys_of(pb.Conversation.DESCRIPTOR).keys()

_GENAI_KEYS = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions")
# Where a log keeps its messages, if not under `messages`.
_LIST_KEYS = (
    *("contents", "turns", "input", "gen_ai.input.messages"),
    *("history", "chat_history", "conversation", "conversations"),
)
_REPLY_KEYS = (
    *("choices", "candidates", "output", "response", "message", "gen_ai.output.messages"),
    *("reply", "answer", "completion", "output_text", "actual_output", "actualOutput"),
)
_SYSTEM_KEYS = (
    *("system", "instructions", "systemInstruction", "system_instruction"),
    "gen_ai.system_instructions",
)
# Parts of a request to a model, which are not facts about the conversation.
_REQUEST_KEYS = {
    *(*_SYSTEM_KEYS, "tools", "functions", "toolConfig", "tool_config", "tool_choice"),
    *("function_call", "response_format", "config", "headers", "extra_headers", "mcp_servers"),
}


def recognises(value: Mapping[str, Any]) -> bool:
    if value.keys() & {"messages", "recordings", "spans", "payload"} or _list_key(value):
        return True
    if isinstance(value.get("output"), list):
        return True
    # So that a misspelt `messages` is named as such.
    return any(meant_key(str(key), pb.Conversation) == "messages" for key in value)


def read(value: Mapping[str, Any], format: pb.Format.ValueType) -> pb.Conversation:
    """`format` is the one that the user stated, which decides how unknown keys are taken."""
    own = {key: item for key, item in value.items() if key in OWN_KEYS and key != "messages"}
    conversation = from_plain(own, pb.Conversation())
    left: unread.Unread = []
    if value.keys() <= OWN_KEYS:
        _read_messages(value.get("messages"), conversation, "messages", format, left)
    else:
        _read_log(value, conversation, format, left)
    if left:
        unread.note(conversation, left)
    return conversation


def _list_key(value: Mapping[str, Any]) -> str | None:
    for key in _LIST_KEYS:
        match value.get(key):
            case [item, *_] if is_message(item) or key in ("input", "contents", "turns"):
                return key
            case str() if key in _GENAI_KEYS:
                return key
            case str() if key in ("input", "contents") and value.keys() & _REPLY_KEYS:
                return key
    return None


def _read_log(
    value: Mapping[str, Any],
    conversation: pb.Conversation,
    format: pb.Format.ValueType,
    left: unread.Unread,
) -> None:
    if format and not recognises(value):
        raise FieldError("messages", "is missing")
    others = {key: _parsed(key, item) for key, item in value.items() if key not in OWN_KEYS}
    system = first(others, _SYSTEM_KEYS)
    if text := text_of(system.get("parts", system) if isinstance(system, Mapping) else system):
        conversation.messages.add(role=pb.ROLE_SYSTEM, content=text)
    for key in others:
        if key != "message" or "messages" not in value or format:
            check_unknown(key, format, pb.Conversation)
    if "messages" in value:
        _read_messages(value["messages"], conversation, "messages", format, left)
    elif listed := _list_key(value):
        items = others.pop(listed)
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        _read_messages(items, conversation, listed, format, left)
    for key in _REPLY_KEYS:
        if key in others and (reply := _reply(others[key], conversation, left)):
            _read_reply(reply, conversation, key, format, left)
            if not isinstance(others[key], str):
                del others[key]
    facts = {k: v for k, v in others.items() if k not in _REQUEST_KEYS and not is_secret(k)}
    left += facts.items()
    if isinstance(value.get("function_call"), Mapping) and "arguments" in value["function_call"]:
        left.append(("function_call", value["function_call"]))
    if not conversation.id and isinstance(name := facts.get("conversation_id"), str | int):
        conversation.id = str(name)
    if facts and isinstance(metadata := value.get("metadata") or {}, dict):
        conversation.metadata_json = jsontext.dumps(facts | metadata)


def _parsed(key: str, value: Any) -> Any:
    """A span's attributes hold their messages as JSON text."""
    if key in _GENAI_KEYS and isinstance(value, str):
        with suppress(ValueError):
            return jsontext.loads_shallow(value)
    return value


def _reply(value: Any, conversation: pb.Conversation, left: unread.Unread) -> list[Any]:
    """The messages of a model's answer, from as much of the API's response as a log kept."""
    match value:
        case str():
            messages = conversation.messages
            awaited = not messages or messages[-1].role != pb.ROLE_AGENT
            is_reply = value and (awaited or unread.is_sentence(value))
            return [{"role": "assistant", "content": value}] if is_reply else []
        case {"role": _}:
            return [value]
        case [item, *_] if is_message(item) or str(_type_of(item)).endswith("_call"):
            return list(value)
        case [{"message": dict(message)} | {"content": {"parts": _} as message}, *alternatives]:
            left.append(("choices", alternatives))
            return [{"role": "assistant", **message}]
        case dict() if is_message(value):
            return [value]
        case dict():
            for key in ("choices", "candidates", "output", "message", "messages"):
                if not isinstance(inner := value.get(key), str) and (
                    reply := _reply(inner, conversation, left)
                ):
                    left += ((k, v) for k, v in value.items() if k not in (key, *_REQUEST_KEYS))
                    return reply
    return []


def _type_of(item: Any) -> Any:
    return item.get("type") if isinstance(item, Mapping) else None


def _read_reply(
    reply: list[Any], conversation: pb.Conversation, key: str, format: int, left: unread.Unread
) -> None:
    messages, before = conversation.messages, len(conversation.messages)
    _read_messages(reply, conversation, key, format, left)
    # The messages may hold it already.
    added = messages[before:]
    held = messages[max(before - len(added), 0) : before]
    if [(m.role, m.content, m.tool_calls) for m in added] == [
        (m.role, m.content, m.tool_calls) for m in held
    ]:
        del messages[before:]


def _read_messages(
    items: Any, conversation: pb.Conversation, path: str, format: int, left: unread.Unread
) -> None:
    if items is not None and not isinstance(items, list | tuple):
        raise FieldError(path, f"expected a list, not {kind_of(items, quoted=False)}")
    for index, item in enumerate(items or ()):
        try:
            chat_message.read(item, conversation, format, left)
        except FieldError as error:
            raise error.within(f"{path}[{index}]") from None
