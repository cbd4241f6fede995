import pytest

from talkgauge.inputs.formats.otlp import read_spans
from talkgauge.v1.conversation_pb2 import Conversation
from tests.support.data import public

EPOCH = 1_700_000_000 * 10**9


def rule(**spec):
    return {"check": {"trace": spec}}


def span(name, start, seconds, is_error=False, **attributes):
    begins = EPOCH + start * 10**9
    times = {"start_time_unix_nano": begins, "end_time_unix_nano": begins + seconds * 10**9}
    return {"name": name, "is_error": is_error, "attributes": attributes, **times}


TRACE = {
    "spans": [
        span("call", 0, 60),
        span("llm", 20, 4, True, model="small"),
        span("llm", 5, 1, **{"usage.tokens": 10}),
        span("llm", 10, 2, **{"usage.tokens": "30"}),
        span("llm", 30, 9),
    ]
}


@pytest.mark.parametrize(
    ("spec", "number", "unit"),
    [
        ({}, 4, "seconds"),
        ({"aggregation": "median"}, 3, "seconds"),
        ({"aggregation": "p90"}, 7.5, "seconds"),
        ({"aggregation": "p95"}, 8.25, "seconds"),
        ({"aggregation": "p99"}, 8.85, "seconds"),
        ({"aggregation": "minimum", "unit": "milliseconds"}, 1000, "milliseconds"),
        ({"aggregation": "maximum"}, 9, "seconds"),
        ({"aggregation": "sum"}, 16, "seconds"),
        ({"aggregation": "count"}, 4, "count"),
        ({"aggregation": "error_rate"}, 0.25, "ratio"),
        ({"aggregation": "success_rate", "unit": "percent"}, 75, "percent"),
        ({"attribute": "usage.tokens", "unit": "tokens"}, 20, "tokens"),
        ({"attribute": "model", "aggregation": "count"}, 1, "count"),
    ],
)
def test_aggregations(score, spec, number, unit):
    result = score(rule(span_name="llm", **spec), TRACE)
    assert (result.number, result.unit) == (pytest.approx(number), unit)


def test_the_timeline_has_the_spans_in_order(score):
    timeline = score(rule(span_name="llm"), TRACE).timeline
    assert [(x.start_seconds, x.end_seconds) for x in timeline][:3] == [(5, 6), (10, 12), (20, 24)]


def test_nothing_to_measure(score):
    assert score(rule(aggregation="count"), {}).status == "SKIPPED"
    assert score(rule(span_name="lm", aggregation="count"), TRACE).number == 0
    assert "'llm'" in score(rule(span_name="lm", aggregation="error_rate"), TRACE).reason
    assert score(rule(attribute="cost", aggregation="sum"), TRACE).status == "SKIPPED"


def test_a_span_that_never_ended_has_no_duration(score):
    spans = [span("a", 0, 2), {"name": "a", "start_time_unix_nano": EPOCH}]
    assert score(rule(), {"spans": spans}).number == 2


def test_what_cannot_be_measured_fails(score):
    assert score(rule(attribute="model"), TRACE).code == "INVALID_INPUT"
    assert score(rule(unit="tokens"), TRACE).code == "INVALID_DEFINITION"


def test_a_real_trace(score):
    files = sorted(public("trace-livekit").glob("*.bin"))
    call = Conversation(spans=[span for file in files for span in read_spans(file.read_bytes())])
    assert score(rule(aggregation="count"), call).number == 133
    assert score(rule(aggregation="error_rate"), call).number == pytest.approx(3 / 133)
    assert score({"check": {"tool_calls": {"expected": ["lookup_weather"] * 2}}}, call).number == 1
