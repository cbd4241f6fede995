"""However a real call is cut up, the end gives what Evaluate gives."""

import json
import subprocess
import sys
from base64 import b64encode
from io import BytesIO

import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.sync.client import connect

import talkgauge
from talkgauge import contract
from talkgauge.v1.conversation_pb2 import Channel
from talkgauge_cli import replay
from tests.audio.sounds import RATE, talk
from tests.live.calls import METRICS
from tests.support.data import ROOT, public
from tests.support.processes import environment, run_cli

SUITE = {"metrics": [*METRICS, {"name": "pitch", "audio": {"pitch_variability": {}}}]}


@pytest.fixture(scope="module")
def calls():
    return talkgauge.load_conversations(public("calls"))


@settings(max_examples=6)
@given(which=st.integers(0, 7), random=st.randoms(use_true_random=True))
def test_any_cutting_gives_the_same_evaluation(client, calls, which, random):
    conversation = calls[which]
    with client.live(SUITE, conversation=replay.known_beforehand(conversation)) as call:

        def words():
            for message in conversation.messages:
                if random.random() < 0.3:
                    index = call.add_message({"role": "user", "content": "to be corrected"})
                    yield call.correct_message(index, message)
                else:
                    yield call.add_message(message)

        def sound(recording):
            samples, rate = soundfile.read(recording.path, dtype="int16")
            data, start = samples.tobytes(), recording.offset_seconds
            channel = contract.enum_names(Channel.DESCRIPTOR)[recording.channels[0]]
            while data:
                size = random.choice([1, 321, 4000, 50_001])
                yield call.add_audio(
                    data[:size], channel=channel, sample_rate_hz=rate, start_seconds=start
                )
                data, start = data[size:], None

        sources = [words(), *map(sound, conversation.recordings)]
        while sources:
            if next(source := random.choice(sources), "ended") == "ended":
                sources.remove(source)
        assert call.finish().proto == client.evaluate(conversation, SUITE).proto


def test_timing_findings_on_real_calls_are_those_of_the_end(client, calls):
    agreed = early = missed = 0
    for conversation in calls:
        with client.live(SUITE, conversation=replay.known_beforehand(conversation)) as call:
            for _, send in replay.steps(conversation, call):
                send()
            evaluation, findings = call.finish(), call.findings()
        for name, least in (("wait", 2), ("silence", 0), ("cuts_in", 0)):
            final = [
                item.start_seconds for item in evaluation[name].timeline if item.number > least
            ]
            live = [finding.start_seconds for finding in findings if finding.name == name]
            both = sum(any(abs(a - b) < 0.1 for b in final) for a in live)
            agreed, missed = agreed + both, missed + len(final) - both
            # A user who speaks again turns a wait into a pause of their own.
            early += (len(live) - both) * (name != "wait")
    assert agreed > 10
    assert (early, missed) == (0, 0)


def test_the_command_replays_a_call():
    run = run_cli("live", "examples/suite.yaml", "examples/call.json", "--speed", 0, cwd=ROOT)
    assert "slowest_reply: The user has waited over 2.5 s" in run.stdout, run.stdout + run.stderr


@pytest.mark.slow
def test_the_twilio_example(tmp_path):
    (tmp_path / "suite.json").write_text(json.dumps({"metrics": METRICS[4:]}))
    sound = soxr.resample(talk(14, agent=[(0.5, 3)], user=[(4, 8)]), RATE, 8000)
    command = [
        sys.executable,
        ROOT / "examples/twilio_media_streams.py",
        tmp_path / "suite.json",
        "0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment()) as server:
        try:
            port = server.stdout.readline().split()[-1]
            with connect(f"ws://127.0.0.1:{port}", proxy=None) as socket:
                socket.send(json.dumps({"event": "connected"}))
                socket.send(json.dumps({"event": "start", "start": {"callSid": "CA1"}}))
                for at in range(0, len(sound), 160):
                    for track, samples in zip(("outbound", "inbound"), sound.T, strict=True):
                        soundfile.write(
                            file := BytesIO(), samples[at : at + 160], 8000, "ULAW", format="RAW"
                        )
                        payload = b64encode(file.getvalue()).decode()
                        media = {"track": track, "timestamp": str(at // 8), "payload": payload}
                        socket.send(json.dumps({"event": "media", "media": media}))
                socket.send(json.dumps({"event": "stop"}))
                wait, silence, verdict = (server.stdout.readline() for _ in range(3))
        finally:
            server.terminate()
    assert ("wait:" in wait, "silence:" in silence, "'CA1'" in verdict) == (True, True, True)
