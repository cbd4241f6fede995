"""Our own form, OpenAI's and Anthropic's: an object of `messages`, which may mix the three."""

import difflib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from talkgauge import contract
from talkgauge.contract.proto_dict import FieldError, from_plain, keys_of, kind_of
from talkgauge.errors import suggest
from talkgauge.inputs.formats import anthropic, openai
from talkgauge.inputs.formats.parts import ROLES, result_of, role_of, text_of
from talkgauge.v1 import conversation_pb2 as pb

OWN_KEYS = keys_of(pb.Conversation.DESCRIPTOR).keys()
ITEM_TYPES = (*openai.ITEM_TYPES, "agent_handoff", "agent_config_update")
"""Entries of a transcript that have no role."""

_MESSAGE_KEYS = keys_of(pb.Message.DESCRIPTOR).keys()
_LISTS = ("messages", "input", "output")
# Parts of a request to a model, which are not facts about the conversation.
_REQUEST_KEYS = {"system", "instructions", "tools", "functions", "response_format", "choices"}
_REQUEST_KEYS |= {"api_key", "headers", "extra_headers", "mcp_servers"}
# Where other logs keep a message's words, and its tool calls.
_WORDS_KEYS = ("text", "message", "transcript", "utterance", "parts", "value", "body")
_CALLS_KEY = re.compile(r"(tool|function)s?_?(calls?|called|invocations|uses?|used)", re.IGNORECASE)
# A value of just this type is stored as it is, which is most of the work of reading.
_AS_IS = {
    "content": str,
    "tool_call_id": str,
    "name": str,
    "start_seconds": float,
    "end_seconds": float,
    "is_error": bool,
    "interrupted": bool,
}


def recognises(value: Mapping[str, Any]) -> bool:
    if value.keys() & {"messages", "recordings", "spans", "payload"}:
        return True
    if any(isinstance(value.get(key), list) for key in _LISTS):
        return True
    # So that a misspelt `messages` is named as such.
    return any(_meant(str(key), False) == "messages" for key in value)


def read(value: Mapping[str, Any], format: pb.Format.ValueType) -> pb.Conversation:
    """`format` is the one that the user stated, which decides how unknown keys are taken."""
    own = {key: item for key, item in value.items() if key in OWN_KEYS and key != "messages"}
    if others := [key for key in value if key not in OWN_KEYS]:
        own = _with_others(value, own, others, format)
    conversation = from_plain(own, pb.Conversation())
    if others and (system := text_of(value.get("system") or value.get("instructions"))):
        conversation.messages.add(role=pb.ROLE_SYSTEM, content=system)
    for key in _LISTS if others and "messages" not in value else ("messages",):
        if (items := value.get(key)) is not None:
            typed_in = key == "input" and isinstance(items, str)
            items = [{"role": "user", "content": items}] if typed_in else items
            _read_messages(items, conversation, key, format)
    if others:
        _read_reply(value, conversation, format)
    for key in others:
        _note_unread_calls(key, value[key], conversation)
    return conversation


def _read_reply(value: Mapping[str, Any], conversation: pb.Conversation, format: int) -> None:
    key, items = openai.reply(value)
    messages, before = conversation.messages, len(conversation.messages)
    _read_messages(items, conversation, key, format)
    # The messages may hold it already.
    if (added := messages[before:]) == messages[max(before - len(added), 0) : before]:
        del messages[before:]


def _with_others(
    value: Mapping[str, Any], own: dict[str, Any], others: list[str], format: int
) -> dict[str, Any]:
    """Keys that a log adds beside the messages become metadata."""
    if format and not recognises(value):
        raise FieldError("messages", "is missing")
    for key in others:
        _check_unknown(key, format, in_message=False)
    transcript = {openai.reply(value)[0]} if "messages" in value else set(_LISTS)
    extra = {key: value[key] for key in others if key not in _REQUEST_KEYS | transcript}
    if isinstance(name := extra.get("conversation_id"), str | int):
        own = {"id": name} | own
    metadata = own.get("metadata") or {}
    return own | {"metadata": extra | metadata} if extra and isinstance(metadata, dict) else own


