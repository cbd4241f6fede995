import json
from contextlib import suppress

import numpy as np
import pytest

from talkgauge import load_conversations
from talkgauge.v1.conversation_pb2 import CHANNEL_AGENT, CHANNEL_MIXED, CHANNEL_USER, Recording
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.decoding import Decoder
from talkgauge_common.recordings.speaker_roles import channel_roles
from tests.formats import samples
from tests.formats.voices import spoken
from tests.support.data import public

SHARE = {"audio": {"speaking_time": {}}}
AGENT_SHARE = pytest.approx(100 * (2 + 1.75 + 1.25) / 13, abs=2)
USER_FIRST, AGENT_FIRST = ("user", "agent"), ("agent", "user")


def with_sound(value, order, format="WAV", **recording):
    data = samples.encoded(spoken(order), format=format)
    return value | {"recordings": [{"data": data, **recording}]}


@pytest.mark.parametrize("order", [USER_FIRST, AGENT_FIRST])
@pytest.mark.parametrize("sample", [samples.talkgauge, samples.retell, samples.elevenlabs])
def test_timed_messages_tell_the_order(score, sample, order):
    assert score(SHARE, with_sound(sample(), order)).number == AGENT_SHARE


def test_without_them_it_must_be_stated(score):
    result = score(SHARE, with_sound(samples.openai(), USER_FIRST))
    assert (result.code, "--channels" in result.reason) == ("INVALID_INPUT", True)
    stated = with_sound(samples.openai(), USER_FIRST, channels=list(USER_FIRST))
    assert score(SHARE, stated).number == AGENT_SHARE


def test_the_platform_tells_it_unless_the_messages_disagree(score):
    untimed = {"transcript": [{"role": "user", "content": "hi"}]}
    assert score(SHARE, with_sound(untimed, AGENT_FIRST)).number == AGENT_SHARE
    assert (
        "usually records user,agent" in score(SHARE, with_sound(samples.vapi(), AGENT_FIRST)).reason
    )
    stated = with_sound(samples.vapi(), AGENT_FIRST, channels=list(AGENT_FIRST))
    assert score(SHARE, stated).number == AGENT_SHARE


@pytest.mark.parametrize(
    ("order", "stated", "words"),
    [
        (USER_FIRST, AGENT_FIRST, "says agent,user, but by the timed messages"),
        (("user",), ("agent",), "says agent, but by the timed messages"),
        (USER_FIRST, ("agent",), "has 2 channels, but"),
        (("mixed",), USER_FIRST, "has 1 channel, but"),
    ],
)
def test_a_wrong_statement_is_an_error(score, order, stated, words):
    assert (
        words in score(SHARE, with_sound(samples.talkgauge(), order, channels=list(stated))).reason
    )


@pytest.mark.parametrize("format", ["WAV", "MP3"])
@pytest.mark.parametrize("stated", [[], ["mixed"], ["agent", "user"]])
def test_mono_on_both_channels_is_mixed(score, format, stated):
    mono = score(SHARE, with_sound(samples.vapi(), ("mixed",), format))
    both = score(SHARE, with_sound(samples.vapi(), ("mixed", "mixed"), format, channels=stated))
    assert mono.number == AGENT_SHARE
    assert both.number == pytest.approx(mono.number, abs=0.5)


def retimed(change):
    value = samples.talkgauge()
    for message in value["messages"]:
        message |= {key: change(time) for key, time in message.items() if key.endswith("_seconds")}
    return value


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda time: time * 1000, "in milliseconds"),
        (lambda time: time + samples.T0, "counted from 1970"),
        (lambda time: time / 60, "in minutes"),
        (lambda time: time - 1, "must be 0 or more"),
        (lambda time: 20 - time, "before it starts"),
    ],
)
def test_wrong_times_are_named_rather_than_scored(client, change, words):
    conversation = with_sound(retimed(change), USER_FIRST, channels=list(USER_FIRST))
    [evaluation] = client.evaluate_many([conversation], {"metrics": [{"name": "m", **SHARE}]})
    assert words in (evaluation.error or evaluation["m"]).reason


def test_milliseconds_are_named_without_a_recording_too(client):
    suite = {"metrics": [{"name": "m", "audio": {"response_latency": {}}}]}
    [evaluation] = client.evaluate_many([retimed(lambda time: time * 1000)], suite)
    assert "in milliseconds" in evaluation.error.reason


def power_of(data):
    decoder = Decoder(Recording(), data)
    sound, hop = np.concatenate(list(decoder.blocks())), decoder.rate // 100
    return (sound[: len(sound) // hop * hop].reshape(-1, hop, decoder.channels) ** 2).mean(axis=1).T


def test_real_calls_are_told_apart_and_never_the_wrong_way_round():
    for conversation in load_conversations(public("calls")):
        tracks = []
        for recording in conversation.recordings:
            with open(recording.path, "rb") as file:  # noqa: PTH123
                power = power_of(file.read())
            assert channel_roles(recording, conversation, power) == list(recording.channels)
            tracks.append(np.pad(power[0], (round(recording.offset_seconds * 100), 0)))
        agent, user = (track[: min(map(len, tracks))] for track in tracks)
        # With an echo of each party 12 dB down, and one channel 20 dB quieter.
        stereo = np.array([agent + user / 16, (user + agent / 16) / 100])
        assert channel_roles(Recording(), conversation, stereo) == [CHANNEL_AGENT, CHANNEL_USER]
        assert channel_roles(Recording(), conversation, stereo[::-1]) == [
            CHANNEL_USER,
            CHANNEL_AGENT,
        ]
        for shift in range(-10, 11):
            with suppress(Failure):
                roles = channel_roles(Recording(offset_seconds=shift), conversation, stereo)
                assert roles == [CHANNEL_AGENT, CHANNEL_USER]
        mix = np.array([agent + user, (agent + user) / 4])
        assert channel_roles(Recording(), conversation, mix) == [CHANNEL_MIXED] * 2


def test_a_bare_file_and_one_beside_a_transcript(client, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(samples.livekit()))
    (tmp_path / "a.ogg").write_bytes(samples.encoded(spoken(), format="OGG"))
    raw = samples.encoded(spoken(rate=8000), 8000, "RAW", "ULAW")
    (tmp_path / "b.ulaw").write_bytes(raw)
    conversations = load_conversations(tmp_path, channels="user,agent", sample_rate_hz=8000)
    evaluations = client.evaluate_many(conversations, {"metrics": [{"name": "m", **SHARE}]})
    assert [evaluation["m"].number for evaluation in evaluations] == [AGENT_SHARE] * 2
