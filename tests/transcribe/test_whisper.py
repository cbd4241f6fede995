"""Whisper itself, from the model hub, on public recordings."""

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

import talkgauge
from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_USER
from talkgauge_common.conversation.comparable import comparable_words
from talkgauge_transcribe.whisper.store import model_folder
from tests.support.data import public
from tests.transcribe.calls import bank_call

pytestmark = pytest.mark.slow
SUITE = {"metrics": [{"name": "words", "check": {"regex": {"pattern": "."}}}]}


@pytest.fixture(scope="module")
def whisper():
    with talkgauge.local(transcribe_model="whisper:base") as client:
        yield client


def error_rate(messages, published, language="en"):
    heard, said = (
        [word.key for word in comparable_words(parts, language)]
        for parts in ([message.content for message in messages], [published])
    )
    return Levenshtein.distance(heard, said) / len(said)


def from_file(path):
    return {"recordings": [{"data": path.read_bytes()}]}


@pytest.mark.parametrize("layout", ["stereo", "mono"])
def test_a_bank_call(whisper, layout):
    call = bank_call("ff02")
    scored = whisper.evaluate(getattr(call, layout)(), SUITE)
    assert scored["words"].transcribed_by == "whisper:base"
    for role, name in ((ROLE_AGENT, "agent"), (ROLE_USER, "user")):
        assert error_rate([m for m in scored.messages if m.role == role], call.text(name)) < 0.25
    starts = np.array([word.start_seconds for m in scored.messages for word in m.words])
    assert np.median([np.abs(starts - m["start_seconds"]).min() for m in call.messages]) < 0.15


@pytest.mark.parametrize("language", ["de", "es", "fr"])
def test_the_language_is_detected(whisper, language):
    path = public("languages") / f"{language}-002.ogg"
    scored = whisper.evaluate(from_file(path), SUITE)
    assert scored.proto.transcript.language == language
    assert error_rate(scored.messages, path.with_suffix(".txt").read_text(), language) < 0.5


def test_an_unknown_language_is_refused(whisper):
    suite = SUITE | {"transcription": {"language": "klingon"}}
    result = whisper.evaluate(from_file(public("languages") / "en-000.ogg"), suite)["words"]
    assert result.status == "FAILED" and "klingon" in result.reason


def test_noise_gives_no_words(whisper):
    clips = sorted(path for path in public("noise").rglob("*.*") if path.suffix != ".md")[::8]
    scored = list(whisper.evaluate_many(map(from_file, clips), SUITE))
    assert {evaluation["words"].status for evaluation in scored} <= {"SKIPPED", "COMPLETED"}
    assert sum(bool(evaluation.messages) for evaluation in scored) <= 1


def test_a_model_from_a_folder():
    with talkgauge.local(transcribe_model=f"whisper:{model_folder('base')}") as client:
        assert client.evaluate(from_file(public("languages") / "en-000.ogg"), SUITE).messages
