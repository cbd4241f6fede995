"""The little of a run's results that a comparison needs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from talkgauge import Evaluation, InputError, Result

Key = tuple[str, int]
"""A conversation's id, and how many before it had the same one."""


class Measurement(NamedTuple):
    """One metric's result for one conversation."""

    status: str
    value: float | str | None = None
    passed: bool | None = None


@dataclass
class Series:
    """One metric throughout one run."""

    sample: Result
    """A result that gives the unit, target and gate."""
    outcomes: dict[Key, Measurement] = field(default_factory=dict)
    definitions: set[str] = field(default_factory=set)
    measures: set[str] = field(default_factory=set)
    targets: set[str] = field(default_factory=set)
    models: set[str] = field(default_factory=set)


class ScoredRun:
    """Each metric's results in one results file."""

    def __init__(self, name: str, evaluations: Iterable[Evaluation | InputError]) -> None:
        self.keys: set[Key] = set()
        self.metrics: dict[str, Series] = {}
        self._unscored: set[Key] = set()
        seen: Counter[str] = Counter()
        for evaluation in evaluations:
            if isinstance(evaluation, InputError):
                raise evaluation
            key = evaluation.conversation_id, seen[evaluation.conversation_id]
            seen[evaluation.conversation_id] += 1
            self.keys.add(key)
            if evaluation.error:
                self._unscored.add(key)
                continue
            for result in evaluation:
                self._add(key, result)
        if not self.keys:
            raise InputError(name, "holds no results")
        self.repeats = len(self.keys) - len(seen)

    def outcomes(self, metric: str, keys: Sequence[Key]) -> list[Measurement]:
        known = self.metrics[metric].outcomes if metric in self.metrics else {}
        return [
            known.get(key) or Measurement("FAILED" if key in self._unscored else "SKIPPED")
            for key in keys
        ]

    def _add(self, key: Key, result: Result) -> None:
        if (series := self.metrics.get(result.name)) is None:
            series = self.metrics[result.name] = Series(result)
        series.outcomes[key] = outcome = Measurement(result.status, result.value, result.passed)
        if outcome.value is not None:
            series.sample = result
            series.models.update((result.proto.usage.model, result.transcribed_by))
        series.definitions.add(result.definition_hash)
        series.measures.add(result.measure_hash)
        series.targets.add(result.proto.target_json)
