"""How large a change must be to matter, and which are too large to put down to chance."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from talkgauge_cli.comparing.statistics import Values

EVERY_METRIC = ""

# Nobody on a call notices less, however quick the replies were.
_UNNOTICED = {"seconds": 0.05, "milliseconds": 50}
_LARGE_SHARE = 0.2
# Cohen's large effect, in standard deviations.
_LARGE_EFFECT = 0.8


class Amount(NamedTuple):
    """A tolerance, in a metric's own unit or as a percentage."""

    number: float
    is_percent: bool


@dataclass(frozen=True)
class Tolerances:
    """The user's choices, by metric or for EVERY_METRIC."""

    means: Mapping[str, Amount] = field(default_factory=dict)
    shares: Mapping[str, Amount] = field(default_factory=dict)

    def of_mean(self, metric: str, unit: str, before: float) -> float:
        if (given := self.means.get(metric) or self.means.get(EVERY_METRIC)) is None:
            return max(0.05 * abs(before), _UNNOTICED.get(unit, 0))
        return given.number / 100 * abs(before) if given.is_percent else given.number

    def of_share(self, metric: str) -> float:
        given = self.shares.get(metric) or self.shares.get(EVERY_METRIC)
        return (given.number if given else 1) / 100


def parse_amounts(texts: Iterable[str]) -> dict[str, Amount]:
    """From `[NAME=]NUMBER[%]`. Raises ValueError."""
    amounts = {}
    for text in texts:
        name, _, amount = (part.strip() for part in text.rpartition("="))
        try:
            number = float(amount.removesuffix("%"))
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            raise ValueError(f"{text!r} is not like 2, 2% or NAME=2%")
        amounts[name] = Amount(number, amount.endswith("%"))
    return amounts


def large_change(before: Values, after: Values, *, is_share: bool) -> float:
    """Twenty points of a share. For a mean, a fifth of it, and much of the values' spread."""
    if is_share:
        return _LARGE_SHARE
    variances = [values.var(ddof=1) for values in (before, after) if len(values) > 1]
    spread = math.sqrt(np.mean(variances)) if variances else 0
    return max(_LARGE_SHARE * abs(float(before.mean())), _LARGE_EFFECT * spread)
