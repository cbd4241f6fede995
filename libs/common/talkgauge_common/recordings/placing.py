"""Puts a conversation's recordings on one clock, with one signal for each speaker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeVar

import numpy as np
import soxr
from numpy.typing import NDArray

from talkgauge.limits import MAX_AUDIO_SECONDS
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.decoding import Decoder
from talkgauge_common.recordings.speaker_roles import Power, Roles, channel_roles

K = TypeVar("K")
Samples = NDArray[np.float32]

BLOCK_SECONDS = 10


@dataclass
class Source:
    """One recording, after a first pass that keeps only its levels."""

    recording: pb.Recording
    data: bytes
    rate: int
    seconds: float
    power: Power
    """The mean square of each 10 ms, shaped (channels, frames)."""

    @classmethod
    def survey(cls, recording: pb.Recording, data: bytes) -> "Source":
        decoder = Decoder(recording, data)
        hop = max(round(decoder.rate / 100), 1)
        rest = np.zeros((0, decoder.channels), np.float32)
        powers, frames = [rest], 0
        for block in decoder.blocks():
            frames += len(block)
            block = np.concatenate([rest, block])
            body, rest = np.split(block, [len(block) // hop * hop])
            framed = body.reshape(-1, hop, decoder.channels)
            powers.append(np.einsum("fsc,fsc->fc", framed, framed) / hop)
        return cls(recording, data, decoder.rate, frames / decoder.rate, np.concatenate(powers).T)

    @property
    def window(self) -> tuple[float, float]:
        """Its start and end on the conversation's clock."""
        return self.recording.offset_seconds, self.recording.offset_seconds + self.seconds

    def roles(self, conversation: pb.Conversation) -> Roles:
        """Who is on each channel. Raises Failure if that cannot be told."""
        return channel_roles(self.recording, conversation, self.power)


def signals(
    sources: Sequence[Source], speakers: Sequence[Sequence[K]], rate: int, start: float = 0
) -> Iterator[dict[K, Samples]]:
    """Each speaker's sound from `start`, in blocks of BLOCK_SECONDS but for the last.

    `speakers` names who is on each channel of each source. One on several channels of a source is
    their mean, and one in several sources is their sum.
    """
    if any(not 0 <= s.recording.offset_seconds - start <= MAX_AUDIO_SECONDS for s in sources):
        reason = "the recordings span over 4 hours: check their offset_seconds"
        raise Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
    for blocks in zip_longest(*(_placed(source, rate, start) for source in sources)):
        length = max(len(block) for block in blocks if block is not None)
        sound = {name: np.zeros(length, np.float32) for names in speakers for name in names}
        for block, names in zip(blocks, speakers, strict=True):
            for channel, name in enumerate(names if block is not None else ()):
                sound[name][: len(block)] += block[:, channel] / names.count(name)
        yield sound


def _placed(source: Source, rate: int, start: float) -> Iterator[Samples]:
    decoder, size = Decoder(source.recording, source.data), BLOCK_SECONDS * rate
    silent_blocks, rest = divmod(round((source.recording.offset_seconds - start) * rate), size)
    silence = np.zeros((size, decoder.channels), np.float32)
    yield from [silence] * silent_blocks
    held = silence[:rest]
    resampler = soxr.ResampleStream(decoder.rate, rate, decoder.channels)
    for block in decoder.blocks():
        held = np.concatenate([held, resampler.resample_chunk(block)])
        while len(held) >= size:
            yield held[:size]
            held = held[size:]
    held = np.concatenate([held, resampler.resample_chunk(silence[:0], last=True)])
    yield from (held[at : at + size] for at in range(0, len(held), size))
