"""Harmonicity and glottal pulses, by cross-correlation near a period that is already known."""

import numpy as np

from talkgauge_audio.signal.frames import HOP, RATE, Doubles, Floats, Runs, runs
from talkgauge_common.kernel import kernel

NO_HARMONICS_DB = -10.0
_LAGS = 12


def harmonicity(samples: Floats, hertz: Floats, floor: float = 60, periods: float = 1) -> Floats:
    """Each frame's harmonics-to-noise ratio in dB, in a window of `periods` periods of `floor`.

    `hertz` is each frame's rough pitch. Below the floor, the answer is NO_HARMONICS_DB.
    """
    best = np.zeros(len(hertz), np.float32)
    window = max(8, round(periods * RATE / floor))
    _correlate_frames(samples, hertz, floor, window, np.zeros(_LAGS), best)
    best = np.clip(best, 1 / (1 + 10 ** (-NO_HARMONICS_DB / 10)), 0.9999)
    ratio: Floats = 10 * np.log10(best / (1 - best))
    return ratio


def pulses(samples: Floats, pitch: Floats) -> Doubles:
    """The time of each glottal pulse of the voiced frames, in samples."""
    # A period is at least 0.8 of what the pitch says, and each stretch has one pulse to start it.
    voiced = runs(pitch > 0)
    times = np.zeros(int(pitch.sum(dtype=np.float64) * HOP / RATE * 2) + 4 * len(voiced))
    count = _follow_pulses(samples, pitch, voiced, np.zeros(RATE // 20), times)
    return times[:count]


def jitter(times: Doubles, pitch: Floats) -> Floats:
    """Each frame's mean change from one period to the next, as a share of it. NaN if unknown."""
    periods = np.diff(times)
    frames = (times[1:-1] // HOP).astype(np.int64)
    longer = np.maximum(periods[1:], periods[:-1])
    # The step from one voiced stretch to the next is not a period.
    real = longer * pitch[frames] < 1.5 * RATE
    change = np.abs(np.diff(periods)) / longer
    sums, counts = (
        np.convolve(np.bincount(frames[real], weights, len(pitch)), np.ones(5))[2:-2]
        for weights in (change[real], None)
    )
    with np.errstate(invalid="ignore"):
        return np.array(sums / counts, np.float32)


@kernel("void(f4[::1], i8, i8, i8, f8[::1])")
def _correlate(samples: Floats, start: int, size: int, lag: int, out: Doubles) -> None:
    """The normalised correlation of one window with those from `lag` samples later on."""
    x, later = samples[start:], samples[start + lag :]
    sum_x = sum_y = squares_x = squares_y = np.float32(0)
    for i in range(size):
        sum_x += x[i]
        sum_y += later[i]
        squares_x += x[i] * x[i]
        squares_y += later[i] * later[i]
    own = squares_x - sum_x * sum_x / size
    for k in range(0, len(out), 4):
        a = b = c = d = np.float32(0)
        y = later[k:]
        for i in range(size):
            a += x[i] * y[i]
            b += x[i] * y[i + 1]
            c += x[i] * y[i + 2]
            d += x[i] * y[i + 3]
        out[k], out[k + 1], out[k + 2], out[k + 3] = a, b, c, d
    for k in range(len(out)):
        energy = own * (squares_y - sum_y * sum_y / size)
        out[k] = (out[k] - sum_x * sum_y / size) / np.sqrt(energy) if energy > 1e-30 else 0.0
        sum_y += later[k + size] - later[k]
        squares_y += later[k + size] * later[k + size] - later[k] * later[k]


@kernel("UniTuple(f8, 2)(f8[::1], i8)")
def _summit(r: Doubles, margin: int) -> tuple[float, float]:
    """Where the correlation peaks, between lags, and how high. The margin is at least 2."""
    k = margin
    for i in range(margin, len(r) - margin):
        if r[i] > r[k]:
            k = i
    slope, bend = (r[k + 1] - r[k - 1]) / 2, r[k + 1] - 2 * r[k] + r[k - 1]
    t = max(-0.6, min(0.6, -slope / bend)) if bend < -1e-9 else 0.0
    # A parabola alone reads high peaks too low, and 0.99 against 0.999 is 10 dB.
    third = (r[k + 2] - r[k - 2]) / 2 - 2 * slope
    fourth = r[k + 2] + r[k - 2] - 2 * r[k] - 4 * bend
    height = r[k] + t * slope + t * t * bend / 2 + t * (t * t - 1) * (third / 6 + t * fourth / 24)
    return k + t, height if height <= 1 else 1 / height


@kernel("void(f4[::1], f4[::1], f8, i8, f8[::1], f4[::1])")
def _correlate_frames(
    samples: Floats, hertz: Floats, floor: float, window: int, r: Doubles, out: Floats
) -> None:
    for frame in range(len(hertz)):
        if hertz[frame] >= floor:
            lag = max(2, int(RATE / hertz[frame]) - _LAGS // 2 + 1)
            # The window and the longest period after it are centred, whatever the pitch.
            start = frame * HOP + (HOP - window - int(RATE / floor)) // 2
            if start >= 0 and start + window + lag + _LAGS < len(samples):
                _correlate(samples, start, window, lag, r)
                out[frame] = _summit(r, 2)[1]


@kernel("i8(f4[::1], f4[::1], i8[:, ::1], f8[::1], f8[::1])")
def _follow_pulses(
    samples: Floats, pitch: Floats, voiced: Runs, work: Doubles, times: Doubles
) -> int:
    """From the peak of a stretch's first period, step to wherever the waveform best repeats."""
    count = 0
    for stretch in range(len(voiced)):
        first, end = voiced[stretch, 0] * HOP, voiced[stretch, 1] * HOP
        peak = first
        for i in range(first, min(end, first + int(RATE / pitch[first // HOP]))):
            if abs(samples[i]) > abs(samples[peak]):
                peak = i
        time = float(peak)
        while time < end and count < len(times):
            times[count] = time
            count += 1
            period = RATE / pitch[int(time) // HOP]
            size, lags = int(period), (int(0.3 * period) + 8) // 4 * 4
            start, lag = int(time) - size // 2, size + 1 - lags // 2
            if start < 0 or start + size + lag + lags >= len(samples):
                time += period
            else:
                _correlate(samples, start, size, lag, work[:lags])
                time += lag + _summit(work[:lags], 2)[0]
    return count
