"""Integrated loudness, by ITU-R BS.1770."""

import math

import numpy as np

from talkgauge_audio.signal.frames import Doubles, Floats, Mask, decibels
from talkgauge_common.kernel import kernel

_BLOCK, _STEP = 40, 10
_OFFSET_DB = -0.691


class KWeighting:
    """The standard's two filters, a 4 dB shelf and a high-pass, designed for any rate."""

    def __init__(self, rate: int) -> None:
        self._sections = np.array([_shelf(rate), _high_pass(rate)])
        self._state = np.zeros(4)

    def __call__(self, samples: Floats) -> Floats:
        out = np.empty_like(samples)
        _filter(samples, self._sections, self._state, out)
        return out


def integrated(weighted_power: Floats, allowed: Mask) -> float | None:
    """LUFS over the 400 ms blocks that lie in allowed frames, or None if none passes the gate."""
    if len(weighted_power) < _BLOCK:
        return None
    windows = np.lib.stride_tricks.sliding_window_view
    blocks = windows(weighted_power, _BLOCK)[::_STEP].mean(axis=1, dtype=np.float64)
    blocks = blocks[windows(allowed, _BLOCK)[::_STEP].all(axis=1)]
    blocks = blocks[decibels(blocks) + _OFFSET_DB > -70]
    if not len(blocks):
        return None
    return 10 * math.log10(blocks[blocks > blocks.mean() / 10].mean()) + _OFFSET_DB


def _shelf(rate: int) -> list[float]:
    gain, angle = 10 ** (4 / 40), 2 * math.pi * min(1500 / rate, 0.45)
    cos, slope = math.cos(angle), math.sqrt(2 * gain) * math.sin(angle)
    up, down = gain + 1, gain - 1
    zeros = [up + down * cos + slope, -2 * (down + up * cos), up + down * cos - slope]
    poles = [2 * (down - up * cos), up - down * cos - slope]
    return [c / (up - down * cos + slope) for c in [gain * z for z in zeros] + poles]


def _high_pass(rate: int) -> list[float]:
    angle = 2 * math.pi * 38 / rate
    cos, sin = math.cos(angle), math.sin(angle)
    return [c / (1 + sin) for c in ((1 + cos) / 2, -1 - cos, (1 + cos) / 2, -2 * cos, 1 - sin)]


@kernel("void(f4[::1], f8[:, ::1], f8[::1], f4[::1])")
def _filter(samples: Floats, sections: Doubles, state: Doubles, out: Floats) -> None:
    a, b = sections[0], sections[1]
    s0, s1, s2, s3 = state[0], state[1], state[2], state[3]
    for i in range(len(samples)):
        # The tiny offset keeps silence from decaying into denormals, which are very slow.
        x = samples[i] + 1e-15
        y = a[0] * x + s0
        s0, s1 = a[1] * x - a[3] * y + s1, a[2] * x - a[4] * y
        z = b[0] * y + s2
        s2, s3 = b[1] * y - b[3] * z + s3, b[2] * y - b[4] * z
        out[i] = z if abs(z) > 1e-12 else 0.0
    state[0], state[1], state[2], state[3] = s0, s1, s2, s3
