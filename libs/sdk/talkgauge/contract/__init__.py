"""What the contract declares about its own fields: defaults, ranges, names and meanings."""

import math
from collections.abc import Iterator
from functools import cache
from importlib import resources
from itertools import islice
from typing import Any, TypeVar

from google.protobuf.descriptor import EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message

from talkgauge import jsontext
from talkgauge.errors import suggest
from talkgauge.v1 import options_pb2
from talkgauge.v1.suite_pb2 import Metric, Problem

M = TypeVar("M", bound=Message)

FAMILIES = {"check": "checks", "audio": "audio", "sql": "sql", "judge": "judge"}
"""Each arm of a metric's `family`, and the service that computes it."""
WORKERS = (*FAMILIES.values(), "transcribe")
"""The services that the gateway calls. One that is no family only produces for the others."""
SERVICES = ("gateway", *WORKERS)


def family(metric: Metric) -> str:
    """The service that computes the metric, or "" if it names none."""
    return FAMILIES.get(metric.WhichOneof("family") or "", "")


@cache
def param(field: FieldDescriptor) -> options_pb2.Param:
    declared: options_pb2.Param = field.GetOptions().Extensions[options_pb2.param]
    return declared


def key(field: FieldDescriptor) -> str:
    """The field's name in files."""
    return field.name.removesuffix("_json")


def comment(full_name: str) -> str:
    """The comment on a declaration, such as `talkgauge.v1.Suite.name`."""
    return _comments().get(full_name, "")


@cache
def _comments() -> dict[str, str]:
    return dict(jsontext.loads((resources.files("talkgauge.v1") / "comments.json").read_bytes()))


@cache
def enum_names(enum: EnumDescriptor) -> dict[int, str]:
    """Each value's name in lower case and without its prefix. The zero value has none."""
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return {value.number: value.name.removeprefix(prefix).lower() for value in enum.values[1:]}


@cache
def enum_spellings(enum: EnumDescriptor) -> dict[str, int]:
    spellings = {name: number for number, name in enum_names(enum).items()}
    for value in enum.values[1:]:
        aliases = value.GetOptions().Extensions[options_pb2.alias]
        spellings |= dict.fromkeys([value.name.lower(), *aliases], value.number)
    return spellings


def enum_number(enum: EnumDescriptor, name: object) -> Any:
    """The value that a file's spelling stands for. Raises ValueError if there is none."""
    number = enum_spellings(enum).get(str(name).strip().lower())
    if number is None:
        advice = suggest(str(name), enum_names(enum).values())
        raise ValueError(f"'{name}' is not a known {enum.name.lower()}. {advice}")
    return number


def default(field: FieldDescriptor) -> Any:
    """The declared default, or None."""
    if not param(field).HasField("default"):
        return None
    text = param(field).default
    if field.enum_type:
        return enum_number(field.enum_type, text)
    return text if field.type == field.TYPE_STRING else jsontext.loads(text)


def with_defaults(message: M) -> M:
    """A copy in which every unset parameter, at any depth, has its declared default."""
    filled = type(message)()
    filled.CopyFrom(message)
    for _, part in _parts(filled, ""):
        given = {field.name for field, _ in part.ListFields()}
        for field in part.DESCRIPTOR.fields:
            if field.name not in given and (value := default(field)) is not None:
                setattr(part, field.name, value)
    return filled


def as_hashed(message: M) -> M:
    """A copy in which spelling out a default, or adding a field that has one, changes nothing."""
    filled = with_defaults(message)
    for _, part in _parts(filled, ""):
        for field, value in part.ListFields():
            if param(field).added and value == default(field):
                part.ClearField(field.name)
    return filled


def violations(message: Message, *, deep: bool = True) -> list[Problem]:
    """The fields that break their declared range."""
    problems = []
    for path, part in islice(_parts(message, ""), None if deep else 1):
        given = {field.name: value for field, value in part.ListFields()}
        for field in part.DESCRIPTOR.fields:
            if fault := _fault(field, given.get(field.name)):
                problems.append(Problem(field=path + key(field), message=fault))
    return problems


def _parts(message: Message, path: str) -> Iterator[tuple[str, Any]]:
    """The message and those of ours inside it, each with the prefix of its fields' paths."""
    yield path, message
    for field, value in message.ListFields():
        kind = field.message_type
        if kind and kind.file.package == "talkgauge.v1" and not kind.GetOptions().map_entry:
            if field.is_repeated:
                for index, item in enumerate(value):
                    yield from _parts(item, f"{path}{field.name}[{index}].")
            else:
                yield from _parts(value, f"{path}{field.name}.")


def _fault(field: FieldDescriptor, value: Any) -> str | None:
    rule = param(field)
    if value is None or value == "":
        return "is required" if rule.required else None
    if field.enum_type:
        values = value if field.is_repeated else [value]
        known = all(number in enum_names(field.enum_type) or not number for number in values)
        return None if known else "has a value that this version does not know"
    if field.name.endswith("_json") and not field.is_repeated:
        try:
            jsontext.loads_shallow(value)
        except ValueError as error:
            return f"is not valid JSON: {error}"
    if field.is_repeated or isinstance(value, str):
        size, verb, noun = len(value), "have", " items" if field.is_repeated else " characters"
    elif isinstance(value, int | float):
        size, verb, noun = value, "be", ""  # type: ignore[assignment]
    else:
        return None
    if not math.isfinite(size):
        return "must be a finite number"
    for bound, words, broken in (
        ("min", "at least", size < rule.min),
        ("max", "at most", size > rule.max),
        ("above", "more than", size <= rule.above),
    ):
        if broken and rule.HasField(bound):  # type: ignore[arg-type]
            return f"must {verb} {words} {getattr(rule, bound):,.10g}{noun}, not {size:,.10g}"
    return None
