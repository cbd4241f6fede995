"""One metric's results over many conversations."""

from array import array
from collections import Counter
from typing import Any

from talkgauge.results.aggregation import aggregate
from talkgauge.results.evaluation import Result
from talkgauge.v1 import measure_pb2 as pb
from talkgauge.v1.result_pb2 import STATUS_COMPLETED, STATUS_SKIPPED, MetricResult

_MOST_REASONS = 50
_OTHER_REASONS = "other reasons"


class Tally:
    """Only what was measured counts towards a statistic, which is None if nothing was."""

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
        self.skip_reasons: Counter[str] = Counter()
        self.fail_reasons: Counter[str] = Counter()
        self.definitions: set[str] = set()
        self.models: set[str] = set()

    def add(self, result: MetricResult) -> None:
        self.definitions.add(result.definition_hash)
        status = result.status
        if status == STATUS_COMPLETED:
            self._add_value(result)
        elif status == STATUS_SKIPPED:
            self.skipped += 1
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
        try:
            return self._statistic(pb.AGGREGATION_AVERAGE)
        except OverflowError:
            # Metadata may hold the largest float, as a marker.
            return sum(number / len(self.numbers) for number in self.numbers)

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


def _count(reasons: Counter[str], reason: str) -> None:
    reasons[reason if reason in reasons or len(reasons) < _MOST_REASONS else _OTHER_REASONS] += 1
