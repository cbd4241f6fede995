"""Turns a recording's file into samples, a block at a time."""

import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from talkgauge.limits import MAX_AUDIO_CHANNELS, MAX_AUDIO_SAMPLES, MAX_AUDIO_SECONDS
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings import wav_header

Block = NDArray[np.float32]

_BLOCK_FRAMES = 1 << 16
_HIGHEST_RATE = 384_000
# What libsndfile reads well. It trusts an MP3's estimated length, and so can stop short.
_SNDFILE = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"OggS", b"FORM", b".snd", b"caff")
# Only containers that hold their own audio: a playlist would have FFmpeg open other files.
_CONTAINERS = "matroska,webm,mov,mp4,m4a,mp3,aac,flac,ogg,wav,amr"
_UNKNOWN_LENGTH = 1 << 60


@dataclass(slots=True)
class _Source:
    rate: int
    channels: int
    frames: int
    """As far as can be told without decoding."""
    blocks: Iterator[Block]


class Decoder:
    """One recording. Anything that cannot be decoded, or is past a limit, raises Failure."""

    def __init__(self, recording: pb.Recording, data: bytes) -> None:
        self._source = source = _open(recording, data)
        self.rate: int = source.rate
        self.channels: int = source.channels
        if not 0 < self.rate <= _HIGHEST_RATE or not self.channels:
            raise _corrupt(f"it claims {self.channels} channels at {self.rate:,} Hz")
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


def _open(recording: pb.Recording, data: bytes) -> _Source:
    if not data:
        raise _corrupt("the file is empty")
    if header := wav_header.parse(data):
        if header.width:
            return _pcm(header.samples(data), header.rate, header.channels, header.width)
        data = header.mended(data)
    elif recording.encoding or recording.path.lower().endswith((".raw", ".pcm")):
        return _headerless(recording, data)
    # Of Ogg streams joined end to end, libsndfile would read only the first.
    chained = data.startswith(b"OggS") and data.find(b"OggS\0\2", 1) > 0
    return (data.startswith(_SNDFILE) and not chained and _sndfile(data)) or _ffmpeg(data)


def _headerless(recording: pb.Recording, data: bytes) -> _Source:
    rate, channels = recording.sample_rate_hz, len(recording.channels) or 1
    if not recording.encoding or not 0 < rate <= _HIGHEST_RATE:
        raise _corrupt(
            "audio without a header needs its `encoding` and `sample_rate_hz`"
            " (--encoding and --sample-rate)"
        )
    if recording.encoding == pb.ENCODING_PCM16:
        return _pcm(memoryview(data), rate, channels, 2)
    subtype = {pb.ENCODING_MULAW: "ULAW", pb.ENCODING_ALAW: "ALAW"}.get(recording.encoding)
    layout = {"format": "RAW", "subtype": subtype, "samplerate": rate, "channels": channels}
    if not subtype or not (source := _sndfile(data, **layout)):
        raise _corrupt("its encoding or its number of channels is not supported")
    return source


def _pcm(data: memoryview, rate: int, channels: int, width: int) -> _Source:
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
        for first in range(0, frames, _BLOCK_FRAMES):
            whole = samples[first : first + _BLOCK_FRAMES]
            block = (whole << 8 if low else whole).astype(np.float32)
            block *= np.float32(2.0 ** (1 - 8 * width))
            yield block

    return _Source(rate, channels, frames, blocks())


def _sndfile(data: bytes, **layout: Any) -> _Source | None:
    """None for what libsndfile does not take, such as a FLAC stream of unknown length."""
    import soundfile

    try:
        file = soundfile.SoundFile(io.BytesIO(data), **layout)
    except soundfile.LibsndfileError:
        return None

    def blocks() -> Iterator[Block]:
        try:
            with file:
                while len(block := file.read(_BLOCK_FRAMES, "float32", always_2d=True)):
                    yield _finite(block)
        except soundfile.LibsndfileError as error:
            raise _corrupt(error.error_string) from None

    if file.frames >= _UNKNOWN_LENGTH:
        return None
    return _Source(file.samplerate, file.channels, file.frames, blocks())


