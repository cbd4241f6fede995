"""Whether a whole run met a metric's target or gate."""

import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from talkgauge import contract
from talkgauge.results.phrases import percent_text, target_text, value_text
from talkgauge.results.tally import Tally
from talkgauge.v1.suite_pb2 import Gate

_ORDER = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_STATISTICS = [field.name for field in Gate.DESCRIPTOR.fields if field.message_type]
_MIN_PASS_RATE = contract.with_defaults(Gate()).min_pass_rate


class Verdict(IntEnum):
    """The exit statuses of `talkgauge eval`. The highest applies."""

    PASSED = 0
    MISSED = 1
    BAD_INPUT = 2
    NOT_MEASURED = 3


@dataclass(frozen=True, slots=True)
class Shortfall:
    """One reason why a run did not pass."""

    verdict: Verdict
    metric: str
    """Empty where the input is at fault."""
    text: str

    def __str__(self) -> str:
        return f"{self.metric}: {self.text}" if self.metric else self.text


def min_pass_rate(gate: Mapping[str, Any]) -> float:
    return float(gate.get("min_pass_rate", _MIN_PASS_RATE))


def too_few_passed(tally: Tally) -> bool:
    return tally.pass_rate is not None and tally.pass_rate < min_pass_rate(tally.gate)


def shortfalls(tally: Tally, conversations: int) -> Iterator[Shortfall]:
    if tally.failed:
        text = f"FAILED on {tally.failed:,} of {conversations:,}" if conversations > 1 else "FAILED"
        yield Shortfall(Verdict.NOT_MEASURED, tally.name, text)
    if tally.measured:
        for text in _misses(tally, conversations):
            yield Shortfall(Verdict.MISSED, tally.name, text)
    elif (tally.target or tally.gate) and not tally.failed and tally.gate.get("min_coverage") != 0:
        text = f"has a {'target' if tally.target else 'gate'}, but was never measured"
        yield Shortfall(Verdict.NOT_MEASURED, tally.name, text)


def gate_text(gate: Mapping[str, Any]) -> str:
    """Such as `pass rate >= 90%, p95 <= 2`."""
    shares = {"min_pass_rate": "pass rate", "min_coverage": "coverage"}
    return ", ".join(
        f"{shares[name]} >= {need * 100:g}%" if name in shares else f"{name} {target_text(need)}"
        for name, need in gate.items()
    )


def _misses(tally: Tally, conversations: int) -> Iterator[str]:
    needed = min_pass_rate(tally.gate)
    if too_few_passed(tally):
        rate = tally.passed / tally.measured
        target = f" {target_text(tally.target)}" if tally.target else ""
        some = f"{tally.missed:,} of {tally.measured:,} " if conversations > 1 else ""
        text = f"{some}missed the target{target}"
        if needed < 1:
            text += f"; {percent_text(rate, [needed])} passed, and the gate needs {needed * 100:g}%"
        yield text
    needed = tally.gate.get("min_coverage", 0)
    if (coverage := tally.measured / conversations) < needed:
        yield (
            f"measured on {percent_text(coverage, [needed])} of conversations,"
            f" and the gate needs {needed * 100:g}%"
        )
    for name in _STATISTICS:
        if not (bounds := tally.gate.get(name)):
            continue
        if (found := getattr(tally, name)) is None:
            yield f"gives labels, which have no {name} for the gate to test"
        elif not all(_holds(found, test, bound) for test, bound in bounds.items()):
            shown = value_text(found, tally.unit, bounds)
            yield f"the {name} is {shown}, and the gate needs {target_text(bounds)}"


def _holds(found: float, test: str, bound: float) -> bool:
    # The mean of 0.1 and 0.2 is 0.15, whatever the last bit of the float says.
    return bool(_ORDER[test](bound if math.isclose(found, bound, rel_tol=1e-14) else found, bound))
