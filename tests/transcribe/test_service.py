"""Bare recordings through the gateway, with a stand-in for the speech model."""

import io
import threading

import numpy as np
import pytest
import soundfile

import talkgauge
from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_UNKNOWN, ROLE_USER
from tests.support.processes import Server
from tests.support.web import WebServer
from tests.transcribe.calls import RATE, StandIn, bank_call, form, wav

LOST = {"name": "lost", "check": {"regex": {"pattern": "lost my credit card", "role": "user"}}}
ANYONE = {"name": "anyone", "check": {"regex": {"pattern": "credit card"}}}
LATENCY = {"name": "latency", "audio": {"response_latency": {}}}
INTERRUPTIONS = {"name": "interruptions", "audio": {"interruptions": {}}}
FIELD = {"name": "field", "check": {"metadata_field": {"key": "n", "type": "float"}}}
ACCURACY = {"name": "accuracy", "check": {"transcript_accuracy": {}}}


def suite(*metrics, **transcription):
    return {"metrics": list(metrics), "transcription": transcription}


def said(evaluation, role):
    return " ".join(m.content for m in evaluation.messages if m.role == role)


@pytest.mark.parametrize("form_of_call", ["stated", "unstated", "mono"])
def test_each_party_gets_their_own_words(hearing, call, form_of_call):
    bare = {"stated": call.stereo(), "unstated": call.stereo(()), "mono": call.mono()}
    scored = hearing.evaluate(bare[form_of_call], suite(LOST, LATENCY, INTERRUPTIONS))
    assert said(scored, ROLE_AGENT) == call.text("agent")
    assert said(scored, ROLE_USER) == call.text("user")
    assert (scored["lost"].value, scored["lost"].transcribed_by) == (1, "openai:stand-in")
    assert scored.proto.transcript.language == "en"
    by_channel = hearing.evaluate(call.stereo(), suite(LATENCY))["latency"].value
    assert scored["latency"].value == pytest.approx(by_channel, abs=0.2)
    if form_of_call == "mono":
        assert scored["interruptions"].status == "SKIPPED"
        assert "mix" in scored["interruptions"].reason
    else:
        assert scored["interruptions"].status == "COMPLETED"


def test_only_speech_is_sent_with_the_key_and_the_language(hearing, endpoint, call):
    hearing.evaluate(call.stereo(), suite(LOST, language="en-GB"))
    sent = [form(request) for request in endpoint.requests]
    assert {(fields["model"], fields["language"]) for fields in sent} == {(b"stand-in", b"en")}
    assert {r.headers["authorization"] for r in endpoint.requests} == {"Bearer dummy-key"}
    assert sum(soundfile.info(io.BytesIO(f["file"])).duration for f in sent) < call.seconds * 0.7


def test_nothing_is_transcribed_without_need(hearing, endpoint, call):
    hearing.evaluate(call.stereo(), suite(LATENCY, FIELD))
    hearing.evaluate(call.mono(messages=call.messages), suite(LOST, LATENCY))
    hearing.evaluate(call.mono(messages=call.untimed()), suite(LOST))
    turned_off = hearing.evaluate(call.mono(), suite(LOST, LATENCY, ACCURACY, enabled=False))
    assert {result.status for result in turned_off} == {"SKIPPED"}
    assert not endpoint.requests


def test_with_the_model_off_metrics_say_so(client, call):
    result = client.evaluate(call.mono(), suite(LOST))["lost"]
    assert result.status == "SKIPPED" and "TALKGAUGE_TRANSCRIBE_MODEL" in result.reason


def test_silence_passes_no_check(hearing, endpoint):
    scored = hearing.evaluate({"recordings": [{"data": wav(np.zeros(RATE))}]}, suite(ANYONE))
    assert (scored["anyone"].status, endpoint.requests) == ("SKIPPED", [])
    assert "no speech" in scored["anyone"].reason


def test_one_voice_is_not_split_or_named(hearing, call):
    scored = hearing.evaluate({"recordings": [{"data": wav(call.agent)}]}, suite(LOST, ANYONE))
    assert said(scored, ROLE_UNKNOWN) == call.text("agent")
    assert (scored["lost"].status, scored["anyone"].value) == ("SKIPPED", 1)


@pytest.mark.slow
def test_one_partys_track_beside_the_mix(hearing, call):
    recordings = [*call.mono()["recordings"], {"data": wav(call.agent), "channels": ["agent"]}]
    scored = hearing.evaluate({"recordings": recordings}, suite(LOST))
    assert said(scored, ROLE_USER) == call.text("user")


@pytest.mark.parametrize("layout", ["mono", "stereo"])
@pytest.mark.slow
def test_without_telling_words_only_a_sample_names_the_agent(hearing, endpoint, call, layout):
    def mumble(request):
        status, reply = endpoint.transcribe(request)
        return status, {"text": "la", "words": [w | {"word": "la"} for w in reply["words"]]}

    endpoint.answer = mumble
    bare = call.mono() if layout == "mono" else call.stereo(())
    unsure = hearing.evaluate(bare, suite(LOST, LATENCY))
    assert {(r.status, "agent_voice_path" in r.reason) for r in unsure} == {("SKIPPED", True)}
    sampled = hearing.evaluate(bare, suite(LOST, agent_voice=wav(call.agent[: 10 * RATE])))
    assert sampled.messages[0].role == ROLE_AGENT


