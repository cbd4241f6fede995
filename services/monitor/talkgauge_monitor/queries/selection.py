"""Which conversations a query string chooses, and in what order they are listed."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from talkgauge import jsontext
from talkgauge.errors import suggest
from talkgauge_monitor.store import columns
from talkgauge_monitor.store.blocks import Scan
from talkgauge_monitor.store.columns import Block, Floats, Kind, MetricColumn

Mask = NDArray[np.bool_]

KEYS = (
    *("suite", "from", "to", "arrived_from", "arrived_to"),
    *("field", "value", "metric", "label", "outcome"),
)
MOST_LISTED = 10_000
_OUTCOMES = ("missed", "failed", "clean")
_LAST_INSTANT = 1e10


@dataclass(frozen=True, slots=True)
class Selection:
    """Scored conversations. A period includes its start, and not its end."""

    suite: str | None = None
    start: float = -math.inf
    end: float = math.inf
    arrived_start: float = -math.inf
    arrived_end: float = math.inf
    field: str | None = None
    value: str = ""
    """Empty for those that lack the field."""
    metric: str | None = None
    """Only those with a result of it. The label and the outcome are then this metric's."""
    label: str | None = None
    outcome: str | None = None

    @classmethod
    def read(cls, query: Mapping[str, str]) -> "Selection":
        """Raises ValueError."""
        if (outcome := query.get("outcome")) and outcome not in _OUTCOMES:
            raise ValueError(f"outcome: {suggest(outcome, _OUTCOMES)}")
        for key, needed in (("value", "field"), ("field", "value"), ("label", "metric")):
            if key in query and needed not in query:
                raise ValueError(f"{key}: needs `{needed}` too")
        return cls(
            query.get("suite"),
            _instant(query, "from", -math.inf),
            _instant(query, "to", math.inf),
            _instant(query, "arrived_from", -math.inf),
            _instant(query, "arrived_to", math.inf),
            query.get("field"),
            query.get("value", ""),
            query.get("metric"),
            query.get("label"),
            outcome or None,
        )

    def blocks(self, scan: Scan, *names: str) -> Iterator[tuple[Block, Mask]]:
        """Each block that holds any, with the named columns too, and which of its rows they are."""
        own = [] if self.field is None else [columns.field_name(self.field)]
        own += [] if self.metric is None else [columns.metric_name(self.metric)]
        for block in scan.blocks([*own, *names], self.start, self.end):
            if (mask := self._mask(block)).any():
                yield block, mask

    def _mask(self, block: Block) -> Mask:
        rows = block.rows
        mask: Mask = (rows.times >= self.start) & (rows.times < self.end)
        mask &= (rows.arrivals >= self.arrived_start) & (rows.arrivals < self.arrived_end)
        if self.suite is not None:
            mask &= np.array([suite == self.suite for suite in rows.suites])[rows.suite_codes]
        if self.field is not None:
            field = block.field(self.field)
            mask &= np.array([value == self.value for value in field.values])[field.codes]
        if self.metric is not None:
            column = block.metric(self.metric)
            mask &= (
                np.array(list(map(self._wants, column.kinds)))[column.codes] if column else False
            )
        elif self.outcome == "missed":
            mask &= rows.badness >= columns.ONE_MISS
        elif self.outcome:
            failed = self.outcome == "failed"
            mask &= rows.badness % columns.ONE_MISS >= 1 if failed else rows.badness == 0
        return mask

    def _wants(self, kind: Kind) -> bool:
        state = columns.STATES[kind.state]
        outcome = state if state in _OUTCOMES else "clean"
        fits = self.outcome in (None, outcome) and self.label in (None, kind.label)
        return kind.state != columns.ABSENT and fits


def serials(db: Connection, selection: Selection) -> NDArray[np.int64]:
    """Of all that are chosen, in the order in which they came."""
    found = [block.rows.serials[mask] for block, mask in selection.blocks(Scan(db))]
    return np.concatenate([np.zeros(0, np.int64), *reversed(found)])


def ranked(
    db: Connection, selection: Selection, most: int, sort: str = "outcome", reverse: bool = False
) -> tuple[list[int], int]:
    """The serial numbers of the first few, and how many there are in all.

    `sort` is `outcome` for the worst first, `id` for the oldest, or `metric:NAME` for the lowest.
    """
    by_value = sort.removeprefix("metric:") if sort.startswith("metric:") else None
    names = [] if by_value is None else [columns.metric_name(by_value)]
    # A row each for the first key, the second, and the serial number. The greatest come first.
    best, total = np.zeros((3, 0)), 0
    for block, mask in selection.blocks(Scan(db), *names):
        rows, sign = block.rows, -1 if reverse else 1
        if by_value is not None:
            first, second = _by_value(block.metric(by_value), len(mask), sign)
        elif sort == "id":
            first, second = -sign * rows.times, rows.badness
        elif selection.metric is not None and (column := block.metric(selection.metric)):
            first, second = (sign * key for key in _badness(column))
        else:
            first, second = sign * rows.badness, rows.times
        total += int(mask.sum())
        if best.shape[1] == most:
            edge = best[:, -1]
            mask &= (first > edge[0]) | ((first == edge[0]) & (second >= edge[1]))
        best = np.hstack([best, [first[mask], second[mask], rows.serials[mask]]])
        best = best[:, np.lexsort(best[::-1])[::-1][:most]]
    return best[2].astype(np.int64).tolist(), total


def _by_value(column: MetricColumn | None, count: int, sign: int) -> tuple[Floats, Floats]:
    """What was not measured goes last either way."""
    if not column:
        return np.zeros(count), np.zeros(count)
    measured = np.array([float(kind.is_measured) for kind in column.kinds])[column.codes]
    labels = np.array([_label_order(kind.label or "") for kind in column.kinds])[column.codes]
    return measured, -sign * np.where(np.isnan(column.numbers), labels, column.numbers)


def _label_order(label: str) -> float:
    """Its first letters as a number, which keeps to the alphabet from one block to the next."""
    return int.from_bytes(label.casefold().encode()[:6].ljust(6, b"\0"))


def _badness(column: MetricColumn) -> tuple[Floats, Floats]:
    """Misses come first, and then whatever lies furthest towards the wrong side of the target."""
    states = np.array([float(kind.state) for kind in column.kinds])[column.codes]
    low, high = np.array([_bounds(kind.target_json) for kind in column.kinds])[column.codes].T
    with np.errstate(over="ignore"):
        return states, np.nan_to_num(np.maximum(low - column.numbers, column.numbers - high))


def _bounds(target_json: str) -> tuple[float, float]:
    """Without any, the greatest number counts as the worst."""
    target = {
        k: x for k, x in jsontext.loads(target_json or "{}").items() if type(x) in (int, float)
    }
    low = max((target[k] for k in ("gt", "gte", "eq") if k in target), default=-math.inf)
    high = min((target[k] for k in ("lt", "lte", "eq") if k in target), default=math.inf)
    return (low, 0) if (low, high) == (-math.inf, math.inf) else (low, high)


def _instant(query: Mapping[str, str], key: str, default: float) -> float:
    if not (text := query.get(key)):
        return default
    try:
        if text.replace(".", "", 1).isdigit():
            seconds = float(text)
        else:
            moment = datetime.fromisoformat(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        seconds = -1
    if not 0 <= seconds < _LAST_INSTANT:
        raise ValueError(f"{key}: must be seconds since 1970, or such as 2027-01-31T09:00Z")
    return seconds
