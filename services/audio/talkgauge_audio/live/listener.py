"""Turns a live call's audio frames into each party's stretches of speech."""

from functools import cache

import numpy as np
import soxr

from talkgauge.live.assembly import Track
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.live_pb2 import AudioFrame
from talkgauge_audio.call import CHANNELS, Role
from talkgauge_audio.signal.frames import Floats
from talkgauge_common.recordings.decoding import Decoder
from talkgauge_common.voice_activity import VoiceActivityDetector

# How far, in seconds, one channel may get ahead before the other is taken to be silent.
_LEAD_OVER_GAPPED = 0.25
_LEAD_OVER_ABSENT = 10
_LEAD_OVER_CONTINUOUS = 300
_PIECE_SECONDS = 10


class _Channel:
    """One party's samples, from where the detector has got to."""

    def __init__(self) -> None:
        self.track: Track | None = None
        self.lead: float = _LEAD_OVER_ABSENT
        self.waiting: list[tuple[int, Floats]] = []
        """Each piece with the position of its first sample."""
        self.end = 0
        self._odd_byte = b""
        self._resampler: soxr.ResampleStream | None = None

    def add(self, frame: AudioFrame, rate: int) -> None:
        if not self.track:
            self.track = Track(frame)
            self.end = round(frame.start_seconds * rate)
            if self.track.rate != rate:
                self._resampler = soxr.ResampleStream(self.track.rate, rate, 1, quality="LQ")
        self.end += self.track.place(frame) * rate // self.track.rate
        self.lead = _LEAD_OVER_GAPPED if self.track.leaves_silence_out else _LEAD_OVER_CONTINUOUS
        data = self._odd_byte + frame.data
        if self.track.encoding == pb.ENCODING_PCM16:
            self._odd_byte = data[len(data) // 2 * 2 :]
            samples = np.frombuffer(data, "<i2", len(data) // 2) * np.float32(2**-15)
        else:
            samples = _table(self.track.encoding)[np.frombuffer(data, np.uint8)]
        if self._resampler:
            samples = self._resampler.resample_chunk(samples)
        self.waiting.append((self.end, samples))
        self.end += len(samples)

    def move_into(self, block: Floats, start: int) -> None:
        stop = start + len(block)
        for at, samples in self.waiting:
            if (low := max(at, start)) < (high := min(at + len(samples), stop)):
                block[low - start : high - start] = samples[low - at : high - at]
        self.waiting = [(at, samples) for at, samples in self.waiting if at + len(samples) > stop]


class Listener:
    """The detector hears both channels together, so it goes only as far as both have arrived."""

    def __init__(self, first: AudioFrame) -> None:
        self.speech: dict[Role, list[list[int]]] = {role: [] for role in CHANNELS}
        self.frames = 0
        """How many have been decided."""
        self._rate = first.sample_rate_hz
        self._detector = VoiceActivityDetector(self._rate, len(CHANNELS))
        self._channels = {channel: _Channel() for channel in CHANNELS.values()}
        self._heard = 0

    def hears(self, role: Role) -> bool:
        return self._channels[CHANNELS[role]].track is not None

    def add(self, frame: AudioFrame) -> None:
        self._channels[frame.channel].add(frame, self._rate)

    def listen(self, elapsed_seconds: float) -> None:
        channels = list(self._channels.values())
        latest = max(elapsed_seconds * self._rate, *(channel.end for channel in channels))
        stop = int(min(max(c.end, latest - c.lead * self._rate) for c in channels))
        while self._heard < stop:
            size = min(stop - self._heard, _PIECE_SECONDS * self._rate)
            block = np.zeros((size, len(channels)), np.float32)
            for column, channel in zip(block.T, channels, strict=True):
                channel.move_into(column, self._heard)
                channel.lead = channel.lead if channel.track else 0
            self._heard += size
            self._note(self._detector.feed(block))

    def forget_before(self, frame: int) -> None:
        for stretches in self.speech.values():
            stretches[:] = [stretch for stretch in stretches if stretch[1] > frame]

    def _note(self, decisions: np.typing.NDArray[np.bool_]) -> None:
        for stretches, speaking in zip(self.speech.values(), decisions.T.tolist(), strict=True):
            for frame, speaks in enumerate(speaking, self.frames):
                if speaks and stretches and stretches[-1][1] == frame:
                    stretches[-1][1] += 1
                elif speaks:
                    stretches.append([frame, frame + 1])
        self.frames += len(decisions)


@cache
def _table(encoding: pb.Encoding.ValueType) -> Floats:
    """The sample for each byte of G.711."""
    recording = pb.Recording(encoding=encoding, sample_rate_hz=8000)
    return next(Decoder(recording, bytes(range(256))).blocks())[:, 0]
