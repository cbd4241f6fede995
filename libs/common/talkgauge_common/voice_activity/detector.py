"""Decides, as audio arrives, which 10 ms frames of each channel hold speech or music.

A frame is final within 290 ms of its start, and how the audio is cut into pieces changes nothing.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from talkgauge_common.kernel import kernel
from talkgauge_common.voice_activity.features import (
    FRAMES_PER_STEP,
    SPECTRA_PER_STEP,
    FeatureExtractor,
)
from talkgauge_common.voice_activity.network import LAGS, Network
from talkgauge_common.voice_activity.spectra import COLUMNS, FRAME_POWER, Floats, SpectrumAnalyser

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
"""Only speech that reaches 92% starts a stretch. Noise and breath seldom do."""
_RESUME_LOG_ODDS, _RESUME_FRAMES = 1.5, 50
"""82% is enough this soon after speech, which is likelier to go on than to start."""
_RISE_FRAMES = 4
"""The network takes about a step to reach that, once speech has resumed."""
_START_LOG_ODDS, _END_LOG_ODDS = -0.8, -0.3
"""The edges of such speech: 31% and 43%. An end needs more, as a breath often follows it."""
_MUSIC_LOG_ODDS = 1.0
"""Music starts above 73% and ends under 27%, so that a rest does not end it."""
_STRONG_POWER_RATIO = 10 ** (-25 / 10)
"""Vowels and strong consonants are within 25 dB of the peak. A breath is usually further."""
_PEAK_KEPT_PER_STEP = 0.955
"""The peak falls by 5 dB a second, so that it follows a phrase."""
_LEAD_FRAMES, _TAIL_FRAMES = 12, 6
"""How long a word's faint sounds last before its first strong frame, and after its last."""

_STATE = np.dtype(
    [
        ("speech", "?"),
        ("music", "?"),
        # For how many more frames `speech` may not change.
        ("hold", "i8"),
        # For how many more frames a start would be speech resuming.
        ("resuming", "i8"),
        # The power of this stretch's loudest frame, and the frames since one came near it.
        ("peak", "f4"),
        ("faint_frames", "i8"),
    ]
)
_State: Any = numba.from_dtype(_STATE)


class SpectrumClassifier:
    """Labels frames from a stream of spectra, for a caller that already has those."""

    def __init__(self, channels: int) -> None:
        self._features, self._network = FeatureExtractor(channels), Network()
        self._states = np.zeros(channels, _STATE)
        # The power of each frame that has no label yet.
        self._power = np.zeros((channels, 0), np.float32)
        self._frames = -(LAGS - 1) * FRAMES_PER_STEP

    def feed(self, spectra: Floats) -> Labels:
        """The labels that became final, shaped (frames, channels)."""
        odds = self._network.feed(self._features.feed(spectra))
        # The network's first descriptions are of the time before the stream began.
        early = max(0, -self._frames) // FRAMES_PER_STEP
        self._frames += odds.shape[1] * FRAMES_PER_STEP
        odds = odds[:, early:]
        labels = np.empty((odds.shape[1] * FRAMES_PER_STEP, len(odds)), np.uint8)
        power = np.hstack([self._power, spectra[:, :, FRAME_POWER:].reshape(len(odds), -1)])
        power[~np.isfinite(power)] = 0
        _decide(odds, power, self._states, labels)
        self._power = power[:, len(labels) :].copy()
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


@kernel("f4(f4[::1])")
def _highest(values: Floats) -> np.float32:
    best: np.float32 = values[0]
    for i in range(len(values)):
        best = max(best, values[i])
    return best


@kernel("b1(f4[::1], f4[::1], f4, b1)")
def _starts(odds: Floats, power: Floats, loudest: np.float32, resuming: bool) -> bool:
    """Whether speech starts at the first of these frames."""
    needed = _RESUME_LOG_ODDS if resuming else _SURE_LOG_ODDS
    if odds[0] <= _START_LOG_ODDS or _highest(odds) <= needed:
        return False
    return bool(_highest(power[:_LEAD_FRAMES]) > _STRONG_POWER_RATIO * loudest)


@kernel("b1(f4[::1], i8)")
def _ends(odds: Floats, faint_frames: int) -> bool:
    """Whether speech ends at the first of these frames. Level only brings an end forward."""
    for frame in range(_SHORTEST_GAP_FRAMES if faint_frames > _TAIL_FRAMES else 1):
        if odds[frame] < _END_LOG_ODDS:
            return bool(_highest(odds[: _SHORTEST_GAP_FRAMES + _RISE_FRAMES]) < _RESUME_LOG_ODDS)
    return False


@kernel((_State, numba.float32[::1], numba.float32[::1], numba.uint8[:]))
def _decide_step(state: Any, odds: Floats, power: Floats, labels: Labels) -> None:
    """The network says what is speech, but blurs its edges over breaths. Level sharpens them."""
    loudest = _highest(power)
    state.peak = max(state.peak * _PEAK_KEPT_PER_STEP, loudest)
    for i in range(FRAMES_PER_STEP):
        strong = power[i] > _STRONG_POWER_RATIO * state.peak
        state.faint_frames = 0 if strong else state.faint_frames + 1
        state.resuming = _RESUME_FRAMES if state.speech else state.resuming - 1
        if state.hold:
            state.hold -= 1
        elif state.speech:
            if _ends(odds[i:], state.faint_frames):
                state.speech, state.hold = False, _SHORTEST_GAP_FRAMES - 1
        elif _starts(odds[i:], power[i:], loudest, state.resuming > 0):
            state.speech, state.hold = True, _SHORTEST_SPEECH_FRAMES - 1
            # A soft remark is judged by its own peak.
            state.peak, state.faint_frames = loudest, 0
        labels[i] = SPEECH if state.speech else MUSIC if state.music else NEITHER


@kernel((numba.float32[:, :, :, :], numba.float32[:, ::1], _State[::1], numba.uint8[:, ::1]))
def _decide(odds: Floats, power: Floats, states: Any, labels: Labels) -> None:
    """Label the oldest step of each description, in the light of the newer ones."""
    ahead = np.empty(_KNOWN, np.float32)
    for channel in range(len(odds)):
        for step in range(odds.shape[1]):
            music = odds[channel, step, 0, FRAMES_PER_STEP]
            if abs(music) > _MUSIC_LOG_ODDS:
                states[channel].music = music > 0
            for i in range(_KNOWN):
                ahead[i] = odds[channel, step, i // FRAMES_PER_STEP, i % FRAMES_PER_STEP]
            first = step * FRAMES_PER_STEP
            known = power[channel, first : first + _KNOWN]
            _decide_step(states[channel], ahead, known, labels[first:, channel])
