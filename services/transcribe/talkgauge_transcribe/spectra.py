"""Mel spectra of 16 kHz audio, a frame every 10 ms."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]

RATE = 16_000
FPS = 100
HOP = RATE // FPS
_FRAME = 400
_HANN = np.hanning(_FRAME + 1)[:-1].astype(np.float32)


def mel_power(samples: Floats, bands: int) -> Floats:
    """The power in each band, shaped (frames, bands). Frame n is centred on sample n * HOP."""
    frames = sliding_window_view(np.pad(samples, _FRAME // 2), _FRAME)[: len(samples) : HOP]
    spectrum = np.fft.rfft(frames * _HANN)
    power = spectrum.real**2 + spectrum.imag**2
    return np.asarray(power @ _filters(bands), np.float32)


@cache
def _filters(bands: int) -> Floats:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mel."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(_FRAME, 1 / RATE)
    triangles = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    filters: Floats = (np.transpose(triangles) * 2 / (edges[2:] - edges[:-2])).astype(np.float32)
    return filters
