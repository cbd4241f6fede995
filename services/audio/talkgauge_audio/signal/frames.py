"""The 10 ms grid that all analyses share, and stretches of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from talkgauge_common.kernel import kernel

RATE = 8000
"""Speech is analysed at this rate, whatever the file's."""
FPS = 100
"""Frames a second. Frame i lasts from i / FPS to (i + 1) / FPS."""
HOP = RATE // FPS
SILENT_DB = -150.0
"""The level given to digital silence."""

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Runs = NDArray[np.int64]
"""Ordered rows of a first frame and the frame after the last."""


def decibels(power: NDArray[Any]) -> Floats:
    floor = np.float32(10 ** (SILENT_DB / 10))
    level: Floats = 10 * np.log10(np.maximum(power, floor), dtype=np.float32)
    return level


def runs(mask: Mask, *, bridge: int = 0, shortest: int = 0) -> Runs:
    """The true stretches, joined over gaps under `bridge` frames, of `shortest` frames or more."""
    padded = np.zeros(len(mask) + 2, np.bool_)
    padded[1:-1] = mask
    found = join(np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2), bridge)
    return found[lengths(found) >= shortest] if shortest else found


def join(stretches: Runs, bridge: int) -> Runs:
    """Close the gaps that are under `bridge` frames."""
    return split_at(stretches, lengths(between(stretches)) >= bridge) if bridge else stretches


def between(stretches: Runs) -> Runs:
    """The gaps."""
    return stretches.ravel()[1:-1].reshape(-1, 2)


def split_at(stretches: Runs, gaps: Mask) -> Runs:
    """Close all but these gaps."""
    kept = np.ones(stretches.size, np.bool_)
    kept[1:-1] = np.repeat(gaps, 2)
    return stretches.ravel()[kept].reshape(-1, 2)


def lengths(stretches: Runs) -> Ints:
    return stretches[:, 1] - stretches[:, 0]


def cover(stretches: Runs, count: int) -> Mask:
    """Which of `count` frames the stretches hold."""
    mask = np.zeros(count, np.bool_)
    for start, end in np.maximum(stretches, 0).tolist():
        mask[start:end] = True
    return mask


def totals(values: NDArray[Any], stretches: Runs) -> Doubles:
    """The sum of the values in each stretch. No stretch may be empty."""
    if not len(stretches):
        return np.zeros(0)
    padded = np.append(values, 0).astype(np.float64)
    sums: Doubles = np.add.reduceat(padded, stretches.ravel())[::2]
    return sums


def quantile(values: NDArray[Any], share: float) -> float:
    """The nearest-rank quantile, which is several times quicker than numpy's own."""
    rank = round(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def smooth(values: NDArray[Any], weights: NDArray[Any] | int) -> Floats:
    """A centred, weighted mean of an odd number of frames. The ends are held."""
    taps = np.ones(weights) if isinstance(weights, int) else weights
    out = np.zeros(len(values), np.float32)
    _convolve(_held(values, len(taps) // 2), (taps / taps.sum()).astype(np.float32), out)
    return out


def highest(values: NDArray[Any], before: int, after: int) -> Floats:
    """For each frame, the greatest value from `before` frames earlier to `after` frames later."""
    reach, width = max(before, after), before + after + 1
    best, covered = _held(values, reach)[reach - before :], 1
    while covered < width:
        step = min(covered, width - covered)
        best, covered = np.maximum(best[step:], best[:-step]), covered + step
    return best[: len(values)]


def spread(mask: Mask, earlier: int, later: int) -> Mask:
    """Each true frame also makes true this many before it and after it."""
    width, covered = earlier + later + 1, 1
    wide = np.zeros(len(mask) + width - 1, np.bool_)
    wide[later:][: len(mask)] = mask
    while covered < width:
        step = min(covered, width - covered)
        wide, covered = wide[step:] | wide[:-step], covered + step
    return wide


def count_near(mask: Mask, reach: int) -> NDArray[np.int32]:
    """For each frame, how many are true within `reach` frames of it."""
    padded = np.zeros(len(mask) + 2 * reach + 1, np.int32)
    padded[reach + 1 :][: len(mask)] = mask
    sums = np.cumsum(padded, dtype=np.int32)
    return sums[2 * reach + 1 :] - sums[: len(mask)]


def _held(values: NDArray[Any], reach: int) -> Floats:
    held = np.zeros(len(values) + 2 * reach, np.float32)
    if len(values):
        held[:reach], held[reach + len(values) :] = values[0], values[-1]
        held[reach : reach + len(values)] = values
    return held


@kernel("void(f4[::1], f4[::1], f4[::1])")
def _convolve(values: Floats, taps: Floats, out: Floats) -> None:
    for k in range(len(taps)):
        shifted, tap = values[k:], taps[k]
        for i in range(len(out)):
            out[i] += tap * shifted[i]
