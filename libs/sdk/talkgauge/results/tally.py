"""One metric's results over many conversations."""

import math
from array import array
from collections import Counter
from typing import Any

from talkgauge.results.aggregation import aggregate
from talkgauge.results.bounds import bounds_in, within
from talkgauge.results.evaluation import Result
from talkgauge.results.phrases import NEVER_AVAILABLE, UNANSWERED
from talkgauge.v1 import measure_pb2 as pb
from talkgauge.v1.result_pb2 import (
    SKIP_KIND_MISSING_INPUT,
    STATUS_COMPLETED,
    STATUS_SKIPPED,
    MetricResult,
)

_MOST_REASONS = 50
_OTHER_REASONS = "other reasons"


class Tally:
    """One metric's totals. A statistic covers what was measured, and is None if nothing was."""

    def __init__(self, first: Result) -> None:
        self.name = first.name
        self.target: dict[str, Any] = first.target
        self.gate: dict[str, Any] = first.gate
        self.unit = ""
        self.numbers = array("d")
        self.missed_numbers = array("d")
        self.labels: Counter[str] = Counter()
        self.missed_labels: set[str] = set()
        self.passed = self.missed = self.skipped = self.failed = 0
        self.missing_input = 0
        """Those of the skipped whose conversation lacked what the metric reads."""
        self.without_recording = 0
        """Those of the skipped whose export pointed to a recording that could not be had."""
        self.findings = self.findings_within = 0
        """For a gate on findings: those that have a number, and those that meet its bounds."""
        self._finding_bounds = bounds_in(self.gate.get("findings", {}))
        self.skip_reasons: Counter[str] = Counter()
        self.fail_reasons: Counter[str] = Counter()
        self.definitions: set[str] = set()
        self.models: set[str] = set()
        self.speech_models: set[str] = set()
        """Those that made words or times that its results rest on."""

    def add(self, result: MetricResult) -> None:
        self.definitions.add(result.definition_hash)
        if result.transcribed_by:
            self.speech_models.add(result.transcribed_by)
        status = result.status
        if status == STATUS_COMPLETED:
            self._add_value(result)
        elif status == STATUS_SKIPPED:
            self.skipped += 1
            self.missing_input += result.skip_kind == SKIP_KIND_MISSING_INPUT
            self.without_recording += NEVER_AVAILABLE in result.reason
            _count(self.skip_reasons, result.reason)
        else:
            self.failed += 1
            _count(self.fail_reasons, result.reason)

    @property
    def measured(self) -> int:
        return len(self.numbers) + self.labels.total()

    @property
    def pass_rate(self) -> float | None:
        """The share of measured conversations that met the target."""
        return self.passed / (self.passed + self.missed) if self.passed or self.missed else None

    @property
    def mean(self) -> float | None:
        return self._statistic(pb.AGGREGATION_AVERAGE)

    @property
    def median(self) -> float | None:
        return self._statistic(pb.AGGREGATION_MEDIAN)

    @property
    def p90(self) -> float | None:
        return self._statistic(pb.AGGREGATION_P90)

    @property
    def p95(self) -> float | None:
        return self._statistic(pb.AGGREGATION_P95)

    @property
    def p99(self) -> float | None:
        return self._statistic(pb.AGGREGATION_P99)

    @property
    def minimum(self) -> float | None:
        return min(self.numbers, default=None)

    @property
    def maximum(self) -> float | None:
        return max(self.numbers, default=None)

    def __repr__(self) -> str:
        found = f"mean {self.mean:.6g}" if self.numbers else dict(self.labels.most_common(5))
        counts = f"{self.measured} measured, {self.skipped} skipped, {self.failed} failed"
        return f"<Tally {self.name!r}: {found or 'no value'}; {counts}>"

    def _statistic(self, how: pb.Aggregation.ValueType) -> float | None:
        return aggregate(self.numbers, how) if self.numbers else None

    def _add_value(self, result: MetricResult) -> None:
        if result.HasField("usage"):
            self.models.add(result.usage.model)
        if self._finding_bounds:
            self._add_findings(result)
        missed = False
        if result.passed:
            self.passed += 1
        elif missed := result.HasField("passed"):
            self.missed += 1
        if result.HasField("label"):
            self.labels[result.label] += 1
            if missed:
                self.missed_labels.add(result.label)
        else:
            self.unit = self.unit or result.unit
            self.numbers.append(result.number)
            if missed:
                self.missed_numbers.append(result.number)

    def _add_findings(self, result: MetricResult) -> None:
        for item in result.timeline:
            if item.HasField("number"):
                self.findings += 1
                number = gated_number(item.number, item.label)
                self.findings_within += within(number, self._finding_bounds)
        # What was cut from a very long timeline is not known to be within bounds.
        if "timeline_items_omitted" in result.details_json:
            self.findings += Result(result).details.get("timeline_items_omitted", 0)


def gated_number(number: float, label: str) -> float:
    """What a gate tests of a finding. A caller who gave up after a second was never answered."""
    return math.inf if label == UNANSWERED else number


def _count(reasons: Counter[str], reason: str) -> None:
    reasons[reason if reason in reasons or len(reasons) < _MOST_REASONS else _OTHER_REASONS] += 1
