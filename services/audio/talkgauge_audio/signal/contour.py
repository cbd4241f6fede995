"""A speaker's pitch contour: the tracker's best path, cleared of its two usual errors."""

import numpy as np

from talkgauge_audio.signal.frames import Floats, Mask, cover, quantile, runs, spread, totals
from talkgauge_audio.signal.pitch import CEILING_HZ, Candidates

_SURE, _FAIRLY_SURE = 0.88, 0.78
"""Periodicity, from 0 to 1, that a ringing formant seldom reaches, or seldom keeps up."""
_SURE_FRAMES, _FAIRLY_SURE_FRAMES = 3, 6
"""A high pitch is real once it has so many frames of each."""
_UNUSUALLY_HIGH = 1.9
"""As a ratio to the median pitch. Intonation seldom rises by an octave."""
_LEAST_MULTIPLE = 1.8
"""A pitch is at least twice its subharmonic, less some error."""
_TIE, _NEAR_TIE = 0.015, 0.1
"""Differences in periodicity. A true pitch ties with its subharmonic, but less well at its ends."""
_TIE_FRAMES, _NEAR_TIE_FRAMES = 4, 3
"""A shorter tie is chance. Its ends reach about half a window further."""


def contour(candidates: Candidates, speech: Mask) -> Floats:
    """Hz, or 0 where there is no voiced speech."""
    hertz, strength = candidates.best_path()
    hertz *= speech
    if (ceiling := _below_ringing(hertz, strength)) is not None:
        hertz, strength = candidates.best_path(ceiling)
        hertz *= speech
    _raise_subharmonics(candidates, hertz, strength)
    return hertz


def _below_ringing(hertz: Floats, strength: Floats) -> Floats | None:
    """A ceiling for each frame, if one is needed.

    In a low or rough voice the first formant rings, and passes for a high pitch. It never repeats
    as exactly or for as long as a true one, so far above the usual pitch we ask for more.
    """
    if not (sure := (hertz > 0) & (strength > _SURE)).any():
        return None
    limit = _UNUSUALLY_HIGH * quantile(hertz[sure], 0.5)
    high = runs(hertz > limit)
    real = totals(sure, high) >= _SURE_FRAMES
    real |= totals(strength > _FAIRLY_SURE, high) >= _FAIRLY_SURE_FRAMES
    if real.all():
        return None
    return np.where(cover(high[real], len(hertz)), CEILING_HZ, limit).astype(np.float32)


def _raise_subharmonics(candidates: Candidates, hertz: Floats, strength: Floats) -> None:
    """Rather than pay for a real leap, the path may carry on at a half or a third of the pitch."""
    voiced = np.flatnonzero(hertz)
    multiples = candidates.hertz[voiced] > _LEAST_MULTIPLE * hertz[voiced, None]
    rivals = candidates.strength[voiced] * multiples
    best = rivals.argmax(axis=1)
    rival, higher = np.zeros((2, len(hertz)), np.float32)
    rival[voiced] = rivals[np.arange(len(voiced)), best]
    higher[voiced] = candidates.hertz[voiced, best]
    ties = runs((rival > _SURE) & (rival > strength - _TIE), shortest=_TIE_FRAMES)
    near = spread(cover(ties, len(hertz)), _NEAR_TIE_FRAMES, _NEAR_TIE_FRAMES)
    raised = near & (rival > 0) & (rival > strength - _NEAR_TIE)
    hertz[raised] = higher[raised]
