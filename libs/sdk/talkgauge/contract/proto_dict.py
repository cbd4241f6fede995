"""The contract's form in files: plain dicts and lists, with short enum names and inline JSON."""

import binascii
import difflib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Value

from talkgauge import contract, jsontext
from talkgauge.contract import M
from talkgauge.errors import suggest

_LARGEST_EXACT_DOUBLE = 2**53
_MOST_FAULTS = 200
EXACT_TYPES = {
    FieldDescriptor.TYPE_STRING: str,
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_DOUBLE: float,
    FieldDescriptor.TYPE_UINT32: int,
}

_Setter = Callable[[Any, Any, bool], None]


class FieldError(ValueError):
    """A value that does not fit its field. `others` are the faults that were found after it."""

    def __init__(self, field: str, cause: str, others: Sequence["FieldError"] = ()) -> None:
        super().__init__(f"{field}: {cause}" if field else cause)
        self.field = field
        self.cause = cause
        self.others = others

    def within(self, path: str) -> "FieldError":
        """The same faults, named from further up."""
        joint = "." * bool(path and self.field and self.field[0] != "[")
        others = [other.within(path) for other in self.others]
        return FieldError(path + joint + self.field, self.cause, others)


def from_plain(value: object, message: M, path: str = "", *, ignore_unknown: bool = False) -> M:
    """Fill the message from a dict, or raise FieldError with every fault."""
    if type(value) is not dict and not isinstance(value, Mapping):
        raise FieldError(path, f"expected keys and values, not {kind_of(value)}")
    message.SetInParent()
    setters, faults = _setters(message.DESCRIPTOR), []
    for name, item in value.items():
        try:
            if setter := setters.get(name):
                setter(message, item, ignore_unknown)
            elif not ignore_unknown:
                raise FieldError("", f"unknown key '{name}'. {_advice(name, message.DESCRIPTOR)}")
        except FieldError as error:
            faults.append(error.within(str(name)))
    if faults:
        raise _together(faults).within(path)
    return message


def to_plain(message: Message) -> dict[str, Any]:
    """The inverse of `from_plain`."""
    plain: dict[str, Any] = {}
    for field, value in message.ListFields():
        key, convert = _writer(field)
        plain[key] = convert(value) if convert else value
    return plain


def from_value(value: Value) -> Any:
    """What a Value holds. It has only doubles, so a whole number is taken to be an integer."""
    held: Any = json_format.MessageToDict(value)
    return int(held) if isinstance(held, float) and held.is_integer() else held


@cache
def keys_of(kind: Descriptor) -> dict[str, FieldDescriptor]:
    """The message's fields, by each key that files may use for them."""
    return {
        name: field
        for field in kind.fields
        for name in (contract.key(field), field.json_name.removesuffix("Json"))
    }


def is_map(field: FieldDescriptor) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _advice(name: Any, kind: Any) -> str:
    """Where a key that is a level too high belongs, or else what it may be a slip for."""
    homes = [
        f"'{contract.key(field)}'"
        for field in kind.fields
        if field.message_type and not is_map(field) and name in keys_of(field.message_type)
    ]
    keys = [contract.key(field) for field in kind.fields]
    if 0 < len(homes) < 3 and not difflib.get_close_matches(name, keys, cutoff=0.8):
        return f"It belongs under {' or '.join(homes)}."
    return suggest(str(name), keys)


def _together(faults: list[FieldError]) -> FieldError:
    first, *rest = (each for fault in faults for each in (fault, *fault.others))
    others = [FieldError(fault.field, fault.cause) for fault in rest[:_MOST_FAULTS]]
    return FieldError(first.field, first.cause, others)


@cache
def _setters(kind: Descriptor) -> dict[str, _Setter]:
    return {key: _setter(field) for key, field in keys_of(kind).items()}


def _setter(field: FieldDescriptor) -> _Setter:
    """What depends only on the field is settled once, as a results file has millions of values."""
    name, oneof = field.name, field.containing_oneof
    choice = oneof.name if oneof and len(oneof.fields) > 1 else ""
    keeps_null = name.endswith("_json") and field.has_presence
    is_scalar = not (field.is_repeated or field.message_type)
    exact = None if name.endswith("_json") else EXACT_TYPES.get(field.type)
    spellings = contract.enum_spellings(field.enum_type) if field.enum_type else {}

    def set_field(message: Any, value: Any, ignore_unknown: bool) -> None:
        if choice and (rival := message.WhichOneof(choice)):
            raise FieldError("", f"give only one of '{rival}' and '{contract.key(field)}'")
        if value is None and not keeps_null:
            # `binary:` with nothing after it picks that arm.
            if field.message_type and oneof:
                getattr(message, name).SetInParent()
        elif is_scalar:
            if type(value) is not exact:
                known = spellings and type(value) is str and spellings.get(value.lower())
                value = known or _scalar(field, value)
            try:
                setattr(message, name, value)
            except ValueError:
                raise FieldError("", f"{value!r:.60} is out of range") from None
        elif field.is_repeated:
            _extend(getattr(message, name), field, value, ignore_unknown)
        else:
            _fill(getattr(message, name), value, ignore_unknown)

    return set_field


