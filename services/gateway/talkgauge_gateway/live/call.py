"""One EvaluateLive stream."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator

from talkgauge.errors import RequestError
from talkgauge.limits import MAX_MESSAGE_BYTES, MIB
from talkgauge.live.assembly import Assembly, whole_call
from talkgauge.live.journal import Journal
from talkgauge.v1 import evaluator_pb2 as pb
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.live_pb2 import LiveUpdate
from talkgauge.v1.suite_pb2 import Problem
from talkgauge.v1.worker_pb2 import WatchRequest
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.chunks import Chunks
from talkgauge_common.serving.capacity import Capacity, Claim
from talkgauge_common.serving.service import Worker
from talkgauge_gateway.intake import admit
from talkgauge_gateway.job import Job
from talkgauge_gateway.live.findings import Findings
from talkgauge_gateway.live.watchers import CheckWatcher, TurnWatcher, watch_timing
from talkgauge_gateway.live.watchlist import Watchlist, part_of
from talkgauge_gateway.planner import Planner, packed
from talkgauge_gateway.scoring import Scorer

_LAST_FINDINGS_SECONDS = 10
"""How long the evaluation waits for watchers that are behind."""


class LiveCall:
    """Keeps what arrives, has it watched, and scores the whole at the end."""

    def __init__(
        self,
        start: pb.LiveStart,
        scorer: Scorer,
        planner: Planner,
        audio: Worker,
        memory: Capacity,
        disk: Capacity,
        idle_seconds: float,
    ) -> None:
        self._known = start.conversation
        self._scorer = scorer
        self._planner = planner
        self._audio = audio
        self._claim, self._disk_claim = Claim(memory), Claim(disk)
        self._idle_seconds = idle_seconds
        self._assembly = Assembly(start.conversation)
        self._journal = Journal()
        self._findings = Findings(start.reported)
        self._watchers: list[CheckWatcher | TurnWatcher] = []
        self._watching: list[asyncio.Task[None]] = []
        self._asking: asyncio.Task[None] | None = None
        self._main: asyncio.Task[None] | None = None

    def drain(self) -> None:
        """A call may last for hours, so its caller is sent to another gateway."""
        if self._main and not self._journal.ended:
            self._main.cancel()

    async def answers(
        self, first: pb.EvaluateLiveRequest, rest: AsyncIterator[pb.EvaluateLiveRequest]
    ) -> AsyncGenerator[pb.EvaluateLiveResponse, None]:
        outbox = self._findings.outbox
        self._main = main = asyncio.create_task(self._serve(first, rest))
        main.add_done_callback(lambda _: outbox.put_nowait(None))
        try:
            while (response := await outbox.get()) is not None:
                yield response
            if main.cancelled():
                raise RequestError("UNAVAILABLE", "the gateway is stopping", retry_after=0)
            main.result()
        finally:
            for task in filter(None, (main, self._asking, *self._watching)):
                task.cancel()
            self._claim.release()
            self._disk_claim.release()
            self._journal.close()

    async def _serve(
        self, request: pb.EvaluateLiveRequest | None, rest: AsyncIterator[pb.EvaluateLiveRequest]
    ) -> None:
        # Before the plan, which may wait for a worker to start.
        self._findings.outbox.put_nowait(pb.EvaluateLiveResponse())
        await self._begin_watching()
        while request is not None:
            self._take(request)
            if request.HasField("finish"):
                await self._finish(request.finish)
                return
            try:
                async with asyncio.timeout(self._idle_seconds):
                    request = await anext(rest, None)
            except TimeoutError:
                cause = f"nothing arrived for {self._idle_seconds:g} s, so the call was abandoned"
                raise RequestError("DEADLINE_EXCEEDED", cause) from None
        raise RequestError.invalid(Problem(field="finish", message="must come last"))

    async def _begin_watching(self) -> None:
        plan, call = await self._scorer.plan(), self._assembly.conversation
        beginning = Conversation()
        beginning.CopyFrom(self._known)
        watchlist = Watchlist.of(plan, await self._admit(beginning))
        if watchlist.timing:
            suite = part_of(plan.suite, watchlist.timing)
            first = WatchRequest(
                suite=suite, updates=[LiveUpdate(message=m) for m in call.messages]
            )
            watching = watch_timing(self._audio, first, self._journal, self._findings)
            self._watching.append(asyncio.create_task(watching))
        if watchlist.checks:
            planning = self._planner.planning(packed(part_of(plan.suite, watchlist.checks)))
            checks = CheckWatcher(call, self._scorer, planning, self._findings, watchlist.look_back)
            self._watchers.append(checks)
            self._watching.append(asyncio.create_task(checks.run()))
        if watchlist.each_turn:
            planning = self._planner.planning(packed(part_of(plan.suite, watchlist.each_turn)))
            self._watchers.append(TurnWatcher(call, self._scorer, planning, self._findings))
            self._asking = asyncio.create_task(self._watchers[-1].run())

    def _take(self, request: pb.EvaluateLiveRequest) -> None:
        try:
            for update in request.updates:
                self._assembly.add(update)
                if not update.HasField("audio"):
                    # Audio goes to the journal's file, but the rest stays in memory too.
                    self._claim.take(update.ByteSize() * (not update.HasField("elapsed_seconds")))
                    for watcher in self._watchers:
                        watcher.notice(update)
            if self._claim.size > MAX_MESSAGE_BYTES:
                raise ValueError(f"the call is over {MAX_MESSAGE_BYTES // MIB} MiB, audio aside")
            if request.updates:
                self._disk_claim.take(request.ByteSize())
                self._journal.append(request.updates)
        except ValueError as error:
            raise RequestError.invalid(Problem(field="updates", message=str(error))) from None

    async def _finish(self, finish: pb.LiveFinish) -> None:
        plan = await self._scorer.plan()
        size = sum(track.size for track in self._assembly.tracks.values())
        if not await self._claim.wait_until(size, self._scorer.deadline):
            raise RequestError("RESOURCE_EXHAUSTED", "no room to score the call", retry_after=1)
        self._journal.end()
        for watcher in self._watchers:
            watcher.end()
        if self._asking:
            self._asking.cancel()
        try:
            whole = await asyncio.to_thread(
                whole_call, self._known, self._journal, finish.conversation, audio=True
            )
        except ValueError as error:
            raise RequestError.invalid(Problem(field="finish", message=str(error))) from None
        job = await self._admit(whole)
        job.resent = finish.resent
        [evaluation] = await self._scorer.score(plan, [job])
        if self._watching:
            await asyncio.wait(self._watching, timeout=_LAST_FINDINGS_SECONDS)
        self._findings.outbox.put_nowait(pb.EvaluateLiveResponse(evaluation=evaluation))

    async def _admit(self, conversation: Conversation) -> Job:
        try:
            return await admit(conversation, Chunks(), self._scorer.urls)
        except Failure as failure:
            raise RequestError("INVALID_ARGUMENT", str(failure)) from None
