"""Lays a caller's own fields over what a platform exported."""

from typing import Any

from talkgauge import jsontext
from talkgauge.contract.proto_dict import FieldError
from talkgauge.v1 import conversation_pb2 as pb


def overlay(base: pb.Conversation, top: pb.Conversation) -> None:
    """Change `base`: objects are merged by key, spans and events added, and the rest replaced."""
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
