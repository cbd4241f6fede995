"""One message of a chat log: ours, or any model API's or agent framework's."""

import difflib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from talkgauge import contract
from talkgauge.contract.proto_dict import FieldError, from_plain, keys_of, kind_of
from talkgauge.errors import suggest
from talkgauge.inputs.formats import blocks, langchain, openai, speakers
from talkgauge.inputs.formats.content import result_of, text_of
from talkgauge.inputs.formats.parts import ROLES, first, role_of
from talkgauge.inputs.formats.unread import Unread
from talkgauge.v1 import conversation_pb2 as pb

_OWN_KEYS = keys_of(pb.Message.DESCRIPTOR).keys()
_ITEM_TYPES = (*openai.ITEM_TYPES, "agent_handoff", "agent_config_update", "constructor")
_SPEAKER_KEYS = ("speaker", "from", "sender", "author")
_WORDS_KEYS = ("text", "message", "transcript", "utterance", "value", "body")
_CALLS_KEYS = {
    *("tool_calls", "toolCalls", "function_call", "invalid_tool_calls", "toolInvocations"),
    *("tools_called", "toolsCalled", "mcp_tools_called", "mcpToolsCalled"),
}
_IGNORED_KEYS = {
    *("role", "id", "type", "annotations", "finish_reason", "createdAt", "example", "artifact"),
    *("response_metadata", "usage_metadata", "tool_call_chunks", "retrieval_context"),
    *("provider_transcript", *_SPEAKER_KEYS[1:]),
}
# A value of just this type is stored as it is, which is most of the work of reading.
_AS_IS = {
    "content": str,
    "tool_call_id": str,
    "name": str,
    "speaker": str,
    "start_seconds": float,
    "end_seconds": float,
    "spoken_seconds": float,
    "is_error": bool,
    "interrupted": bool,
}


def is_message(value: Any) -> bool:
    """Whether it is one entry of a transcript, rather than a whole conversation."""
    if not isinstance(value, dict) or value.keys() & {"messages", "transcript", "metric_type"}:
        return False
    if "role" in value or "speaker" in value or value.keys() >= {"from", "value"}:
        return True
    kind = str(value.get("type"))
    has_fields = "content" in value or "data" in value
    return kind in _ITEM_TYPES or (has_fields and kind.lower() in langchain.TYPES)


def read(item: Any, conversation: pb.Conversation, format: int, unread: Unread) -> None:
    """Add the message, and any tool results that stand in it."""
    if type(item) is not dict and not isinstance(item, Mapping):
        raise FieldError("", f"expected keys and values, not {kind_of(item, quoted=False)}")
    if (name := item.get("role")) is None:
        if (item := _with_role(item, conversation)) is None:
            return
        name = item["role"]
    role: Any = (type(name) is str and ROLES.get(name)) or role_of(name)
    message = conversation.messages.add()
    message.role = role
    content: Any = None
    results: list[pb.Message] = []
    for key, value in item.items():
        if type(value) is _AS_IS.get(key):
            setattr(message, key, value)
        elif value is None or key in _IGNORED_KEYS:
            continue
        elif key == "content" or key == "parts":
            if role == pb.ROLE_TOOL and not blocks.holds_results(value):
                message.content = result_of(value)
            elif content and value:
                unread.append((key, value))
            elif value or value == 0:
                content = value if isinstance(value, (list, tuple)) else [value]
        elif key in _CALLS_KEYS:
            # Vercel repeats these in `parts`, where they are in order.
            if key == "toolInvocations" and item.get("parts"):
                unread.append((key, value))
            else:
                results += blocks.read_calls(value, message)
        elif key in _OWN_KEYS:
            from_plain({key: value}, message)
        elif value != {}:
            _read_other(item, key, message, format, unread)
    if content:
        if message.content:
            # Vercel gives the text both ways. The parts replace it.
            unread.append(("content", message.content))
        if len(content) == 1 and (text := blocks.only_text(content[0])):
            message.content = text
        else:
            blocks.read_blocks(content, conversation, unread)
    if results:
        conversation.messages.extend(results)


def _with_role(item: Mapping[str, Any], conversation: pb.Conversation) -> Mapping[str, Any] | None:
    """The message with a `role`, or None if it was an item of another kind and has been read."""
    if "type" in item:
        if converted := langchain.with_role(item):
            return converted
        if openai.read_item(item, conversation):
            return None
    if isinstance(speaker := first(item, _SPEAKER_KEYS), str | int):
        return {**item, "role": pb.Role.Name(speakers.role_of(str(speaker))), "speaker": speaker}
    if item.keys() == {"parts"}:
        # Gemini's default.
        return {**item, "role": "user"}
    keys = ", ".join(f"{key!s:.30}" for key in list(item)[:8])
    raise FieldError("role", f"is required. The message's keys: {keys or 'none'}")


def _read_other(
    item: Mapping[str, Any], key: str, message: pb.Message, format: int, unread: Unread
) -> None:
    value = item[key]
    if key == "additional_kwargs" and isinstance(value, Mapping):
        # LangChain's copy of the provider's own fields.
        for name, inner in value.items():
            if name in _CALLS_KEYS and inner and not item.get("tool_calls"):
                blocks.read_calls(inner, message)
            else:
                unread.append((name, inner))
        return
    if key == "status":
        message.is_error |= value == "error" and message.role == pb.ROLE_TOOL
        return
    if key == "audio":
        value = value.get("transcript") if isinstance(value, Mapping) else None
    elif key != "refusal":
        is_words = key in _WORDS_KEYS and format != pb.FORMAT_TALKGAUGE
        if not is_words:
            # Without `content`, an unknown key may well be where the words are.
            empty = value and not item.keys() & {"content", "parts", *_WORDS_KEYS, *_CALLS_KEYS}
            check_unknown(key, pb.FORMAT_TALKGAUGE if empty else format, pb.Message)
            if message.role != pb.ROLE_TOOL:
                unread.append((key, value))
            return
    if message.content or item.get("content") or item.get("parts"):
        unread.append(("transcript" if key == "audio" else key, value))
    else:
        message.content = (result_of if message.role == pb.ROLE_TOOL else text_of)(value)


def check_unknown(key: Any, format: int, holder: Any) -> None:
    """Refuse a key that looks like a slip for one of ours, as its value would be lost."""
    if format not in (pb.FORMAT_UNSPECIFIED, pb.FORMAT_TALKGAUGE):
        return
    if meant := meant_key(str(key), holder):
        raise FieldError(str(key), f"unknown key '{key}'. Did you mean '{meant}'?")
    if format == pb.FORMAT_TALKGAUGE:
        advice = suggest(str(key), map(contract.key, holder.DESCRIPTOR.fields))
        raise FieldError(str(key), f"unknown key '{key}'. {advice}")


@lru_cache(1024)
def meant_key(key: str, holder: Any) -> str | None:
    """The key of a Message or a Conversation that this is a slip for."""
    key = key.strip().lower()
    if holder is pb.Message and (
        time := re.fullmatch("(start|end)_?(time|ms|s|secs?|offset)?", key)
    ):
        return f"{time[1]}_seconds"
    # These are too like ordinary keys of logs, such as `gap` and `speaker_id`.
    known = keys_of(holder.DESCRIPTOR).keys() - {"gaps", "words", "speaker"}
    return next(iter(difflib.get_close_matches(key, known, n=1, cutoff=0.82)), None)
