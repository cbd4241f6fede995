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

_SECRET = re.compile(
    r"^secret__|(api[_-]?key|secret([_-]?key)?|password|authorization|credentials?"
    r"|(^|access|auth|bearer|api|refresh|session)[_-]?token)$",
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


def add_call(message: pb.Message, id: Any, name: Any, arguments: Any) -> None:
    _fill_call(message.tool_calls.add(), id, name, arguments)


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
    """Add each (text, start, end). A word without times joins the next, so as to leave no hole."""
    add, untimed = message.words.add, ""
    reached = message.start_seconds if message.HasField("start_seconds") else None
    for text, start, end in words:
        if start is None or end is None or not (start >= 0 and end < _LATEST_SECONDS > start):
            untimed += f"{text.strip()} "
            continue
        word = add()
        word.text, word.start_seconds = text.strip(), start
        if untimed:
            word.text, word.start_seconds = untimed + word.text, min(reached or start, start)
            untimed = ""
        word.end_seconds = reached = end if end > start else start
    if untimed and message.words:
        last = message.words[-1]
        last.text += f" {untimed.strip()}"
        last.end_seconds = max(last.end_seconds, message.end_seconds)


def tool_call(id: Any, name: Any, arguments: Any) -> pb.ToolCall:
    return _fill_call(pb.ToolCall(), id, name, arguments)


def _fill_call(call: pb.ToolCall, id: Any, name: Any, arguments: Any) -> pb.ToolCall:
    """Arguments may be a value or JSON text. Text that is not JSON is kept as it is."""
    if not name or not isinstance(name, str):
        raise FieldError("tool_calls", "a tool call has no name")
    if isinstance(arguments, str):
        try:
            arguments = {} if arguments == "null" else jsontext.loads(arguments)
        except ValueError:
            arguments = arguments if arguments.strip() else {}
    call.id, call.name = "" if id is None else str(id), name
    call.arguments_json = "" if arguments is None else jsontext.dumps(arguments)
    return call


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
