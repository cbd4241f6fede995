"""Scores and the queue, for Prometheus. Labels are only the names of suites and metrics."""

from collections.abc import Mapping
from functools import cache

from prometheus_client import Counter, Gauge, Summary

from talkgauge.v1.evaluator_pb2 import ResultRecord
from talkgauge_common.telemetry import REGISTRY
from talkgauge_monitor.store.columns import STATES, state_of

_MOST_METRICS = 1000
_OTHERS = ("(others)", "(others)")
_NAMES = ["suite", "metric"]

DELIVERIES = Counter(
    "talkgauge_monitor_deliveries", "Deliveries, by their fate", ["receipt"], registry=REGISTRY
)
BACKLOG = Gauge("talkgauge_monitor_backlog", "Conversations due to be scored", registry=REGISTRY)
BACKLOG_AGE = Gauge(
    "talkgauge_monitor_backlog_seconds", "How long the first has waited", registry=REGISTRY
)
FAILING = Gauge("talkgauge_monitor_failing_rules", "Alert rules that fail", registry=REGISTRY)
_RESULTS = Counter(
    "talkgauge_monitor_results",
    "Each conversation's first results: passed, missed, measured, skipped or failed",
    [*_NAMES, "outcome"],
    registry=REGISTRY,
)
_VALUES = Summary("talkgauge_monitor_value", "Their numbers", _NAMES, registry=REGISTRY)
_WINDOW = Gauge(
    "talkgauge_monitor_window",
    "A metric over the alert window, on all replicas: measured, pass_rate, mean and p95",
    [*_NAMES, "statistic"],
    registry=REGISTRY,
)

_known: set[tuple[str, str]] = set()


def count(record: ResultRecord) -> None:
    for result in record.results:
        names = _bounded(record.suite_name, result.name)
        _counter(names, state_of(result)).inc()
        if result.HasField("number"):
            _summary(names).observe(result.number)


def show_window(figures: Mapping[tuple[str, str], Mapping[str, float | None]]) -> None:
    """By suite and metric. What was not measured has no series, rather than 0."""
    _WINDOW.clear()
    for names, statistics in list(figures.items())[:_MOST_METRICS]:
        for statistic, value in statistics.items():
            if value is not None:
                _WINDOW.labels(*names, statistic).set(value)


def _bounded(*names: str) -> tuple[str, str]:
    pair = names[0], names[1]
    if len(_known) < _MOST_METRICS:
        _known.add(pair)
    return pair if pair in _known else _OTHERS


@cache
def _counter(names: tuple[str, str], state: int) -> Counter:
    return _RESULTS.labels(*names, STATES[state])


@cache
def _summary(names: tuple[str, str]) -> Summary:
    return _VALUES.labels(*names)
