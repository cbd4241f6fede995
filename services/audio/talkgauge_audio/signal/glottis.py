"""What each frame's waveform says about the vocal folds, whether or not it has a pitch.

Undoing the vocal tract by linear prediction leaves a residual with a spike for each glottal
pulse. In creak the spikes are sharp and far apart, and the lowest harmonics are weak.
"""

import numpy as np

from talkgauge_audio.signal.frames import HOP, RATE, Doubles, Floats, Ints, quantile
from talkgauge_common.kernel import kernel

GAP = 3
"""The row of `cues` that holds the log of the longest gap between pulses, in samples."""

_SIZE, _ORDER = 256, 10
_TAPER = np.hanning(_SIZE + 2)[1:-1].astype(np.float32)
_HARMONICS = np.array([0.5, 1.0, 1.5, 2.0])
_CELL = 8
_OWN_ROWS = 8
_SILENT = 1e-7


def cues(samples: Floats, frames: Ints, usual_hertz: float) -> Floats:
    """A row for each cue and a column for each frame, all as logarithms of ratios but the first.

    The rows: level, the residual's kurtosis, its crest, the gap, its lopsidedness, prediction
    gain, two measures of tilt, and the share of energy near each of four multiples of the pitch.
    """
    # Three periods resolve the harmonics, and are broad enough to follow intonation.
    offsets = (np.arange(_SIZE) - _SIZE / 2) * max(usual_hertz / RATE, 3 / _SIZE)
    window = np.cos(np.pi * np.clip(offsets / 3, -0.5, 0.5)) ** 2
    phase = 2 * np.pi * np.outer(_HARMONICS, np.arange(_SIZE)) * usual_hertz / RATE
    bank = np.array([np.cos(phase), np.sin(phase)] * window / window.sum(), np.float32)
    out = np.ones((_OWN_ROWS + len(_HARMONICS), len(frames)), np.float32)
    if len(samples) >= _SIZE + _ORDER:
        starts = np.clip(frames * HOP + (HOP - _SIZE) // 2, _ORDER, len(samples) - _SIZE)
        work = np.zeros((3, _SIZE + _ORDER + 1), np.float32)
        _measure(samples, starts, bank, work, np.zeros((3, _ORDER + 1)), out)
    # What rounding leaves in digital silence has a shape too, but one that changes with gain.
    out[1:, out[0] < _SILENT * quantile(out[0], 0.9)] = 1
    logs: Floats = np.log(np.maximum(out, 1e-20, out=out), out=out)
    return logs


@kernel("f8(f8[::1], f8[::1], f8[::1])")
def _predictor(r: Doubles, a: Doubles, previous: Doubles) -> float:
    """Levinson's recursion. It fills `a`, and returns the share of energy left unpredicted."""
    error = r[0] * 1.0001
    a[0] = 1
    for m in range(1, _ORDER + 1):
        total = 0.0
        for j in range(m):
            total += a[j] * r[m - j]
            previous[j] = a[j]
        a[m] = -total / error
        for j in range(1, m):
            a[j] += a[m] * previous[m - j]
        error = max(error * (1 - a[m] * a[m]), 1e-6 * r[0])
    return float(error / r[0])


@kernel("void(f4[::1], f4[::1], f4[:, ::1], i8)")
def _spikes(residual: Floats, cells: Floats, out: Floats, column: int) -> None:
    second = third = fourth = np.float32(1e-12)
    for i in range(_SIZE):
        square = residual[i] * residual[i]
        second += square
        third += square * residual[i]
        fourth += square * square
    top = np.float32(0)
    for cell in range(_SIZE // _CELL):
        energy = np.float32(0)
        for i in range(cell * _CELL, cell * _CELL + _CELL):
            energy += residual[np.uint64(i)] * residual[np.uint64(i)]
        cells[cell], top = energy, max(top, energy)
    gap = longest = 0
    for cell in range(_SIZE // _CELL):
        gap = 0 if cells[cell] > 0.3 * top else gap + 1
        longest = max(longest, gap)
    out[1, column] = fourth * _SIZE / (second * second)
    out[2, column] = top / second + 0.01
    out[GAP, column] = (longest + 1) * _CELL
    out[4, column] = 0.3 + abs(third) * np.sqrt(_SIZE / second) / second


@kernel("void(f4[::1], i8[::1], f4[:, :, ::1], f4[:, ::1], f8[:, ::1], f4[:, ::1])")
def _measure(
    samples: Floats, starts: Ints, bank: Floats, work: Floats, lpc: Doubles, out: Floats
) -> None:
    tapered, residual, cells = work[0], work[1], work[2]
    r, a, previous = lpc[0], lpc[1], lpc[2]
    for column in range(len(starts)):
        x = samples[starts[column] - _ORDER :]
        mean = np.float32(0)
        for i in range(_SIZE):
            mean += x[i + _ORDER]
        mean /= np.float32(_SIZE)
        for i in range(_SIZE):
            tapered[i] = (x[i + _ORDER] - mean) * _TAPER[i]
        for lag in range(_ORDER + 1):
            total, later = np.float32(0), tapered[lag:]
            for i in range(_SIZE):
                total += tapered[i] * later[i]
            r[lag] = total
        out[0, column] = r[0]
        if r[0] < 1e-16:
            continue
        left = _predictor(r, a, previous)
        # Scaling to unit energy keeps the fourth powers of a quiet file within float32.
        scale = 1 / np.sqrt(left * r[0])
        for i in range(_SIZE):
            residual[i] = 0
        for lag in range(_ORDER + 1):
            weight, earlier = np.float32(a[lag] * scale), x[_ORDER - lag :]
            for i in range(_SIZE):
                residual[i] += weight * (earlier[i] - mean)
        _spikes(residual, cells, out, column)
        out[5, column] = left
        out[6, column] = 1.001 - r[1] / r[0]
        out[7, column] = 1.01 - r[4] / r[0]
        for k in range(bank.shape[1]):
            real = imaginary = np.float32(0)
            for i in range(_SIZE):
                real += (x[i + _ORDER] - mean) * bank[0, k, i]
                imaginary += (x[i + _ORDER] - mean) * bank[1, k, i]
            out[_OWN_ROWS + k, column] = (real * real + imaginary * imaginary) / r[0] + 1e-6
