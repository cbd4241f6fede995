"""Decides, as audio arrives, which 10 ms frames of each channel hold speech or music.

A frame is final within 290 ms of its start, and how the audio is cut into pieces changes nothing.
"""

import numpy as np
from numpy.typing import NDArray

from talkgauge_common.kernel import kernel
from talkgauge_common.voice_activity.features import (
    FRAMES_PER_STEP,
    SPECTRA_PER_STEP,
    FeatureExtractor,
)
from talkgauge_common.voice_activity.network import LAGS, Network
from talkgauge_common.voice_activity.spectra import COLUMNS, Floats, SpectrumAnalyser

Labels = NDArray[np.uint8]
NEITHER, SPEECH, MUSIC = 0, 1, 2
"""A frame's label. Speech over music is speech."""

_KNOWN = LAGS * FRAMES_PER_STEP
"""The frames that the network describes at each step."""
_SHORTEST_GAP_FRAMES = 20
"""A shorter silence is part of a word, such as the closure of a "t"."""
_SHORTEST_SPEECH_FRAMES = 10
"""No word is shorter."""
_SURE_LOG_ODDS = 2.5
"""Only speech that reaches 92% starts a stretch or bridges a gap. Noise and breath seldom do."""
_START_LOG_ODDS, _END_LOG_ODDS = -0.8, -0.3
"""The edges of such speech: 31% and 43%. An end needs more, as a breath often follows it."""
_MUSIC_LOG_ODDS = 1.0
"""Music starts above 73% and ends under 27%, so that a rest does not end it."""


class SpectrumClassifier:
    """Labels frames from a stream of spectra, for a caller that already has those."""

    def __init__(self, channels: int) -> None:
        self._features, self._network = FeatureExtractor(channels), Network()
        # For each channel: whether it has speech, for how many more frames at least, and music.
        self._states = np.zeros((channels, 3), np.int64)
        self._frames = -(LAGS - 1) * FRAMES_PER_STEP

    def feed(self, spectra: Floats) -> Labels:
        """The labels that became final, shaped (frames, channels)."""
        odds = self._network.feed(self._features.feed(spectra))
        # The network's first descriptions are of the time before the stream began.
        early = max(0, -self._frames) // FRAMES_PER_STEP
        self._frames += odds.shape[1] * FRAMES_PER_STEP
        odds = odds[:, early:]
        labels = np.empty((odds.shape[1] * FRAMES_PER_STEP, len(odds)), np.uint8)
        _decide(odds, self._states, labels)
        return labels

    def finish(self, frames: int) -> Labels:
        """The remaining labels of a stream of so many frames, as if silence followed."""
        left = frames - max(0, self._frames)
        silence = np.zeros((len(self._states), LAGS * SPECTRA_PER_STEP, COLUMNS), np.float32)
        return self.feed(silence)[:left]


class SoundClassifier:
    """Labels each frame of a stream as SPEECH, MUSIC or NEITHER. Each party has a channel."""

    def __init__(self, rate: int, channels: int) -> None:
        self._classifier = SpectrumClassifier(channels)
        self._analyser = SpectrumAnalyser(rate, channels)

    def feed(self, samples: Floats) -> Labels:
        """Take samples shaped (samples, channels), and give the frames that became final."""
        return self._classifier.feed(self._analyser.feed(samples))

    def finish(self) -> Labels:
        """The remaining frames. A last, partial frame counts as one."""
        frames = self._analyser.frames
        last = self._classifier.feed(self._analyser.finish())
        return np.vstack([last, self._classifier.finish(frames)])


class VoiceActivityDetector:
    """A SoundClassifier that says only whether each frame is speech."""

    def __init__(self, rate: int, channels: int) -> None:
        self._classifier = SoundClassifier(rate, channels)

    def feed(self, samples: Floats) -> NDArray[np.bool_]:
        return np.equal(self._classifier.feed(samples), SPEECH)

    def finish(self) -> NDArray[np.bool_]:
        return np.equal(self._classifier.finish(), SPEECH)


@kernel("f4(f4[:, :], i8, i8)")
def _highest(odds: Floats, start: int, count: int) -> np.float32:
    best = np.float32(-99)
    for frame in range(start, min(start + count, _KNOWN)):
        best = max(best, odds[frame // FRAMES_PER_STEP, frame % FRAMES_PER_STEP])
    return best


@kernel("void(f4[:, :, :, :], i8[:, ::1], u1[:, ::1])")
def _decide(odds: Floats, states: NDArray[np.int64], labels: Labels) -> None:
    """Label the oldest step of each description, in the light of the newer ones."""
    for channel in range(len(odds)):
        speech, hold, music = states[channel]
        for step in range(odds.shape[1]):
            ahead = odds[channel, step]
            if abs(ahead[0, FRAMES_PER_STEP]) > _MUSIC_LOG_ODDS:
                music = ahead[0, FRAMES_PER_STEP] > 0
            for i in range(FRAMES_PER_STEP):
                if hold:
                    hold -= 1
                elif speech and ahead[0, i] < _END_LOG_ODDS:
                    if _highest(ahead, i, _SHORTEST_GAP_FRAMES) < _SURE_LOG_ODDS:
                        speech, hold = 0, _SHORTEST_GAP_FRAMES - 1
                elif not speech and ahead[0, i] > _START_LOG_ODDS:
                    speech = _highest(ahead, i, _KNOWN) > _SURE_LOG_ODDS
                    hold = speech * (_SHORTEST_SPEECH_FRAMES - 1)
                label = SPEECH if speech else MUSIC if music else NEITHER
                labels[step * FRAMES_PER_STEP + i, channel] = label
        states[channel] = speech, hold, music
