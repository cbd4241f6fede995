"""Live scoring never hurts the call, and rides out restarts."""

import signal
from contextlib import ExitStack

import grpc
import pytest

import talkgauge
from talkgauge.live import call as live_call
from talkgauge.v1.evaluator_pb2 import EvaluateLiveRequest
from talkgauge.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from tests.live.calls import METRICS, SUITE, next_findings, says
from tests.support.metrics import suite
from tests.support.ports import reserved_address
from tests.support.processes import Server
from tests.support.waiting import wait_until


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "how"),
    [
        ("gateway", signal.SIGKILL),
        ("gateway", signal.SIGTERM),
        ("checks", signal.SIGKILL),
        ("audio", signal.SIGKILL),
        ("audio", signal.SIGTERM),
    ],
)
def test_after_a_restart_nothing_is_lost_or_repeated(victim, how):
    addresses = {name: reserved_address() for name in ("checks", "audio", "gateway")}
    workers = {f"{name}_address": addresses[name] for name in ("checks", "audio")}
    with ExitStack() as stack:

        def start(name):
            server = Server(name, addresses[name], shutdown_grace_seconds=600, **workers)
            return stack.enter_context(server)

        servers = {name: start(name) for name in addresses}
        assert all(server.address for server in servers.values())
        client = stack.enter_context(talkgauge.connect(addresses["gateway"]))
        call = stack.enter_context(client.live(SUITE))
        call.add_message(says("user", "Will it come?", 0, 1))
        call.add_message(says("agent", "I guarantee it.", 4, 5))
        assert {finding.name for finding in next_findings(call, 2)} == {"promise", "wait"}
        servers[victim].process.send_signal(how)
        servers[victim].process.wait(60)
        call.add_message(says("user", "Really?", 6, 7))
        call.add_message(says("agent", "Yes, I guarantee that much.", 10, 11))
        assert start(victim).address
        found = {(finding.name, finding.start_seconds) for finding in next_findings(call, 2)}
        assert found == {("promise", 10), ("wait", 7)}
        assert len(call.finish()["promise"].timeline) == 2
        assert call.findings() == []


def test_with_no_gateway_the_call_goes_on_and_is_told(monkeypatch):
    monkeypatch.setattr(live_call, "_OUTAGE_AT_FINISH_SECONDS", 0)
    monkeypatch.setattr("talkgauge.client.aio._FIRST_CONTACT_SECONDS", 0)
    with talkgauge.connect(reserved_address()) as client, client.live(SUITE) as call:
        call.add_message(says("agent", "Hello."))
        call.add_audio(bytes(320), channel="user", sample_rate_hz=8000)
        wait_until(lambda: call.problems)
        evaluation = call.finish()
        assert len(call.conversation().recordings[0].data) == 320
    assert "not being watched" in call.problems[0]
    assert (call.connected, evaluation.passed, evaluation.error.retryable) == (False, False, True)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda call: call.add_message({"role": "robo", "content": "I guarantee it."}), "robo"),
        (lambda call: call.add_message(7), "messages[0]"),
        (lambda call: call.correct_message(5, says("agent", "Hi")), "no message 5"),
        (lambda call: call.add_audio("text", channel="user", sample_rate_hz=8000), "bytes"),
        (lambda call: call.add_audio(b"00", channel="left", sample_rate_hz=8000), "left"),
        (lambda call: call.add_audio(b"00", channel="user", sample_rate_hz=8), "sample_rate_hz"),
        (lambda call: call.advance(float("nan")), "elapsed_seconds"),
    ],
)
def test_a_mistake_raises_nothing_and_is_never_a_pass(client, mistake, cause):
    with client.live({"metrics": [METRICS[0] | {"target": {"eq": 1}}]}) as call:
        call.add_message(says("agent", "Hello."))
        mistake(call)
        evaluation = call.finish()
    assert not evaluation.passed
    assert cause in evaluation.error.reason
    assert call.problems


def test_an_abandoned_stream_is_ended():
    def silent():
        yield EvaluateLiveRequest(start={"suite": suite(METRICS[0])})
        wait_until(lambda: ended)

    ended = []
    with (
        Server("gateway", live_idle_seconds=0.5) as server,
        grpc.insecure_channel(server.address) as channel,
        pytest.raises(grpc.RpcError, match="abandoned"),
    ):
        try:
            list(EvaluatorServiceStub(channel).EvaluateLive(silent()))
        finally:
            ended.append(True)
