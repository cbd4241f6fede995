"""OpenTelemetry traces, as protobuf or JSON, in any of the vocabularies that name a tool call."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from msgspec import Struct
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from talkgauge import jsontext
from talkgauge.inputs.formats import parts
from talkgauge.v1.conversation_pb2 import Conversation, Span

_TOOL_SPANS = ("llm_tool_call", "tool_call", "function_tool")
_PREFIXES = (
    *("gen_ai.tool.", "gen_ai.tool.call.", "function.", "tool."),
    *("lk.function_tool.", "lk.pii.function_tool."),
)
# Protobuf begins with a line feed and a length, which may happen to be a brace.
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*("[ -~]*"\s*:|\}\s*$)')


def read_spans(data: bytes) -> Iterator[Span]:
    """The spans of an export request, or of several. Raises ValueError if it is not OTLP."""
    return (span for _, span in read_traces(data))


def read_traces(data: bytes) -> Iterator[tuple[str, Span]]:
    """The same, each with the id of its trace."""
    data = data.removeprefix(codecs.BOM_UTF8)
    return _from_json(data) if _JSON.match(data) else _from_protobuf(data)


def add_spans(conversation: Conversation, spans: Iterable[Span]) -> None:
    """Add them in order of time. One that an exporter sent twice is kept once."""
    seen = {(span.span_id, span.start_time_unix_nano) for span in conversation.spans}
    for span in sorted(spans, key=lambda span: span.start_time_unix_nano):
        if (key := (span.span_id, span.start_time_unix_nano)) not in seen or not span.span_id:
            seen.add(key)
            conversation.spans.append(span)


def _from_protobuf(data: bytes) -> Iterator[tuple[str, Span]]:
    try:
        traces = TracesData.FromString(data)
    except DecodeError:
        traces = TracesData()
    if data and not traces.resource_spans:
        raise ValueError("not an OTLP trace, as protobuf or JSON")
    for resource in traces.resource_spans:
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
                attributes = {item.key: _value(item.value) for item in source.attributes}
                yield source.trace_id.hex(), _with_attributes(span, attributes)


def _value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return {item.key: _value(item.value) for item in value.kvlist_value.values}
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


class _Scope(Struct):
    spans: list[_Span] = []


class _Resource(Struct, rename="camel"):
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []
    """Their name in early versions of OTLP."""


class _Request(Struct, rename="camel"):
    resource_spans: list[_Resource]


def _from_json(data: bytes) -> Iterator[tuple[str, Span]]:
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
    resources = (resource for request in requests for resource in request.resource_spans)
    scopes = (
        s for each in resources for s in each.scope_spans or each.instrumentation_library_spans
    )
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
        yield source.trace_id.lower(), _with_attributes(span, _plain(source.attributes or []))


def _plain(attributes: list[_Attribute]) -> dict[str, Any]:
    return {item.key: item.value.plain() if item.value else None for item in attributes}


def _with_attributes(span: Span, attributes: dict[str, Any]) -> Span:
    def find(*names: str) -> Any:
        keys = (prefix + name for prefix in _PREFIXES for name in names)
        return next((attributes[key] for key in keys if key in attributes), None)

    span.attributes_json = jsontext.dumps(attributes)
    if span.name in _TOOL_SPANS or attributes.get("gen_ai.operation.name") == "execute_tool":
        name = str(find("name") or span.name.removeprefix("execute_tool ") or "unnamed")
        id = find("id", "call_id") or attributes.get("tool_call_id")
        span.tool_call.CopyFrom(parts.tool_call(id, name, find("arguments")))
        if (result := find("result", "output")) is not None:
            span.tool_result = result if isinstance(result, str) else jsontext.dumps(result)
        span.is_error |= find("is_error") is True
    return span
