"""LangChain's messages, which have a type in place of a role."""

from collections.abc import Mapping
from typing import Any

_KINDS = ("human", "ai", "system", "tool", "function", "chat")
TYPES = {kind + end: kind for kind in _KINDS for end in ("", "message", "messagechunk")}


def with_role(item: Mapping[str, Any]) -> dict[str, Any] | None:
    """The message, however it was serialised, or None if it is not LangChain's."""
    kind, fields = item.get("type"), item
    if kind == "constructor" and isinstance(path := item.get("id"), list) and path:
        kind, fields = path[-1], item.get("kwargs", item)
    elif "data" in item and "content" not in item:
        fields = item["data"]
    role = TYPES.get(str(kind).lower())
    if not role or not isinstance(fields, (dict, Mapping)):
        return None
    return {**fields, "role": fields.get("role") or role}
