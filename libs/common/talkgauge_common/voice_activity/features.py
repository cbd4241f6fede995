"""The network's inputs: each channel's spectra, and how they compare with the other channel's.

Every input is a difference of levels, so the gain of a recording changes nothing. Levels are in
bels (10 dB), which keeps inputs near 1. A change here needs scripts/voice_activity to be run again.
"""

from typing import Any

import numba
import numpy as np

from talkgauge_common.kernel import kernel
from talkgauge_common.voice_activity.spectra import (
    BANDS,
    COLUMNS,
    FRAME_POWER,
    FRAMES_PER_SPECTRUM,
    TOTAL,
    Floats,
)

SPECTRA_PER_STEP = 2
FRAMES_PER_STEP = SPECTRA_PER_STEP * FRAMES_PER_SPECTRUM
"""The network takes one step for every 40 ms."""

_SILENT_POWER, _SILENT_BELS = 1e-30, np.float32(-29.5)
"""Digital silence is given this power, and a level under this is taken for it."""
_RANGE_BELS = np.float32(8)
"""Sound further than this under the channel's peak counts as digital silence."""
_GREATEST_DIFFERENCE_BELS = np.float32(4)
"""Larger differences say nothing more, and digital silence would make them arbitrary."""
_PEAK_FALL_BELS, _RECENT_PEAK_FALL_BELS = np.float32(0.0002), np.float32(0.01)
"""For each spectrum: 0.1 dB a second outlasts a long hold, and 5 dB a second follows a phrase."""
_FLOOR_RISE, _FLOOR_FALL = np.float32(0.01), np.float32(0.3)
"""The share of the way that the noise floor moves in a step, so that it follows the lulls."""
_DELAYS = 80
"""Echo is sought up to 1.6 s late, which covers a satellite hop and its jitter buffers."""
_HISTORY = _DELAYS + SPECTRA_PER_STEP + 2
_ECHO_LEARNING_RATE = np.float32(0.005)
"""The estimate of an echo remembers about 4 s of the other party's speech."""
_GAIN_LEARNING_FACTOR = np.float32(8)
"""Its gain is learnt this much faster, but only from the few spectra that match well."""
_LOUD_BELS = np.float32(2.5)
"""Only sound this near its channel's peak is loud enough to show up as an echo."""
_FIRST_MATCHED_BAND, _MATCHED_BANDS = 8, 32
"""Channels are matched from 300 to 3,000 Hz, which every line carries."""

_FLOOR_BANDS, _LEAK_BANDS = BANDS // 2, 8
_OWN_INPUTS = SPECTRA_PER_STEP * BANDS + _FLOOR_BANDS + FRAMES_PER_STEP + 4
_LEAK_INPUTS = _LEAK_BANDS + 8
INPUTS = _OWN_INPUTS + 2 * _LEAK_INPUTS + 2

_STATE = np.dtype(
    [
        ("peak", "f4"),
        ("recent_peak", "f4"),
        ("level", "f4"),
        ("floor", "f4", _FLOOR_BANDS),
        ("newest_change", "f4", _MATCHED_BANDS),
        # A ring buffer of the latest spectra.
        ("spectra", "f4", (_HISTORY, COLUMNS)),
        # How each had changed, its level, and whether it was loud. These ring buffers run backwards
        # and hold everything twice, so that all the delays lie side by side and are vectorised.
        ("change", "f4", (_MATCHED_BANDS, 2 * _HISTORY)),
        ("total", "f4", 2 * _HISTORY),
        ("loud", "f4", 2 * _HISTORY),
        # How well this step's spectra match the other channel's, at each delay.
        ("cosines", "f4", (SPECTRA_PER_STEP, _DELAYS)),
        # For each delay, running means of: the match with the other channel, the weight of the
        # evidence, the gain from that channel to this one, and the weight of that.
        ("match", "f4", _DELAYS),
        ("evidence", "f4", _DELAYS),
        ("gain", "f4", _DELAYS),
        ("gain_evidence", "f4", _DELAYS),
    ]
)
_State: Any = numba.from_dtype(_STATE)
_ROW = numba.float32[::1]