def _read_messages(items: Any, conversation: pb.Conversation, path: str, format: int) -> None:
    if not isinstance(items, list | tuple):
        raise FieldError(path, f"expected a list, not {kind_of(items, quoted=False)}")
    for index, item in enumerate(items):
        try:
            _read_message(item, conversation, format)
        except FieldError as error:
            raise error.within(f"{path}[{index}]") from None


def _read_message(item: Any, conversation: pb.Conversation, format: int) -> None:
    if type(item) is not dict and not isinstance(item, Mapping):
        raise FieldError("", f"expected keys and values, not {kind_of(item, quoted=False)}")
    if (name := item.get("role")) is None:
        if not openai.read_item(item, conversation):
            keys = ", ".join(f"{key!s:.30}" for key in list(item)[:8])
            raise FieldError("role", f"is required. The message's keys: {keys or 'none'}")
        return
    role: Any = (type(name) is str and ROLES.get(name)) or role_of(name)
    message = conversation.messages.add()
    message.role = role
    blocks = None
    for key, value in item.items():
        if type(value) is _AS_IS.get(key):
            setattr(message, key, value)
        elif value is None or key == "role":
            continue
        elif key == "content":
            if role == pb.ROLE_TOOL:
                message.content = result_of(value)
            else:
                blocks = value if isinstance(value, list | tuple) else [value]
        elif key in ("tool_calls", "toolCalls"):
            message.tool_calls.extend(openai.tool_calls(value))
        elif key in _MESSAGE_KEYS:
            from_plain({key: value}, message)
        elif key in openai.MESSAGE_KEYS:
            openai.read_field(item, key, message)
        else:
            # Without `content`, an unknown key may well be where the words are.
            empty = "content" not in item and "tool_calls" not in item
            empty |= key in _WORDS_KEYS and bool(value) and not item.get("content")
            _check_unknown(key, pb.FORMAT_TALKGAUGE if empty else format, in_message=True)
            if role == pb.ROLE_AGENT:
                _note_unread_calls(key, value, conversation)
    if blocks:
        anthropic.read_blocks(blocks, conversation)


def _note_unread_calls(key: Any, value: Any, conversation: pb.Conversation) -> None:
    """Calls that are logged under a key that we don't read must not be taken for no calls."""
    # LangChain, for one, keeps them a level down.
    for name, item in [(key, value), *(value.items() if isinstance(value, Mapping) else ())]:
        logged = item and isinstance(item, list | dict) and _CALLS_KEY.fullmatch(str(name))
        if logged and not conversation.HasField("tools_captured"):
            conversation.tools_captured = False


def _check_unknown(key: Any, format: int, *, in_message: bool) -> None:
    """A key that looks like a slip for one of ours is refused, as its value would be lost."""
    if format in (pb.FORMAT_OPENAI, pb.FORMAT_ANTHROPIC):
        return
    if meant := _meant(str(key), in_message):
        raise FieldError(str(key), f"unknown key '{key}'. Did you mean '{meant}'?")
    if format == pb.FORMAT_TALKGAUGE:
        kind = pb.Message.DESCRIPTOR if in_message else pb.Conversation.DESCRIPTOR
        advice = suggest(str(key), map(contract.key, kind.fields))
        raise FieldError(str(key), f"unknown key '{key}'. {advice}")


@lru_cache(1024)
def _meant(key: str, in_message: bool) -> str | None:
    key = key.strip().lower()
    if in_message and (time := re.fullmatch("(start|end)_?(time|ms|s|secs?|offset)?", key)):
        return f"{time[1]}_seconds"
    known = _MESSAGE_KEYS if in_message else OWN_KEYS
    return next(iter(difflib.get_close_matches(key, known, n=1, cutoff=0.82)), None)
