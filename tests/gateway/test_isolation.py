"""One metric's or conversation's trouble must not become another's."""

import itertools
import threading
import time

import pytest

import talkgauge
from talkgauge.limits import MIB
from talkgauge.v1.check_pb2 import Regex
from talkgauge_checks.metrics import METRICS
from talkgauge_common.outcomes import Score
from tests.support.metrics import field, numbered, suite
from tests.support.processes import split_services
from tests.support.web import WebServer

SEVEN = {"metadata": {"n": 7}}


@pytest.fixture(scope="module")
def api():
    """Answers 1 in a moment, except under /slow, where it waits for `release`."""
    with WebServer() as server:
        server.release = threading.Event()

        def answer(request):
            if request.path.startswith("/slow"):
                server.release.wait(10)
            time.sleep(0.4)
            return 200, 1

        server.answer = answer
        yield server
        server.release.set()


@pytest.fixture(scope="module", params=["whole", "split"])
def calling(request, api):
    if request.param == "whole":
        with talkgauge.local(allowed_hosts=api.host) as client:
            yield client
    else:
        with (
            split_services("checks", allowed_hosts=api.host) as servers,
            talkgauge.connect(servers["gateway"].address) as client,
        ):
            yield client


def state(name, url, **more):
    return {"name": name, "check": {"api_state": {"url": url, "expected": 1}}, **more}


def test_a_condition_waits_only_for_the_metric_that_it_reads(calling, api):
    metrics = suite(
        state("fast", f"{api.url}/fast"),
        state("slow", f"{api.url}/slow"),
        state("then", f"{api.url}/slow", when={"metric": "fast", "eq": 1}),
        state("soon", f"{api.url}/fast", when={"metric": "fast", "eq": 1}),
        field("late", "n", when={"metric": "slow", "eq": 1}),
        state("last", f"{api.url}/fast", when={"metric": "soon", "eq": 1}),
    )
    results = calling.evaluate(SEVEN, metrics, timeout_seconds=4)
    assert {r.name: r.code or r.number for r in results} == {
        **dict.fromkeys(("fast", "soon", "last"), 1),
        **dict.fromkeys(("slow", "then"), "TIMEOUT"),
        "late": "DEPENDENCY_FAILED",
    }


def test_a_recording_whose_url_hangs_fails_only_what_listens(calling, api):
    metrics = suite(field("n"), {"name": "loud", "audio": {"loudness": {}}})
    call = SEVEN | {"recordings": [{"url": f"{api.url}/slow.wav", "channels": ["agent"]}]}
    calling.validate(metrics)
    results = calling.evaluate(call, metrics, timeout_seconds=1)
    assert (results["n"].number, results["loud"].status) == (7, "FAILED")


@pytest.mark.slow
def test_results_too_large_to_send_fail_alone(either):
    metrics = suite(field("n"), *(field(f"text{i}", "text", "string") for i in range(30)))
    large = {"metadata": {"n": 7, "text": "x" * 10 * MIB}}
    first, second = either.evaluate_many([large, SEVEN], metrics)
    assert (first["n"].number, second["n"].number) == (7, 7)
    assert {result.code for result in first} == {None, "LIMIT_EXCEEDED"}
    assert first.proto.ByteSize() <= 64 * MIB


@pytest.mark.slow
def test_a_batch_too_large_to_answer_is_scored_in_parts(remote):
    metrics = suite(*(field(f"text{i}", "text", "string") for i in range(50)))
    chats = [{"metadata": {"text": "x" * 120_000}}] * 64
    assert {r.status for each in remote.evaluate_many(chats, metrics) for r in each} == {
        "COMPLETED"
    }


def test_a_long_cause_is_cut_to_fit(either):
    payload = '{"messages": [{"role": "%s", "content": "hi"}]}' % ("x" * 5 * MIB)
    bad, good = either.evaluate_many(
        [talkgauge.Conversation(payload_json=payload), SEVEN], suite(field("n"))
    )
    assert len(bad.error.reason) < 5000
    assert good["n"].number == 7


def test_a_path_that_no_file_can_have_loses_no_other_conversation(client):
    metrics = suite(field("n"), {"name": "loud", "audio": {"loudness": {}}})
    odd = talkgauge.Conversation(metadata_json='{"n": 1}', recordings=[{"path": "a\0.wav"}])
    first, second = client.evaluate_many([odd, SEVEN], metrics)
    assert (first["n"].number, first["loud"].code, second["n"].number) == (1, "INVALID_INPUT", 7)


@pytest.mark.parametrize(
    "broken",
    [lambda *_: 1 / 0, lambda *_: lambda context: Score(1, "\ud800")],
    ids=["compiling", "writing"],
)
def test_a_bug_in_one_metric_fails_it_alone(monkeypatch, broken):
    monkeypatch.setitem(METRICS, Regex, broken)
    metrics = suite({"name": "bug", "check": {"regex": {"pattern": "a"}}}, field("n"))
    with talkgauge.local() as client:
        results = client.evaluate(SEVEN, metrics)
    assert (results["bug"].status, results["bug"].value, results["n"].number) == ("FAILED", None, 7)
    assert "a fault in talkgauge" in results["bug"].reason


def test_a_bug_in_a_reader_loses_no_other_conversation(client, monkeypatch):
    monkeypatch.setattr("talkgauge.inputs.formats._read_payload", lambda _: 1 / 0)
    odd = talkgauge.Conversation(payload_json="{}")
    bad, good = client.evaluate_many([odd, SEVEN], suite(field("n")))
    assert "a fault in talkgauge" in bad.error.reason
    assert good["n"].number == 7


def test_answers_do_not_pile_up_behind_a_slow_one(client, monkeypatch):
    taken, release = itertools.count(), threading.Event()

    def wait_for_the_first(context):
        if context.conversation.id == "0":
            before = -2
            while (now := next(taken)) > before + 1:
                before = now
                time.sleep(0.5)
            release.set()
        return Score(1)

    def source():
        for conversation in numbered(30_000):
            if release.is_set():
                return
            next(taken)
            yield conversation

    monkeypatch.setitem(METRICS, Regex, lambda *_: wait_for_the_first)
    with talkgauge.local() as own:
        metrics = suite({"name": "m", "check": {"regex": {"pattern": "a"}}})
        assert sum(1 for _ in own.evaluate_many(source(), metrics)) < 10_000


def test_recordings_without_ids_are_sampled_one_by_one(client):
    metrics = suite(field("n", sample_rate=0.5), {"name": "loud", "audio": {"loudness": {}}})
    calls = [
        talkgauge.Conversation(metadata_json='{"n": 1}', recordings=[{"data": bytes([n])}])
        for n in range(40)
    ]
    assert 8 < sum(each["n"].value or 0 for each in client.evaluate_many(calls, metrics)) < 32
