"""What each worker is sent."""

import math
from pathlib import Path

import pytest

import talkgauge
from talkgauge.v1.evaluator_pb2 import EvaluateRequest
from talkgauge.v1.result_pb2 import STATUS_COMPLETED, STATUS_SKIPPED
from talkgauge_common import launcher
from tests.support.data import ROOT
from tests.support.metrics import EACH_FAMILY, field, suite

GREETING, LATENCY, PITCH, SPEECH, _ = EACH_FAMILY
WORDS = {
    "name": "words",
    "sql": {
        "query": "SELECT start_offset_milliseconds, word_count AS value FROM transcript_messages"
    },
}


@pytest.fixture
async def routed(monkeypatch):
    """Scores the example call. Gives the results, and each worker's calls: True with audio."""
    calls = []
    score = launcher._LazyWorker.score

    def spy(worker, request, deadline, audio=(), **options):
        inline = any(r.data for item in request.items for r in item.conversation.recordings)
        calls.append((worker._name, inline or any(audio)))
        return score(worker, request, deadline, audio, **options)

    async def run(*metrics, metadata="{}"):
        [call] = talkgauge.load_conversations(ROOT / "examples/call.json")
        call.recordings[0].data = Path(call.recordings[0].path).read_bytes()
        call.metadata_json = metadata
        calls.clear()
        request = EvaluateRequest(suite=suite(*metrics), conversation=call)
        return (await gateway.evaluate(request, math.inf)).results, sorted(calls)

    monkeypatch.setattr(launcher._LazyWorker, "score", spy)
    gateway = launcher.embedded({})()
    yield run
    await gateway.close()


async def test_audio_goes_only_where_it_is_read(routed):
    _, calls = await routed(GREETING, WORDS)
    assert calls == [("checks", False), ("sql", False)]


async def test_one_analysis_serves_every_metric_and_query(routed):
    results, calls = await routed(SPEECH, LATENCY, PITCH, SPEECH | {"name": "again"})
    assert calls == [("audio", True), ("sql", False)]
    assert {result.status for result in results} == {STATUS_COMPLETED}


@pytest.mark.parametrize(("flag", "status"), [(1, STATUS_COMPLETED), (0, STATUS_SKIPPED)])
async def test_a_condition_causes_no_second_analysis(routed, flag, status):
    waiting, metadata = PITCH | {"when": {"metric": "flag", "eq": 1}}, f'{{"flag": {flag}}}'
    results, calls = await routed(waiting, field("flag"), LATENCY, metadata=metadata)
    assert (results[0].status, calls) == (status, [("audio", True), ("checks", False)])
    alone, calls = await routed(waiting, field("flag"), metadata=metadata)
    assert (alone[0], calls.count(("audio", True))) == (results[0], flag)


async def test_a_query_that_is_skipped_asks_for_no_voice_activity(routed):
    _, calls = await routed(SPEECH | {"when": {"metadata": "voice"}})
    assert calls == []
