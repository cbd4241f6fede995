"""Earlier GenAI conventions put a request's messages in events of its span."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from talkgauge import jsontext

_MESSAGE = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


def as_attributes(events: Iterable[tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    """The messages in a span's events, under the attributes that hold them today."""
    attributes: dict[str, Any] = {}
    lists: dict[str, list[Any]] = {"gen_ai.input.messages": [], "gen_ai.output.messages": []}
    for name, fields in events:
        if match := _MESSAGE.fullmatch(name):
            lists["gen_ai.input.messages"].append(_message(fields, match[1]))
        elif name == "gen_ai.choice":
            lists["gen_ai.output.messages"].append(_message(fields, "assistant"))
        elif name.startswith("gen_ai."):
            attributes |= fields
    return attributes | {key: jsontext.dumps(items) for key, items in lists.items() if items}


def _message(fields: dict[str, Any], role: str) -> dict[str, Any]:
    for key in ("gen_ai.event.content", "message"):
        if key in fields:
            body = _decoded(fields[key])
            fields = body if isinstance(body, dict) else {"content": body}
    calls = _decoded(fields.get("tool_calls"))
    return {
        "role": role,
        "content": _decoded(fields.get("content"), starts="[{"),
        "tool_calls": list(map(_decoded, calls)) if isinstance(calls, list) else calls,
        "tool_call_id": fields.get("id") if role == "tool" else None,
    }


def _decoded(value: Any, starts: str | tuple[str, ...] = ("[", "{")) -> Any:
    """An attribute cannot nest, so a structure is written as JSON text."""
    if isinstance(value, str) and value.startswith(starts):
        with suppress(ValueError):
            return jsontext.loads_shallow(value)
    return value
