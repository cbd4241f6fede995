"""The JSON Schema of suite files, for editors. It is derived from the contract."""

from typing import Any

from talkgauge import contract
from talkgauge.contract.proto_dict import is_map, named_alone
from talkgauge.v1.suite_pb2 import Suite

Schema = dict[str, Any]


def suite_schema() -> Schema:
    definitions: dict[str, Schema] = {}
    root = _object(Suite.DESCRIPTOR, definitions)
    root["properties"]["$schema"] = {"type": "string"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "talkgauge suite",
        **root,
        "definitions": definitions,
    }


def _object(kind: Any, definitions: dict[str, Schema]) -> Schema:
    schema: Schema = {
        "description": contract.comment(kind.full_name),
        "type": "object",
        "properties": {contract.key(field): _field(field, definitions) for field in kind.fields},
        "additionalProperties": False,
    }
    if required := [contract.key(f) for f in kind.fields if contract.param(f).required]:
        schema["required"] = required
    # proto3 models `optional` as a oneof whose name begins with an underscore.
    if choices := [o for o in kind.oneofs if not o.name.startswith("_") and len(o.fields) > 1]:
        schema["allOf"] = [_at_most_one([contract.key(f) for f in o.fields]) for o in choices]
    return schema


def _at_most_one(names: list[str]) -> Schema:
    given = [{"required": [name]} for name in names]
    return {"oneOf": [*given, {"not": {"anyOf": given}}]}


def _field(field: Any, definitions: dict[str, Schema]) -> Schema:
    schema: Schema
    if is_map(field):
        schema = {"type": "object", "additionalProperties": {"type": ["string", "integer"]}}
    elif field.is_repeated:
        item = _value(field, definitions)
        items = {"type": "array", "items": item, **_bounds(field, "minItems", "maxItems")}
        schema = {"anyOf": [items, item]}
    elif field.type == field.TYPE_STRING:
        schema = _value(field, definitions) | _bounds(field, "minLength", "maxLength")
    else:
        schema = _value(field, definitions) | _bounds(field, "minimum", "maximum")
    if (default := contract.default(field)) is not None:
        enum = field.enum_type
        schema["default"] = contract.enum_names(enum)[default] if enum else default
    return {"description": contract.comment(field.full_name), **schema}


def _value(field: Any, definitions: dict[str, Schema]) -> Schema:
    if field.name.endswith("_json"):
        return {}
    if enum := field.enum_type:
        # The list is for completion; the pattern also admits aliases, in any letter case.
        any_case = "|".join(
            "".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in spelling)
            for spelling in contract.enum_spellings(enum)
        )
        names = list(contract.enum_names(enum).values())
        return {"type": "string", "anyOf": [{"enum": names}, {"pattern": f"^({any_case})$"}]}
    if kind := field.message_type:
        if kind.full_name == "google.protobuf.Value":
            return {"type": ["number", "string", "boolean"]}
        if kind.full_name not in definitions:
            definitions[kind.full_name] = {}
            definitions[kind.full_name] = _object(kind, definitions)
        forms: list[Schema] = [{"$ref": f"#/definitions/{kind.full_name}"}]
        forms += [{"type": ["string", "integer"]}] if named_alone(kind) else []
        forms += [{"type": "null"}] if field.containing_oneof else []
        return {"anyOf": forms}
    kinds = {
        field.TYPE_STRING: ["string", "integer"],
        field.TYPE_BOOL: "boolean",
        field.TYPE_DOUBLE: "number",
        field.TYPE_FLOAT: "number",
    }
    return {"type": kinds.get(field.type, "integer")}


def _bounds(field: Any, least: str, most: str) -> Schema:
    keywords = {"min": least, "max": most, "above": "exclusiveMinimum"}
    return {
        keywords[bound.name]: int(value) if value.is_integer() else value
        for bound, value in contract.param(field).ListFields()
        if bound.name in keywords
    }
