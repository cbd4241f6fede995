"""OpenTelemetry traces, as protobuf or JSON. What their spans mean is read in `traces`."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from msgspec import Struct
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from talkgauge import jsontext
from talkgauge.inputs.formats import parts
from talkgauge.inputs.formats.traces import calls, events, reading, tools
from talkgauge.v1.conversation_pb2 import Conversation, Span

_FROM_RESOURCE = (*calls.SESSION_KEYS, "gen_ai.agent.name")
# Protobuf begins with a line feed and a length, which may happen to be a brace.
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*("[ -~]*"\s*:|\}\s*$)')


def read_spans(data: bytes) -> Iterator[Span]:
    """The spans of an export request, or of several. Raises ValueError if it is not OTLP."""
    data = data.removeprefix(codecs.BOM_UTF8)
    return _from_json(data) if _JSON.match(data) else _from_protobuf(data)


def add_spans(conversation: Conversation, spans: Iterable[Span]) -> None:
    """Add one call's spans in order of time, and whatever they show that the conversation lacks.

    A span that an exporter sent twice is kept once. Raises ValueError if the spans are of several
    calls, none of which has the conversation's id.
    """
    seen = {(span.span_id, span.start_time_unix_nano) for span in conversation.spans}
    own = calls.of_one_call(list(spans), conversation.id)
    for span in sorted(own, key=lambda span: span.start_time_unix_nano):
        if (key := (span.span_id, span.start_time_unix_nano)) not in seen or not span.span_id:
            seen.add(key)
            conversation.spans.append(span)
    reading.fill(conversation)


def _from_protobuf(data: bytes) -> Iterator[Span]:
    try:
        traces = TracesData.FromString(data)
    except DecodeError:
        traces = TracesData()
    if data and not traces.resource_spans:
        raise ValueError("not an OTLP trace, as protobuf or JSON")
    for resource in traces.resource_spans:
        shared = _values(resource.resource.attributes)
        for scope in resource.scope_spans:
            for source in scope.spans:
                span = Span(
                    trace_id=source.trace_id.hex(),
                    span_id=source.span_id.hex(),
                    parent_span_id=source.parent_span_id.hex(),
                    name=source.name,
                    start_time_unix_nano=source.start_time_unix_nano,
                    end_time_unix_nano=source.end_time_unix_nano,
                    is_error=source.status.code == Status.STATUS_CODE_ERROR,
                )
                happened = [(event.name, _values(event.attributes)) for event in source.events]
                yield _with_attributes(span, _values(source.attributes), shared, happened)


def _values(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    return {item.key: _value(item.value) for item in attributes}


def _value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _values(value.kvlist_value.values)
        case kind:
            return kind and getattr(value, kind)


class _Value(Struct, rename="camel", forbid_unknown_fields=True):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: "dict[str, list[_Value]] | None" = None
    kvlist_value: "dict[str, list[_Attribute]] | None" = None

    def plain(self) -> Any:
        if self.array_value is not None:
            return [item.plain() for item in self.array_value.get("values", ())]
        if self.kvlist_value is not None:
            return _plain(self.kvlist_value.get("values", []))
        return next((item for item in msgspec.structs.astuple(self) if item is not None), None)


class _Attribute(Struct):
    key: str
    value: _Value | None = None


class _Event(Struct):
    name: str = ""
    attributes: list[_Attribute] | None = None


class _Span(Struct, rename="camel"):
    """Read by hand, as OTLP writes ids in hex where protobuf's own JSON has base64."""

    start_time_unix_nano: int
    end_time_unix_nano: int = 0
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    name: str = ""
    status: dict[str, Any] | None = None
    attributes: list[_Attribute] | None = None
    events: list[_Event] | None = None


class _Origin(Struct):
    attributes: list[_Attribute] | None = None


class _Scope(Struct):
    spans: list[_Span] = []


class _Resource(Struct, rename="camel"):
    resource: _Origin | None = None
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []
    """Their name in early versions of OTLP."""


class _Request(Struct, rename="camel"):
    resource_spans: list[_Resource]


def _from_json(data: bytes) -> Iterator[Span]:
    # A collector's file exporter writes a request on each line.
    try:
        values = msgspec.json.Decoder().decode_lines(data)
        requests = [
            parts.typed(request, _Request)
            for value in values
            for request in (value if isinstance(value, list) else [value])
            if request != {}
        ]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not an OTLP trace: {error}") from None
    for resource in (each for request in requests for each in request.resource_spans):
        shared = _plain(resource.resource.attributes if resource.resource else None)
        scopes = resource.scope_spans or resource.instrumentation_library_spans
        for source in (span for scope in scopes for span in scope.spans):
            span = Span(
                trace_id=source.trace_id.lower(),
                span_id=source.span_id.lower(),
                parent_span_id=(source.parent_span_id or "").lower(),
                name=source.name,
                start_time_unix_nano=source.start_time_unix_nano,
                end_time_unix_nano=source.end_time_unix_nano,
                is_error=(source.status or {}).get("code") in (2, "2", "STATUS_CODE_ERROR"),
            )
            happened = [(event.name, _plain(event.attributes)) for event in source.events or ()]
            yield _with_attributes(span, _plain(source.attributes), shared, happened)


def _plain(attributes: list[_Attribute] | None) -> dict[str, Any]:
    return {item.key: item.value.plain() if item.value else None for item in attributes or ()}


def _with_attributes(
    span: Span,
    attributes: dict[str, Any],
    resource: dict[str, Any],
    happened: list[tuple[str, dict[str, Any]]],
) -> Span:
    """A Span has attributes alone, so what its resource and events say of the call joins them."""
    added = {key: resource[key] for key in _FROM_RESOURCE if key in resource}
    for key, value in (added | events.as_attributes(happened)).items():
        attributes.setdefault(key, value)
    span.attributes_json = jsontext.dumps(attributes)
    tools.mark(span, attributes)
    return span
