"""Reads back what `to_plain` wrote, in half the time that `from_plain` takes."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from talkgauge import contract, jsontext
from talkgauge.contract import M
from talkgauge.contract.proto_dict import EXACT_TYPES, from_plain

_Field = tuple[str, type | None, Callable[[Any], Any] | None]
"""Its name, the type of its plain value if it has just one, and what converts that value."""


def from_written(value: object, kind: type[M]) -> M:
    """The same as `from_plain` with `ignore_unknown`, which takes over where the form differs."""
    try:
        return kind(**_arguments(kind.DESCRIPTOR, value))
    except (KeyError, ValueError, TypeError, AttributeError):
        return from_plain(value, kind(), ignore_unknown=True)


def _arguments(kind: Any, value: Any) -> dict[str, Any]:
    fields, choices = _layout(kind)
    arguments = {}
    for key, item in value.items():
        name, expected, convert = fields[key]
        if type(item) is not expected and (expected or item is None):
            raise TypeError(key)
        arguments[name] = convert(item) if convert else item
    for rivals in choices:
        if len(rivals.intersection(arguments)) > 1:
            raise ValueError(rivals)
    return arguments


@cache
def _layout(kind: Descriptor) -> tuple[dict[str, _Field], list[set[str]]]:
    """The fields that are read here, by key, and the names in each oneof."""
    fields = {contract.key(field): how for field in kind.fields if (how := _field(field))}
    return fields, [{f.name for f in each.fields} for each in kind.oneofs if len(each.fields) > 1]


def _field(field: FieldDescriptor) -> _Field | None:
    convert: Callable[[Any], Any]
    if field.message_type:
        convert = partial(_arguments, field.message_type)
    elif field.enum_type:
        convert = partial(_enum_number, contract.enum_spellings(field.enum_type))
    elif field.is_repeated or field.type not in EXACT_TYPES:
        return None
    elif field.name.endswith("_json"):
        return field.name, None, jsontext.dumps
    else:
        return field.name, EXACT_TYPES[field.type], None
    if field.is_repeated:
        return field.name, list, lambda items: list(map(convert, items))
    return field.name, dict if field.message_type else str, convert


def _enum_number(spellings: dict[str, int], name: str) -> int:
    return spellings[name.lower()]
