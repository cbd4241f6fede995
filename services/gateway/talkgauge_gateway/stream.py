"""One EvaluateStream: it reads only as far ahead as it can score, and scores in batches."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from dataclasses import dataclass, field
from typing import Any

from talkgauge.errors import RequestError
from talkgauge.limits import MIB
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.evaluator_pb2 import EvaluateStreamRequest, EvaluateStreamResponse
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, ERROR_CODE_UNAVAILABLE
from talkgauge.v1.suite_pb2 import Problem
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.chunks import Chunks
from talkgauge_common.serving.capacity import Capacity, Claim
from talkgauge_gateway.intake import admit
from talkgauge_gateway.job import Job
from talkgauge_gateway.plan import Plan
from talkgauge_gateway.scoring import Scorer

_BATCHES_AHEAD = 4
_BATCH_BYTES = 8 * MIB
_STREAM_BYTES = 64 * MIB
# A batch leaves once no conversation has joined it for this long.
_LINGER_SECONDS = 0.003
_MOST_LINGERS = 50

_Answers = list[EvaluateStreamResponse]


@dataclass(eq=False)
class _Batch:
    plan: Plan
    jobs: dict[int, Job] = field(default_factory=dict)
    """By sequence number."""
    claims: list[Claim] = field(default_factory=list)
    size: int = 0


class Stream:
    """A reader gathers batches, each is scored by a task, and `answers` gives what tasks return."""

    def __init__(self, scorer: Scorer, capacity: Capacity, window: int) -> None:
        self._scorer = scorer
        self._capacity = capacity
        self._window = window
        self._gathering: _Batch | None = None
        self._reader: asyncio.Task[_Answers] | None = None
        self._tasks: set[asyncio.Task[_Answers]] = set()
        self._finished: asyncio.Queue[asyncio.Task[_Answers]] = asyncio.Queue()
        self._answered = asyncio.Event()
        self._accepted = self._unanswered = self._held_bytes = 0
        self._most_unanswered = window
        self._ending: RequestError | None = None

    def drain(self) -> None:
        """Answer what was read, then tell the caller to send the rest elsewhere."""
        if self._reader is None or self._reader.cancel():
            self._ending = RequestError("UNAVAILABLE", "the gateway is stopping", retry_after=0)

    async def answers(
        self, requests: AsyncIterator[EvaluateStreamRequest]
    ) -> AsyncGenerator[EvaluateStreamResponse, None]:
        await self._scorer.plan()
        if not self._ending:
            self._reader = self._start(self._read(requests))
        try:
            while self._tasks:
                task = await self._finished.get()
                for answer in () if task.cancelled() else task.result():
                    yield answer
                    self._unanswered -= 1
                self._tasks.remove(task)
                self._answered.set()
                if task is self._reader:
                    self._send_batch()
            if self._ending:
                self._ending.accepted = self._accepted
                raise self._ending
        finally:
            self._send_batch()
            for task in self._tasks:
                task.cancel()

    def _start(self, work: Coroutine[Any, Any, _Answers]) -> asyncio.Task[_Answers]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._finished.put_nowait)
        return task

    async def _read(self, requests: AsyncIterator[EvaluateStreamRequest]) -> _Answers:
        chunks, claim, has_room = Chunks(), Claim(self._capacity), True
        try:
            while request := await claim.unless_stalled(anext(requests, None)):
                item = _item(request)
                size = len(request.chunk.data) if item == "chunk" else request.ByteSize()
                if has_room and not (item == "chunk" and chunks.refused):
                    has_room = await claim.wait_until(size, self._scorer.deadline)
                if not has_room:
                    chunks = Chunks()
                    claim.release()
                if item == "chunk" and has_room:
                    chunks.add(request.chunk.recording_index, request.chunk.data)
                elif item == "conversation":
                    await self._accept(request, chunks if has_room else None, claim)
                    chunks, claim, has_room = Chunks(), Claim(self._capacity), True
                    del request
                    await self._wait_for_room()
            if chunks:
                reason = "the stream ended with chunks that no conversation followed"
                self._refuse(Failure(ERROR_CODE_INVALID_INPUT, reason))
        except RequestError as error:
            self._ending = error
        finally:
            claim.release()
        return []

    async def _accept(
        self, request: EvaluateStreamRequest, chunks: Chunks | None, claim: Claim
    ) -> None:
        """Without `chunks`, there was no room for it within its time."""
        plan = self._gathering.plan if self._gathering else await self._scorer.plan()
        if chunks is None:
            self._turn_away(request, plan)
            return
        try:
            job = await admit(request.conversation, chunks, self._scorer.urls)
        except Failure as failure:
            claim.release()
            self._refuse(failure)
            return
        job.resent = request.resent
        job.earlier = {result.name: result for result in request.earlier or ()}
        if alone := job.goes_alone(plan):
            self._send_batch()
        batch = self._gathering = self._gathering or _Batch(plan)
        batch.jobs[self._count()] = job
        batch.claims.append(claim)
        batch.size += claim.size
        self._held_bytes += claim.size
        if alone or len(batch.jobs) >= plan.batch_size or batch.size >= _BATCH_BYTES:
            self._send_batch()
        elif len(batch.jobs) == 1:
            self._linger(batch, 0, _MOST_LINGERS)
        self._most_unanswered = max(self._window, _BATCHES_AHEAD * plan.batch_size)

    async def _wait_for_room(self) -> None:
        # One of the tasks is the reader.
        while (
            len(self._tasks) > self._window
            or self._unanswered >= self._most_unanswered
            or self._held_bytes > _STREAM_BYTES
        ):
            self._answered.clear()
            await self._answered.wait()

    def _linger(self, batch: _Batch, seen: int, times: int) -> None:
        if batch is self._gathering and (len(batch.jobs) == seen or not times):
            self._send_batch()
        elif batch is self._gathering:
            later = asyncio.get_running_loop().call_later
            later(_LINGER_SECONDS, self._linger, batch, len(batch.jobs), times - 1)

    def _send_batch(self) -> None:
        if batch := self._gathering:
            self._gathering = None
            self._start(self._score(batch)).add_done_callback(lambda _: self._release(batch))

    def _release(self, batch: _Batch) -> None:
        self._held_bytes -= batch.size
        self._answered.set()
        for claim in batch.claims:
            claim.release()

    async def _score(self, batch: _Batch) -> _Answers:
        responses = await self._scorer.score(batch.plan, list(batch.jobs.values()))
        answers = [EvaluateStreamResponse(sequence=sequence) for sequence in batch.jobs]
        for answer, response in zip(answers, responses, strict=True):
            answer.response.CopyFrom(response)
        return answers

    def _count(self) -> int:
        """Owe one more answer, and give its sequence number."""
        self._unanswered += 1
        self._accepted += 1
        return self._accepted - 1

    def _refuse(self, failure: Failure) -> None:
        answer = EvaluateStreamResponse(sequence=self._count(), error=failure.to_error())
        self._start(asyncio.sleep(0, [answer]))

    def _turn_away(self, request: EvaluateStreamRequest, plan: Plan) -> None:
        reason = "the gateway had no room for this conversation within its time"
        failure = Failure(ERROR_CODE_UNAVAILABLE, reason, retryable=True)
        job = Job(Conversation(id=request.conversation.id), [], {}, resent=request.resent)
        job.earlier = {result.name: result for result in request.earlier}
        job.results = [job.without_worker(metric, failure) for metric in plan.metrics]
        response = self._scorer.response(job)
        answer = EvaluateStreamResponse(sequence=self._count(), response=response)
        self._start(asyncio.sleep(0, [answer]))


def _item(request: EvaluateStreamRequest) -> str:
    if request.more:
        raise RequestError.invalid(Problem(field="more", message="cannot be nested"))
    if (item := request.WhichOneof("item")) not in ("chunk", "conversation"):
        cause = "after the start, each message needs a conversation or a chunk"
        raise RequestError.invalid(Problem(field="item", message=cause))
    return str(item)
