"""What the readers share."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec

from talkgauge import contract, jsontext
from talkgauge.contract.proto_dict import FieldError
from talkgauge.v1 import conversation_pb2 as pb

T = TypeVar("T")

ROLES = contract.enum_spellings(pb.Role.DESCRIPTOR) | {
    "developer": pb.ROLE_SYSTEM,
    "function": pb.ROLE_TOOL,
}
USER_FIRST = (pb.CHANNEL_USER, pb.CHANNEL_AGENT)

# Parts that nobody said. Any other kind must hold text, or speech would be lost unseen.
_UNSPOKEN = (
    *("thinking", "redacted_thinking", "reasoning", "cache_breakpoint", "compaction"),
    *("image", "image_url", "input_image", "image_content", "tool_reference"),
    *("file", "input_file", "document", "container_upload", "search_result"),
    *("audio", "input_audio", "output_audio", "audio_content"),
)


def typed(value: Any, kind: type[T]) -> T:
    """The value as a msgspec struct, or a FieldError that says where it does not fit."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise FieldError(path.strip(".`"), cause[0].lower() + cause[1:]) from None


def inner(value: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """The object that a webhook wraps under this key, or else the value itself."""
    return wrapped if isinstance(wrapped := value.get(key), Mapping) else value


def respelt(value: Any, spell: Callable[[str], str], *untouched: str) -> Any:
    """Each maker's SDK for another language writes keys in that language's style.

    What stands under the `untouched` keys is the user's own data.
    """
    if isinstance(value, list):
        return [respelt(item, spell, *untouched) for item in value]
    if not isinstance(value, Mapping):
        return value
    pairs = ((spell(str(key)), item) for key, item in value.items())
    kept = (*untouched, "arguments", "args", "result", "output", "test_case", "observations")
    return {k: item if k in kept else respelt(item, spell, *untouched) for k, item in pairs}


def snake(key: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", key)


def camel(key: str) -> str:
    return re.sub("_([a-z])", lambda letter: letter[1].upper(), key)


def has_key(entries: Any, *keys: str) -> bool:
    """Whether the first of a list of objects has one of these keys."""
    first = entries[0] if isinstance(entries, list) and entries else None
    return isinstance(first, Mapping) and any(key in first for key in keys)


def role_of(name: Any) -> Any:
    try:
        return ROLES.get(str(name).lower()) or contract.enum_number(pb.Role.DESCRIPTOR, name)
    except ValueError as error:
        raise FieldError("role", str(error)) from None


def text_of(content: Any) -> str:
    """What was said, from text, nothing or a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list | tuple):
        return _joined(content)
    if isinstance(content, Mapping):
        for key in ("text", "transcript", "refusal"):
            if isinstance(text := content.get(key), str):
                return text
        if content.get("type") in _UNSPOKEN:
            return ""
        raise FieldError("content", f"a part of type {content.get('type')!r:.40} holds no text")
    if isinstance(content, bool):
        raise FieldError("content", "expected text, not true or false")
    return str(content)


def _joined(parts: Iterable[Any]) -> str:
    """A line for each part, unless a sentence runs on, as it does around a citation."""
    pieces: list[str] = []
    was_cited = False
    for part in parts:
        if text := text_of(part):
            cited = isinstance(part, Mapping) and bool(part.get("citations"))
            if pieces and not (cited or was_cited or pieces[-1][-1] == " " or text[0] == " "):
                pieces.append("\n")
            pieces.append(text)
            was_cited = cited
    return "".join(pieces)


def result_of(content: Any) -> str:
    """A tool's result as text: its text parts if that is what it is made of, or else JSON."""
    parts = content if isinstance(content, list) and content else [None]
    if content is None or isinstance(content, str) or all(map(_is_part, parts)):
        return text_of(content)
    return jsontext.dumps(content)


def _is_part(value: Any) -> bool:
    kinds = ("text", "input_text", "output_text", *_UNSPOKEN)
    return isinstance(value, dict) and value.get("type") in kinds and "id" not in value


def tool_call(id: Any, name: Any, arguments: Any) -> pb.ToolCall:
    """Arguments may be a value or JSON text. Text that is not JSON is kept as it is."""
    if not name or not isinstance(name, str):
        raise FieldError("tool_calls", "a tool call has no name")
    if isinstance(arguments, str):
        try:
            arguments = {} if arguments == "null" else jsontext.loads(arguments)
        except ValueError:
            arguments = arguments if arguments.strip() else {}
    return pb.ToolCall(
        id="" if id is None else str(id),
        name=name,
        arguments_json="" if arguments is None else jsontext.dumps(arguments),
    )


def add_event(
    conversation: pb.Conversation, name: str, seconds: float | None, /, **attributes: Any
) -> None:
    conversation.events.add(name=name, start_seconds=seconds, attributes_json=as_object(attributes))


def as_object(*layers: Any) -> str:
    """The JSON of the objects merged, later over earlier, less keys that hold nothing."""
    merged = {
        key: value
        for layer in layers
        if isinstance(layer, Mapping)
        for key, value in layer.items()
        if value is not None
    }
    return jsontext.dumps(merged) if merged else ""


def picked(value: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: value.get(key) for key in keys}


def unix_seconds(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def since(origin: float | None, instant: float | None) -> float | None:
    """Seconds between two instants, less the noise of subtracting large floats."""
    return None if origin is None or instant is None else round(instant - origin, 6)


def overlay(base: pb.Conversation, top: pb.Conversation) -> None:
    """Lay a caller's own fields over what a platform exported."""
    merged = {}
    for name in ("metadata_json", "observations_json"):
        if getattr(base, name) and getattr(top, name):
            key = name.removesuffix("_json")
            merged[name] = jsontext.dumps(
                _object(getattr(base, name), key) | _object(getattr(top, name), key)
            )
    for replaced in ("messages", "recordings"):
        if getattr(top, replaced):
            base.ClearField(replaced)
    if top.HasField("test_case"):
        base.ClearField("test_case")
    base.MergeFrom(top)
    for name, text in merged.items():
        setattr(base, name, text)


def _object(text: str, field: str) -> dict[str, Any]:
    try:
        if isinstance(value := jsontext.loads_shallow(text), dict):
            return value
    except ValueError as error:
        raise FieldError(field, str(error)) from None
    raise FieldError(field, "must be a JSON object")