class FeatureExtractor:
    """Turns a stream of spectra into inputs shaped (channels, steps, INPUTS)."""

    def __init__(self, channels: int) -> None:
        if channels not in (1, 2):
            raise ValueError(f"voice activity takes one or two channels, not {channels}")
        self._states = np.zeros(channels, _STATE)
        for name in "peak", "recent_peak", "level", "spectra":
            self._states[name] = np.log10(_SILENT_POWER)
        self._pending = np.zeros((channels, 0, COLUMNS), np.float32)
        self._steps = 0

    def feed(self, spectra: Floats) -> Floats:
        joined = np.concatenate([self._pending, spectra], axis=1)
        steps = joined.shape[1] // SPECTRA_PER_STEP
        self._pending = joined[:, steps * SPECTRA_PER_STEP :].copy()
        # One sample that is not finite must not spoil all that follows.
        joined[~np.isfinite(joined)] = 0
        levels = np.log(np.maximum(joined, np.float32(_SILENT_POWER), out=joined), out=joined)
        levels *= np.float32(1 / np.log(10))
        inputs = np.zeros((len(joined), steps, INPUTS), np.float32)
        _extract(levels, self._steps, self._states, inputs)
        self._steps += steps
        return inputs


@kernel("f4(f4)")
def _limited(difference: np.float32) -> np.float32:
    return min(max(difference, -_GREATEST_DIFFERENCE_BELS), _GREATEST_DIFFERENCE_BELS)


@kernel((_State, _ROW, numba.int64))
def _remember(own: Any, levels: Floats, now: int) -> None:
    """Store a spectrum, with its change over 40 ms as a unit vector that an echo will repeat."""
    own.peak = max(own.peak - _PEAK_FALL_BELS, levels[TOTAL])
    own.recent_peak = max(own.recent_peak - _RECENT_PEAK_FALL_BELS, levels[TOTAL])
    spectrum, earlier = own.spectra[now % _HISTORY], own.spectra[(now - 2) % _HISTORY]
    silence = own.peak - _RANGE_BELS
    for i in range(COLUMNS):
        spectrum[i] = max(levels[i], silence)
    change, squares = own.newest_change, np.float32(0.1)
    least = max(spectrum[TOTAL], earlier[TOTAL]) - _GREATEST_DIFFERENCE_BELS
    for i in range(_MATCHED_BANDS):
        band = _FIRST_MATCHED_BAND + i
        change[i] = max(spectrum[band], least) - max(earlier[band], least)
        squares += change[i] * change[i]
    scale = np.float32(1) / np.sqrt(squares)
    for i in range(_MATCHED_BANDS):
        change[i] *= scale
    for place in range(-now % _HISTORY, 2 * _HISTORY, _HISTORY):
        for i in range(_MATCHED_BANDS):
            own.change[i, place] = change[i]
        own.total[place] = spectrum[TOTAL]
        own.loud[place] = levels[TOTAL] > max(own.peak - _LOUD_BELS, _SILENT_BELS)