@pytest.mark.slow
def test_a_strangers_sample_does_not_misname_the_agent(hearing, call):
    stranger = wav(bank_call("01f7").user)
    assert hearing.evaluate(call.mono(), suite(LOST, agent_voice=stranger))["lost"].value == 1
    broken = hearing.evaluate(call.mono(), suite(LOST, agent_voice=b"not audio"))["lost"]
    assert broken.status == "FAILED" and "agent_voice" in broken.reason


@pytest.mark.parametrize("layout", ["mono", "stereo"])
def test_an_untimed_transcript_keeps_its_words_and_gains_times(hearing, call, layout):
    supplied = call.untimed()
    supplied[2]["content"] = "Hi, my name is Mike Braun."
    bare = call.mono(messages=supplied) if layout == "mono" else call.stereo((), messages=supplied)
    scored = hearing.evaluate(bare, suite(LATENCY))
    assert scored["latency"].status == "COMPLETED"
    assert [m.content for m in scored.messages] == [m["content"] for m in supplied]
    published = [m["start_seconds"] for m in call.messages]
    assert [m.start_seconds for m in scored.messages] == pytest.approx(published, abs=0.7)


def test_another_calls_transcript_gains_no_times(hearing, call):
    other = [{"role": "agent", "content": "tonight brings rain across the northern hills"}]
    result = hearing.evaluate(call.mono(messages=other), suite(LATENCY))["latency"]
    assert result.status == "SKIPPED" and "not those in the recording" in result.reason


def test_both_needs_share_one_transcription(hearing, endpoint, call):
    hearing.evaluate(call.stereo(messages=call.untimed()), suite(ACCURACY))
    once = len(endpoint.requests)
    scored = hearing.evaluate(call.stereo((), messages=call.untimed()), suite(ACCURACY, LATENCY))
    assert (scored["accuracy"].value, len(endpoint.requests)) == (0, 2 * once)


def test_a_model_that_does_not_time_words_gets_each_utterance(call):
    with StandIn(call, times_words=False) as plain, talkgauge.local(**plain.settings()) as client:
        scored = client.evaluate(call.stereo(), suite(LOST))
    assert said(scored, ROLE_AGENT) == call.text("agent")
    assert not any(message.words for message in scored.messages)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, {"error": "bad key dummy-key"}), "TALKGAUGE_TRANSCRIBE_API_KEY"),
        ((404, {}), "HTTP 404"),
        ((503, {}, {"retry-after-ms": 1}), "HTTP 503"),
        ((200, b"<html>"), "not a transcription"),
        ((200, {"choices": []}), "not a transcription"),
    ],
)
def test_a_broken_endpoint_fails_only_what_needed_it(hearing, endpoint, call, answer, cause):
    endpoint.answer = lambda request: answer
    scored = hearing.evaluate(call.stereo(metadata={"n": 1}), suite(LOST, LATENCY, FIELD))
    assert [result.status for result in scored] == ["FAILED", "COMPLETED", "COMPLETED"]
    assert cause in scored["lost"].reason and "dummy-key" not in scored["lost"].reason


@pytest.mark.parametrize("kind", ["unknown size", "empty folder", "damaged"])
def test_a_missing_model_fails_only_what_needed_it(call, tmp_path, kind):
    if kind == "damaged":
        (tmp_path / "model.bin").write_bytes(b"")
    name = "tinny" if kind == "unknown size" else str(tmp_path)
    with talkgauge.local(transcribe_model=f"whisper:{name}") as client:
        scored = client.evaluate(call.mono(metadata={"n": 1}), suite(LOST, LATENCY, FIELD))
    assert [result.status for result in scored] == ["FAILED", "FAILED", "COMPLETED"]
    assert name in scored["lost"].reason


def test_a_failed_download_says_what_to_do(call, tmp_path, monkeypatch):
    from huggingface_hub import constants

    with WebServer(lambda request: (404, {})) as hub:
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        for cache in ("HF_HUB_CACHE", "HF_ASSETS_CACHE"):
            monkeypatch.setattr(constants, cache, str(tmp_path))
        with talkgauge.local(transcribe_model="whisper:tiny") as client:
            client.evaluate(call.stereo(), suite(LATENCY))
            assert not hub.requests
            result = client.evaluate(call.mono(), suite(LOST))["lost"]
        assert hub.requests
    assert result.status == "FAILED" and "whisper:FOLDER" in result.reason


def test_a_slow_call_does_not_hold_up_another(hearing, endpoint, call):
    held, release = threading.Event(), threading.Event()

    def hold_the_first(request):
        if not held.is_set():
            held.set()
            release.wait(120)
        return endpoint.transcribe(request)

    endpoint.answer = hold_the_first
    slow = threading.Thread(target=hearing.evaluate, args=(call.stereo(id="slow"), suite(LOST)))
    slow.start()
    held.wait(120)
    other = hearing.evaluate(call.stereo(), suite(LOST))
    still_waiting = slow.is_alive()
    release.set()
    slow.join()
    assert other["lost"].value == 1 and still_waiting


@pytest.mark.slow
def test_a_transcriber_of_its_own_that_then_dies(endpoint, call):
    with (
        Server("transcribe", **endpoint.settings()) as worker,
        Server(transcribe_address=worker.address) as gateway,
        talkgauge.connect(gateway.address) as client,
    ):
        assert client.evaluate(call.mono(), suite(LOST))["lost"].value == 1
        endpoint.answer = lambda request: worker.process.kill()
        scored = client.evaluate(call.stereo(metadata={"n": 1}), suite(LOST, LATENCY, FIELD))
    assert [result.status for result in scored] == ["FAILED", "COMPLETED", "COMPLETED"]
    assert "transcribe" in scored["lost"].reason
