"""A caller with nothing but the generated stubs."""

import json

import grpc
import pytest

from talkgauge.inputs.suites import suite_from_plain
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.evaluator_pb2 import EvaluateRequest
from talkgauge.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from tests.formats import samples
from tests.formats.voices import spoken
from tests.support.processes import Server


@pytest.fixture(scope="module")
def send():
    with Server() as server, grpc.insecure_channel(server.address) as channel:

        def evaluate(*metrics, **conversation):
            named = [{"name": str(index), **metric} for index, metric in enumerate(metrics)]
            request = EvaluateRequest(
                suite=suite_from_plain({"metrics": named}),
                conversation=pb.Conversation(**conversation),
            )
            return EvaluatorServiceStub(channel).Evaluate(request, timeout=120)

        yield evaluate


def field(key):
    return {"check": {"metadata_field": {"key": key, "type": "float"}}}


TOOLS = {"check": {"tool_calls": {"expected": ["get_balance"]}}}
SHARE = {"audio": {"speaking_time": {}}}


@pytest.mark.parametrize("sample", samples.ALL)
def test_a_payload_is_sent_as_it_is(send, sample):
    response = send(TOOLS, field("csat"), payload_json=json.dumps(sample()))
    assert (response.conversation_id, [r.number for r in response.results]) == ("call-1", [1, 4])


def test_the_callers_fields_are_laid_over_it(send):
    untimed = {"transcript": [], "audio_url": "unused", "metadata": {"a": 1, "b": 2}}
    response = send(
        *(field("a"), field("b"), SHARE),
        id="mine",
        payload_json=json.dumps(untimed),
        metadata_json='{"b": 3}',
        recordings=[pb.Recording(data=samples.encoded(spoken(("agent", "user"))))],
    )
    assert response.conversation_id == "mine"
    assert [r.number for r in response.results] == [1, 3, pytest.approx(38.5, abs=2)]


def test_raw_traces(send):
    trace = json.dumps(samples.trace_json()).encode()
    duration = {"check": {"trace": {"aggregation": "sum"}}}
    response = send(TOOLS, duration, otlp_traces=[trace, trace])
    assert [result.number for result in response.results] == [1, 2]


@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: {"payload": value}])
def test_a_payload_never_makes_the_server_open_a_path(send, tmp_path, wrap):
    (path := tmp_path / "a.wav").write_bytes(samples.encoded(samples.sound()))
    report = samples.livekit() | {"audio_recording_path": str(path)}
    [result] = send(SHARE, payload_json=json.dumps(wrap(report))).results
    assert "without the recording" in result.setup
    for value in (
        samples.vapi() | {"recordings": [{"path": str(path)}]},
        samples.talkgauge() | {"recordings": [{"path": str(path)}]},
    ):
        [result] = send(SHARE, payload_json=json.dumps(wrap(value))).results
        assert "never opens a path" in result.reason


@pytest.mark.parametrize(
    ("conversation", "words"),
    [
        ({"payload_json": "{"}, "conversation.payload: "),
        ({"payload_json": "[" * 500 + "]" * 500}, "nested"),
        ({"payload_json": '{"turns": []}'}, "known format"),
        ({"payload_json": '{"turns": []}', "payload_format": pb.FORMAT_RETELL}, "is missing"),
        ({"payload_json": "{}", "payload_format": 99}, "does not know"),
        ({"payload_json": '{"metadata": {"a": 1}}', "metadata_json": "[1]"}, "metadata: must be"),
        ({"otlp_traces": [b"junk"]}, "otlp_traces[0]: not an OTLP trace"),
    ],
)
def test_a_bad_payload_is_a_bad_request(send, conversation, words):
    with pytest.raises(grpc.RpcError) as caught:
        send(TOOLS, **conversation)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert words in caught.value.details()