def _extend(slot: Any, field: FieldDescriptor, value: Any, ignore_unknown: bool) -> None:
    faults = []
    if is_map(field):
        if not isinstance(value, Mapping):
            raise FieldError("", f"expected keys and values, not {kind_of(value)}")
        slot.update({str(name): _text(item, str(name)) for name, item in value.items()})
        return
    nested = field.message_type
    for index, item in enumerate(value if isinstance(value, list | tuple) else [value]):
        try:
            if nested:
                _fill(slot.add(), item, ignore_unknown)
            else:
                slot.append(_scalar(field, item))
        except FieldError as error:
            faults.append(error.within(f"[{index}]"))
            if len(faults) > _MOST_FAULTS:
                break
    if faults:
        raise _together(faults)


def _fill(message: Message, value: Any, ignore_unknown: bool) -> None:
    if type(message) is Value:
        if not isinstance(value, str | int | float):
            raise FieldError("", f"expected a number or text, not {kind_of(value)}")
        inexact = isinstance(value, int) and abs(value) > _LARGEST_EXACT_DOUBLE
        json_format.ParseDict(str(value) if inexact else value, message)  # type: ignore[arg-type]
        return
    if type(value) in (str, int) and named_alone(message.DESCRIPTOR):
        value = {"name": value}
    from_plain(value, message, ignore_unknown=ignore_unknown)


def named_alone(kind: Any) -> bool:
    """Whether a bare name may stand for the whole message, as it does for a category."""
    name = kind.fields_by_name.get("name")
    return bool(name and contract.param(name).required and "family" not in kind.oneofs_by_name)


def _scalar(field: FieldDescriptor, value: Any) -> Any:
    if field.name.endswith("_json"):
        return jsontext.dumps(value)
    if field.enum_type:
        try:
            return contract.enum_number(field.enum_type, value)
        except ValueError as error:
            raise FieldError("", str(error)) from None
    if field.type == field.TYPE_STRING:
        return _text(value)
    if field.type == field.TYPE_BYTES:
        return _bytes(value)
    if field.type == field.TYPE_BOOL:
        if str(value).strip().lower() not in ("true", "false"):
            raise FieldError("", f"expected true or false, not {kind_of(value)}")
        return str(value).strip().lower() == "true"
    return _number(value, whole=field.type not in (field.TYPE_DOUBLE, field.TYPE_FLOAT))


def _text(value: Any, path: str = "") -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        advice = ". Put it in quotes" if isinstance(value, bool | float | Mapping) else ""
        raise FieldError(path, f"expected text, not {kind_of(value)}{advice}")
    return str(value)


def _bytes(value: Any) -> bytes:
    """JSON has no bytes, so there they are written in base64."""
    if isinstance(value, bytes):
        return value
    try:
        return binascii.a2b_base64("".join(str.split(value)), strict_mode=True)
    except (TypeError, ValueError):
        raise FieldError("", f"expected bytes or base64, not {kind_of(value)}") from None


def _number(value: Any, *, whole: bool) -> float:
    try:
        if whole and type(value) in (int, str):
            return int(value)
        number = float(value)
        if not isinstance(value, bool) and (number.is_integer() or not whole):
            return int(number) if whole else number
    except (TypeError, ValueError, OverflowError):
        pass
    raise FieldError("", f"expected a {'whole ' if whole else ''}number, not {kind_of(value)}")


def kind_of(value: object, *, quoted: bool = True) -> str:
    """What a value is, for an error. Where it may be transcript text, it is not `quoted`."""
    if isinstance(value, Mapping):
        return "keys and values"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, str) and not quoted:
        return "text"
    return "nothing" if value is None else f"{value!r:.60}"


@cache
def _writer(field: FieldDescriptor) -> tuple[str, Callable[[Any], Any] | None]:
    """The field's key, and what makes its value plain if it is not so already."""
    if is_map(field):
        return field.name, dict
    convert = _converter(field)
    if field.is_repeated:
        return contract.key(field), (lambda items: list(map(convert, items))) if convert else list
    return contract.key(field), convert


def _converter(field: FieldDescriptor) -> Callable[[Any], Any] | None:
    if field.message_type:
        return from_value if field.message_type is Value.DESCRIPTOR else to_plain
    if field.enum_type:
        names = contract.enum_names(field.enum_type)
        # Outcomes read as they do in the docs: COMPLETED, TIMEOUT.
        if field.enum_type.name in ("Status", "ErrorCode", "SkipKind"):
            names = {number: name.upper() for number, name in names.items()}
        return names.get
    return jsontext.loads if field.name.endswith("_json") else None
