"""Turns a recording's file into samples, a block at a time."""

import io
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from talkgauge.limits import MAX_AUDIO_CHANNELS, MAX_AUDIO_SAMPLES, MAX_AUDIO_SECONDS
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings import mp3_frames, wav_header
from talkgauge_common.recordings.samples import BLOCK_FRAMES, Block, Stream, corrupt, finite

_HIGHEST_RATE = 384_000
# What libsndfile reads well.
_SNDFILE = (
    b"RIFF",
    b"RIFX",
    b"RF64",
    b"riff",
    b"fLaC",
    b"OggS",
    b"FORM",
    b".snd",
    b"caff",
    b"NIST",
)
_FILE_START = re.compile(rb"RIFF....WAVE(?:fmt |JUNK|LIST)|fLaC[\0\x80]\0\0\x22", re.DOTALL)
_SELF_DESCRIBING = {pb.ENCODING_GSM: "gsm", pb.ENCODING_G722: "g722"}
_NEGLIGIBLE_SECONDS = 0.5
_MP3_PADDING = 4 * 1152
"""The samples that an encoder adds at the ends, and that a decoder may leave out."""
_UNKNOWN_LENGTH = 1 << 60


class Decoder:
    """One recording. Anything that cannot be decoded, or is past a limit, raises Failure."""

    def __init__(self, recording: pb.Recording, data: bytes) -> None:
        self._source = source = _open(recording, data)
        self.rate: int = source.rate
        self.channels: int = source.channels
        if not 0 < self.rate <= _HIGHEST_RATE or not self.channels:
            raise corrupt(f"it claims {self.channels} channels at {self.rate:,} Hz")
        if self.channels > MAX_AUDIO_CHANNELS:
            raise _over(f"has {self.channels} channels; the limit is {MAX_AUDIO_CHANNELS}")
        self._check_length(source.frames)
        self.seconds = max(source.frames, 0) / self.rate
        """As far as can be told without decoding."""

    def blocks(self) -> Iterator[Block]:
        """Finite samples, shaped (frames, channels), where full scale is 1. Read them once."""
        frames = 0
        for block in self._source.blocks:
            self._check_length(frames := frames + len(block))
            yield block

    def _check_length(self, frames: int) -> None:
        # A second's grace, for a codec's padding.
        frames -= self.rate
        if frames > MAX_AUDIO_SECONDS * self.rate:
            raise _over(f"is over {MAX_AUDIO_SECONDS // 3600} hours long")
        if frames * self.channels > MAX_AUDIO_SAMPLES:
            raise _over(f"holds over {MAX_AUDIO_SAMPLES:,} samples: lower its sample rate")


def _open(recording: pb.Recording, data: bytes) -> Stream:
    if not data:
        raise corrupt("the file is empty")
    if len(parts := _joined_files(data)) > 1:
        return _in_sequence([_open(recording, part) for part in parts])
    if header := wav_header.parse(data):
        _refuse_cut_off(header.missing_seconds)
        if header.width:
            return _pcm(header.samples(data), header.rate, header.channels, header.width)
        data = header.mended(data)
    elif recording.encoding or recording.path.lower().endswith((".raw", ".pcm")):
        return _headerless(recording, data)
    elif mp3 := mp3_frames.count(data):
        return _mp3(data, mp3)
    if data.startswith(b"OggS"):
        _refuse_cut_off(math.inf if _ends_inside_a_page(data) else 0)
        # Of streams joined end to end, libsndfile would read only the first.
        if data.find(b"OggS\0\2", 1) > 0:
            return _ffmpeg(data)
    return (data.startswith(_SNDFILE) and _sndfile(data)) or _ffmpeg(data)


def _joined_files(data: bytes) -> list[bytes]:
    """WAV or FLAC files that were written end to end, as a recorder's pieces often are."""
    # A WAV file that is as long as it says needs no search.
    if not _FILE_START.match(data) or int.from_bytes(data[4:8], "little") + 8 == len(data):
        return [data]
    starts = [found.start() for found in _FILE_START.finditer(data)]
    return [data[start:end] for start, end in itertools.pairwise([*starts, len(data)])]


def _in_sequence(parts: list[Stream]) -> Stream:
    if len({(part.rate, part.channels) for part in parts}) > 1:
        raise corrupt("it is several files joined, which differ in sample rate or channels")
    blocks = itertools.chain.from_iterable(part.blocks for part in parts)
    return Stream(parts[0].rate, parts[0].channels, sum(part.frames for part in parts), blocks)


