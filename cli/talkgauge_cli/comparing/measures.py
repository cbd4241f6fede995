"""The figures of one metric that are compared, and which way each of them is better."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from talkgauge import Result
from talkgauge_cli.comparing.runs import Measurement
from talkgauge_cli.comparing.statistics import Values

HIGHER, LOWER, EITHER = 1, -1, 0
MEAN, PASS_RATE, MEASURED, FAILED = "mean", "pass rate", "measured", "failed"

_MAX_LABELS = 12
_LARGEST_EXPONENT = 200


@dataclass(frozen=True)
class Measure:
    """A value for each conversation of both runs, whose means are compared."""

    name: str
    better: int
    before: Values
    after: Values
    scale: float = 1
    """What the values were divided by, so that their squares do not overflow."""


def measures(
    sample: Result,
    before: Sequence[Measurement],
    after: Sequence[Measurement],
    directions: Mapping[str, int],
) -> list[Measure]:
    """`directions` holds the user's choices, by METRIC or METRIC=LABEL."""
    both = [*before, *after]

    def measure(name: str, better: int, read: Callable[[Measurement], float | None]) -> Measure:
        values = np.array([math.nan if (v := read(each)) is None else v for each in both], float)
        largest = float(np.nanmax(np.abs(values), initial=0))
        scale = 2.0 ** max(math.frexp(largest)[1] - _LARGEST_EXPONENT, 0)
        values /= scale
        return Measure(name, better, values[: len(before)], values[len(before) :], scale)

    def share(label: str) -> Measure:
        better = directions.get(f"{sample.name}={label}", EITHER)
        return measure(
            f"label {label}", better, lambda o: o.value == label if _is_label(o) else None
        )

    found = []
    if any(each.passed is not None for each in both):
        found.append(measure(PASS_RATE, HIGHER, lambda o: o.passed))
    # The mean of a check that gives 1 for a pass and 0 for a miss is its pass rate again.
    if any(isinstance(each.value, float) and each.value != each.passed for each in both):
        better = directions.get(sample.name) or _bounded(sample) or _separated(both)
        found.append(measure(MEAN, better, lambda o: None if isinstance(o.value, str) else o.value))
    labels = Counter(sorted(each.value for each in both if isinstance(each.value, str)))
    commonest = dict(labels.most_common(_MAX_LABELS))
    found += [share(x) for x in labels if x in commonest or f"{sample.name}={x}" in directions]
    if any(each.value is None for each in both):
        found.append(measure(MEASURED, HIGHER, lambda o: o.value is not None))
    if any(each.status == "FAILED" for each in both):
        found.append(measure(FAILED, LOWER, lambda o: o.status == "FAILED"))
    return found


def _is_label(outcome: Measurement) -> bool:
    return isinstance(outcome.value, str)


def _bounded(sample: Result) -> int:
    """Away from the limit, where the target and gate set limits on one side only."""
    limits = [sample.target, *(each for each in sample.gate.values() if isinstance(each, dict))]
    kinds = {kind for limit in limits for kind in limit}
    return bool(kinds & {"gt", "gte"}) - bool(kinds & {"lt", "lte"})


def _separated(outcomes: Sequence[Measurement]) -> int:
    """Towards the passes, where they all lie on one side of the misses, as with `eq: 0`."""
    passes, misses = (
        [each.value for each in outcomes if each.passed is passed and isinstance(each.value, float)]
        for passed in (True, False)
    )
    if not (passes and misses):
        return EITHER
    return (min(passes) > max(misses)) - (max(passes) < min(misses))
