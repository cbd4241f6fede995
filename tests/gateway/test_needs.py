"""What a metric needs decides what is produced for it, and when it is skipped."""

import asyncio
import math

import pytest

from talkgauge import Conversation, Evaluation
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.evaluator_pb2 import EvaluateRequest, RunOptions
from talkgauge.v1.result_pb2 import ERROR_CODE_UNAVAILABLE
from talkgauge_checks.service import Worker as Checks
from talkgauge_checks.settings import Settings as CheckSettings
from talkgauge_common.outcomes import Failure
from talkgauge_common.worker.runner import WorkerService
from talkgauge_gateway import scoring
from talkgauge_gateway.service import Gateway
from talkgauge_gateway.settings import Settings
from tests.support.metrics import field, suite

ABSENT = {"pattern": "guarantee", "match_mode": "absence"}
ANYONE = {"name": "anyone", "check": {"regex": ABSENT}}
AGENT = {"name": "agent", "check": {"regex": ABSENT | {"role": "agent"}}}
BARE = {"recordings": [{"data": b"sound"}], "metadata_json": '{"n": 7}'}


class Transcriber(WorkerService):
    """A worker that is no family, and only produces."""

    name, calls, seconds, failure = "transcribe", 0, 0, None

    async def run(self, tasks, contexts):
        self.calls += 1
        await asyncio.sleep(self.seconds)
        if self.failure:
            raise self.failure
        said = [{"role": pb.ROLE_AGENT, "content": "I guarantee it"}]
        contexts[0].produce(pb.NEED_WORDS, lambda: pb.Transcript(messages=said, model="tiny"))


@pytest.fixture
async def rig():
    transcriber = Transcriber(Settings())
    gateway = Gateway(
        Settings(), {"checks": Checks(CheckSettings(), {}), "transcribe": transcriber}
    )

    async def evaluate(conversation, options=None, **more):
        metrics = suite(AGENT, field("n"), **more)
        request = EvaluateRequest(suite=metrics, conversation=conversation, options=options)
        return Evaluation(Conversation(), await gateway.evaluate(request, math.inf))

    yield transcriber, evaluate
    await gateway.close()


async def test_a_producer_runs_only_for_what_is_lacking(rig):
    transcriber, evaluate = rig
    heard = await evaluate(BARE)
    assert [(r.value, r.transcribed_by) for r in heard] == [(0, "tiny"), (7, "")]
    assert heard.messages[0].content == "I guarantee it"
    told = await evaluate(BARE | {"messages": [{"role": pb.ROLE_AGENT, "content": "Hello"}]})
    off = await evaluate(BARE, transcription={"enabled": False})
    assert (told["agent"].value, off["agent"].status, transcriber.calls) == (1, "SKIPPED", 1)


async def test_its_failure_costs_only_the_metrics_that_need_it(rig):
    transcriber, evaluate = rig
    transcriber.failure = Failure(ERROR_CODE_UNAVAILABLE, "no model", retryable=True)
    evaluation = await evaluate(BARE)
    assert (evaluation["agent"].reason, evaluation["n"].value) == ("no model", 7)


async def test_it_has_its_own_time_unless_the_caller_sets_one(rig, monkeypatch):
    transcriber, evaluate = rig
    await evaluate(BARE)
    transcriber.seconds = 1.5
    monkeypatch.setattr(scoring, "_DEFAULT_OPTIONS", RunOptions(timeout_seconds=1))
    assert (await evaluate(BARE))["agent"].value == 0
    assert (await evaluate(BARE, {"timeout_seconds": 1}))["agent"].code == "TIMEOUT"


def test_a_gap_skips_only_the_metrics_that_need_that_part(either):
    unknown = {"messages": [{"role": "unknown", "content": "I guarantee it"}]}
    evaluation = either.evaluate(unknown, suite(ANYONE, AGENT))
    assert [result.value for result in evaluation] == [0, None]
    assert "which speaker is the agent" in evaluation["agent"].reason


def test_the_measure_hash_changes_only_with_what_is_measured(client):
    def hashes(**more):
        [result] = client.evaluate({}, suite(AGENT | more)).results
        return result.measure_hash, result.definition_hash

    plain, targeted = hashes(), hashes(target={"eq": 1}, sample_rate=0.5)
    assert (plain[0] == targeted[0], plain[1] == targeted[1]) == (True, False)
    assert hashes(check={"regex": ABSENT | {"role": "agent", "position": "any"}}) == plain
    assert hashes(check=ANYONE["check"])[0] != plain[0]


def test_a_stored_record_says_when_and_with_which_suite(client):
    evaluation = client.evaluate({"start_unix_seconds": 1.7e9}, suite(AGENT, name="support"))
    record = evaluation.to_record()
    assert (record.start_unix_seconds, record.suite_name) == (1.7e9, "support")
    assert record.scored_unix_seconds > 1.7e9
    assert Evaluation.from_record(record).to_record() == record


def test_only_the_facts_that_a_metric_reads_are_in_its_measure_hash(client):
    def hashed(**agent):
        metric = {"name": "m", "check": {"regex": {"pattern": "{{agent.brand}} {{metadata.n}}"}}}
        return client.validate(suite(metric, agent=agent)).metrics[0].measure_hash

    first = hashed(context="A bank.", attributes={"brand": "a", "other": 1})
    assert hashed(context="A shop.", attributes={"brand": "a", "other": 2}) == first
    assert hashed(context="A bank.", attributes={"brand": "b", "other": 1}) != first