def _mp3(data: bytes, counted: mp3_frames.Frames) -> Stream:
    """libsndfile is twice as fast, but stops at its estimate of the length, and skips damage."""
    if counted.whole and (source := _sndfile(data)):
        _refuse_cut_off((counted.claimed_samples - counted.samples) / counted.rate)
        if abs(source.frames - counted.samples) <= _MP3_PADDING:
            return source
    source = _ffmpeg(data)
    source.blocks = _at_least(counted.claimed_samples, counted.rate, source.blocks)
    return source


def _at_least(frames: int, rate: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        frames -= len(block)
        yield block
    _refuse_cut_off(frames / rate)


def _ends_inside_a_page(ogg: bytes) -> bool:
    page = ogg[ogg.rfind(b"OggS\0") :]
    segments = page[26] if len(page) > 26 else 0
    return len(page) < 27 + segments + sum(page[27 : 27 + segments])


def _refuse_cut_off(missing_seconds: float) -> None:
    """What is left would give the numbers of a part of the call, as if they were the whole's."""
    if missing_seconds > _NEGLIGIBLE_SECONDS:
        amount = f" and lacks {missing_seconds:.1f} s" if missing_seconds < math.inf else ""
        raise corrupt(f"the file is cut off{amount}. Fetch or copy it again")


def _headerless(recording: pb.Recording, data: bytes) -> Stream:
    rate, channels = recording.sample_rate_hz, len(recording.channels) or 1
    if codec := _SELF_DESCRIBING.get(recording.encoding):
        return _ffmpeg(data, codec)
    if not recording.encoding or not 0 < rate <= _HIGHEST_RATE:
        raise corrupt(
            "audio without a header needs its `encoding` and `sample_rate_hz`"
            " (--encoding and --sample-rate)"
        )
    if recording.encoding == pb.ENCODING_PCM16:
        return _pcm(memoryview(data), rate, channels, 2)
    subtype = {pb.ENCODING_MULAW: "ULAW", pb.ENCODING_ALAW: "ALAW"}.get(recording.encoding)
    layout = {"format": "RAW", "subtype": subtype, "samplerate": rate, "channels": channels}
    if not subtype or not (source := _sndfile(data, **layout)):
        raise corrupt("its encoding or its number of channels is not supported")
    return source


def _pcm(data: memoryview, rate: int, channels: int, width: int) -> Stream:
    frames = len(data) // (width * channels)
    samples = np.frombuffer(data, f"<i{width}", frames * channels).reshape(frames, channels)
    # 24 bits belong at the top of their 4 bytes, but ALSA's recorders put them at the bottom.
    octets = np.frombuffer(data, np.int8)
    low = (
        width == 4
        and octets[::4].any()
        and octets[3::4].min(initial=0) >= -1
        and octets[3::4].max(initial=0) <= 0
    )

    def blocks() -> Iterator[Block]:
        for first in range(0, frames, BLOCK_FRAMES):
            whole = samples[first : first + BLOCK_FRAMES]
            block = (whole << 8 if low else whole).astype(np.float32)
            block *= np.float32(2.0 ** (1 - 8 * width))
            yield block

    return Stream(rate, channels, frames, blocks())


def _sndfile(data: bytes, **layout: Any) -> Stream | None:
    """None for what libsndfile does not take, such as a FLAC stream of unknown length."""
    import soundfile

    try:
        file = soundfile.SoundFile(io.BytesIO(data), **layout)
    except soundfile.LibsndfileError:
        return None
    # Or soundfile seeks after each block, which loses the bits that MP3 frames borrow.
    file.seekable = lambda: False

    def blocks() -> Iterator[Block]:
        try:
            with file:
                while len(block := file.read(BLOCK_FRAMES, "float32", always_2d=True)):
                    yield finite(block)
        except soundfile.LibsndfileError as error:
            raise corrupt(error.error_string) from None

    if file.frames >= _UNKNOWN_LENGTH:
        return None
    whole = _at_least(file.frames, file.samplerate, blocks())
    return Stream(file.samplerate, file.channels, file.frames, whole)


def _ffmpeg(data: bytes, headerless: str | None = None) -> Stream:
    from talkgauge_common.recordings import ffmpeg

    return ffmpeg.decode(data, headerless)


def _over(cause: str) -> Failure:
    return Failure(ERROR_CODE_LIMIT_EXCEEDED, f"the recording {cause}")
