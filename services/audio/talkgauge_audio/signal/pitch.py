"""Pitch by autocorrelation and a best path, after Boersma (1993).

"Accurate short-term analysis of the fundamental frequency and the harmonics-to-noise ratio of a
sampled sound", IFA Proceedings 17. We correlate at half of RATE, which is a quarter of the work.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from talkgauge_audio.signal.frames import HOP, RATE, Floats, Ints, Mask, quantile
from talkgauge_audio.signal.lazy import lazy
from talkgauge_common.kernel import kernel

FLOOR_HZ, CEILING_HZ = 60.0, 600.0

_LOW_RATE = RATE // 2
_KEPT = 6
"""Candidates for each frame."""
_SILENCE, _VOICING = 0.03, 0.45
"""Praat's defaults: a share of the greatest amplitude, and a periodicity from 0 to 1."""
_OCTAVE_COST, _JUMP_COST, _SWITCH_COST = 0.01, 0.35, 0.14
"""Praat's defaults, in periodicity: for each octave down, octave jumped and change of voicing."""
_WEAKEST_CANDIDATE = 0.2
"""A periodicity so far under _VOICING is never chosen."""
_CLEARLY_STRONGER, _ABOUT_AS_STRONG = 0.03, 0.05
"""Differences in periodicity. A steady voice repeats this evenly at multiples of its period."""
_SAME_NOTE = 0.12
"""As a share of the pitch: two semitones, which covers a glide over a few frames."""
_REACH = 6
"""Lags on each side that interpolation reads."""


def _sinc(offsets: NDArray[np.float64], reach: float) -> Floats:
    return np.array(np.sinc(offsets) * np.cos(np.pi * offsets / (2 * reach)) ** 2, np.float32)


_HALF_BAND = _sinc(np.arange(1, 12, 2) / 2, 6.5) / 2
_BETWEEN = _sinc(np.arange(-3, 4)[:, None] / 4 - np.arange(-_REACH, _REACH), _REACH + 1)


@dataclass
class Candidates:
    """Each frame's likeliest pitches. Frames that were not analysed have none."""

    hertz: Floats
    """Shaped (frames, candidates), with 0 for none."""
    strength: Floats
    """How periodic the frame is at each, from 0 to 1."""
    peak: Floats
    """Each frame's greatest amplitude."""

    @lazy
    def strongest(self) -> tuple[Floats, Floats]:
        """Each frame's strongest candidate, in Hz, and its strength, whatever its neighbours."""
        hertz, strength = np.zeros((2, len(self.peak)), np.float32)
        _strongest(self.hertz, self.strength, hertz, strength)
        return hertz, strength

    @lazy
    def highest(self) -> Floats:
        """Each frame's highest pitch that is about as strong as any, and so is no subharmonic."""
        hertz = np.zeros(len(self.peak), np.float32)
        _highest(self.hertz, self.strength, self.strongest[1], hertz)
        return hertz

    def strength_near(self, frames: Ints, hertz: Floats) -> Floats:
        """How periodic each of these frames is close to its given pitch."""
        near = np.abs(self.hertz[frames] - hertz[:, None]) < _SAME_NOTE * hertz[:, None]
        strength: Floats = (self.strength[frames] * near).max(axis=1, initial=0)
        return strength

    def best_path(self, ceiling: float | Floats = CEILING_HZ) -> tuple[Floats, Floats]:
        """Each frame's pitch in Hz and its strength, both 0 where it is unvoiced.

        The ceiling is one for all frames, or one for each.
        """
        count = len(self.peak)
        hertz, strength = np.zeros(count, np.float32), np.zeros(count, np.float32)
        if len(frames := np.flatnonzero(self.peak > 0)):
            peak = self.peak[frames]
            # One click must not make the whole voice count as quiet.
            loudest = min(float(peak.max()), 2 * quantile(peak, 0.98))
            quiet = np.maximum(0, 2 - peak * np.float32((1 + _VOICING) / (_SILENCE * loudest)))
            unvoiced = (quiet + _VOICING).astype(np.float32)
            options, heights = self.hertz[frames], self.strength[frames]
            limit = np.broadcast_to(np.float32(ceiling), count)[frames, None]
            octaves = np.log2(np.maximum(options, 1) / limit.max())
            scores = (heights + _OCTAVE_COST * octaves).astype(np.float32, copy=False)
            scores[(options == 0) | (options > limit)] = -1
            back = np.zeros((len(frames), _KEPT + 1), np.int8)
            chosen = np.zeros(len(frames), np.int64)
            work = np.zeros((2, _KEPT + 1), np.float32)
            _viterbi(frames, octaves, scores, unvoiced, work, back, chosen)
            rows = np.flatnonzero(chosen < _KEPT)
            hertz[frames[rows]] = options[rows, chosen[rows]]
            strength[frames[rows]] = heights[rows, chosen[rows]]
        return hertz, strength


