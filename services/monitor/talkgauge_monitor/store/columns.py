"""The columns of one block: what they hold, and how they are made from records."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from talkgauge import jsontext
from talkgauge.results.phrases import printable
from talkgauge.v1.evaluator_pb2 import ResultRecord
from talkgauge.v1.result_pb2 import STATUS_COMPLETED, STATUS_SKIPPED, MetricResult

ROWS = "rows"
CONTENTS = "contents"
STATES = ("absent", "skipped", "passed", "measured", "failed", "missed")
"""From best to worst."""
ABSENT, SKIPPED, PASSED, MEASURED, FAILED, MISSED = range(len(STATES))

ONE_MISS = 1000
"""What a missed target adds to a conversation's badness. A FAILED metric adds 1."""

_MOST_FIELDS = 500
_FIELD_DEPTH = 4
_MOST_CHARACTERS = 200

Floats = NDArray[np.float64]
Codes = NDArray[np.uint16]


class Kind(msgspec.Struct, array_like=True, frozen=True):
    """All of a result but its number. A metric's results are of only a few kinds."""

    state: int = ABSENT
    label: str | None = None
    unit: str = ""
    measure_hash: str = ""
    setup: str = ""
    target_json: str = ""
    gate_json: str = ""

    @property
    def is_measured(self) -> bool:
        return self.state in (PASSED, MEASURED, MISSED)


@dataclass(slots=True)
class Rows:
    """What every conversation has."""

    serials: NDArray[np.int64]
    times: Floats
    arrivals: Floats
    badness: Floats
    suites: list[str]
    suite_codes: Codes


@dataclass(slots=True)
class MetricColumn:
    """One metric's results. Where there is no number it is NaN."""

    kinds: list[Kind]
    codes: Codes
    values: Floats
    by_kind: bool
    """Whether `values` has one for each kind, as where a pass is always 1, or one for each row."""

    @property
    def numbers(self) -> Floats:
        return self.values[self.codes] if self.by_kind else self.values


@dataclass(slots=True)
class FieldColumn:
    """One metadata field, as text. Where there is none it is empty."""

    values: list[str]
    codes: Codes


class Contents(msgspec.Struct):
    """The names of a suite's metrics and of its conversations' metadata fields."""

    metrics: list[str]
    fields: list[str]


def metric_name(metric: str) -> str:
    return f"metric:{printable(metric)}"


def field_name(field: str) -> str:
    return f"field:{printable(field)}"


class Block:
    """Some or all of a block's columns. Each is unpacked when it is asked for."""

    def __init__(self, packed: dict[str, bytes]) -> None:
        self.packed = packed

    @cached_property
    def rows(self) -> Rows:
        serials, times, arrivals, badness, suites, codes = _ROWS.decode(self.packed[ROWS])
        numbers = np.frombuffer(serials, "<i8"), _floats(times), _floats(arrivals), _floats(badness)
        return Rows(*numbers, suites, _codes(codes))

    @property
    def contents(self) -> dict[str, Contents]:
        """By suite."""
        return msgspec.msgpack.decode(self.packed[CONTENTS], type=dict[str, Contents])

    def metric(self, name: str) -> MetricColumn | None:
        if not (data := self.packed.get(metric_name(name))):
            return None
        kinds, codes, values, by_kind = _METRIC.decode(data)
        return MetricColumn(kinds, _codes(codes), _floats(values), by_kind)

    def field(self, name: str) -> FieldColumn:
        if not (data := self.packed.get(field_name(name))):
            return FieldColumn([""], np.zeros(len(self.rows.serials), np.uint16))
        values, codes = msgspec.msgpack.decode(data)
        return FieldColumn(values, _codes(codes))


