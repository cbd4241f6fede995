"""Where a voice leaps from one pitch to another.

A tracker's best path is made to avoid leaps, so we read each frame's own pitch instead, and then
ask of each step whether the waveform bears it out.
"""

import numpy as np

from talkgauge_audio.signal.frames import HOP, RATE, Floats, Ints, cover, decibels, quantile, runs
from talkgauge_audio.signal.voice import Voice

_GLIDE = 1.12
"""The greatest ratio between two frames of one note."""
_SHORTEST_NOTE, _LONG_NOTE = 3, 12
"""In frames. A shorter note is a tracking error, and a longer one is no surer."""
_BLUR = 5
"""A window that straddles a leap has no one pitch, so this many frames still count as adjacent."""
_SIDE = 6
"""The frames on each side that are read."""
_VOICED, _CLEARLY_VOICED = 0.5, 0.75
"""Periodicity, from 0 to 1: enough to have a pitch, and enough to rule out a rough voice."""
_LEVEL_STEP_DB, _LEVEL_DIP_DB = 14, 16
"""A larger step or dip is a consonant or a glottal stop, across which pitch starts afresh."""
_DOUBT_DB_PER_FRAME = 2
"""The longer a note lasts, the less likely it is an accident."""
_SUBHARMONIC_RATIO = 1.5
"""A smaller leap is too far from an octave to be a slip to half the pitch."""
_BETTER_FIT = 0.12
"""In periodicity. Where every other cycle is weaker, the high pitch fits nearly as well."""
_HERTZ = np.fft.rfftfreq(512, 1 / RATE)


def find_leaps(voice: Voice, least_hertz: float) -> list[tuple[int, int, float]]:
    """Rows of the frame before a leap, the frame after it, and its step in Hz."""
    candidates = voice.hearing.candidates
    # A voice that has leapt may no longer sound like speech.
    heard = voice.speech | (voice.hearing.fringe & voice.own)
    hertz = candidates.highest * (heard & (candidates.strongest[1] > _VOICED))
    glides = np.maximum(hertz[1:], hertz[:-1]) < _GLIDE * np.minimum(hertz[1:], hertz[:-1])
    notes = runs(glides, shortest=_SHORTEST_NOTE - 1) + np.array([0, 1])
    voiced = np.flatnonzero(cover(notes, len(hertz)))
    steps = np.diff(hertz[voiced])
    found = []
    for first, last in runs((np.abs(steps) > least_hertz) & (np.diff(voiced) <= _BLUR)).tolist():
        before, after = int(voiced[first]), int(voiced[last])
        earlier, later = notes[notes[:, 1].searchsorted([before, after], "right")].tolist()
        if _is_real(voice, np.arange(before, earlier[0] - 1, -1), np.arange(after, later[1])):
            found.append((before, after, max(steps[first:last].tolist(), key=abs)))
    return found


def _is_real(voice: Voice, before: Ints, after: Ints) -> bool:
    """Each side's frames run from the step outwards, to the end of its note."""
    candidates = voice.hearing.candidates
    hertz, strength = candidates.highest, candidates.strongest[1]
    low, note = (before, after) if hertz[before[0]] < hertz[after[0]] else (after, before)
    low, high = low[:_SIDE], note[:_SIDE]
    if len(low) <= _SHORTEST_NOTE or strength[low].max() < _CLEARLY_VOICED:
        return False
    softer, louder = sorted(voice.intensity[side].max() for side in (low, high))
    dip = softer - voice.intensity[before[0] : after[0] + 1].min()
    if louder - softer > _LEVEL_STEP_DB or dip > _LEVEL_DIP_DB:
        return False
    doubt = _doubt(voice.track.samples[high.min() * HOP :][: len(high) * HOP], hertz[high].mean())
    if doubt > _DOUBT_DB_PER_FRAME * min(len(note), _LONG_NOTE):
        return False
    if hertz[high[0]] < _SUBHARMONIC_RATIO * hertz[low[0]]:
        return True
    rival = candidates.strength_near(low, np.full(len(low), hertz[high[:3]].mean()))
    return bool(rival.mean() < strength[low].mean() - _BETTER_FIT)


def _doubt(samples: Floats, hertz: float) -> float:
    """How far these samples are from a voice at this pitch, in rough dB. At 0 they surely are one.

    A formant that rings in a lower voice also repeats at a high pitch. But it dies away between
    pulses, has sound below it, and has no harmonics of its own.
    """
    period = round(RATE / hertz)
    level = decibels(np.convolve(samples * samples, np.ones(period), "valid"))
    ripple = quantile(np.abs(level[period:] - level[:-period]), 0.5)
    power = np.abs(np.fft.rfft((samples - samples.mean()) * np.hanning(len(samples)), 512)) ** 2
    bass, under, first, last = _HERTZ.searchsorted([50, 0.7 * hertz, 1.5 * hertz, 4.5 * hertz])
    power += 1e-30
    below = 10 * np.log10(power[min(bass, under - 1) : under].sum() / power.sum())
    comb = np.cos(2 * np.pi / hertz * _HERTZ[first:last])
    harmonics = power[first:last] @ comb / power[first:last].sum()
    return float(48 + 5 * ripple + below - 23 * harmonics)
