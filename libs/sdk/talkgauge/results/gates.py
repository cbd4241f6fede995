"""Whether a whole run met a metric's target or gate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from talkgauge import contract
from talkgauge.results.bounds import bounds_in, within
from talkgauge.results.phrases import percent_text, target_text, value_text
from talkgauge.results.tally import Tally
from talkgauge.v1.suite_pb2 import Bounds, FindingsGate, Gate

_STATISTICS = [f.name for f in Gate.DESCRIPTOR.fields if f.message_type is Bounds.DESCRIPTOR]
_MIN_SHARE = contract.with_defaults(FindingsGate()).min_share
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
    """Each way in which one metric keeps a run of so many conversations from passing."""
    for text in _not_measured(tally, conversations):
        yield Shortfall(Verdict.NOT_MEASURED, tally.name, text)
    for text in _misses(tally, conversations) if tally.measured else ():
        yield Shortfall(Verdict.MISSED, tally.name, text)


def gate_text(gate: Mapping[str, Any]) -> str:
    """Such as `pass rate >= 90%, p95 <= 2`."""
    return ", ".join(_requirement_text(name, need) for name, need in gate.items())


def findings_text(tally: Tally) -> str:
    """Such as `93.8% of 480 findings are <= 2`. Empty unless a gate on findings tested some."""
    if not tally.findings:
        return ""
    gate = tally.gate["findings"]
    share = percent_text(tally.findings_within / tally.findings, [_min_share(gate)])
    return f"{share} of {tally.findings:,} findings are {target_text(bounds_in(gate))}"


def _min_share(findings_gate: Mapping[str, Any]) -> float:
    return float(findings_gate.get("min_share", _MIN_SHARE))


def _requirement_text(name: str, need: Any) -> str:
    if name == "findings":
        return f"{_min_share(need) * 100:g}% of findings {target_text(bounds_in(need))}"
    shares = {"min_pass_rate": "pass rate", "min_coverage": "coverage"}
    return f"{shares[name]} >= {need * 100:g}%" if name in shares else f"{name} {target_text(need)}"


def _not_measured(tally: Tally, conversations: int) -> Iterator[str]:
    if tally.failed:
        yield f"FAILED on {tally.failed:,} of {conversations:,}" if conversations > 1 else "FAILED"
    coverage = tally.gate.get("min_coverage")
    if not (tally.target or tally.gate) or coverage == 0:
        return
    applies_to = tally.measured + tally.failed + tally.missing_input
    if not tally.measured:
        if not tally.failed:
            yield f"has a {'target' if tally.target else 'gate'}, but was never measured"
    elif coverage is None and 2 * tally.missing_input > applies_to:
        yield (
            f"{tally.missing_input:,} of {applies_to:,} conversations lack what it reads."
            " If that is expected, give its gate a min_coverage"
        )
    elif "findings" in tally.gate and not tally.findings:
        yield "has a gate on findings, but no finding with a number was tested"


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
        elif not within(found, bounds):
            shown = value_text(found, tally.unit, bounds)
            yield f"the {name} is {shown}, and the gate needs {target_text(bounds)}"
    if tally.findings:
        needed = _min_share(tally.gate["findings"])
        if tally.findings_within / tally.findings < needed:
            yield f"{findings_text(tally)}, and the gate needs {needed * 100:g}%"
