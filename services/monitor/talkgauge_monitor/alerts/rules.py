"""Checks the rules: each suite's gates over a sliding window, silence, and the backlog."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from urllib.parse import urlencode

from sqlalchemy import Connection, exists, func, select

from talkgauge import Result
from talkgauge.results import gates
from talkgauge.results.gates import Verdict
from talkgauge.results.phrases import count_text, number_text, printable
from talkgauge.results.tally import Tally
from talkgauge.v1.evaluator_pb2 import ResultRecord
from talkgauge.v1.result_pb2 import STATUS_FAILED
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store import queue
from talkgauge_monitor.store.schema import conversations, downloads, results, unpack

MOST_IN_WINDOW = 10_000


@dataclass(frozen=True, slots=True)
class Finding:
    """The state of one rule. A rule with too little to go on has none."""

    rule: str
    failing: bool
    text: str
    link: str
    """From the monitor's own address."""


@dataclass(slots=True)
class _Window:
    """The latest calls of one suite, added up for each metric as it is now defined."""

    tallies: dict[str, Tally] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    calls: int = 0

    def add(self, record: ResultRecord, *, is_settled: bool) -> None:
        """The newest comes first, and gives the metrics and their gates."""
        if not self.calls:
            self.tallies = {result.name: Tally(Result(result)) for result in record.results}
            self.definitions = {result.name: result.definition_hash for result in record.results}
        self.calls += 1
        for result in record.results:
            is_current = self.definitions.get(name := result.name) == result.definition_hash
            if is_current and (is_settled or result.status != STATUS_FAILED):
                self.tallies[name].add(result)
                self.counts[name] += 1


class Check:
    """One look at every rule."""

    def __init__(self, db: Connection, settings: Settings, now: float) -> None:
        self._settings = settings
        self._now = now
        self._start = now - settings.monitor_alert_window_minutes * 60
        self._windows: dict[str, _Window] = {}
        self._unscorable = 0
        self._read_window(db)
        self._last_arrival: float | None = db.scalar(select(func.max(conversations.c.received_at)))
        self.backlog, self.backlog_seconds = queue.backlog(db, now)

    def findings(self, failing: Collection[str]) -> Iterator[Finding]:
        """`failing` names the rules that were failing before."""
        yield from self._silence()
        yield from self._falling_behind()
        yield from self._bad_input()
        for suite, window in self._windows.items():
            for tally in window.tallies.values():
                yield from self._gate(suite, tally, window.counts[tally.name])
            own = {_rule(kind, suite, name) for name in window.tallies for kind in _KINDS}
            for rule in set(failing) - own:
                kind, _, name = rule.partition(f" {printable(suite)}/")
                if name and kind in _KINDS:
                    yield Finding(rule, False, f"{name} in {suite}: it has left the suite", "")

    @property
    def figures(self) -> dict[tuple[str, str], dict[str, float | None]]:
        names = ("measured", "pass_rate", "mean", "p95")
        return {
            (suite, metric): {name: getattr(tally, name) for name in names}
            for suite, window in self._windows.items()
            for metric, tally in window.tallies.items()
        }

    def _read_window(self, db: Connection) -> None:
        c, d = conversations.c, downloads.c
        is_fetching = exists().where(d.conversation == c.serial, d.due_at.is_not(None))
        query = (
            select(results.c.record, c.due_at.is_(None) & ~is_fetching)
            .join_from(conversations, results)
            .where(c.received_at > self._start, c.received_at <= self._now)
            .order_by(c.received_at.desc())
            .limit(MOST_IN_WINDOW)
        )
        for data, is_settled in db.execute(query):
            if (record := unpack(data, ResultRecord)).results:
                window = self._windows.get(record.suite_name) or _Window()
                self._windows[record.suite_name] = window
                window.add(record, is_settled=is_settled)
            else:
                self._unscorable += bool(is_settled)

    def _gate(self, suite: str, tally: Tally, calls: int) -> Iterator[Finding]:
        """Two rules, so that a metric which could not be measured hides no later regression."""
        least = self._settings.monitor_alert_min_calls
        if calls < least:
            return
        shortfalls = list(gates.shortfalls(tally, calls))
        period = f"{count_text(calls, 'call')} in the last {self._window_text()}"
        arrived = {"arrived_from": int(self._start), "arrived_to": int(self._now) + 1}
        link = "#calls?" + urlencode({"suite": suite, "metric": tally.name, **arrived})
        for kind, (verdict, recovered) in _KINDS.items():
            faults = [each.text for each in shortfalls if each.verdict == verdict]
            if verdict == Verdict.MISSED and not _is_conclusive(tally, calls, least):
                continue
            text = f"{tally.name} in {suite}: {'; '.join(faults) or recovered} ({period})"
            yield Finding(_rule(kind, suite, tally.name), bool(faults), text, link)

    def _bad_input(self) -> Iterator[Finding]:
        """Such calls are in no tally, so the gates alone would pass without them."""
        calls = self._unscorable + sum(window.calls for window in self._windows.values())
        if calls >= self._settings.monitor_alert_min_calls:
            some = f"{self._unscorable:,} of {count_text(calls, 'call')}"
            text = f"{some} in the last {self._window_text()} could not be scored at all"
            yield Finding("unscorable", self._unscorable > 0, text, "#status")

    def _silence(self) -> Iterator[Finding]:
        minutes = self._settings.monitor_alert_silence_minutes
        if self._last_arrival is not None:
            failing = 0 < minutes * 60 < self._now - self._last_arrival
            text = f"no call has arrived for {_minutes(minutes)}"
            yield Finding("silence", failing, text if failing else "calls arrive", "#status")

    def _falling_behind(self) -> Iterator[Finding]:
        limit = self._settings.monitor_alert_backlog_minutes * 60
        if 0 < limit < self.backlog_seconds:
            waiting = count_text(self.backlog, "call")
            text = f"scoring is over {_minutes(limit / 60)} behind, with {waiting} waiting"
            yield Finding("backlog", True, text, "#status")
        # A backlog that hovers at the limit would otherwise alert again and again.
        elif not limit or self.backlog_seconds <= limit / 2:
            yield Finding("backlog", False, "scoring has caught up", "#status")

    def _window_text(self) -> str:
        return _minutes(self._settings.monitor_alert_window_minutes)


_KINDS = {
    "gate": (Verdict.MISSED, "it meets its gate"),
    "measured": (Verdict.NOT_MEASURED, "it is being measured"),
}


def _is_conclusive(tally: Tally, calls: int, least: int) -> bool:
    """A rate or a statistic of a few measured calls proves nothing. A single miss may."""
    if tally.measured >= least or 0 < tally.measured < calls * tally.gate.get("min_coverage", 0):
        return True
    is_absolute = tally.gate.keys() <= {"min_coverage", "min_pass_rate"}
    return bool(tally.measured) and is_absolute and gates.min_pass_rate(tally.gate) == 1


def _rule(kind: str, suite: str, metric: str) -> str:
    return printable(f"{kind} {suite}/{metric}")


def _minutes(minutes: float) -> str:
    return f"{number_text(minutes)} minute{'s' * (minutes != 1)}"