def _ffmpeg(data: bytes) -> _Source:
    import av

    try:
        container = _container(data)
        stream = container.streams.audio[0]
        frames = _decoded(container, stream)
        # Only a decoded frame is sure of its rate and channels.
        if (first := next(frames, None)) is None:
            raise _corrupt("it holds no audio")
        seconds = (container.duration or 0) / av.time_base
        if not 0 < seconds <= MAX_AUDIO_SECONDS:
            seconds = _counted_seconds(data)
    except (av.FFmpegError, EOFError):
        raise _corrupt(
            "it is damaged, or is not WAV, FLAC, MP3, Ogg, WebM or M4A. Audio without a header"
            " needs its `encoding` and `sample_rate_hz`"
        ) from None
    rate = first.sample_rate
    blocks = _ffmpeg_blocks(container, first, frames)
    return _Source(rate, first.layout.nb_channels, round(seconds * rate), blocks)


def _container(data: bytes) -> Any:
    import av

    only = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    container = av.open(io.BytesIO(data), "r", container_options=only, metadata_errors="ignore")
    if not container.streams.audio or container.streams.audio[0].codec_context is None:
        raise _corrupt("it has no audio track that can be read")
    return container


def _counted_seconds(data: bytes) -> float:
    """The length by its packets, which is quick, for a stream whose header gives none."""
    with _container(data) as container:
        stream = container.streams.audio[0]
        limit, total = int((MAX_AUDIO_SECONDS + 2) / stream.time_base), 0
        for packet in container.demux(stream):
            if (total := total + (packet.duration or 0)) > limit:
                break
        return float(total * stream.time_base)


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """The frames. Damage at either end, such as a tag or a cut-off packet, loses no speech."""
    import av

    damaged = begun = False
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            damaged = begun
            continue
        if frames and damaged and packet.size:
            raise _corrupt("it is damaged part of the way through")
        begun = begun or bool(frames)
        yield from frames


def _ffmpeg_blocks(container: Any, first: Any, rest: Iterator[Any]) -> Iterator[Block]:
    import av

    rate, channels = first.sample_rate, first.layout.nb_channels
    tick = float(first.time_base or 0) * rate
    # A codec's frames are short, so they are converted only once a block has gathered.
    queue, converter = av.AudioFifo(), av.AudioResampler("flt")

    def gathered() -> Iterator[Block]:
        for whole in converter.resample(queue.read()) if queue.samples else ():
            plane: Any = whole.planes[0]
            samples = np.frombuffer(plane, np.float32, whole.samples * channels)
            yield _finite(samples.reshape(-1, channels).copy())

    try:
        with container:
            due = (first.pts or 0) * tick
            for frame in itertools.chain([first], rest):
                # Recorders leave silence out, and keep its length only in the timestamps.
                if (pts := frame.pts) is not None and (gap := round(pts * tick - due)) > rate // 20:
                    yield from gathered()
                    for done in range(0, gap, _BLOCK_FRAMES):
                        yield np.zeros((min(gap - done, _BLOCK_FRAMES), channels), np.float32)
                    due += gap
                due += frame.samples
                frame.pts = None
                queue.write(frame)
                if queue.samples >= _BLOCK_FRAMES:
                    yield from gathered()
            yield from gathered()
    except (av.FFmpegError, ValueError):
        raise _corrupt("it is damaged, or changes format part of the way through") from None


def _finite(block: Block) -> Block:
    if not np.isfinite(block).all():
        raise _corrupt("it holds NaN or infinite samples")
    return block


def _corrupt(cause: str) -> Failure:
    return Failure(ERROR_CODE_INVALID_INPUT, f"the recording cannot be decoded: {cause}")


def _over(cause: str) -> Failure:
    return Failure(ERROR_CODE_LIMIT_EXCEEDED, f"the recording {cause}")
