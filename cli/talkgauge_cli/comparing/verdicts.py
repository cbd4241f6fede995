"""One measure's change, and whether it is real and large enough to matter."""

from dataclasses import dataclass

import numpy as np

from talkgauge_cli.comparing import sizes, statistics
from talkgauge_cli.comparing.measures import MEAN, Measure

# A large fall is inconclusive if there is this much evidence for it. On a handful of conversations
# there cannot be, so one that is this many times as large needs none.
_SUGGESTIVE_P_VALUE = 0.3
_VERY_LARGE = 2.5
_ROUNDING = 1 + 1e-9


@dataclass
class Change:
    """One row of a comparison."""

    measure: str
    before: float | None
    after: float | None
    change: float | None
    interval: statistics.Interval | None
    counts: tuple[int, int]
    p_value: float
    paired: bool
    verdict: str = "none"
    """worse, inconclusive, slight, better, changed, unclear or none: see docs/comparing.md."""


def change_of(measure: Measure, paired: bool, p_value: float) -> Change:
    before, after = statistics.measured(measure.before, measure.after, paired)
    scale = measure.scale
    if not (len(before) and len(after)):
        own = statistics.measured(measure.before, measure.after, paired=False)
        was, now = (float(values.mean()) * scale if len(values) else None for values in own)
        return Change(measure.name, was, now, None, None, (len(own[0]), len(own[1])), 1.0, paired)
    was, now = float(before.mean()) * scale, float(after.mean()) * scale
    if interval := statistics.interval(before, after, paired):
        interval = interval[0] * scale, interval[1] * scale
    counts = len(before), len(after)
    return Change(measure.name, was, now, now - was, interval, counts, p_value, paired)


def verdict_of(change: Change, measure: Measure, tolerance: float, alpha: float) -> str:
    if not change.change:
        return "none"
    significant, size = change.p_value <= alpha, abs(change.change)
    if measure.better * change.change < 0:
        if size <= tolerance * _ROUNDING:
            return "slight" if significant else "none"
        if significant:
            return "worse"
        values = statistics.measured(measure.before, measure.after, change.paired)
        large = sizes.large_change(*values, is_share=measure.name != MEAN) * measure.scale
        large *= 1 if change.p_value <= _SUGGESTIVE_P_VALUE else _VERY_LARGE
        return "inconclusive" if size * _ROUNDING >= large else "none"
    if not significant:
        return "none"
    return "better" if measure.better else "changed"


def losses_could_explain(measure: Measure, paired: bool) -> bool:
    """Whether a gain is in doubt once each lost result counts as the worst one seen."""
    before, after = measure.better * measure.before, measure.better * measure.after
    missing = np.isnan(after)
    if paired:
        lost = np.flatnonzero(missing & ~np.isnan(before))
    else:
        excess = round((missing.mean() - np.isnan(before).mean()) * len(after))
        lost = np.flatnonzero(missing)[: max(excess, 0)]
    if not lost.size:
        return False
    after[lost] = min(np.nanmin(before), np.nanmin(after))
    bounds = statistics.interval(*statistics.measured(before, after, paired), paired)
    return bounds is None or bounds[0] <= 0
