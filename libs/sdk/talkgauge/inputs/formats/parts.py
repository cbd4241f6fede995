"""What the readers share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from talkgauge import contract, jsontext
from talkgauge.contract.proto_dict import FieldError
from talkgauge.v1 import conversation_pb2 as pb

T = TypeVar("T")

ROLES = contract.enum_spellings(pb.Role.DESCRIPTOR) | {
    "developer": pb.ROLE_SYSTEM,
    "function": pb.ROLE_TOOL,
    "gpt": pb.ROLE_AGENT,
    "chatbot": pb.ROLE_AGENT,
    "client": pb.ROLE_USER,
}
USER_FIRST = (pb.CHANNEL_USER, pb.CHANNEL_AGENT)

# Parts that nobody said. Any other kind must hold text, or speech would be lost unseen.
_UNSPOKEN = (
    *("thinking", "redacted_thinking", "reasoning", "cache_breakpoint", "compaction"),
    *("image", "image_url", "input_image", "image_content", "tool_reference"),
    *("file", "input_file", "document", "container_upload", "search_result"),
    *("audio", "input_audio", "output_audio", "audio_content", "video", "blob", "uri"),
    *("step-start", "source", "source-url", "source-document"),
)
# The same, where a part's key says what it is.
_UNSPOKEN_KEYS = (
    *("image", "document", "video", "audio", "cachePoint"),
    *("inlineData", "inline_data", "fileData", "file_data", "thoughtSignature"),
    "thought_signature",
)
_SECRET = re.compile(
    r"api[_-]?key|secret|password|authorization|credential|(^|access|auth|bearer|_)token$",
    re.IGNORECASE,
)
_LATEST_SECONDS = 1e8
"""A later time is a date, and not a time within a call."""


def typed(value: Any, kind: type[T], place: str = "") -> T:
    """The value as a msgspec struct, or a FieldError that says where it does not fit."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise FieldError(path.strip(".`"), cause[0].lower() + cause[1:]).within(place) from None


def first(value: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """What the first of these keys that is set holds."""
    for key in keys:
        if (item := value.get(key)) is not None:
            return item
    return None


def read_each(entries: Iterable[T], path: str, read: Callable[[T], object]) -> None:
    """Read each entry of a transcript. A fault is named by its entry's place."""
    for index, entry in enumerate(entries):
        try:
            read(entry)
        except FieldError as error:
            raise error.within(f"{path}[{index}]") from None


def keys_of(kind: Any, *others: str) -> frozenset[str]:
    """The keys that a msgspec struct reads, with others that are known to hold no speech."""
    return frozenset((*kind.__struct_encode_fields__, *others))


def inner(value: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """The object that a webhook wraps under this key, or else the value itself."""
    wrapped = value.get(key)
    return wrapped if wrapped is not None and isinstance(wrapped, Mapping) else value


def number(value: Any) -> float | None:
    """The value, if it is a number of any size that a time could have."""
    return value if type(value) in (int, float) and abs(value) < 1e14 else None


def at(value: Any, *keys: str) -> Any:
    """What stands under these nested keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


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
    entry = entries[0] if isinstance(entries, list) and entries else None
    return isinstance(entry, dict) and not entry.keys().isdisjoint(keys)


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
        return text_of(content[0]) if len(content) == 1 else _joined(content)
    if type(content) is dict or isinstance(content, Mapping):
        return _part_text(content)
    if isinstance(content, bool):
        raise FieldError("content", "expected text, not true or false")
    return str(content)


def _part_text(part: Mapping[str, Any]) -> str:
    kind = part.get("type")
    if kind in ("reasoning", "thinking"):
        return ""
    for key in ("text", "transcript", "refusal"):
        if isinstance(text := part.get(key), str) and text:
            return text
    if kind == "text" and isinstance(text := part.get("content"), str):
        return text
    match part:
        case {"citationsContent": {"content": cited}}:
            return text_of(cited)
        case {"guardContent": {"text": text}} | {"text": {"value": text}}:
            return text_of(text)
        case {"audio_transcription": {"text": text}} | {"audioTranscription": {"text": text}}:
            return text_of(text)
    if kind in _UNSPOKEN or (kind is None and first(part, _UNSPOKEN_KEYS)):
        return ""
    if "" in (part.get("text"), part.get("transcript"), part.get("refusal")):
        return ""
    name = next((key for key in part if part[key] is not None), None) if kind is None else kind
    raise FieldError("content", f"a part of type {name!r:.40} holds no text")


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
    match content:
        case None | str():
            return content or ""
        case [{"json": value}]:
            return jsontext.dumps(value)
        case [_, *_] if all(map(_is_part, content)):
            return text_of(content)
    return jsontext.dumps(content)


def _is_part(value: Any) -> bool:
    kinds = ("text", "input_text", "output_text", *_UNSPOKEN)
    if not isinstance(value, dict) or "id" in value:
        return False
    return value.get("type") in kinds or value.keys() == {"text"}


def add_call(message: pb.Message, id: Any, name: Any, arguments: Any) -> None:
    message.tool_calls.append(tool_call(id, name, arguments))


def add_speech(
    conversation: pb.Conversation, role: Any, text: str | None, start: Any, end: Any = None
) -> pb.Message:
    """Add a message. A time that cannot be right is left out, and costs nothing else."""
    message = conversation.messages.add()
    message.role = role
    if text:
        message.content = text
    if start is not None:
        if start < 0 < (end or 0):
            # It began just before the platform's clock did.
            start = 0
        if not 0 <= start < _LATEST_SECONDS:
            return message
        message.start_seconds = start
    if end is not None and (start or 0) <= end < _LATEST_SECONDS:
        message.end_seconds = end
    return message


def add_words(message: pb.Message, words: Sequence[tuple[str, Any, Any]]) -> None:
    """Add (text, start, end) for all its words or none, as a missing word would be a silence."""
    add = message.words.add
    for text, start, end in words:
        if start is None or end is None or not 0 <= start <= end < _LATEST_SECONDS:
            message.ClearField("words")
            return
        word = add()
        word.text, word.start_seconds, word.end_seconds = text.strip(), start, end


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
    attributes_json = as_object(attributes)
    conversation.events.add(
        name=name, start_seconds=_in_call(seconds), attributes_json=attributes_json
    )


def end_call(conversation: pb.Conversation, seconds: float | None, reason: Any) -> None:
    """Record when and why the call ended, as far as the platform says."""
    if (seconds := _in_call(seconds)) is not None:
        conversation.end_seconds = seconds
    if reason:
        add_event(conversation, "call_ended", seconds, reason=reason)


def _in_call(seconds: float | None) -> float | None:
    return seconds if seconds is not None and 0 <= seconds < _LATEST_SECONDS else None


def new_call(id: Any, start: float | None, *facts: Any) -> pb.Conversation:
    """A platform's call. Its metadata is the facts, later over earlier, less any secrets."""
    conversation = pb.Conversation(id=str(id or ""))
    started = {}
    if start and 0 < start < 1e10:
        conversation.start_unix_seconds = start
        started["started_at"] = datetime.fromtimestamp(int(start), UTC)
    merged = _merged((started, *facts))
    if merged := {key: value for key, value in merged.items() if not is_secret(key)}:
        conversation.metadata_json = jsontext.dumps(merged)
    return conversation


@lru_cache(4096)
def is_secret(key: Any) -> bool:
    """Whether a key is named like a credential."""
    return bool(_SECRET.search(str(key)))


def averages(figures: Iterable[tuple[str, Any]]) -> dict[str, float] | None:
    """The mean of each name's numbers."""
    by_name: dict[str, list[float]] = {}
    for name, figure in figures:
        if type(figure) in (float, int) and abs(figure) < _LATEST_SECONDS:
            by_name.setdefault(name, []).append(figure)
    return {name: round(sum(each) / len(each), 6) for name, each in by_name.items()} or None


def as_object(*layers: Any) -> str:
    """The JSON of the objects merged, later over earlier, less keys that hold nothing."""
    return jsontext.dumps(merged) if (merged := _merged(layers)) else ""


def _merged(layers: Iterable[Any]) -> dict[str, Any]:
    return {
        key: value
        for layer in layers
        if layer and (type(layer) is dict or isinstance(layer, Mapping))
        for key, value in layer.items()
        if value is not None
    }


def picked(value: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: value.get(key) for key in keys}


def unix_seconds(moment: Any) -> float | None:
    """The instant of an ISO 8601 date, or None if it is not one."""
    try:
        parsed = moment if isinstance(moment, datetime) else datetime.fromisoformat(moment)
    except (TypeError, ValueError):
        return None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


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
    if top.messages:
        base.ClearField("gaps")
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
