"""The contract, as a caller with only generated code meets it."""

import itertools
import time

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from talkgauge.limits import MIB
from talkgauge.v1 import evaluator_pb2 as pb
from talkgauge.v1 import result_pb2
from talkgauge.v1.conversation_pb2 import Conversation
from tests.support.metrics import field, suite

SUITE = suite(field("n"))
START = pb.EvaluateStreamRequest(start={"suite": SUITE})
GOOD = pb.EvaluateStreamRequest(conversation={"id": "good", "metadata_json": '{"n": 7}'})


def chunk(index=0, size=1):
    return pb.EvaluateStreamRequest(chunk={"recording_index": index, "data": bytes(size)})


def violations(error):
    status = status_pb2.Status.FromString(
        dict(error.trailing_metadata())["grpc-status-details-bin"]
    )
    bad_request = error_details_pb2.BadRequest()
    assert status.details[0].Unpack(bad_request)
    return [violation.field for violation in bad_request.field_violations]


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"suite": suite()}, "metrics"),
        ({"suite": suite(*(field(f"m{i}") for i in range(501)))}, "metrics"),
        ({"suite": suite(field("n"), field("n"))}, "metrics[1].name"),
        ({"options": {"timeout_seconds": 0}}, "options.timeout_seconds"),
        ({"conversation": None}, "conversation"),
        ({"conversation": {"metadata_json": "{"}}, "conversation.metadata"),
        ({"conversation": {"metadata_json": "[" * 50_000}}, "conversation.metadata"),
        (
            {"conversation": {"metadata_json": '{"a":' * 200 + "1" + "}" * 200}},
            "conversation.metadata",
        ),
        ({"conversation": {"messages": [{"content": "hi"}]}}, "conversation.messages[0].role"),
        (
            {"conversation": {"messages": [{"role": 1, "start_seconds": 2, "end_seconds": 1}] * 2}},
            "conversation.messages[0]",
        ),
    ],
)
def test_a_request_that_is_wrong_as_a_whole_names_the_field(stub, change, path):
    with pytest.raises(grpc.RpcError) as caught:
        stub.Evaluate(pb.EvaluateRequest(**{"suite": SUITE, "conversation": {}} | change))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert violations(caught.value) == [path]


def test_a_unary_call_is_capped_at_64_mib(stub):
    def send(size):
        conversation = {"metadata_json": '{"n": 7}', "recordings": [{"data": bytes(size)}]}
        return stub.Evaluate(pb.EvaluateRequest(suite=SUITE, conversation=conversation))

    assert send(63 * MIB).results[0].number == 7
    with pytest.raises(grpc.RpcError) as caught:
        send(64 * MIB)
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_metric_newer_than_the_gateway_reaches_its_worker(stub):
    metrics = suite(field("n"), {"name": "new", "check": {}})
    metrics.metrics[1].check.MergeFromString(b"\xfa\x3f\x00")
    results = stub.Evaluate(
        pb.EvaluateRequest(suite=metrics, conversation=GOOD.conversation)
    ).results
    assert results[0].number == 7
    assert "names no metric that this version knows" in results[1].reason


def test_bad_conversations_get_error_items_and_the_stream_goes_on(stub):
    def sent(**fields):
        return pb.EvaluateStreamRequest(conversation=Conversation(**fields))

    requests = [
        *(START, GOOD),
        sent(metadata_json="[1]"),
        *(chunk(index=3), sent(recordings=[{}])),
        sent(messages=[{"role": 1}] * 20_001),
        *(*[chunk(size=MIB)] * 513, sent(recordings=[{}])),
        *(GOOD, chunk()),
    ]
    answers = sorted(stub.EvaluateStream(iter(requests)), key=lambda answer: answer.sequence)
    invalid, limit = result_pb2.ERROR_CODE_INVALID_INPUT, result_pb2.ERROR_CODE_LIMIT_EXCEEDED
    assert [a.sequence for a in answers] == list(range(7))
    assert [a.error.code for a in answers] == [0, invalid, invalid, limit, limit, 0, invalid]
    assert answers[5].response.results[0].number == 7


@pytest.mark.parametrize("requests", [[GOOD], [START, START]])
def test_the_start_comes_first_and_once(stub, requests):
    with pytest.raises(grpc.RpcError) as caught:
        list(stub.EvaluateStream(iter(requests)))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_caller_that_does_not_read_stalls_its_own_stream_alone(stub):
    taken = itertools.count()
    large = pb.EvaluateStreamRequest(conversation={"id": "x" * 20_000})

    def endless():
        yield START
        while next(taken) < 100_000:
            yield large

    call = stub.EvaluateStream(endless())
    before = -2
    while (now := next(taken)) > before + 1:
        before = now
        time.sleep(1)
    assert now < 10_000
    assert len(list(stub.EvaluateStream(iter([START, *[GOOD] * 500])))) == 500
    call.cancel()


def test_health_and_reflection(channel):
    check = health_pb2_grpc.HealthStub(channel).Check
    for name in ("", "liveness", "talkgauge.v1.EvaluatorService"):
        reply = check(health_pb2.HealthCheckRequest(service=name))
        assert reply.status == reply.SERVING
    database = ProtoReflectionDescriptorDatabase(channel)
    assert "talkgauge.v1.EvaluatorService" in database.get_services()
    [service] = database.FindFileContainingSymbol("talkgauge.v1.EvaluatorService").service
    assert "Evaluate" in [method.name for method in service.method]
