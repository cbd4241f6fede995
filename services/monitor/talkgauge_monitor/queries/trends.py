"""Each metric over time, split by a metadata field."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from talkgauge import jsontext
from talkgauge.errors import suggest
from talkgauge.results import gates
from talkgauge.results.phrases import percent_text, target_text, unit_text, value_text
from talkgauge_monitor.queries.selection import Selection
from talkgauge_monitor.store import columns
from talkgauge_monitor.store.blocks import Scan
from talkgauge_monitor.store.columns import Block, Floats, Kind, MetricColumn

Counts = NDArray[np.int64]

_PERCENTILES = {"median": 50, "p90": 90, "p95": 95, "p99": 99}
STATISTICS = ("auto", "mean", *_PERCENTILES, "coverage")
"""`auto` is the pass rate where there is a target. Labels have no mean, and fall back on it."""
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_STEPS = (_MINUTE, 5 * _MINUTE, 30 * _MINUTE, _HOUR, 3 * _HOUR, 6 * _HOUR, _DAY, 7 * _DAY)
_MOST_POINTS = 92
_MOST_LINES = 8
_MOST_COUNTED = 1000
_MOST_KINDS = 200
_OTHER_LABELS = "(others)"
_CHANGES = {"measure_hash": "definition", "setup": "model or version", "target_json": "target"}


def trends(
    db: Connection, selection: Selection, days: float, split: str, statistic: str, now: float
) -> dict[str, Any]:
    """`days` gives the period where the selection does not. Raises ValueError."""
    if statistic not in STATISTICS:
        raise ValueError(f"statistic: {suggest(statistic, STATISTICS)}")
    scan = Scan(db)
    selection, step = _whole_steps(scan, selection, days, now)
    suites, suite, metrics, fields = _contents(scan, selection)
    selection = replace(selection, suite=suite)
    if selection.metric is not None:
        metrics = [name for name in metrics if name == selection.metric]
    grid = _Grid(selection, step, split, _groups(scan, selection, split))
    sums = {name: _Sums(grid) for name in metrics}
    calls = np.zeros(grid.size + 1, np.int64)
    for block, mask in selection.blocks(scan, *grid.columns, *map(columns.metric_name, metrics)):
        cells = grid.cells(block, mask)
        calls += np.bincount(cells, minlength=grid.size + 1)
        for name, own in sums.items():
            if column := block.metric(name):
                own.add(column, cells)

    def percentiles(name: str) -> Floats:
        return _percentiles(scan, selection, grid, name, _PERCENTILES[statistic])

    return {
        "suites": suites,
        "suite": suite,
        "fields": fields,
        "from": selection.start,
        "step": step,
        "groups": [
            {"value": value, "calls": row.tolist()}
            for value, row in zip(grid.groups, grid.shaped(calls), strict=True)
        ],
        "metrics": [own.chart(name, statistic, percentiles) for name, own in sums.items()],
    }


def _whole_steps(
    scan: Scan, selection: Selection, days: float, now: float
) -> tuple[Selection, int]:
    start, end = selection.start, selection.end
    if end == math.inf:
        # Calls from long ago, such as a newcomer's first samples, should not leave the page empty.
        _, last = scan.period() or (now, now)
        is_old = start == -math.inf and last < now - days * _DAY
        end = (last if is_old else max(now, min(last, now + _HOUR))) + 1
    start = max(end - days * _DAY, 0) if start == -math.inf else start
    if start >= end:
        raise ValueError("from: must be before `to`")
    least = (end - start) / _MOST_POINTS
    step = next((each for each in _STEPS if each >= least), math.ceil(least / _DAY) * _DAY)
    return replace(selection, start=start // step * step, end=math.ceil(end / step) * step), step


def _contents(scan: Scan, selection: Selection) -> tuple[list[str], str, list[str], list[str]]:
    """The period's suites, the one to show, and that one's metrics and fields."""
    suite = selection.suite
    suites: set[str] = set()
    metrics: dict[str, None] = {}
    fields: set[str] = set()
    for block, mask in replace(selection, suite=None).blocks(scan, columns.CONTENTS):
        codes = block.rows.suite_codes[mask]
        suite = block.rows.suites[codes[-1]] if suite is None else suite
        suites.update(block.rows.suites[code] for code in np.flatnonzero(np.bincount(codes)))
        if own := block.contents.get(suite):
            metrics |= dict.fromkeys(own.metrics)
            fields.update(own.fields[: _MOST_COUNTED - len(fields)])
    return sorted(suites), suite or "", list(metrics), sorted(fields)


def _groups(scan: Scan, selection: Selection, split: str) -> list[str | None]:
    """The commonest values of the field, and None for all the rest."""
    if not split:
        return [None]
    counts: Counter[str] = Counter()
    for block, mask in selection.blocks(scan, columns.field_name(split)):
        field = block.field(split)
        found = np.bincount(field.codes[mask], minlength=len(field.values))
        for code in np.argsort(-found)[:_MOST_COUNTED].tolist():
            counts[field.values[code]] += int(found[code])
        counts = +Counter(dict(counts.most_common(_MOST_COUNTED)))
    common = sorted(value for value, _ in counts.most_common(_MOST_LINES))
    return [*common, *[None] * (not common or len(counts) > _MOST_LINES)]


class _Grid:
    """Numbers a cell for each group at each step of time, and one more for calls not chosen."""

    def __init__(self, period: Selection, step: int, split: str, groups: list[str | None]) -> None:
        self.groups = groups
        self.columns = [columns.field_name(split)] if split else []
        self._start, self._step, self._split = period.start, step, split
        self._places = {value: place for place, value in enumerate(groups)}
        self.size = round((period.end - period.start) / step) * len(groups)

    def cells(self, block: Block, mask: NDArray[np.bool_]) -> Counts:
        steps = (np.where(mask, block.rows.times - self._start, 0) // self._step).astype(np.int64)
        cells = steps * len(self.groups)
        if self._split:
            field, rest = block.field(self._split), len(self.groups) - 1
            cells += np.array([self._places.get(x, rest) for x in field.values])[field.codes]
        return np.where(mask, cells, self.size)

    def shaped(self, cells: NDArray[Any]) -> NDArray[Any]:
        """A row for each group."""
        return cells[: self.size].reshape(-1, len(self.groups)).T


class _Sums:
    """One metric's results in each cell: how many of each kind, and the sum of the numbers."""

    def __init__(self, grid: _Grid) -> None:
        self._grid = grid
        self._kinds: dict[Kind, Counts] = defaultdict(lambda: np.zeros(grid.size + 1, np.int64))
        self._total = np.zeros(grid.size + 1)

    def add(self, column: MetricColumn, cells: Counts) -> None:
        width, kinds = len(self._total), len(column.kinds)
        pairs = np.multiply(column.codes, width, dtype=np.int64) + cells
        counts = np.bincount(pairs, minlength=width * kinds).reshape(kinds, width)
        for kind, row in zip(column.kinds[1:], counts[1:], strict=True):
            if kind.label and len(self._kinds) > _MOST_KINDS and kind not in self._kinds:
                kind = msgspec.structs.replace(kind, label=_OTHER_LABELS)
            self._kinds[kind] += row
        values = np.where(np.isnan(column.values), 0, column.values)
        self._total += values @ counts if column.by_kind else np.bincount(cells, values, width)

    def chart(
        self, name: str, statistic: str, percentiles: Callable[[str], Floats]
    ) -> dict[str, Any]:
        now = self._latest()
        target, gate = (jsontext.loads(text or "{}") for text in (now.target_json, now.gate_json))
        counts = {
            state: self._count(lambda kind, at=at: kind.state == at)  # type: ignore[misc]
            for at, state in enumerate(columns.STATES)
        }
        judged = counts["passed"] + counts["missed"]
        measured = judged + counts["measured"]
        numbers = self._count(lambda kind: kind.is_measured and kind.label is None)
        lines: list[tuple[str | None, Floats]]
        limits: list[float] = []
        is_share = True
        with np.errstate(divide="ignore", invalid="ignore"):
            if statistic == "coverage":
                shown = "share measured"
                lines = [(None, measured / (measured + counts["skipped"] + counts["failed"]))]
                limits = [gate["min_coverage"]] if "min_coverage" in gate else []
            elif numbers.any() and (statistic != "auto" or not target):
                shown, is_share = "mean" if statistic == "auto" else statistic, False
                values = self._total if shown == "mean" else percentiles(name)
                lines = [(None, self._grid.shaped(values) / (numbers if shown == "mean" else 1))]
                bounds = (gate.get(shown) or target).values()
                limits = [bound for bound in bounds if type(bound) in (int, float)]
            elif target or not measured.any():
                shown, lines = "pass rate", [(None, counts["passed"] / judged)]
                limits = [gates.min_pass_rate(gate)] if target else []
            else:
                lines = [(x, count / measured) for x, count in self._labels()]
                shown = f"share of {lines[0][0]}" if len(lines) == 1 else "share of each label"

        def words(value: float) -> str:
            return percent_text(value, limits) if is_share else value_text(value, now.unit, target)

        return {
            "name": name,
            "shows": shown,
            "is_share": is_share,
            "unit": "" if is_share else unit_text(now.unit).strip(),
            "target": target_text(target),
            "gate": gates.gate_text(gate),
            "limits": limits,
            "changes": self._changes(),
            "lines": [
                {
                    "group": group,
                    "label": label,
                    "values": [x if math.isfinite(x) else None for x in row],
                    "words": [words(x) if math.isfinite(x) else "" for x in row],
                    "measured": measured[group].tolist(),
                    **{key: counts[key][group].tolist() for key in ("missed", "failed", "skipped")},
                }
                for label, values in lines
                for group, row in enumerate(values.tolist())
            ],
        }

    def _count(self, wanted: Callable[[Kind], bool]) -> Counts:
        chosen = (counts for kind, counts in self._kinds.items() if wanted(kind))
        return self._grid.shaped(sum(chosen, np.zeros(len(self._total), np.int64)))

    def _labels(self) -> list[tuple[str, Counts]]:
        """The commonest few or, where the lines are for groups, the commonest alone."""
        labels = {kind.label for kind in self._kinds if kind.label is not None}
        counts = [(x, self._count(lambda kind, x=x: kind.label == x)) for x in sorted(labels)]  # type: ignore[misc]
        counts = sorted((pair for pair in counts if pair[1].any()), key=lambda pair: -pair[1].sum())
        return counts[: 1 if len(self._grid.groups) > 1 else _MOST_LINES]

    def _by_step(self) -> list[list[Kind]]:
        steps = {kind: self._grid.shaped(n).sum(axis=0) for kind, n in self._kinds.items()}
        count = self._grid.size // len(self._grid.groups)
        return [[kind for kind in steps if steps[kind][step]] for step in range(count)]

    def _latest(self) -> Kind:
        """The kind, measured if any is, that appeared last among those of the last step."""
        first_seen: dict[Kind, int] = {}
        last: Sequence[Kind] = [Kind()]
        for step, kinds in enumerate(self._by_step()):
            first_seen |= {kind: step for kind in kinds if kind not in first_seen}
            measured = [kind for kind in kinds if kind.is_measured]
            last = measured or (last if last[0].is_measured else kinds or last)
        return max(reversed(last), key=lambda kind: first_seen.get(kind, 0))

    def _changes(self) -> list[dict[str, Any]]:
        """The steps in which something that decides the results is new."""
        changes = []
        before: dict[str, set[str]] = {}
        for step, kinds in enumerate(self._by_step()):
            if measured := [kind for kind in kinds if kind.is_measured]:
                seen = {part: {getattr(kind, part) for kind in measured} for part in _CHANGES}
                new = [
                    words
                    for part, words in _CHANGES.items()
                    if (seen[part] - before[part] if before else len(seen[part]) > 1)
                ]
                changes += [{"step": step, "what": new}] if new else []
                before = seen
        return changes


def _percentiles(scan: Scan, selection: Selection, grid: _Grid, name: str, rank: int) -> Floats:
    """Exact, so it holds one metric's numbers: 8 bytes for each call."""
    found: dict[int, list[Floats]] = defaultdict(list)
    for block, mask in selection.blocks(scan, *grid.columns, columns.metric_name(name)):
        if column := block.metric(name):
            numbers = column.numbers
            cells = grid.cells(block, mask & ~np.isnan(numbers))
            for cell in np.flatnonzero(np.bincount(cells)[: grid.size]).tolist():
                found[cell].append(numbers[cells == cell])
    values = np.full(grid.size, math.nan)
    for cell, pieces in found.items():
        values[cell] = np.percentile(np.concatenate(pieces), rank)
    return values
