"""Compares two runs, metric by metric, and gives the verdicts."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from talkgauge import TalkgaugeError
from talkgauge.errors import suggest
from talkgauge_cli.comparing import statistics, verdicts
from talkgauge_cli.comparing.measures import FAILED, MEAN, MEASURED, PASS_RATE, Measure, measures
from talkgauge_cli.comparing.runs import Key, Measurement, ScoredRun
from talkgauge_cli.comparing.sizes import EVERY_METRIC, Tolerances
from talkgauge_cli.comparing.verdicts import Change

LOST, WORSE, INCONCLUSIVE = 3, 1, 4
"""Exit statuses. The first that applies is given."""


@dataclass
class Flip:
    """A conversation whose result changed in kind."""

    conversation_id: str
    verdict: str
    before: dict[str, object]
    after: dict[str, object]


@dataclass
class MetricComparison:
    """All that changed in one metric."""

    name: str
    unit: str
    definition_differs: bool = False
    target_differs: bool = False
    lost: bool = False
    """The first run measured it, and the second could not."""
    notes: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    flips: list[Flip] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def has(self, verdict: str) -> bool:
        return any(change.verdict == verdict for change in self.changes)


@dataclass
class Comparison:
    """Two runs compared. `--json` prints it."""

    paired: bool
    conversations: tuple[int, int]
    matched: int
    repeated_ids: int
    alpha: float
    metrics: list[MetricComparison] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if any(metric.lost for metric in self.metrics):
            return LOST
        if any(metric.has("worse") for metric in self.metrics):
            return WORSE
        return INCONCLUSIVE if any(metric.has("inconclusive") for metric in self.metrics) else 0


def compare(
    first: ScoredRun,
    second: ScoredRun,
    *,
    only: Collection[str] = (),
    ignore: Collection[str] = (),
    directions: Mapping[str, int] | None = None,
    unpaired: bool = False,
    alpha: float = 0.05,
    tolerances: Tolerances | None = None,
) -> Comparison:
    series = first.metrics | second.metrics
    tolerances = tolerances or Tolerances()
    with_tolerance = {*tolerances.means, *tolerances.shares} - {EVERY_METRIC}
    _check_names(first, second, [*only, *ignore, *with_tolerance], directions or {})
    names = [name for name in series if name in (only or series) and name not in ignore]
    if not first.metrics.keys() & names:
        raise TalkgaugeError("the first run has no results to compare with")
    matched = [] if unpaired else sorted(first.keys & second.keys)
    sizes = len(first.keys), len(second.keys)
    paired = 2 * len(matched) >= min(sizes)
    whole = sorted(first.keys), sorted(second.keys)
    keys = (matched, matched) if paired else whole
    comparison = Comparison(paired, sizes, len(matched), first.repeats + second.repeats, alpha)

    shared = []
    for name in names:
        metric = MetricComparison(name, series[name].sample.unit)
        comparison.metrics.append(metric)
        if name not in first.metrics:
            metric.note("only the second run has it")
        elif name not in second.metrics:
            metric.lost = True
            metric.note("the second run lacks it (if that is meant, pass --ignore)")
        else:
            _note_definitions(metric, first, second)
            _note_losses(metric, first.outcomes(name, keys[0]), second.outcomes(name, keys[1]))
            metric.flips = _flips(name, first, second, matched)
            shared.append(metric)

    tests = [(paired, keys)]
    if paired and len(matched) < len(second.keys):
        # Pairs say nothing of the second run's new conversations, so the whole runs are tested too.
        tests.append((False, whole))
    for in_pairs, (earlier, later) in tests:
        rows = [
            (metric, measure)
            for metric in shared
            for measure in measures(
                series[metric.name].sample,
                first.outcomes(metric.name, earlier),
                second.outcomes(metric.name, later),
                directions or {},
            )
        ]
        # Turned so that every regression is a fall.
        values = [(m.before * (m.better or 1), m.after * (m.better or 1)) for _, m in rows]
        p_values = statistics.p_values(values, in_pairs, math.ceil(200 / alpha) - 1)
        for (metric, measure), p_value in zip(rows, p_values, strict=True):
            change = verdicts.change_of(measure, in_pairs, p_value)
            tolerance = (
                tolerances.of_mean(metric.name, metric.unit, change.before or 0)
                if measure.name == MEAN
                else tolerances.of_share(metric.name)
            )
            change.verdict = verdicts.verdict_of(change, measure, tolerance, alpha)
            change.verdict = _qualified(metric, change, measure, paired)
            metric.changes.append(change)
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
    hashes, models = one.measures | other.measures, one.models | other.models
    if "" in hashes:
        # The first release's results have only the hash that includes the target.
        hashes = one.definitions | other.definitions
    elif len(one.targets | other.targets) > 1:
        metric.target_differs = True
        metric.note("its target differs between the runs")
    if len(hashes - {""}) > 1:
        metric.definition_differs = True
        metric.note("its definition differs between the runs")
    if one.models - {""} != other.models - {""} and len(models - {""}) > 1:
        metric.definition_differs = True
        was, now = (", ".join(sorted(each.models - {""})) for each in (one, other))
        metric.note(f"its model differs between the runs: {was}, then {now}")


def _note_losses(
    metric: MetricComparison, before: Sequence[Measurement], after: Sequence[Measurement]
) -> None:
    had = [each.value is not None for each in before]
    if any(each.value is not None for each in after):
        if not any(had):
            metric.note("the first run never measured it")
    elif any(had):
        metric.note("the second run never measured it")
        # A metric that is often SKIPPED may be so throughout a small run by chance.
        metric.lost = all(had) or all(each.status == "FAILED" for each in after)
    else:
        metric.note("neither run measured it")


def _qualified(metric: MetricComparison, change: Change, measure: Measure, paired: bool) -> str:
    """The verdict, unless it is a gain that may have another cause than a better agent."""
    if change.verdict == "changed" and measure.name == MEAN:
        metric.note("no target says which way is better: see --lower-is-better")
    if change.verdict != "better":
        return change.verdict
    other_target = metric.target_differs and measure.name == PASS_RATE
    if metric.definition_differs or other_target or change.paired != paired:
        return "unclear"
    if measure.name == FAILED and metric.changes[-1].verdict != "better":
        # Results that went from FAILED to SKIPPED are still not measured.
        return "changed"
    if measure.name != MEASURED and verdicts.losses_could_explain(measure, paired):
        metric.note("what looks like a gain may come from the conversations no longer measured")
        return "unclear"
    return "better"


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
