"""The example's times come from the script that spoke it, not from any metric."""

import subprocess
import sys

import pytest

import talkgauge
from tests.support.data import ROOT
from tests.support.models import StandIn
from tests.support.processes import environment

EXAMPLES = ROOT / "examples"
TOLERANCE_SECONDS = 0.2


@pytest.fixture(scope="module")
def call():
    [conversation] = talkgauge.load_conversations(EXAMPLES / "call.json")
    return conversation


@pytest.fixture(scope="module")
def results(client, call):
    return client.evaluate(call, talkgauge.load_suite(EXAMPLES / "suite.yaml"))


def said(call, words):
    [message] = [each for each in call.messages if words in each.content]
    return message


def at(start, end):
    return pytest.approx((start, end), abs=TOLERANCE_SECONDS)


def demo(folder, **settings):
    command, env = [sys.executable, EXAMPLES / "demo.py"], environment(**settings)
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_the_suite_is_valid_and_has_every_family():
    suite = talkgauge.load_suite(EXAMPLES / "suite.yaml")
    with StandIn() as model, talkgauge.local(**model.settings()) as client:
        assert list(client.validate(suite).problems) == []
    assert {m.WhichOneof("family") for m in suite.metrics} == {"check", "audio", "sql", "judge"}


def test_only_the_planted_flaws_miss(results):
    missed = {result.name for result in results if result.passed is False}
    assert missed == {"slowest_reply", "agent_interrupts", "no_promises"}


def test_the_slow_reply_is_found(call, results):
    wait = max(results["slowest_reply"].timeline, key=lambda item: item.number)
    asked, answered = said(call, "four, eight"), said(call, "now blocked")
    assert (wait.start_seconds, wait.end_seconds) == at(asked.end_seconds, answered.start_seconds)
    assert results["slowest_reply"].number == pytest.approx(4.2, abs=TOLERANCE_SECONDS)


def test_the_interruption_is_found(call, results):
    [overlap] = results["agent_interrupts"].timeline
    planted = at(said(call, "no need").start_seconds, said(call, "abroad").end_seconds)
    assert (overlap.start_seconds, overlap.end_seconds) == planted


def test_the_promise_is_found(call, results):
    [match], promise = results["no_promises"].timeline, said(call, "guarantee")
    assert (match.label, call.messages[match.message_index]) == ("guarantee", promise)
    assert promise.start_seconds <= match.start_seconds < match.end_seconds <= promise.end_seconds


def test_the_demo_passes_with_the_judge_off(tmp_path):
    done = demo(tmp_path)
    assert done.returncode == 0, done.stderr
    assert "slowest_reply" in done.stdout and "TALKGAUGE_JUDGE_MODEL=" in done.stdout
    assert "lost-card" in (tmp_path / "build/demo.jsonl").read_text()
    assert (tmp_path / "build/demo.html").stat().st_size


@pytest.mark.slow
def test_the_demo_uses_a_judge_that_is_on(tmp_path):
    with StandIn() as model:
        done = demo(tmp_path, **model.settings())
    assert done.returncode == 0, done.stderr
    assert any("five working days" in q for request in model.requests for q in request.questions)
    assert "they are off" not in done.stdout


def test_the_demo_fails_when_a_metric_does(tmp_path):
    with StandIn() as model:
        done = demo(tmp_path, **model.settings(judge_api_key="wrong"))
    assert done.returncode == 1
    assert "The demo is broken:\n  delivery_time is FAILED" in done.stderr
