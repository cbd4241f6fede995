"""The metric reference, as Markdown, from the contract's comments and options."""

from collections.abc import Iterator
from typing import Any

from talkgauge import contract
from talkgauge.contract.proto_dict import is_map
from talkgauge.v1.suite_pb2 import Metric


def catalogue() -> Iterator[tuple[str, Any]]:
    """Each metric's key in a suite, such as `check.regex`, and the field that holds it."""
    for family in Metric.DESCRIPTOR.oneofs_by_name["family"].fields:
        kind: Any = family.message_type
        if arms := kind.oneofs_by_name.get("metric"):
            yield from ((f"{family.name}.{arm.name}", arm) for arm in arms.fields)
        else:
            yield family.name, family


def section(title: str, kind: Any, skip: tuple[str, ...] = ()) -> str:
    """A message's comment, and a table of its fields and of those nested in it."""
    lines = [title, "", contract.comment(kind.full_name), ""]
    if rows := list(_rows(kind, "", skip)):
        lines += ["| Key | Value | Default | Meaning |", "| --- | --- | --- | --- |", *rows, ""]
    return "\n".join(lines)


def _rows(kind: Any, prefix: str, skip: tuple[str, ...]) -> Iterator[str]:
    for field in kind.fields:
        name = prefix + contract.key(field)
        rule, inner = contract.param(field), field.message_type
        default = "required" if rule.required else rule.default and f"`{rule.default}`"
        meaning = contract.comment(field.full_name)
        nested = inner and inner.file.package == "talkgauge.v1" and not is_map(field)
        if nested and field.containing_oneof and field.name not in skip:
            meaning += " " + contract.comment(inner.full_name)
        cells = (f"`{name}`", _kind(field), default, " ".join(meaning.split()).replace("|", r"\|"))
        yield f"| {' | '.join(cells)} |"
        if nested and field.name not in skip:
            yield from _rows(inner, f"{name}{'[]' * field.is_repeated}.", ())


def _kind(field: Any) -> str:
    if is_map(field):
        return "keys and text"
    if field.name.endswith("_json"):
        kind = "any JSON"
    elif field.enum_type:
        kind = ", ".join(f"`{name}`" for name in contract.enum_names(field.enum_type).values())
    elif field.message_type:
        kind = "number or text" if field.message_type.name == "Value" else "keys and values"
    else:
        kinds = {field.TYPE_STRING: "text", field.TYPE_BOOL: "true or false"}
        kinds |= dict.fromkeys((field.TYPE_DOUBLE, field.TYPE_FLOAT), "number")
        kind = kinds.get(field.type, "whole number")
    words = {"min": "at least", "above": "more than", "max": "at most"}
    given = {bound.name: value for bound, value in contract.param(field).ListFields()}
    limits = ", ".join(f"{words[name]} {given[name]:,.10g}" for name in words if name in given)
    if limits and (field.is_repeated or kind == "text"):
        limits += " items" if field.is_repeated else " characters"
    return f"{'list of ' * field.is_repeated}{kind}{f' ({limits})' if limits else ''}"
