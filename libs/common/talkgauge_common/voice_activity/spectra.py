"""Reduces audio at any sample rate to the power in a fixed set of frequency bands."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from talkgauge_common.kernel import kernel

Floats = NDArray[np.float32]

FRAMES_PER_SECOND = 100
FRAMES_PER_SPECTRUM = 2
NARROW_BANDS, BANDS = 44, 48
"""How many bands lie under 4 kHz, and how many there are. A telephone file leaves the rest at 0."""
TOTAL, FRAME_POWER, COLUMNS = BANDS, BANDS + 1, BANDS + 1 + FRAMES_PER_SPECTRUM
"""A spectrum is a row of its bands, the sum of the narrow ones, and each frame's variance."""

_WINDOW_SECONDS = 0.032
"""Long enough to separate the harmonics of a low voice."""
_BATCH = 256
"""So many spectra at a time stay in the CPU's cache."""


class SpectrumAnalyser:
    """Gives a spectrum for every 20 ms of a stream, shaped (channels, spectra, COLUMNS)."""

    def __init__(self, rate: int, channels: int) -> None:
        self._rate = rate
        self._window, self._fft_size, self._bins, self._weights = _filter_bank(rate)
        self._pending = np.zeros((channels, len(self._window)), np.float32)
        self._pending_start = -len(self._window)
        self._spectra = 0

    @property
    def frames(self) -> int:
        """How many frames have been fed. A partial one counts."""
        return -(-self._samples * FRAMES_PER_SECOND // self._rate)

    def feed(self, samples: Floats) -> Floats:
        """Take samples shaped (samples, channels), and give the spectra that they complete."""
        channels, kept = self._pending.shape
        pending = np.empty((channels, kept + len(samples)), np.float32)
        pending[:, :kept], pending[:, kept:] = self._pending, samples.T
        last_centre = self._samples + len(samples) - (len(self._window) + 1) // 2
        ready = (last_centre * FRAMES_PER_SECOND // self._rate + 1) // FRAMES_PER_SPECTRUM
        spectra = np.empty((channels, max(0, ready - self._spectra), COLUMNS), np.float32)
        for first in range(0, spectra.shape[1], _BATCH):
            self._analyse(pending, spectra[:, first : first + _BATCH])
        done = self._spectra * FRAMES_PER_SPECTRUM * self._rate // FRAMES_PER_SECOND
        start = done - len(self._window)
        self._pending = pending[:, start - self._pending_start :].copy()
        self._pending_start = start
        return spectra

    def finish(self) -> Floats:
        """The remaining spectra, as if silence followed."""
        left = -(-self.frames // FRAMES_PER_SPECTRUM) - self._spectra
        return self.feed(np.zeros((len(self._window), len(self._pending)), np.float32))[:, :left]

    @property
    def _samples(self) -> int:
        return int(self._pending_start + self._pending.shape[1])

    def _analyse(self, pending: Floats, out: Floats) -> None:
        windowed = np.zeros((*out.shape[:2], self._fft_size), np.float32)
        _cut(pending, self._pending_start, self._spectra, self._rate, self._window, windowed, out)
        # Without `norm`, numpy transforms in double precision, which takes eight times as long.
        transformed: Any = np.fft.rfft(windowed, norm="forward")
        _sum_bands(transformed, self._bins, self._weights, out)
        self._spectra += out.shape[1]


@lru_cache(maxsize=16)
def _filter_bank(rate: int) -> tuple[Floats, int, NDArray[np.uint64], Floats]:
    """The window, the FFT's size, each band's range of bins, and its weight for every bin."""
    size = round(_WINDOW_SECONDS * rate)
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    fft_size = min(n for k in range(20) for n in (4 << k, 5 << k, 6 << k) if n >= size)
    hertz = np.fft.rfftfreq(fft_size, 1 / rate)
    mel_spaced = np.geomspace(700 + 50, 700 + 3900, NARROW_BANDS + 2) - 700
    corners = [mel_spaced[band : band + 3] for band in range(NARROW_BANDS)]
    corners += [centre + np.array([-800, 0, 800]) for centre in (4800, 5400, 6200, 7000)]
    weights = np.array([np.interp(hertz, triangle, [0, 1, 0]) for triangle in corners])
    weights *= 2 * fft_size / (window @ window)
    bins = hertz.searchsorted(np.array(corners)[:, ::2]).astype(np.uint64, order="C")
    return window.astype(np.float32), fft_size, bins, weights.astype(np.float32)


@kernel("f4(f4[::1])")
def _mean(samples: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(len(samples)):
        total += samples[i]
    return total / np.float32(len(samples))


@kernel("void(f4[:, ::1], i8, i8, i8, f4[::1], f4[:, :, ::1], f4[:, :, :])")
def _cut(
    samples: Floats, start: int, first: int, rate: int, window: Floats, pieces: Floats, out: Floats
) -> None:
    """Window each spectrum's samples and measure its frames, both without any constant offset."""
    for channel in range(len(out)):
        for row in range(out.shape[1]):
            frame = (first + row) * FRAMES_PER_SPECTRUM
            left = (frame + 1) * rate // FRAMES_PER_SECOND - start - len(window) // 2
            x, piece = samples[channel, left : left + len(window)], pieces[channel, row]
            offset = _mean(x)
            for i in range(len(window)):
                piece[i] = (x[i] - offset) * window[i]
            for k in range(FRAMES_PER_SPECTRUM):
                left = (frame + k) * rate // FRAMES_PER_SECOND - start
                x = samples[channel, left : left + rate // FRAMES_PER_SECOND]
                offset, squares = _mean(x), np.float32(0)
                for i in range(len(x)):
                    squares += (x[i] - offset) * (x[i] - offset)
                out[channel, row, FRAME_POWER + k] = squares / len(x)


@kernel("void(c8[:, :, ::1], u8[:, ::1], f4[:, ::1], f4[:, :, :])")
def _sum_bands(
    transformed: NDArray[np.complex64], bins: NDArray[np.uint64], weights: Floats, out: Floats
) -> None:
    for channel in range(len(out)):
        for row in range(out.shape[1]):
            total = np.float32(0)
            for band in range(BANDS):
                power, i = np.float32(0), bins[band, 0]
                while i < bins[band, 1]:
                    value = transformed[channel, row, i]
                    power += weights[band, i] * (value.real * value.real + value.imag * value.imag)
                    i += np.uint64(1)
                out[channel, row, band] = power
                if band < NARROW_BANDS:
                    total += power
            out[channel, row, TOTAL] = total
