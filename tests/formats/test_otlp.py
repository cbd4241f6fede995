import base64
import json

import pytest
from google.protobuf import json_format
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from talkgauge import load_conversations
from talkgauge.inputs.formats.otlp import read_spans
from tests.formats import samples
from tests.support.data import public


def as_otlp_json(data):
    request = json_format.MessageToDict(TracesData.FromString(data), use_integers_for_enums=True)
    for scope in (
        scope for resource in request["resourceSpans"] for scope in resource["scopeSpans"]
    ):
        for span in scope["spans"]:
            for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[key] = base64.b64decode(span[key]).hex()
    return json.dumps(request).encode()


def test_a_real_trace_in_many_requests():
    [conversation] = load_conversations(public("trace-livekit"))
    spans = conversation.spans
    assert (len(spans), sum(span.is_error for span in spans)) == (133, 3)
    assert [s.tool_call.name for s in spans if s.HasField("tool_call")] == ["lookup_weather"] * 2


def test_json_and_protobuf_agree():
    requests = [file.read_bytes() for file in sorted(public("trace-livekit").iterdir())]
    expected = [span for data in requests for span in read_spans(data)]
    assert list(read_spans(b"".join(requests))) == expected
    assert list(read_spans(b"\n".join(map(as_otlp_json, requests)))) == expected


def test_ids_are_hex_and_times_keep_every_digit():
    [span] = read_spans(json.dumps(samples.trace_json(), indent=2).encode())
    assert span.span_id == "0123456789abcdef"
    assert span.start_time_unix_nano == samples.T0 * 10**9 + 1
    assert span.end_time_unix_nano - span.start_time_unix_nano == 2 * 10**9


@pytest.mark.parametrize(
    ("name", "tool", "arguments"),
    [
        ("execute_tool f", "gen_ai.tool.name", "gen_ai.tool.call.arguments"),
        ("llm_tool_call", "function.name", "function.arguments"),
        ("tool_call", "tool.name", "tool.arguments"),
        ("function_tool", "lk.function_tool.name", "lk.function_tool.arguments"),
        ("function_tool", "lk.function_tool.name", "lk.pii.function_tool.arguments"),
    ],
)
def test_each_vocabulary_names_a_tool_call(name, tool, arguments):
    texts = {tool: "f", arguments: '{"a": 1}', "gen_ai.operation.name": name.split()[0]}
    attributes = [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]
    request = samples.trace_json()
    request["resourceSpans"][0]["scopeSpans"][0]["spans"][0] |= {
        "name": name,
        "attributes": attributes,
        "status": {"code": "STATUS_CODE_ERROR"},
    }
    [span] = read_spans(json.dumps(request).encode())
    assert (span.tool_call.name, span.tool_call.arguments_json) == ("f", '{"a":1}')
    assert span.is_error


def test_protobuf_whose_length_is_a_brace_is_not_json():
    traces = TracesData()
    traces.resource_spans.add().scope_spans.add().spans.add(name="x" * 117)
    data = traces.SerializeToString()
    assert data.startswith(b"\n{")
    assert [len(span.name) for span in read_spans(data)] == [117]


@pytest.mark.parametrize("data", [b"junk", b'{"resourceLogs": []}', b'{"resourceSpans": [{"sc'])
def test_what_is_not_a_trace_is_refused(data):
    with pytest.raises(ValueError, match="not an OTLP trace"):
        list(read_spans(data))


def test_a_resource_may_have_no_spans_or_keep_them_under_their_old_name():
    scopes = [{"spans": [{"name": "x", "startTimeUnixNano": 1}]}]
    resources = [{"resource": {}}, {"scopeSpans": scopes}, {"instrumentationLibrarySpans": scopes}]
    assert len(list(read_spans(json.dumps({"resourceSpans": resources}).encode()))) == 2
