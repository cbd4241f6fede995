"""Real processes are killed, frozen and restarted under a running stream."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import grpc
import pytest

import talkgauge
from talkgauge.v1.evaluator_pb2 import EvaluateRequest, EvaluateStreamRequest
from talkgauge.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from talkgauge.v1.result_pb2 import STATUS_FAILED
from talkgauge_common.serving.remote_worker import RemoteWorker
from talkgauge_gateway.service import Gateway
from talkgauge_gateway.settings import Settings
from tests.support.metrics import field, numbered, suite
from tests.support.ports import reserved_address
from tests.support.processes import Server, split_services

pytestmark = pytest.mark.slow

COUNT = 10_000
SUITE = suite(field("n"))
TWO_FAMILIES = suite(
    field("n"),
    {"name": "q", "sql": {"query": "SELECT 0 AS start_offset_milliseconds, 1 AS value"}},
)


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(name, listen=None, **settings):
            # Reserved, so that it is still free for a restart.
            server = stack.enter_context(Server(name, listen or reserved_address(), **settings))
            assert server.address
            return server

        yield started


def score_through(gateway, faults):
    """Stream COUNT conversations, with a fault after each listed number of answers."""
    with talkgauge.connect(gateway.address) as client:
        numbers = []
        for evaluation in client.evaluate_many(numbered(COUNT), SUITE, ordered=False):
            numbers.append(evaluation["n"].number)
            assert numbers[-1] == int(evaluation.conversation_id), evaluation["n"].reason
            faults.get(len(numbers), lambda: None)()
    assert sorted(numbers) == list(range(COUNT))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_losing_one_of_two_replicas_loses_no_result(start, how):
    first, second = start("checks"), start("checks")
    gateway = start("gateway", checks_address=f"{first.address},{second.address}")
    try:
        score_through(gateway, {2000: lambda: first.process.send_signal(how)})
    finally:
        first.process.kill()


def test_restarting_every_replica_in_turn_loses_no_result(start):
    replicas = [start("checks"), start("checks")]
    gateway = start("gateway", checks_address=",".join(r.address for r in replicas))

    def restart(replica):
        assert replica.stop() == 0
        start("checks", listen=replica.address)

    score_through(gateway, {2000: lambda: restart(replicas[0]), 5000: lambda: restart(replicas[1])})


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_the_client_rides_out_a_gateway_restart(start, how):
    settings = {"checks_address": start("checks").address, "shutdown_grace_seconds": 1}
    gateway = start("gateway", **settings)

    def restart():
        gateway.process.send_signal(how)
        gateway.process.wait()
        start("gateway", listen=gateway.address, **settings)

    score_through(gateway, {3000: restart})


def evaluate(gateway, timeout):
    """The results of TWO_FAMILIES. gRPC itself raises if they miss the deadline."""
    request = EvaluateRequest(suite=TWO_FAMILIES, conversation={"metadata_json": '{"n": 7}'})
    with grpc.insecure_channel(gateway.address) as channel:
        return EvaluatorServiceStub(channel).Evaluate(request, timeout=timeout).results


def assert_only_sql_failed(results):
    assert results[0].number == 7
    assert (results[1].status, results[1].retryable) == (STATUS_FAILED, True)
    assert "sql service" in results[1].reason


@pytest.mark.parametrize("timeout", [2, 60])
def test_a_family_that_is_down_fails_alone_and_comes_back(start, timeout):
    address = reserved_address()
    gateway = start("gateway", checks_address=start("checks").address, sql_address=address)
    assert_only_sql_failed(evaluate(gateway, timeout))
    start("sql", listen=address)
    for _ in range(100):
        if evaluate(gateway, 60)[1].number == 1:
            return
        time.sleep(0.1)
    pytest.fail("the family was never used again")


@pytest.mark.parametrize("validated", [False, True])
@pytest.mark.parametrize("timeout", [2, 60])
def test_a_family_that_hangs_fails_alone(validated, timeout):
    with split_services("checks", "sql") as servers:
        if validated:
            assert evaluate(servers["gateway"], 60)[1].number == 1
        servers["sql"].process.send_signal(signal.SIGSTOP)
        try:
            results = evaluate(servers["gateway"], timeout)
        finally:
            servers["sql"].process.send_signal(signal.SIGCONT)
    assert_only_sql_failed(results)
    assert timeout == 2 or "cannot reach" in results[1].reason


def test_an_idle_stream_rides_out_one_restart_after_another(start, monkeypatch):
    settings = {"checks_address": start("checks").address}
    gateways = [start("gateway", **settings)]
    monkeypatch.setattr("talkgauge.client.session.RESTART_SECONDS", 10)

    def source():
        for pause in (11, 0):
            gateways[-1].stop()
            gateways.append(start("gateway", listen=gateways[0].address, **settings))
            time.sleep(pause)
        yield from numbered(1)

    with talkgauge.connect(gateways[0].address) as client:
        assert [each["n"].number for each in client.evaluate_many(source(), SUITE)] == [0]


def test_the_client_leaves_a_gateway_that_freezes(start):
    settings = {"checks_address": start("checks").address}
    first, spare = start("gateway", **settings), reserved_address()

    def freeze():
        start("gateway", listen=spare, **settings)
        first.process.send_signal(signal.SIGSTOP)

    # So that a client which would wait for ever fails the test.
    thaw = threading.Timer(45, first.process.send_signal, [signal.SIGCONT])
    thaw.start()
    try:
        score_through(SimpleNamespace(address=f"{first.address},{spare}"), {100: freeze})
        assert thaw.is_alive()
    finally:
        thaw.cancel()
        first.process.kill()


def test_a_family_that_is_down_does_not_hold_up_each_call(start):
    gateway = start(
        "gateway", checks_address=start("checks").address, sql_address=reserved_address()
    )
    assert_only_sql_failed(evaluate(gateway, 60))
    began = time.monotonic()
    for _ in range(50):
        assert_only_sql_failed(evaluate(gateway, 60))
    assert time.monotonic() - began < 8


def test_a_cycle_that_shows_only_when_a_family_returns_ends_the_stream(start):
    address = reserved_address()
    gateway = start("gateway", checks_address=start("checks").address, judge_address=address)
    judge = {
        "prompt": "YES if n is 1, else NO.",
        "binary": {},
        "agentic": True,
        "depends_on": ["n"],
    }
    metrics = suite(field("n", when={"metric": "j"}), {"name": "j", "judge": judge})

    def requests():
        yield EvaluateStreamRequest(start={"suite": metrics})
        for _ in range(200):
            yield EvaluateStreamRequest(conversation={})
            time.sleep(0.1)

    with grpc.insecure_channel(gateway.address) as channel:
        answers = EvaluatorServiceStub(channel).EvaluateStream(requests(), timeout=30)
        next(answers)
        start("judge", listen=address)
        with pytest.raises(grpc.RpcError, match="depends on itself"):
            list(answers)


def test_a_family_with_no_address_does_not_fail_one_that_is_still_starting(start):
    checks = start("checks")
    gateway = start("gateway", checks_address=checks.address)
    with ThreadPoolExecutor() as pool:
        checks.process.send_signal(signal.SIGSTOP)
        calls = []
        for pause in (0.3, 1):
            calls.append(pool.submit(evaluate, gateway, 60))
            time.sleep(pause)
        checks.process.send_signal(signal.SIGCONT)
        assert [call.result()[0].number for call in calls] == [7, 7]


def test_once_a_family_is_back_no_suite_is_given_its_old_failure(start, monkeypatch):
    # However long ago the failure was, it counts as one that has just happened.
    monkeypatch.setattr("talkgauge_gateway.planner._SECOND_CHANCE_SECONDS", 3600)
    monkeypatch.setattr("talkgauge_common.serving.remote_worker._OUTAGE_SECONDS", 0)
    address = reserved_address()

    def open_gateway():
        settings = Settings()
        return Gateway(settings, {"checks": RemoteWorker(address, settings)})

    with talkgauge.Client(open_gateway) as client:
        assert client.evaluate({"metadata": {"n": 7}}, SUITE)["n"].retryable
        start("checks", listen=address)
        assert any(client.validate(suite(field(f"other {n}"))).valid for n in range(100))
        assert client.evaluate({"metadata": {"n": 7}}, SUITE)["n"].number == 7
