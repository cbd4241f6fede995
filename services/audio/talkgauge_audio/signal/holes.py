"""Finds where speech cuts out: holes of silence, and holes that noise has filled.

MP3 smears noise into a hole, which is then no deeper than a stop consonant. A small network tells
the two apart by the shape of their edges. scripts/fit_holes.py fits its weights.
"""

from functools import cache
from pathlib import Path

import numpy as np

from talkgauge_audio.signal.frames import (
    HOP,
    Floats,
    Ints,
    Mask,
    Runs,
    cover,
    decibels,
    highest,
    lengths,
    quantile,
    runs,
)
from talkgauge_audio.signal.track import block_variance

WEIGHTS = Path(__file__).with_name("holes.npz")
BLOCKS_A_FRAME = 4
"""Levels are taken every 2.5 ms, in dB against the speaker's vowels."""

_SIDE = np.arange(1, 17)
"""The blocks on each side of a hole that are read."""
_EDGE_BLOCKS = 3
"""So many of them must still be loud. A natural stop takes longer to fade."""
_PERIOD_BLOCKS = 5
"""These span a period of a low voice, whose level swings widely within one."""
_SILENT_DB, _FAINT_DB, _LOUD_DB = -45, -35, -14
"""The levels of a hole of silence, of a weak consonant, and of a weak vowel."""
_STEP_DB = 25
"""Speech hardly ever changes by this much from one block to the next."""
_FADE_DB = 7
"""A sound that had already dropped by this much was ending anyway."""
_LEAST_DIP_DB = 11
"""At the lowest usual bit rates, MP3 leaves a hole only about this deep."""
_SHAPE = np.arange(-12, 12)
"""The blocks around each edge that the network reads."""
_SURE_LOG_ODDS = 6
"""Stop consonants far outnumber cut-outs, so a doubtful hole does not count."""


def find_holes(samples: Floats, vowels: Mask) -> Runs:
    """In blocks. `vowels` marks the frames that give the speaker's level."""
    level = block_levels(samples, vowels)
    dips, shapes = find_dips(level)
    hidden, output = _weights()
    # Unlike a matrix product, einsum does not wake the BLAS library's threads.
    units = np.maximum(np.einsum("di,iu->du", shapes, hidden[:-1]) + hidden[-1], 0)
    filled = dips[(units * output[:-1]).sum(axis=1) + output[-1] > _SURE_LOG_ODDS]
    # The edges of a silent hole are exact, so it stands in place of any dip around it.
    silent = cover(_silent_holes(level), len(level))
    filled = filled[[not silent[start:end].any() for start, end in filled.tolist()]]
    return runs(silent | cover(filled, len(level)))


def block_levels(samples: Floats, vowels: Mask) -> Floats:
    level = decibels(block_variance(samples, HOP // BLOCKS_A_FRAME))
    level -= quantile(level[np.repeat(vowels, BLOCKS_A_FRAME)], 0.75)
    return level


def find_dips(level: Floats) -> tuple[Runs, Floats]:
    """Where loud sound drops quickly and then comes back quickly, and a row of inputs for each."""
    falls, rises = _falls(level), len(level) - _falls(level[::-1])[::-1]
    # Each rise is paired with the last fall before it.
    last_fall = falls.searchsorted(rises - _PERIOD_BLOCKS, "right") - 1
    first = np.diff(last_fall, prepend=-1) > 0
    dips = np.column_stack([falls[last_fall[first]], rises[first]])
    edges = level[np.hstack([dips[:, :1] + _SHAPE, dips[:, 1:] - 1 - _SHAPE])]
    inside = [level[start + 1 : end - 1] for start, end in dips.tolist()]
    extremes = np.reshape([(part.min(), part.max()) for part in inside], (-1, 2))
    before = edges[:, : len(_SHAPE) // 2].max(axis=1, keepdims=True)
    # Anything 60 dB down is as good as silence, and a long hole is like any other.
    relative = np.maximum(np.hstack([edges, extremes]) - before, -60)
    length = np.log(np.minimum(lengths(dips), 60))
    return dips, np.column_stack([relative / 20, before / 20, length]).astype(np.float32)


def _falls(level: Floats) -> Ints:
    """The first quiet block after each quick drop from loud sound."""
    # The very last block tells a cut from a quick fade, but it may lie between two pulses.
    edge = highest(level, _EDGE_BLOCKS - 1, 0)
    drop = np.roll((edge + level) / 2, 2) - highest(level, 0, _PERIOD_BLOCKS - 1)
    steep = (drop > _LEAST_DIP_DB) & (np.roll(edge, 2) > _LOUD_DB)
    steep[: len(_SHAPE)] = steep[-len(_SHAPE) :] = False
    return np.array([a + drop[a:b].argmax() for a, b in runs(steep).tolist()], np.int64)


def _silent_holes(level: Floats) -> Runs:
    """Silences that the sound falls into without fading, and leaps out of."""
    holes = runs(level < _SILENT_DB, shortest=2)
    holes = holes[(holes[:, 0] >= _SIDE[-1]) & (holes[:, 1] + _SIDE[-1] <= len(level))]
    run_up, sequel = level[holes[:, :1] - _SIDE], level[holes[:, 1:] + _SIDE - 1]
    before, after = run_up[:, :_EDGE_BLOCKS].max(axis=1), sequel[:, :_EDGE_BLOCKS].max(axis=1)
    fall, rise = before - level[holes[:, 0] + 1], after - level[holes[:, 1] - 2]
    steady = run_up.max(axis=1) - before < _FADE_DB
    # A click or a pulse of creak dies as fast as a cut, but did not last.
    lasted = np.median(run_up, axis=1)
    loud = (before > _LOUD_DB) & (fall > _STEP_DB) & (lasted > _LOUD_DB)
    # Real speech often starts at once, but fades out. A faint sound must vanish all the faster.
    faint = (before > _FAINT_DB) & (fall > 2 * _STEP_DB) & steady
    faint &= (lasted > _FAINT_DB + 5) | (before > _LOUD_DB)
    cuts: Runs = holes[(loud | faint) & (after > _FAINT_DB) & (rise > _STEP_DB)]
    return cuts


@cache
def _weights() -> tuple[Floats, Floats]:
    """Each layer's bias is its last row."""
    with np.load(WEIGHTS) as file:
        return file["hidden"], file["output"]
