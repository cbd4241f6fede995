"""All five services, each a process of its own, beside the same work in one process."""

import json
import threading

import grpc
import numpy as np
import pytest
import soundfile

import talkgauge
from talkgauge.v1.evaluator_pb2 import EvaluateRequest
from talkgauge.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from tests.support.data import ROOT, public
from tests.support.metrics import EACH_FAMILY, field, suite
from tests.support.models import StandIn, Turn
from tests.support.processes import Server, run_cli, split_services
from tests.support.waiting import wait_until

[EXAMPLE] = talkgauge.load_conversations(ROOT / "examples/call.json")
JUDGE = EACH_FAMILY[-1]


@pytest.fixture(scope="module")
def stand_in():
    with StandIn() as server:
        yield server


@pytest.fixture
def model(stand_in):
    stand_in.reset()
    return stand_in


@pytest.fixture(scope="module")
def settings(stand_in):
    return stand_in.settings()


@pytest.fixture(scope="module")
def address(settings):
    with split_services(**settings) as servers:
        yield servers["gateway"].address


@pytest.fixture(scope="module", params=["split", "all-in-one", "local"])
def anywhere(request, settings):
    if request.param == "all-in-one":
        with Server(**settings) as server, talkgauge.connect(server.address) as client:
            yield client
    elif request.param == "split":
        with talkgauge.connect(request.getfixturevalue("address")) as client:
            yield client
    else:
        with talkgauge.local(**settings) as client:
            yield client


def test_real_calls_score_the_same_with_and_without_servers(address, settings, model, tmp_path):
    (tmp_path / "suite.json").write_text(json.dumps({"metrics": EACH_FAMILY}))

    def results(name, *options, **variables):
        arguments = ("suite.json", public("calls"), "--output", name, "--no-cache", *options)
        ended = run_cli("eval", *arguments, cwd=tmp_path, **variables)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        lines = map(json.loads, (tmp_path / name).read_text().splitlines())
        return {line["conversation_id"]: line["results"] for line in lines}

    served = results("served.jsonl", "--server", address)
    assert len(served) == 8
    assert {result["status"] for call in served.values() for result in call} == {"COMPLETED"}
    assert results("local.jsonl", **settings) == served


def test_each_fault_fails_its_own_metrics_alone(anywhere, tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"RIFF" + bytes(100))
    call = {
        "messages": [{"role": "agent", "content": "Hello"}],
        "recordings": [{"path": str(tmp_path / "broken.wav"), "channels": ["agent", "user"]}],
    }
    faulty = [
        {"name": "pattern", "check": {"regex": {"pattern": "(unclosed"}}},
        {"name": "query", "sql": {"query": "SELECT value FROM transcript_mesages"}},
    ]
    results = anywhere.evaluate(call, suite(*EACH_FAMILY, *faulty))
    assert (results["greeting"].number, results["polite"].label) == (1, "YES")
    assert "check.regex.pattern" in results["pattern"].reason
    assert "transcript_messages" in results["query"].reason
    for name in ("latency", "pitch", "speech"):
        assert results[name].code == "INVALID_INPUT"
        assert "recording" in results[name].reason


def test_an_unconfigured_judge_says_how_to_switch_it_on(client):
    results = client.evaluate(EXAMPLE, suite(*EACH_FAMILY))
    assert [result.status for result in results] == ["COMPLETED"] * 4 + ["FAILED"]
    assert "TALKGAUGE_JUDGE_MODEL" in results["polite"].reason


def test_a_30_minute_stereo_call_passes_every_hop(address, tmp_path):
    samples, rate = soundfile.read(EXAMPLE.recordings[0].path, dtype="int16")
    repeats = -(-1800 * rate // len(samples))
    soundfile.write(tmp_path / "long.wav", np.tile(samples, (repeats, 1)), rate)
    assert (tmp_path / "long.wav").stat().st_size > 64 << 20
    long = talkgauge.Conversation()
    long.CopyFrom(EXAMPLE)
    long.recordings[0].path = str(tmp_path / "long.wav")
    with talkgauge.connect(address) as client:
        once, repeated = (client.evaluate(call, suite(*EACH_FAMILY)) for call in (EXAMPLE, long))
    assert [result.status for result in repeated] == ["COMPLETED"] * 5
    assert repeated["speech"].number == pytest.approx(once["speech"].number * repeats, rel=0.15)


def test_a_server_never_opens_a_path(address):
    with grpc.insecure_channel(address) as channel:
        request = EvaluateRequest(suite=suite(EACH_FAMILY[2]), conversation=EXAMPLE)
        [result] = EvaluatorServiceStub(channel).Evaluate(request).results
    assert "never opens a path" in result.reason


def test_a_cheap_check_decides_where_the_judge_runs(anywhere, model):
    metrics = suite(JUDGE | {"when": {"metric": "flag", "eq": 1}}, field("flag"))
    calls = [
        {"messages": [{"role": "agent", "content": "Hi"}], "metadata": {"flag": n}} for n in (0, 1)
    ]
    results = anywhere.evaluate_many(calls, metrics, no_cache=True)
    assert [each["polite"].status for each in results] == ["SKIPPED", "COMPLETED"]
    assert len(model.requests) == 1


@pytest.mark.slow
def test_a_timeout_keeps_what_was_finished_and_stops_the_rest(anywhere, model):
    anywhere.evaluate(EXAMPLE, suite(*EACH_FAMILY))
    model.reset()
    model.script(Turn(stall=True))
    results = anywhere.evaluate(EXAMPLE, suite(*EACH_FAMILY), timeout_seconds=3, no_cache=True)
    assert [result.status for result in results] == ["COMPLETED"] * 4 + ["FAILED"]
    assert (results["polite"].code, results["polite"].retryable) == ("TIMEOUT", True)
    wait_until(lambda: model.requests[0].abandoned)


def test_a_caller_that_hangs_up_is_not_spent_for(address, model):
    model.script(Turn(stall=True))
    request = EvaluateRequest(suite=suite(JUDGE), conversation=EXAMPLE, options={"no_cache": True})
    with grpc.insecure_channel(address) as channel:
        call = EvaluatorServiceStub(channel).Evaluate.future(request)
        wait_until(lambda: model.requests)
        call.cancel()
        wait_until(lambda: model.requests[0].abandoned)


@pytest.mark.slow
def test_a_stopping_service_finishes_its_work(settings, model):
    model.finish_seconds = 1.5
    with (
        split_services("judge", **settings) as servers,
        talkgauge.connect(servers["gateway"].address) as client,
    ):

        def stop_all():
            wait_until(lambda: model.requests)
            for server in servers.values():
                server.process.terminate()

        stopper = threading.Thread(target=stop_all)
        stopper.start()
        assert client.evaluate(EXAMPLE, suite(JUDGE))["polite"].label == "YES"
        stopper.join()
        assert [server.process.wait() for server in servers.values()] == [0, 0]
    assert len(model.requests) == 1