def find_candidates(samples: Floats, wanted: Mask, floor: float = FLOOR_HZ) -> Candidates:
    """Analyse the wanted frames, with windows of three periods."""
    size = 8 * round(3 * _LOW_RATE / floor / 8)
    lags = 4 * math.ceil((_LOW_RATE / floor + _REACH + 2) / 4)
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    own = np.array([(window[lag:] * window[: size - lag]).sum() for lag in range(lags)])
    shape = (len(wanted), _KEPT)
    found = Candidates(*(np.zeros(s, np.float32) for s in (shape, shape, len(wanted))))
    taper, untaper = window.astype(np.float32), (own[0] / own).astype(np.float32)
    work = np.zeros((2, size + lags + 32), np.float32)
    # A piece at a time stays in the CPU's cache, and needs no second copy of a long call.
    for first in range(0, len(wanted), 2000):
        if len(frames := np.flatnonzero(wanted[first : first + 2000]) + first):
            starts = (frames * HOP + HOP // 2) // 2 - size // 2
            low, high = _split_bands(samples, int(starts[0]), int(starts[-1]) + size)
            _analyse(
                *(low, high, frames, starts - starts[0], taper, untaper, floor, work),
                *(found.hertz, found.strength, found.peak),
            )
    return found


def _split_bands(samples: Floats, start: int, end: int) -> Floats:
    """The halves of the spectrum below and above 2 kHz, each at half the rate."""
    margin = len(_HALF_BAND)
    first, phases = start - margin, np.zeros((2, end - start + 2 * margin), np.float32)
    piece = samples[2 * max(first, 0) : 2 * (end + margin)]
    pairs = piece[: len(piece) // 2 * 2].reshape(-1, 2)
    phases[:, max(-first, 0) :][:, : len(pairs)] = pairs.T
    bands = np.empty((2, end - start), np.float32)
    _half_band(phases[0, margin:], phases[1], bands[0], bands[1])
    return bands


@kernel("void(f4[::1], f4[::1], f4[::1], f4[::1])")
def _half_band(even: Floats, odd: Floats, low: Floats, high: Floats) -> None:
    for i in range(len(low)):
        side = np.float32(0)
        for k in range(6):
            side += _HALF_BAND[k] * (odd[np.uint64(i + 6 + k)] + odd[np.uint64(i + 5 - k)])
        low[i] = np.float32(0.5) * even[i] + side
        high[i] = np.float32(0.5) * even[i] - side


@kernel("void(f4[::1], i8, f4[::1])")
def _autocorrelate(x: Floats, size: int, out: Floats) -> None:
    """Four lags a pass, so that each sample is loaded once for all four. `x` ends in zeros."""
    for lag in range(0, len(out), 4):
        y = x[lag:]
        a = b = c = d = np.float32(0)
        for i in range((size - lag + 31) // 32 * 32):
            a += x[i] * y[i]
            b += x[i] * y[i + 1]
            c += x[i] * y[i + 2]
            d += x[i] * y[i + 3]
        out[lag], out[lag + 1], out[lag + 2], out[lag + 3] = a, b, c, d


@kernel("f4(f4[::1], i8, i8)")
def _between(r: Floats, lag: int, quarters: int) -> float:
    total = np.float32(0)
    for k in range(2 * _REACH):
        total += _BETWEEN[np.uint64(quarters + 3), k] * r[np.uint64(lag - _REACH + k)]
    return float(total)


@kernel("void(f4[::1], f8, f4, f4[::1], f4[::1])")
def _pick_peaks(r: Floats, floor: float, scale: float, hertz: Floats, strength: Floats) -> None:
    kept = 0
    for lag in range(_REACH, len(r) - _REACH):
        if r[lag] < _WEAKEST_CANDIDATE or r[lag] <= r[lag - 1] or r[lag] < r[lag + 1]:
            continue
        shift = 0.5 * (r[lag + 1] - r[lag - 1]) / (2 * r[lag] - r[lag - 1] - r[lag + 1])
        near = max(-2, min(2, int(4 * shift + 2.5) - 2))
        a, b, c = _between(r, lag, near - 1), _between(r, lag, near), _between(r, lag, near + 1)
        shift = max(-1.0, min(1.0, 0.5 * (c - a) / max(2 * b - a - c, 1e-9)))
        height = b + 0.25 * (c - a) * shift
        pitch = _LOW_RATE / (lag + (near + shift) / 4)
        if pitch < floor:
            continue
        height = scale * (height if height <= 1 else 1 / height)
        slot = kept
        if kept < _KEPT:
            kept += 1
        else:
            slot = 0
            for k in range(1, _KEPT):
                if strength[k] <= strength[slot]:
                    slot = k
            if height < strength[slot] + _CLEARLY_STRONGER:
                continue
        hertz[slot], strength[slot] = pitch, height


@kernel(
    "void(f4[::1], f4[::1], i8[::1], i8[::1], f4[::1], f4[::1], f8, f4[:, ::1],"
    " f4[:, ::1], f4[:, ::1], f4[::1])"
)
def _analyse(
    low: Floats,
    high: Floats,
    frames: Ints,
    starts: Ints,
    taper: Floats,
    untaper: Floats,
    floor: float,
    work: Floats,
    hertz: Floats,
    strength: Floats,
    peak: Floats,
) -> None:
    size, x, r = len(taper), work[0], work[1, : len(untaper)]
    for index in range(len(frames)):
        frame, start = frames[index], starts[index]
        lows, highs = low[start:], high[start:]
        mean = above = top = np.float32(0)
        for i in range(size):
            mean += lows[i]
            above += (highs[i] * taper[i]) * (highs[i] * taper[i])
        mean /= np.float32(size)
        for i in range(size):
            x[i] = (lows[i] - mean) * taper[i]
        middle, treble = x[size // 3 :], high[start + size // 3 :]
        for i in range(size // 3):
            top = max(top, abs(middle[i] + treble[i]))
        _autocorrelate(x, size, r)
        energy = r[0]
        if energy > 1e-20:
            for lag in range(len(r)):
                r[lag] *= untaper[lag] / energy
            peak[frame] = top
            # Hiss above 2 kHz makes a frame less periodic, though we do not correlate it.
            scale = energy / (energy + 0.5 * above)
            _pick_peaks(r, floor, scale, hertz[frame], strength[frame])


@kernel("void(i8[::1], f4[:, ::1], f4[:, ::1], f4[::1], f4[:, ::1], i1[:, ::1], i8[::1])")
def _viterbi(
    frames: Ints,
    octaves: Floats,
    scores: Floats,
    unvoiced: Floats,
    work: Floats,
    back: NDArray[np.int8],
    chosen: Ints,
) -> None:
    """The last state is "unvoiced", as are the frames that were left out."""
    jump, switch = np.float32(_JUMP_COST), np.float32(_SWITCH_COST)
    for t in range(len(frames)):
        old, new = work[t % 2], work[1 - t % 2]
        best, source = old[_KEPT], _KEPT
        for k in range(_KEPT if t else 0):
            if old[k] - switch > best:
                best, source = old[k] - switch, k
        base, rest = best, source
        new[_KEPT], back[t, _KEPT] = unvoiced[t], rest
        adjacent = t > 0 and frames[t] == frames[t - 1] + 1
        for j in range(_KEPT):
            best, source = base - switch, rest
            if scores[t, j] < 0:
                new[j] = -1e9
                continue
            for k in range(_KEPT if adjacent else 0):
                value = old[k] - jump * abs(octaves[t, j] - octaves[t - 1, k])
                if value > best:
                    best, source = value, k
            new[j], back[t, j] = best - base + scores[t, j], source
    last, state = work[len(frames) % 2], _KEPT
    for k in range(_KEPT):
        if last[k] > last[state]:
            state = k
    for t in range(len(frames) - 1, -1, -1):
        chosen[t] = state
        state = back[t, state]


@kernel("void(f4[:, ::1], f4[:, ::1], f4[::1], f4[::1])")
def _strongest(options: Floats, heights: Floats, hertz: Floats, strength: Floats) -> None:
    for frame in range(len(options)):
        for k in range(_KEPT):
            if heights[frame, k] > strength[frame]:
                hertz[frame], strength[frame] = options[frame, k], heights[frame, k]


@kernel("void(f4[:, ::1], f4[:, ::1], f4[::1], f4[::1])")
def _highest(options: Floats, heights: Floats, best: Floats, hertz: Floats) -> None:
    for frame in range(len(options)):
        for k in range(_KEPT if best[frame] > 0 else 0):
            if heights[frame, k] > best[frame] - _ABOUT_AS_STRONG:
                hertz[frame] = max(hertz[frame], options[frame, k])
