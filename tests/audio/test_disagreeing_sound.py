"""Sound that disagrees with its header or transcript is measured rightly or FAILED."""

import io

import av
import numpy as np
import pytest
from pytest import approx

from talkgauge.v1 import conversation_pb2 as pb
from talkgauge_common.recordings.decoding import Decoder
from tests.audio.sounds import RATE, at, conversation, encode, recording, talk

AGENT, USER = [(4, 7), (12, 15)], [(1, 3), (8, 10)]
SAID = sorted(
    [("agent", *span, "here is the answer") for span in AGENT]
    + [("user", *span, "what about this") for span in USER],
    key=lambda row: row[1],
)


@pytest.fixture(scope="module")
def call():
    return talk(16, AGENT, USER)


@pytest.fixture
def slowest(measure):
    def run(sound, said=SAID):
        both = conversation(recording(sound, "agent", "user"), said=said)
        return measure("response_latency", both, aggregation="maximum")

    return run


@pytest.mark.parametrize(
    ("container", "subtype"),
    [("WAV", "PCM_16"), ("WAV", "ULAW"), ("OGG", "VORBIS"), ("MP3", None), ("FLAC", "PCM_16")],
)
def test_a_cut_off_file_fails(slowest, call, container, subtype):
    whole = encode(call, container=container, subtype=subtype)
    assert slowest(whole, said=()).value == approx(2, abs=0.15)
    assert slowest(whole[: len(whole) * 2 // 5], said=()).code == "INVALID_INPUT"


def test_a_recording_that_stops_early_leaves_timing_to_the_messages(slowest, call):
    result = slowest(call[: at(6)])
    assert (result.value, result.details["source"]) == (2, "messages")


@pytest.mark.parametrize("container", ["WAV", "FLAC"])
@pytest.mark.parametrize("pieces", [2, 32])
def test_joined_files_are_read_whole(slowest, call, container, pieces):
    def saved(samples):
        return encode(samples, container=container, subtype="PCM_16")

    joined = b"".join(map(saved, np.split(call, pieces)))
    assert slowest(joined, said=()).proto == slowest(saved(call), said=()).proto


def test_a_recorder_that_dropped_silence(slowest, call):
    squeezed = np.concatenate([call[at(start) : at(end)] for _, start, end, _ in SAID])
    assert slowest(squeezed).value == 2
    one_track = call.copy()
    one_track[:, 0] = 0
    one_track[: at(6), 0] = np.concatenate([call[at(a) : at(b), 0] for a, b in AGENT])
    assert "lacks the silences" in slowest(one_track).reason


@pytest.mark.parametrize("gains", [(1, 1), (1, 0.5), (0.05, 1), (0, 1), (1, 0)])
def test_one_mix_on_both_channels(slowest, call, gains):
    result = slowest(call.sum(axis=1, keepdims=True) * np.float32(gains))
    assert (result.value, result.details["source"]) == (2, "messages")


def test_an_agent_that_logs_words_but_is_not_heard_is_mute(slowest, call):
    result = slowest(call * np.float32([0, 1]))
    assert (result.details["unanswered"], result.details["source"]) == (2, "audio")


@pytest.mark.parametrize(
    ("container", "codec", "encoding"),
    [("asf", "wmav2", 0), ("matroska", "pcm_s16le", 0), ("g722", "g722", pb.ENCODING_G722)],
)
def test_other_containers_and_telephone_codecs(container, codec, encoding):
    tone = (np.sin(np.arange(2 * RATE) * 2 * np.pi * 440 / RATE) * 8000).astype(np.int16)
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(codec, RATE, layout="mono", bit_rate=64_000)
        frame = av.AudioFrame.from_ndarray(tone[None], "s16", "mono")
        frame.sample_rate = RATE
        output.mux([*stream.encode(frame), *stream.encode(None)])
    decoder = Decoder(pb.Recording(encoding=encoding), file.getvalue())
    heard = np.concatenate(list(decoder.blocks()))[:, 0]
    assert len(heard) / decoder.rate == approx(2, abs=0.1)
    assert np.abs(np.fft.rfft(heard[at(0.5) : at(1.5)])).argmax() == 440
