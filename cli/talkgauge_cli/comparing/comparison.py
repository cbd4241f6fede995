"""Compares two runs, metric by metric, and gives the verdicts."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from talkgauge import TalkgaugeError
from talkgauge.errors import suggest
from talkgauge_cli.comparing import statistics
from talkgauge_cli.comparing.measures import FAILED, MEAN, MEASURED, Measure, measures
from talkgauge_cli.comparing.runs import Key, Measurement, ScoredRun


@dataclass
class Change:
    measure: str
    before: float | None
    after: float | None
    change: float | None
    interval: statistics.Interval | None
    counts: tuple[int, int]
    p_value: float
    verdict: str = "none"
    """worse, better, changed (neither way is known to be better), unclear, or none."""


@dataclass
class Flip:
    conversation_id: str
    verdict: str
    before: dict[str, object]
    after: dict[str, object]


@dataclass
class MetricComparison:
    name: str
    unit: str
    definition_differs: bool = False
    lost: bool = False
    """The first run measured it, and the second could not."""
    notes: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    flips: list[Flip] = field(default_factory=list)

    def has(self, verdict: str) -> bool:
        return any(change.verdict == verdict for change in self.changes)


@dataclass
class Comparison:
    paired: bool
    conversations: tuple[int, int]
    matched: int
    repeated_ids: int
    alpha: float
    metrics: list[MetricComparison] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if any(metric.lost for metric in self.metrics):
            return 3
        return int(any(metric.has("worse") for metric in self.metrics))


def compare(
    first: ScoredRun,
    second: ScoredRun,
    *,
    only: Collection[str] = (),
    ignore: Collection[str] = (),
    directions: Mapping[str, int] | None = None,
    unpaired: bool = False,
    alpha: float = 0.05,
) -> Comparison:
    series = first.metrics | second.metrics
    _check_names(first, second, [*only, *ignore], directions or {})
    names = [name for name in series if name in (only or series) and name not in ignore]
    if not first.metrics.keys() & names:
        raise TalkgaugeError("the first run has no results to compare with")
    matched = [] if unpaired else sorted(first.keys & second.keys)
    sizes = len(first.keys), len(second.keys)
    paired = 2 * len(matched) >= min(sizes)
    keys = (matched, matched) if paired else (sorted(first.keys), sorted(second.keys))
    comparison = Comparison(paired, sizes, len(matched), first.repeats + second.repeats, alpha)

    rows: list[tuple[MetricComparison, Measure]] = []
    for name in names:
        metric = MetricComparison(name, series[name].sample.unit)
        comparison.metrics.append(metric)
        if name not in first.metrics:
            metric.notes.append("only the second run has it")
        elif name not in second.metrics:
            metric.lost = True
            metric.notes.append("the second run lacks it (if that is meant, pass --ignore)")
        else:
            before, after = first.outcomes(name, keys[0]), second.outcomes(name, keys[1])
            _note_definitions(metric, first, second)
            _note_losses(metric, before, after)
            metric.flips = _flips(name, first, second, matched)
            found = measures(series[name].sample, before, after, directions or {})
            rows += [(metric, measure) for measure in found]

    # Turned so that every regression is a fall.
    values = [(m.before * (m.better or 1), m.after * (m.better or 1)) for _, m in rows]
    p_values = statistics.p_values(values, paired, math.ceil(200 / alpha) - 1)
    for (metric, measure), p_value in zip(rows, p_values, strict=True):
        change = _change(measure, paired, p_value)
        metric.changes.append(change)
        if p_value <= alpha and change.change:
            _judge(metric, change, measure, paired)
    return comparison


def _check_names(
    first: ScoredRun, second: ScoredRun, names: list[str], directions: Collection[str]
) -> None:
    known = first.metrics | second.metrics
    for name in set(names) - known.keys():
        raise TalkgaugeError(f"neither run has a metric '{name}'. {suggest(name, known)}")
    if directions:
        figures = {
            f"{name}={outcome.value}" if isinstance(outcome.value, str) else name
            for run in (first, second)
            for name, series in run.metrics.items()
            for outcome in series.outcomes.values()
            if outcome.value is not None
        }
        # A label that neither run gave is no mistake.
        labelled = {figure.partition("=")[0] for figure in figures if figure not in known}
        for name in set(directions) - figures:
            metric, _, label = name.partition("=")
            miscased = name.lower() in map(str.lower, figures)
            if miscased or not label or metric not in labelled:
                advice = suggest(name, sorted(figures))
                raise TalkgaugeError(
                    f"'{name}' is not a numeric METRIC or a METRIC=LABEL. {advice}"
                )


def _note_definitions(metric: MetricComparison, first: ScoredRun, second: ScoredRun) -> None:
    one, other = first.metrics[metric.name], second.metrics[metric.name]
    hashes, models = one.definitions | other.definitions, one.models | other.models
    if len(hashes - {""}) > 1:
        metric.definition_differs = True
        metric.notes.append("its definition differs between the runs")
    if one.models - {""} != other.models - {""} and len(models - {""}) > 1:
        metric.definition_differs = True
        was, now = (", ".join(sorted(each.models - {""})) for each in (one, other))
        metric.notes.append(f"its model differs between the runs: {was}, then {now}")


def _note_losses(
    metric: MetricComparison, before: Sequence[Measurement], after: Sequence[Measurement]
) -> None:
    had = [each.value is not None for each in before]
    if any(each.value is not None for each in after):
        if not any(had):
            metric.notes.append("the first run never measured it")
    elif any(had):
        metric.notes.append("the second run never measured it")
        # A metric that is often SKIPPED may be so throughout a small run by chance.
        metric.lost = all(had) or all(each.status == "FAILED" for each in after)
    else:
        metric.notes.append("neither run measured it")


def _change(measure: Measure, paired: bool, p_value: float) -> Change:
    before, after = statistics.measured(measure.before, measure.after, paired)
    counts = len(before), len(after)
    if not all(counts):
        own = statistics.measured(measure.before, measure.after, paired=False)
        was, now = (float(values.mean()) if len(values) else None for values in own)
        return Change(measure.name, was, now, None, None, (len(own[0]), len(own[1])), 1.0)
    was, now = float(before.mean()), float(after.mean())
    interval = statistics.interval(before, after, paired)
    return Change(measure.name, was, now, now - was, interval, counts, p_value)


def _judge(metric: MetricComparison, change: Change, measure: Measure, paired: bool) -> None:
    assert change.change
    if not measure.better:
        change.verdict = "changed"
        if measure.name == MEAN:
            metric.notes.append("no target says which way is better: see --lower-is-better")
    elif measure.better * change.change < 0:
        change.verdict = "worse"
    elif metric.definition_differs:
        change.verdict = "unclear"
    elif measure.name == FAILED and metric.changes[-2].verdict != "better":
        # Results that went from FAILED to SKIPPED are still not measured.
        change.verdict = "changed"
    elif measure.name != MEASURED and _losses_could_explain(measure, paired):
        change.verdict = "unclear"
        note = "what looks like a gain may come from the conversations no longer measured"
        metric.notes += [note] * (note not in metric.notes)
    else:
        change.verdict = "better"


def _losses_could_explain(measure: Measure, paired: bool) -> bool:
    """Whether the gain is in doubt once each lost result counts as the worst one seen."""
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


def _flips(name: str, first: ScoredRun, second: ScoredRun, keys: Sequence[Key]) -> list[Flip]:
    pairs = zip(keys, first.outcomes(name, keys), second.outcomes(name, keys), strict=True)
    flips = [
        Flip(key[0], verdict, before._asdict(), after._asdict())
        for key, before, after in pairs
        if before != after and (verdict := _flip(before, after))
    ]
    return sorted(flips, key=lambda flip: ("worse", "changed", "better").index(flip.verdict))


def _flip(before: Measurement, after: Measurement) -> str | None:
    if before.status != after.status:
        return "worse" if after.status == "FAILED" or before.value is not None else "changed"
    if {before.passed, after.passed} == {True, False}:
        return "better" if after.passed else "worse"
    return "changed" if isinstance(after.value, str) and before.value != after.value else None
