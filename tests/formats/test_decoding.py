import io
import struct
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.decoding import Decoder
from tests.formats import samples
from tests.support.data import public

SOUND = samples.sound()


def decode(data, **recording):
    decoder = Decoder(pb.Recording(**recording), data)
    return np.concatenate([np.zeros((0, decoder.channels)), *decoder.blocks()]), decoder.rate


def by_ffmpeg(container, codec, pieces=((0, SOUND),), **options):
    """Each piece is a time and the 16 kHz stereo that begins then."""
    file = io.BytesIO()
    with av.open(file, "w", format=container, container_options=options) as output:
        stream = output.add_stream(codec, rate=16000, layout="stereo")
        stream.bit_rate = 64000
        for start, sound in pieces:
            for first in range(0, len(sound), 320):
                block = sound[first : first + 320].reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(block, format="flt", layout="stereo")
                frame.sample_rate, frame.time_base = 16000, Fraction(1, 16000)
                frame.pts = start * 16000 + first
                output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def claiming(data, size):
    at = data.index(b"data") + 4
    packed = struct.pack("<I", size)
    return data[:4] + packed + data[8:at] + packed + data[at + 4 :]


def flac_of_length(frames):
    data = bytearray(samples.encoded(SOUND, format="FLAC"))
    data[21] = data[21] & 0xF0 | frames >> 32
    data[22:26] = (frames & 0xFFFFFFFF).to_bytes(4, "big")
    return bytes(data)


FILES = {
    **{
        subtype: lambda subtype=subtype: samples.encoded(SOUND, subtype=subtype)
        for subtype in ("PCM_16", "PCM_24", "PCM_U8", "FLOAT", "ULAW", "ALAW", "IMA_ADPCM")
    },
    **{
        format: lambda format=format: samples.encoded(SOUND, format=format)
        for format in ("WAVEX", "RF64", "AIFF", "FLAC", "OGG", "MP3")
    },
    "opus": lambda: samples.encoded(SOUND, format="OGG", subtype="OPUS"),
    "flac of no length": lambda: flac_of_length(0),
    "webm": lambda: by_ffmpeg("webm", "libopus"),
    "live webm": lambda: by_ffmpeg("webm", "libopus", live="1"),
    "m4a": lambda: by_ffmpeg("ipod", "aac"),
}


@pytest.mark.parametrize("name", FILES)
def test_each_encoding_gives_the_sound_in_its_place(name):
    sound, rate = decode(FILES[name]())
    assert len(sound) / rate == pytest.approx(samples.ENDED, abs=0.07)
    sound = soxr.resample(sound, rate, 16000)[: len(SOUND)]
    error = sound - SOUND[: len(sound)]
    assert (error**2).sum() < (SOUND**2).sum() / 30


@pytest.mark.parametrize("name", ["ULAW", "MP3", "opus", "webm", "m4a"])
def test_each_encoding_gives_the_same_results(score, name):
    recording = {"data": FILES[name](), "channels": ["user", "agent"]}
    result = score({"audio": {"response_latency": {}}}, {"recordings": [recording]})
    assert result.number == pytest.approx(1.25, abs=0.1)


