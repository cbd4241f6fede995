"""What the checks worker and its child processes send each other."""

from typing import Any

import msgspec


class Load(msgspec.Struct, tag=True, array_like=True):
    """The code to import from. It has no reply."""

    folder: str
    sources: dict[str, bytes]
    """By path within the folder."""


class Describe(msgspec.Struct, tag=True, array_like=True):
    """Asks about a module's marked functions."""

    module: str


class Call(msgspec.Struct, tag=True, array_like=True):
    """Asks for one result. The reply is a MetricResult, or is empty if `start_by` had passed."""

    function: str
    arguments_json: str
    conversation: bytes
    start_by: float
    """On `time.monotonic`'s clock, which processes share."""


class Parameter(msgspec.Struct):
    """One of a function's keyword arguments."""

    required: bool
    type_name: str = ""
    """Set where it is annotated with one of JSON's types."""


class Function(msgspec.Struct):
    """A marked function."""

    summary: str
    needs: list[str]
    parameters: dict[str, Parameter]
    takes_any: bool
    takes_conversation: bool
    gives_label: bool | None
    """None where no annotation says."""
    labels: list[str]


class Description(msgspec.Struct):
    """The reply to Describe."""

    functions: dict[str, Function] = {}
    error: str = ""


def encode(message: Any) -> bytes:
    return msgspec.msgpack.encode(message)


decode_request = msgspec.msgpack.Decoder(Load | Describe | Call).decode
decode_description = msgspec.msgpack.Decoder(Description).decode
