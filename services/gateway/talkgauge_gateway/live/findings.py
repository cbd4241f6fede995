"""Sends each finding of a live call once, however often it is found."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable

from talkgauge.v1.evaluator_pb2 import EvaluateLiveResponse
from talkgauge.v1.live_pb2 import Finding
from talkgauge.v1.result_pb2 import TimelineItem

Place = tuple[str, float]
"""A metric, and a message or a time. Labels are left out, as they change with corrections."""

_MOST_FINDINGS = 10_000


class Findings:
    """What has been reported, and the queue of what is still to be sent."""

    def __init__(self, reported: Iterable[Finding]) -> None:
        self.outbox: asyncio.Queue[EvaluateLiveResponse | None] = asyncio.Queue()
        self._counts: Counter[Place] = Counter()
        self._stretches: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        self._warnings: dict[str, str] = {}
        for finding in reported:
            self._note(finding)

    def has_any(self, name: str) -> bool:
        return bool(self._stretches[name])

    def unreported(self, findings: Iterable[Finding]) -> dict[tuple[Place, int], Finding]:
        """Those beyond the number reported at each place, by place and rank there."""
        seen, new = Counter[Place](), {}
        for finding in findings:
            seen[place := _place(finding)] += 1
            if seen[place] > self._counts[place]:
                new[place, seen[place]] = finding
        return new

    def is_new_stretch(self, finding: Finding) -> bool:
        """For timing, whose edges may move a little as more is heard."""
        start, end = finding.start_seconds, finding.end_seconds
        return not any(start < b and a < end for a, b in self._stretches[finding.name])

    def report(self, finding: Finding) -> None:
        if len(self._counts) < _MOST_FINDINGS:
            self._note(finding)
            self.outbox.put_nowait(EvaluateLiveResponse(findings=[finding]))

    def warn(self, watcher: str, trouble: str) -> None:
        """Say so when a watcher's trouble begins. No trouble ends it."""
        if trouble and not self._warnings.get(watcher):
            warning = f"{watcher} cannot be watched just now: {trouble}"
            self.outbox.put_nowait(EvaluateLiveResponse(warning=warning))
        self._warnings[watcher] = trouble

    def _note(self, finding: Finding) -> None:
        self._counts[_place(finding)] += 1
        self._stretches[finding.name].append((finding.start_seconds, finding.end_seconds))


def _place(finding: Finding) -> Place:
    in_message = finding.HasField("message_index")
    return finding.name, finding.message_index if in_message else -1 - finding.start_seconds


def finding_at(item: TimelineItem, name: str, explanation: str) -> Finding:
    fields = {field.name: value for field, value in item.ListFields()}
    return Finding(name=name, explanation=explanation, **fields)