@kernel((_State, _State, numba.int64))
def _track_echo(own: Any, other: Any, now: int) -> None:
    """Match the newest spectrum with each of the other channel's, and update the running means."""
    newest = np.uint64(-now % _HISTORY)
    cosines = own.cosines[now % SPECTRA_PER_STEP]
    for delay in range(_DELAYS):
        cosines[delay] = 0
    for block in range(_MATCHED_BANDS // 4):
        i, mine, theirs = 4 * block, own.newest_change, other.change
        a, b, c, d = mine[i], mine[i + 1], mine[i + 2], mine[i + 3]
        for delay in range(_DELAYS):
            j = newest + np.uint64(delay)
            pair = a * theirs[i, j] + b * theirs[i + 1, j]
            cosines[delay] += pair + c * theirs[i + 2, j] + d * theirs[i + 3, j]
    level, one = own.total[newest], np.float32(1)
    for delay in range(_DELAYS):
        there, cosine = newest + np.uint64(delay), cosines[delay]
        rate = _ECHO_LEARNING_RATE * other.loud[there]
        own.match[delay] += rate * (cosine - own.match[delay])
        own.evidence[delay] += rate * (one - own.evidence[delay])
        # The better the match, the less of this channel's own sound is in the gain.
        square = max(cosine, np.float32(0)) * cosine
        rate *= _GAIN_LEARNING_FACTOR * square * square
        own.gain[delay] += rate * (_limited(level - other.total[there]) - own.gain[delay])
        own.gain_evidence[delay] += rate * (one - own.gain_evidence[delay])


@kernel((_State, numba.int64, _ROW))
def _describe_own(own: Any, now: int, out: Floats) -> None:
    first, second = own.spectra[(now - 1) % _HISTORY], own.spectra[now % _HISTORY]
    level = max(first[TOTAL], second[TOTAL])
    for i in range(BANDS):
        out[i], out[BANDS + i] = first[i] - level, second[i] - level
    out = out[2 * BANDS :]
    for i in range(_FLOOR_BANDS):
        band = max(first[2 * i], first[2 * i + 1], second[2 * i], second[2 * i + 1])
        floor = max(own.floor[i], own.peak - _RANGE_BELS) if now > 1 else band
        own.floor[i] = floor + (band - floor) * (_FLOOR_RISE if band > floor else _FLOOR_FALL)
        out[i] = _limited(band - floor)
    out = out[_FLOOR_BANDS:]
    for i in range(FRAMES_PER_SPECTRUM):
        out[i] = _limited(first[FRAME_POWER + i] - level)
        out[FRAMES_PER_SPECTRUM + i] = _limited(second[FRAME_POWER + i] - level)
    out = out[FRAMES_PER_STEP:]
    out[0], out[1] = own.peak - level, own.recent_peak - level
    out[2], out[3] = _limited(level - own.level), _limited(second[TOTAL] - first[TOTAL])
    own.level = level


@kernel((_State, _State, numba.int64, numba.int64, _ROW))
def _describe_leak(own: Any, other: Any, now: int, delay: int, out: Floats) -> None:
    """How this channel compares with the other, as that was `delay` spectra earlier."""
    gain = own.gain[delay] / (own.gain_evidence[delay] + np.float32(1e-3))
    for k in range(SPECTRA_PER_STEP):
        here, there = (now - k) % _HISTORY, (now - k - delay) % _HISTORY
        mine, theirs = own.spectra[here], other.spectra[there]
        for i in range(_LEAK_BANDS):
            # Five bands at a time, from 80 to 3,200 Hz.
            a = b = np.float32(-99)
            for j in range(5):
                a, b = max(a, mine[5 * i + j + 1]), max(b, theirs[5 * i + j + 1])
            out[i] += _limited(a - b) / np.float32(SPECTRA_PER_STEP)
        out[_LEAK_BANDS + k] = _limited(mine[TOTAL] - theirs[TOTAL] - gain)
        out[_LEAK_BANDS + 2 + k] = own.cosines[(now - k) % SPECTRA_PER_STEP, delay]
    out = out[_LEAK_BANDS + 4 :]
    out[0] = gain
    out[1] = own.match[delay] / (own.evidence[delay] + _ECHO_LEARNING_RATE)
    out[2] = np.sqrt(own.evidence[delay])
    out[3] = _limited(other.peak - other.spectra[(now - delay) % _HISTORY, TOTAL])


@kernel((numba.float32[:, :, ::1], numba.int64, _State[::1], numba.float32[:, :, ::1]))
def _extract(levels: Floats, first_step: int, states: Any, out: Floats) -> None:
    now = first_step * SPECTRA_PER_STEP - 1
    for step in range(out.shape[1]):
        for row in range(step * SPECTRA_PER_STEP, (step + 1) * SPECTRA_PER_STEP):
            now += 1
            for channel in range(len(states)):
                _remember(states[channel], levels[channel, row], now)
            if len(states) == 2:
                _track_echo(states[0], states[1], now)
                _track_echo(states[1], states[0], now)
        for channel in range(len(states)):
            own, inputs = states[channel], out[channel, step]
            _describe_own(own, now, inputs)
            # A channel that has had no sound yet is the same as none.
            if len(states) == 2 and states[1 - channel].peak > _SILENT_BELS:
                other, echo = states[1 - channel], own.match.argmax()
                # Cross-talk in a room has no delay, and can come together with an echo.
                _describe_leak(own, other, now, 0, inputs[_OWN_INPUTS:])
                _describe_leak(own, other, now, echo, inputs[_OWN_INPUTS + _LEAK_INPUTS :])
                inputs[-2], inputs[-1] = min(echo, 3), _limited(own.peak - other.peak)
