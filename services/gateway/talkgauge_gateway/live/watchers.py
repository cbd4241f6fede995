"""The three ways in which a call in progress is measured. Each runs until the call ends."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing

from talkgauge.contract.needs import SPEAKERS
from talkgauge.errors import RequestError
from talkgauge.live.journal import Journal
from talkgauge.transport import rpcs
from talkgauge.v1.conversation_pb2 import ROLE_AGENT, Conversation, Message
from talkgauge.v1.live_pb2 import Finding, LiveUpdate
from talkgauge.v1.result_pb2 import STATUS_FAILED, MetricResult, TimelineItem
from talkgauge.v1.worker_pb2 import WatchRequest
from talkgauge_common.conversation.transcript import ENDED_BEFORE_DEADLINE
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.chunks import Chunks
from talkgauge_common.serving.service import Worker
from talkgauge_gateway.intake import admit
from talkgauge_gateway.live.findings import Findings, Place, finding_at
from talkgauge_gateway.planner import Planning
from talkgauge_gateway.scoring import Scorer

_RETRY_SECONDS = 0.5
_GROWING = ("messages", "events", "spans")


class _Watcher:
    """Scores the call so far whenever `notice` asks. Updates that come meanwhile share a pass."""

    subject: str

    def __init__(
        self, call: Conversation, scorer: Scorer, planning: Planning, findings: Findings
    ) -> None:
        self._call = call
        self._scorer = scorer
        self._planning = planning
        self._findings = findings
        self._wanted = asyncio.Event()
        self._ended = False

    def notice(self, update: LiveUpdate) -> None:
        raise NotImplementedError

    def end(self) -> None:
        self._ended = True
        self._wanted.set()

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            last = self._ended
            try:
                await self._look()
                self._findings.warn(self.subject, "")
            except Failure as failure:
                self._findings.warn(self.subject, str(failure))
                if failure.retryable and not self._ended:
                    await asyncio.sleep(_RETRY_SECONDS)
                    self._wanted.set()
            if last:
                return

    async def _look(self) -> None:
        raise NotImplementedError

    async def _score(self, conversation: Conversation) -> list[MetricResult]:
        plan = await self._planning.plan(self._scorer.deadline())
        job = await admit(conversation, Chunks(), self._scorer.urls)
        [response] = await self._scorer.score(plan, [job])
        return list(response.results)

    def _warn_of_failures(self, results: list[MetricResult]) -> None:
        for result in results:
            trouble = result.reason if result.status == STATUS_FAILED else ""
            self._findings.warn(f"'{result.name}'", trouble)

    def _excerpt(self, first: dict[str, int]) -> Conversation:
        """A copy of the call, from these positions on, and without recordings."""
        fields = {f.name: value for f, value in self._call.ListFields() if f.name != "recordings"}
        return Conversation(**fields | {n: getattr(self._call, n)[at:] for n, at in first.items()})


class CheckWatcher(_Watcher):
    """Screens each update with a few earlier ones, so its cost does not grow with the call.

    Only what looks like a new fault there has the whole call checked.
    """

    subject = "checks"

    def __init__(
        self,
        call: Conversation,
        scorer: Scorer,
        planning: Planning,
        findings: Findings,
        look_back: int,
    ) -> None:
        super().__init__(call, scorer, planning, findings)
        self._look_back = look_back
        self._screened = dict.fromkeys(_GROWING, 0)
        self._corrected = math.inf
        self._dismissed: set[tuple[Place, int]] = set()
        self._now = 0.0
        self._next_deadline = math.inf

    def notice(self, update: LiveUpdate) -> None:
        self._now = max(self._now, update.elapsed_seconds, update.message.start_seconds)
        if update.HasField("correction"):
            self._corrected = min(self._corrected, update.correction.message_index)
        if not update.HasField("elapsed_seconds") or self._now > self._next_deadline:
            self._wanted.set()

    async def _look(self) -> None:
        sizes = {name: len(getattr(self._call, name)) for name in _GROWING}
        self._screened["messages"] = int(min(self._screened["messages"], self._corrected))
        self._corrected, due = math.inf, self._told_until() > self._next_deadline
        if sizes == self._screened and not due and not self._ended:
            return
        first = {name: max(done - self._look_back, 0) for name, done in self._screened.items()}
        self._next_deadline = math.inf if due else self._next_deadline
        found = {} if due else await self._faults(first)
        if due or any(first.values()):
            suspects = found.keys() - self._dismissed
            found = await self._faults({}) if due or suspects else {}
            self._dismissed |= suspects
        for finding in found.values():
            self._findings.report(finding)
        self._screened = sizes

    def _being_said(self) -> list[int]:
        messages = self._call.messages
        latest = () if self._ended else range(len(messages))[-2:]
        return [index for index in latest if _is_being_said(messages[index])]

    def _told_until(self) -> float:
        """A message that is still being said may yet meet a deadline."""
        return min([self._now, *(self._call.messages[i].start_seconds for i in self._being_said())])

    async def _faults(self, first: dict[str, int]) -> dict[tuple[Place, int], Finding]:
        """Those that are certain, and not yet reported."""
        excerpt = self._excerpt(first)
        excerpt.end_seconds = now = self._told_until()
        results = await self._score(excerpt)
        if all(result.retryable for result in results):
            # The service is away, so the same updates are screened again.
            raise Failure(results[0].code, results[0].reason, retryable=True)
        self._warn_of_failures(results)
        return self._findings.unreported(self._certain(results, now, first.get("messages", 0)))

    def _certain(self, results: list[MetricResult], now: float, shift: int) -> Iterator[Finding]:
        for result in results:
            for item in result.timeline:
                if item.label == ENDED_BEFORE_DEADLINE:
                    if item.end_seconds >= now:
                        self._next_deadline = min(self._next_deadline, item.end_seconds)
                    continue
                if item.HasField("message_index"):
                    item.message_index += shift
                    # A measure of a whole message, such as a repetition, may change as it grows.
                    if item.HasField("number") and item.message_index in self._being_said():
                        continue
                alone = len(result.timeline) == 1
                yield finding_at(item, result.name, result.explanation if alone else "")


class TurnWatcher(_Watcher):
    """Asks the metrics that opted in, each time that the agent has spoken."""

    subject = "the metrics of each turn"
    _last_cost = 0

    def notice(self, update: LiveUpdate) -> None:
        if _ends_a_turn(update.message) or _ends_a_turn(update.correction.message):
            self._wanted.set()

    async def _look(self) -> None:
        plan = await self._planning.plan(self._scorer.deadline())
        waiting = {m.name for m in plan.metrics if m.spec.each_turn}
        if self._ended or all(map(self._findings.has_any, waiting)):
            return
        if not self._scorer.has_tokens_to_spare(self._last_cost):
            self._findings.warn("judges", "the rest of the token budget is kept for the end")
            return
        results = await self._score(self._excerpt({}))
        self._last_cost = sum(r.usage.input_tokens + r.usage.output_tokens for r in results)
        self._warn_of_failures(results)
        for result in results:
            missed = result.HasField("passed") and not result.passed
            if missed and result.name in waiting and not self._findings.has_any(result.name):
                place = result.timeline[-1] if result.timeline else TimelineItem()
                self._findings.report(finding_at(place, result.name, result.explanation))


async def watch_timing(
    worker: Worker, first: WatchRequest, journal: Journal, findings: Findings
) -> None:
    """The audio service follows the journal. A new replica is sent it again from the start."""

    async def requests() -> AsyncIterator[WatchRequest]:
        yield first
        async for updates in journal.follow():
            yield WatchRequest(updates=updates)

    while True:
        try:
            async with aclosing(worker.stream(rpcs.WATCH, requests(), math.inf)) as responses:
                async for response in responses:
                    findings.warn("timing", "")
                    for finding in filter(findings.is_new_stretch, response.findings):
                        findings.report(finding)
            return
        except RequestError as error:
            findings.warn("timing", str(failure := Failure.from_request_error("audio", error)))
            if journal.ended or not failure.retryable:
                return
            await asyncio.sleep(_RETRY_SECONDS)


def _is_being_said(message: Message) -> bool:
    has_no_end = message.HasField("start_seconds") and not message.HasField("end_seconds")
    return has_no_end and bool(message.content) and message.role in SPEAKERS


def _ends_a_turn(message: Message) -> bool:
    return message.role == ROLE_AGENT and bool(message.content) and not _is_being_said(message)
