"""A conversation's recordings as one track for each voice, read a block at a time."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from talkgauge.v1 import conversation_pb2 as pb
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.placing import Source, signals
from talkgauge_common.voice_activity import VoiceActivityDetector
from talkgauge_transcribe.spectra import FPS, HOP, RATE, Floats

Mask = NDArray[np.bool_]

AGENT, USER, MIX = "agent", "user", "mix"
LEFT, RIGHT = "channel_0", "channel_1"
"""The sides of a stereo recording that does not say who is on each."""

_TRACKS = {pb.CHANNEL_AGENT: AGENT, pb.CHANNEL_USER: USER, pb.CHANNEL_MIXED: MIX}
_SAME_SOUND = 0.9
"""Channels whose loudness is correlated by more than this both hold both voices."""


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """A part of a track, in 10 ms frames."""

    start: int
    end: int
    track: str

    def __len__(self) -> int:
        return self.end - self.start


class Tracks:
    """Only levels and voice activity are kept, so the sound is decoded again when it is needed."""

    def __init__(
        self, conversation: pb.Conversation, audio: Sequence[bytes], cancelled: threading.Event
    ) -> None:
        self._cancelled = cancelled
        self._sources = list(map(Source.survey, conversation.recordings, audio))
        self.layout = [_tracks_of(source, conversation) for source in self._sources]
        """The track of each channel of each recording."""
        self.origin = min(source.window[0] for source in self._sources)
        """The time of frame 0 on the conversation's clock."""
        self.lowest_rate = min(source.rate for source in self._sources)
        self.speech: dict[str, Mask] = {}
        self.power: dict[str, Floats] = {}
        self._listen()
        if LEFT in self.speech and self.speech[LEFT].any() != self.speech[RIGHT].any():
            # With one side silent, the other may hold both voices.
            self.layout = [[MIX, MIX]]
            self._listen()

    def seconds(self, frame: float) -> float:
        return round(self.origin + frame / FPS, 3)

    def cut(self, spans: Iterable[Span]) -> Iterator[Floats]:
        """The sound of each span. They must come in order of their starts."""
        blocks = self._blocks()
        held: deque[dict[str, Floats]] = deque()
        first = last = 0
        for span in spans:
            start, end = span.start * HOP, span.end * HOP
            while True:
                while held and first + len(held[0][span.track]) <= start:
                    first += len(held.popleft()[span.track])
                if last >= end or not (block := next(blocks, None)):
                    break
                held.append(block)
                last += len(block[span.track])
            sound = np.concatenate([block[span.track] for block in held])[
                start - first : end - first
            ]
            yield np.pad(sound, (0, end - start - len(sound)))

    def _blocks(self) -> Iterator[dict[str, Floats]]:
        for block in signals(self._sources, self.layout, RATE, self.origin):
            if self._cancelled.is_set():
                raise CancelledError
            yield block

    def _listen(self) -> None:
        names = sorted({name for layout in self.layout for name in layout})
        parties = [name for name in names if name != MIX]
        # A mix repeats the parties' own tracks, so it is needed only where one is missing.
        groups = [g for g in (parties, [MIX] * (MIX in names and len(parties) < 2)) if g]
        detectors = [VoiceActivityDetector(RATE, len(group)) for group in groups]
        found: list[list[Mask]] = [[] for _ in groups]
        power: dict[str, list[Floats]] = {name: [np.zeros(0, np.float32)] for name in names}
        for block in self._blocks():
            for group, detector, parts in zip(groups, detectors, found, strict=True):
                parts.append(detector.feed(np.column_stack([block[name] for name in group])))
            for name, sound in block.items():
                power[name].append(
                    np.square(sound[: len(sound) // HOP * HOP]).reshape(-1, HOP).mean(1)
                )
        self.power = {name: np.concatenate(parts) for name, parts in power.items()}
        self.speech = {}
        for group, detector, parts in zip(groups, detectors, found, strict=True):
            speech = np.concatenate([*parts, detector.finish()])[: len(self.power[group[0]])]
            self.speech |= dict(zip(group, speech.T, strict=True))


def runs(mask: Mask) -> list[tuple[int, int]]:
    """The start and end of each stretch of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _tracks_of(source: Source, conversation: pb.Conversation) -> list[str]:
    try:
        return [_TRACKS[role] for role in source.roles(conversation)]
    except Failure:
        stated = source.recording.channels or source.recording.platform_channels
        if stated or len(source.power) != 2 or len(conversation.recordings) > 1:
            raise
    loudness = np.sqrt(source.power)
    varies = loudness.size > 2 and loudness.std(axis=1).all()
    return [MIX, MIX] if varies and np.corrcoef(loudness)[0, 1] > _SAME_SOUND else [LEFT, RIGHT]
