"""Decodes, through PyAV, the formats that libsndfile does not."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from talkgauge.limits import MAX_AUDIO_SECONDS
from talkgauge_common.recordings.samples import BLOCK_FRAMES, Block, Stream, corrupt, finite

# Only containers that hold their own audio: a playlist would have FFmpeg open other files.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,eac3,flac,flv,ilbc,ircam,matroska,mov,mp3,mpc,mpc8,"
    "mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,tta,voc,w64,wav,wv,xwma"
)


def decode(data: bytes, headerless: str | None = None) -> Stream:
    try:
        container = _container(data, headerless)
        stream = container.streams.audio[0]
        frames = _decoded(container, stream)
        # Only a decoded frame is sure of its rate and channels.
        if (first := next(frames, None)) is None:
            raise corrupt("it holds no audio")
        seconds = (container.duration or 0) / av.time_base
        if not 0 < seconds <= MAX_AUDIO_SECONDS:
            seconds = _counted_seconds(data, headerless)
    except (av.FFmpegError, EOFError):
        raise corrupt(
            "it is damaged, or is not WAV, FLAC, MP3 or other known audio. Audio without a header"
            " needs its `encoding` and `sample_rate_hz`"
        ) from None
    rate = first.sample_rate
    blocks = _blocks(container, first, frames)
    return Stream(rate, first.layout.nb_channels, round(seconds * rate), blocks)


def _container(data: bytes, headerless: str | None) -> Any:
    only = {"format_whitelist": headerless or _CONTAINERS, "protocol_whitelist": "none"}
    container = av.open(
        io.BytesIO(data), "r", headerless, container_options=only, metadata_errors="ignore"
    )
    if not container.streams.audio or container.streams.audio[0].codec_context is None:
        raise corrupt("it has no audio track that can be read")
    return container


def _counted_seconds(data: bytes, headerless: str | None) -> float:
    """The length by its packets, which is quick, for a stream whose header gives none."""
    with _container(data, headerless) as container:
        stream = container.streams.audio[0]
        limit, total = int((MAX_AUDIO_SECONDS + 2) / stream.time_base), 0
        for packet in container.demux(stream):
            if (total := total + (packet.duration or 0)) > limit:
                break
        return float(total * stream.time_base)


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """The frames. Damage at either end, such as a tag or a cut-off packet, loses no speech."""
    damaged = begun = False
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            damaged = begun
            continue
        if frames and damaged and packet.size:
            raise corrupt("it is damaged part of the way through")
        begun = begun or bool(frames)
        yield from frames


def _blocks(container: Any, first: Any, rest: Iterator[Any]) -> Iterator[Block]:
    rate, channels = first.sample_rate, first.layout.nb_channels
    tick = float(first.time_base or 0) * rate
    # A codec's frames are short, so they are converted only once a block has gathered.
    queue, converter = av.AudioFifo(), av.AudioResampler("flt")

    def gathered() -> Iterator[Block]:
        for whole in converter.resample(queue.read()) if queue.samples else ():
            plane: Any = whole.planes[0]
            samples = np.frombuffer(plane, np.float32, whole.samples * channels)
            yield finite(samples.reshape(-1, channels).copy())

    try:
        with container:
            due = (first.pts or 0) * tick
            for frame in itertools.chain([first], rest):
                # Recorders leave silence out, and keep its length only in the timestamps.
                if (pts := frame.pts) is not None and (gap := round(pts * tick - due)) > rate // 20:
                    yield from gathered()
                    for done in range(0, gap, BLOCK_FRAMES):
                        yield np.zeros((min(gap - done, BLOCK_FRAMES), channels), np.float32)
                    due += gap
                due += frame.samples
                frame.pts = None
                queue.write(frame)
                if queue.samples >= BLOCK_FRAMES:
                    yield from gathered()
            yield from gathered()
    except (av.FFmpegError, ValueError):
        raise corrupt("it is damaged, or changes format part of the way through") from None
