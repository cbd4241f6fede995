"""Vocal fry: a small fitted network over each frame's cues, set against the clear voice.

scripts/fit_creak.py fits the weights in creak.json.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from talkgauge_audio.signal import glottis, periods, pitch
from talkgauge_audio.signal.frames import RATE, Floats, Ints, quantile, smooth
from talkgauge_audio.signal.voice import Voice
from talkgauge_common.kernel import kernel

WEIGHTS = Path(__file__).with_name("creak.json")
NEVER = -8.0
"""The log-odds of a frame that is not speech."""

_LEAST_CLEAR_FRAMES = 20
"""About one vowel: the least that shows what the clear voice is like."""
_NO_PERIOD_JITTER = 0.08
"""As a share of the period. A frame with no pulses counts as very irregular."""
_CONTEXTS = (7, 21)
"""Cues are also averaged over so many frames: about a sound, and about a syllable."""
_SETTLING = np.hanning(11)[1:-1]


@dataclass(frozen=True)
class Criteria:
    """The parameters of `vocal_fry` that bear on single frames."""

    floor: float
    ceiling: float
    low_pitch: float
    jitter: float
    harmonicity_offset: float
    harmonicity_floor: float
    harmonicity_silence: float
    harmonicity_periods: float
    clear_pitch: float


@dataclass
class Evidence:
    """What the network reads about one speaker."""

    frames: Ints
    """The frames of speech, and of its fringe."""
    cues: Floats
    """A row for each cue, and a column for each of those frames."""
    shortfall: Floats
    """How far each frame is from being low, irregular, rough and audible, in log-odds."""
    median_hertz: float


@dataclass
class Network:
    """One hidden layer that turns evidence into the odds of fry."""

    hidden: Floats
    """A row for each unit: a weight for each cue, then the bias."""
    output: Floats
    """A weight for each unit, then the bias."""

    def log_odds(self, evidence: Evidence, count: int) -> Floats:
        """For each of a track's frames. Over 0 is fry."""
        odds = self.output[-1] - evidence.shortfall
        _add_units(evidence.cues, self.hidden, self.output, np.zeros(512, np.float32), odds)
        every = np.full(count, NEVER, np.float32)
        every[evidence.frames] = smooth(np.clip(odds, -4, 4), _SETTLING)
        return every


@cache
def fitted() -> Network:
    weights = json.loads(WEIGHTS.read_text())
    return Network(*(np.array(weights[layer], np.float32) for layer in ("hidden", "output")))


def gather(voice: Voice, criteria: Criteria) -> Evidence | None:
    """None if there is too little clear voice to compare with."""
    samples, candidates = voice.track.samples, voice.hearing.candidates
    if criteria.floor != pitch.FLOOR_HZ:
        candidates = pitch.find_candidates(samples, candidates.peak > 0, criteria.floor)
    tracked = candidates.best_path(criteria.ceiling)[0] * voice.speech
    frames = np.flatnonzero(voice.speech | (voice.hearing.fringe & voice.own))
    hertz = tracked[frames]
    if not (voiced := hertz > 0).any():
        return None
    median = quantile(hertz[voiced], 0.5)
    clear = np.flatnonzero(hertz > criteria.clear_pitch * median)
    if len(clear) < _LEAST_CLEAR_FRAMES:
        return None

    likeliest, strength = candidates.strongest
    rough_pitch = np.where(tracked > 0, tracked, likeliest * voice.speech)
    window = criteria.harmonicity_floor, criteria.harmonicity_periods
    harmonicity = periods.harmonicity(samples, rough_pitch, *window)[frames]
    jitter = periods.jitter(periods.pulses(samples, tracked), tracked)[frames]
    jitter = np.log2(np.where(np.isnan(jitter), _NO_PERIOD_JITTER, jitter) + 0.002)
    waveform = glottis.cues(samples, frames, median)
    # With no pitch, the gaps between pulses still say how slowly the folds beat.
    rate = np.where(voiced, hertz, RATE / np.exp(np.maximum(waveform[glottis.GAP], 2)))
    octaves = np.log2(rate / median)

    relative = np.vstack([harmonicity, jitter, waveform])
    sample = np.sort(relative[:, clear[:: 1 + len(clear) // 1000]], axis=1)
    relative -= sample[:, sample.shape[1] // 2, None]
    absolute = [voiced, strength[frames], np.clip(octaves, -1.5, 0.5) * voiced]
    own = np.vstack([relative, *absolute], dtype=np.float32)
    own[2] = np.maximum(own[2], -10)
    cues = np.empty((1 + len(_CONTEXTS), *own.shape), np.float32)
    cues[0] = own
    for means, width in zip(cues[1:], _CONTEXTS, strict=True):
        _running_means(own, width // 2, means)

    peak = candidates.peak[frames]
    audibility = np.maximum(peak / quantile(peak, 0.99), 0.03)
    shortfalls = (
        2.0 * (octaves - np.log2(criteria.low_pitch)),
        0.7 * (np.log2(criteria.jitter) - relative[1]),
        0.15 * (relative[0] - criteria.harmonicity_offset),
        0.8 * np.log2(max(criteria.harmonicity_silence, 1e-9) / audibility),
    )
    shortfall = np.maximum(shortfalls, 0).sum(axis=0, dtype=np.float32)
    return Evidence(frames, cues.reshape(-1, len(frames)), shortfall, median)


@kernel("void(f4[:, ::1], i8, f4[:, ::1])")
def _running_means(rows: Floats, reach: int, out: Floats) -> None:
    last = rows.shape[1] - 1
    for row in range(len(rows)):
        x, total = rows[row], 0.0
        for i in range(-reach - 1, reach):
            total += x[max(0, min(i, last))]
        for i in range(last + 1):
            total += np.float64(x[min(i + reach, last)]) - x[max(i - reach - 1, 0)]
            out[row, i] = total * (1 / (2 * reach + 1))


@kernel("void(f4[:, ::1], f4[:, ::1], f4[::1], f4[::1], f4[::1])")
def _add_units(cues: Floats, hidden: Floats, output: Floats, work: Floats, odds: Floats) -> None:
    """Rectified linear units. A matrix product would wake the BLAS library's threads."""
    for first in range(0, len(odds), len(work)):
        out = odds[first : first + len(work)]
        for unit in range(len(hidden)):
            for i in range(len(out)):
                work[i] = hidden[unit, len(cues)]
            for cue in range(len(cues)):
                weight, values = hidden[unit, cue], cues[cue, first:]
                for i in range(len(out)):
                    work[i] += weight * values[i]
            for i in range(len(out)):
                out[i] += output[unit] * max(work[i], np.float32(0))
