"""Measures stretches of speech in two independent ways that tell voices apart."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from talkgauge_transcribe.speakers import encoder
from talkgauge_transcribe.spectra import FPS, HOP, Floats, mel_power
from talkgauge_transcribe.tracks import Span, Tracks

WINDOW_FRAMES = FPS
_STEP_FRAMES = 30
_WINDOWS_AT_ONCE = 64
_PIECE_FRAMES = 60 * FPS
_CEPSTRAL_BANDS, _CEPSTRA = 80, 20
_COSINES = np.cos(
    np.pi * np.outer(np.arange(_CEPSTRAL_BANDS) + 0.5, np.arange(1, _CEPSTRA)) / _CEPSTRAL_BANDS
).astype(np.float32)


@dataclass
class Features:
    """Frames are counted along the speech alone, with its silences left out."""

    windows: NDArray[np.int64]
    """The start and end of each window. They overlap, and none reaches across a pause."""
    embeddings: Floats
    """One for each window."""
    cepstra: Floats
    """The shape of the spectrum in each frame."""

    @property
    def voiceprint(self) -> Floats:
        return encoder.unit(np.diff(self.windows)[:, 0].astype(np.float32) @ self.embeddings)


def measure(tracks: Tracks, track: str, stretches: Iterable[tuple[int, int]]) -> Features:
    """There must be at least one stretch."""
    pieces = (
        Span(first, min(first + _PIECE_FRAMES, end), track)
        for start, end in stretches
        for first in range(start, end, _PIECE_FRAMES)
    )
    windows, embeddings, cepstra, waiting, passed = [], [], [], [], 0
    for sound in tracks.cut(pieces):
        fine = mel_power(sound, _CEPSTRAL_BANDS)
        cepstra.append(np.log(fine + fine.mean() * 1e-4 + 1e-20) @ _COSINES)
        spectra, spare = mel_power(sound, encoder.BANDS), max(len(fine) - WINDOW_FRAMES, 0)
        for start in np.linspace(0, spare, round(spare / _STEP_FRAMES) + 1).astype(int):
            end = min(start + WINDOW_FRAMES, len(spectra))
            gain = encoder.POWER / (np.square(sound[start * HOP : end * HOP]).mean() + 1e-12)
            # A short word is repeated to fill the window.
            waiting.append(np.resize(spectra[start:end] * gain, (WINDOW_FRAMES, encoder.BANDS)))
            windows.append((passed + start, passed + end))
            if len(waiting) == _WINDOWS_AT_ONCE:
                embeddings.append(encoder.embed(np.stack(waiting)))
                waiting = []
        passed += len(spectra)
    if waiting:
        embeddings.append(encoder.embed(np.stack(waiting)))
    return Features(np.array(windows), np.concatenate(embeddings), np.concatenate(cepstra))