@pytest.mark.parametrize("subtype", ["PCM_16", "ULAW", "FLOAT"])
@pytest.mark.parametrize("size", [0, 640, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_streamed_header(subtype, size):
    data = samples.encoded(SOUND, subtype=subtype)
    assert np.array_equal(decode(claiming(data, size))[0], decode(data)[0])


@pytest.mark.parametrize("frames", [0, 1000])
@pytest.mark.parametrize("trailer", [b"LIST\x64\0\0\0" + b"x" * 100, b"TAG" + b"x" * 125])
def test_tags_after_the_samples_are_not_sound(frames, trailer):
    assert len(decode(samples.encoded(SOUND[:frames]) + trailer)[0]) == frames


@pytest.mark.parametrize(
    ("encoding", "subtype"),
    [(pb.ENCODING_MULAW, "ULAW"), (pb.ENCODING_ALAW, "ALAW"), (pb.ENCODING_PCM16, "PCM_16")],
)
def test_headerless_audio(encoding, subtype):
    data = samples.encoded(SOUND, format="RAW", subtype=subtype)
    stated = {"encoding": encoding, "channels": [2, 1]}
    sound, rate = decode(data, sample_rate_hz=8000, **stated)
    assert rate == 8000
    assert np.array_equal(sound, decode(samples.encoded(SOUND, subtype=subtype))[0])
    for unstated in (stated, {}):
        with pytest.raises(Failure, match="sample_rate_hz"):
            decode(data, **unstated)


def test_silence_that_a_recorder_left_out_keeps_its_length():
    sound, rate = decode(by_ffmpeg("webm", "libopus", [(0, SOUND[:48000]), (6, SOUND[96000:])]))
    assert len(sound) / rate == pytest.approx(samples.ENDED, abs=0.07)
    assert np.argmax(np.abs(sound[4 * rate :, 1]) > 0.02) / rate == pytest.approx(2.25, abs=0.02)


@pytest.mark.parametrize("name", ["MP3", "OGG", "opus"])
def test_streams_joined_end_to_end(name):
    sound, rate = decode(FILES[name]() + FILES[name]())
    assert len(sound) / rate == pytest.approx(2 * samples.ENDED, abs=0.2)


def test_the_public_files():
    files = [*public("formats").glob("*/*.*"), *public("tts").iterdir()]
    compared = 0
    for file in (file for file in files if file.suffix not in (".txt", ".toml")):
        sound, rate = decode(file.read_bytes())
        assert len(sound), file
        if "24bit-4byte" in file.name:
            # The values that the files' makers wrote.
            assert (sound.ravel() * 2**23).tolist() == [-96, 23052, 8388607, -8360672]
        elif file.suffix in (".wav", ".flac"):
            expected, expected_rate = soundfile.read(file, dtype="float32", always_2d=True)
            assert (rate, np.array_equal(sound, expected)) == (expected_rate, True), file
            compared += 1
    assert compared > 40


@pytest.mark.parametrize(
    "make",
    [
        lambda: flac_of_length(16000 * 5 * 3600),
        lambda: samples.encoded(np.zeros(5 * 3600 * 10), rate=10),
        lambda: samples.encoded(np.zeros((1, 17))),
    ],
)
def test_what_is_past_a_limit_is_refused_before_decoding(make):
    with pytest.raises(Failure) as caught:
        Decoder(pb.Recording(), make())
    assert caught.value.code == ERROR_CODE_LIMIT_EXCEEDED


def test_a_playlist_is_not_followed(tmp_path):
    (file := tmp_path / "a.wav").write_bytes(samples.encoded(SOUND))
    for text in (
        f"ffconcat version 1.0\nfile '{file}'\n",
        f"#EXTM3U\n#EXT-X-TARGETDURATION:13\n#EXTINF:13,\n{file}\n",
    ):
        with pytest.raises(Failure, match="cannot be decoded"):
            decode(text.encode())


def test_samples_that_are_not_numbers_are_refused():
    with pytest.raises(Failure, match="NaN"):
        decode(samples.encoded(np.array([0, np.nan]), subtype="FLOAT"))


SHORT = [
    *(
        samples.encoded(SOUND[8000:12000], format=format)
        for format in ("WAV", "FLAC", "OGG", "MP3")
    ),
    by_ffmpeg("webm", "libopus", [(0, SOUND[8000:12000])]),
    by_ffmpeg("ipod", "aac", [(0, SOUND[8000:12000])]),
]


@settings(max_examples=300)
@given(st.sampled_from(SHORT), st.integers(0, 600), st.binary(max_size=4), st.integers(0, 9000))
def test_a_damaged_file_is_decoded_or_refused_cleanly(data, at, junk, cut):
    data = data[:at] + junk + data[at + len(junk) :]
    try:
        decoder = Decoder(pb.Recording(), data[: len(data) - cut % len(data) * (cut % 2)])
        for _, block in zip(range(5), decoder.blocks(), strict=False):
            assert np.isfinite(block).all() and block.shape[1] == decoder.channels
    except Failure as failure:
        assert "the recording" in str(failure)


def test_a_long_wav_takes_no_more_memory_than_a_block():
    data = claiming(samples.encoded(SOUND[:1]), 0) + bytes(50_000_000)
    tracemalloc.start()
    frames = sum(map(len, Decoder(pb.Recording(), data).blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (frames, peak < 2_000_000) == (12_500_001, True)


def test_a_wav_loads_no_codec_library():
    script = (
        "import sys; from talkgauge_common.recordings.decoding import Decoder, pb;"
        "list(Decoder(pb.Recording(), sys.stdin.buffer.read()).blocks());"
        "print(sys.modules.keys() & {'av', 'soundfile'})"
    )
    run = subprocess.run([sys.executable, "-c", script], input=SHORT[0], capture_output=True)
    assert run.stdout == b"set()\n"


@pytest.mark.parametrize("format", ["MP3", "FLAC", "OGG"])
def test_blocks_join_to_what_one_read_gives(format):
    data = samples.encoded(np.tile(SOUND, (5, 1)), format=format)
    whole, _ = soundfile.read(io.BytesIO(data), dtype="float32")
    assert abs(decode(data)[0] - whole).max() < 1e-6