def build(records: Iterable[tuple[int, float, float, ResultRecord]]) -> Block:
    """From each conversation's serial number, start, arrival and record."""
    serials: list[int] = []
    times, arrivals, badness = [], [], []
    suites = _Coder("")
    metrics: dict[str, _Coder] = defaultdict(lambda: _Coder((ABSENT,)))
    fields: dict[str, _Coder] = defaultdict(lambda: _Coder(""))
    names: dict[str, tuple[dict[str, None], dict[str, None]]] = defaultdict(lambda: ({}, {}))
    for serial, started_at, received_at, record in records:
        if not record.results:
            continue
        row = len(serials)
        serials.append(serial)
        times.append(started_at)
        arrivals.append(received_at)
        suites.add(row, record.suite_name)
        own_metrics, own_fields = names[record.suite_name]
        missed, failed, excess = 0, 0, 0.0
        for result in record.results:
            state, label, number = _outcome(result)
            definition = result.measure_hash, result.setup, result.target_json, result.gate_json
            metrics[name := result.name].add(row, (state, label, result.unit, *definition), number)
            own_metrics[name] = None
            failed += state == FAILED
            if state == MISSED:
                missed += 1
                excess += _excess(number, result.target_json)
        # As in the report: by targets missed, then metrics FAILED, then the size of the misses.
        badness.append(missed * ONE_MISS + failed + (1 - 1 / (1 + excess)) / 2)
        for path, text in flattened(jsontext.loads(record.metadata_json or "{}")):
            fields[path].add(row, text)
            own_fields[path] = None

    count = len(serials)
    # Metadata that uses ids as keys would otherwise make a column for each conversation.
    kept = set(sorted(fields, key=lambda path: -len(fields[path].rows))[:_MOST_FIELDS])
    numbers = _bytes(serials, "<i8"), *(_bytes(each, "<f8") for each in (times, arrivals, badness))
    plain: dict[str, Any] = {
        ROWS: (*numbers, *suites.coded(count)),
        CONTENTS: {
            suite: Contents(list(own_metrics), [path for path in own_fields if path in kept])
            for suite, (own_metrics, own_fields) in names.items()
        },
    }
    plain |= {metric_name(n): (*c.coded(count), *c.numbered(count)) for n, c in metrics.items()}
    plain |= {field_name(path): fields[path].coded(count) for path in kept}
    return Block({name: msgspec.msgpack.encode(value) for name, value in plain.items()})


def flattened(
    metadata: dict[str, Any], prefix: str = "", depth: int = 1
) -> Iterator[tuple[str, str]]:
    """The dotted path and the text of each value that calls can be split by."""
    for key, value in metadata.items():
        path = (prefix + key)[:_MOST_CHARACTERS]
        if isinstance(value, dict):
            if depth < _FIELD_DEPTH:
                yield from flattened(value, f"{path}.", depth + 1)
        elif value is not None:
            if isinstance(value, float) and value.is_integer():
                value = int(value)
            text = value if isinstance(value, str) else jsontext.dumps(value)
            yield printable(path), text[:_MOST_CHARACTERS]


def state_of(result: MetricResult) -> int:
    if result.status != STATUS_COMPLETED:
        return SKIPPED if result.status == STATUS_SKIPPED else FAILED
    return PASSED if result.passed else MISSED if result.HasField("passed") else MEASURED


def _outcome(result: MetricResult) -> tuple[int, str | None, float]:
    if result.HasField("number"):
        return state_of(result), None, result.number
    label = result.label[:_MOST_CHARACTERS] if result.HasField("label") else None
    return state_of(result), label, math.nan


def _excess(number: float, target_json: str) -> float:
    """How far a miss lies from its target's nearest bound, as a share of that bound."""
    bounds = [x for x in jsontext.loads(target_json or "{}").values() if type(x) in (int, float)]
    if math.isnan(number) or not bounds:
        return 0
    return float(min(abs(number - bound) / (abs(bound) or 1) for bound in bounds))


class _Coder:
    """Collects a column as its distinct values, and the position of each row's among them."""

    def __init__(self, absent: Hashable) -> None:
        self._known = {absent: 0}
        self.rows: list[int] = []
        self._codes: list[int] = []
        self._numbers: list[float] = []

    def add(self, row: int, value: Hashable, number: float = math.nan) -> None:
        self.rows.append(row)
        self._codes.append(self._known.setdefault(value, len(self._known)))
        self._numbers.append(number)

    def coded(self, count: int) -> tuple[list[Hashable], bytes]:
        codes = np.zeros(count, "<u2")
        codes[self.rows] = self._codes
        return list(self._known), codes.tobytes()

    def numbered(self, count: int) -> tuple[bytes, bool]:
        by_kind = np.full(len(self._known), math.nan, "<f8")
        by_kind[self._codes] = self._numbers
        if np.array_equal(by_kind[self._codes], self._numbers, equal_nan=True):
            return by_kind.tobytes(), True
        numbers = np.full(count, math.nan, "<f8")
        numbers[self.rows] = self._numbers
        return numbers.tobytes(), False


_ROWS = msgspec.msgpack.Decoder(
    tuple[memoryview, memoryview, memoryview, memoryview, list[str], memoryview]
)
_METRIC = msgspec.msgpack.Decoder(tuple[list[Kind], memoryview, memoryview, bool])


def _bytes(values: list[Any], kind: str) -> bytes:
    return np.array(values, kind).tobytes()


def _floats(data: bytes | memoryview) -> Floats:
    return np.frombuffer(data, "<f8")


def _codes(data: bytes | memoryview) -> Codes:
    return np.frombuffer(data, "<u2")
