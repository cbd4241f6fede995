"""Runs a request's queries, quickest first, so that a slow one holds up no other."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from talkgauge.v1 import result_pb2 as pb
from talkgauge_common.outcomes import Failure, NotApplicable, Outcome, Score, Skip
from talkgauge_common.worker.pool import Pool
from talkgauge_common.worker.runner import Task
from talkgauge_sql.sandbox.messages import Execute, Executed, Load, Query
from talkgauge_sql.sandbox.process import Killed, Sandbox
from talkgauge_sql.settings import Settings

_SMALLEST_BATCH = 4
_BATCH_PATIENCE_SECONDS = 1
_FIRST_PATIENCE_SECONDS = 0.1

Job = Task[Query]


class Scheduler:
    """Shares the sandboxes among a request's queries."""

    def __init__(self, pool: Pool[Sandbox], settings: Settings) -> None:
        self._pool = pool
        self._limit = settings.sql_timeout_seconds
        # One process is left for other requests.
        self._lanes = max(settings.sql_processes - 1, 1)

    async def run(self, jobs: Sequence[Job]) -> None:
        if len(jobs) <= 1:
            await self._each(iter(jobs), 0)
            return
        async with self._pool.borrow() as sandbox:
            shared = _Shared(sandbox, jobs, self._limit)
            with suppress(Killed):
                await shared.in_batches()
                await shared.briefly()
        untried = (job for job in _unsettled(jobs) if job not in shared.tried)
        await self._each(untried, _FIRST_PATIENCE_SECONDS)
        if slow := list(_unsettled(jobs)):
            queue = iter(slow)
            await asyncio.gather(*(self._each(queue, 0) for _ in slow[: self._lanes]))

    async def _each(self, jobs: Iterator[Job], patience: float) -> None:
        """Each with nothing else loaded, and borrowing anew so that other requests get a turn."""
        for job in jobs:
            try:
                async with self._pool.borrow() as sandbox:
                    request = Execute(job.prepared, [0], patience)
                    ran = await sandbox.ask(request, Executed, self._limit, _load([job]))
            except Failure as failure:
                _settle(job, failure.with_traceback(None))
            else:
                if ran.results:
                    _settle(job, _outcome(ran.results[0]))


class _Shared:
    """Jobs whose conversations are loaded into one sandbox together."""

    def __init__(self, sandbox: Sandbox, jobs: Sequence[Job], limit: float) -> None:
        self.tried: set[Job] = set()
        self._sandbox = sandbox
        self._jobs = jobs
        self._limit = limit
        self._load = _load(jobs)
        contexts = dict.fromkeys(job.context for job in jobs)
        self._positions = {context: position for position, context in enumerate(contexts)}

    async def in_batches(self) -> None:
        by_query: dict[int, list[Job]] = defaultdict(list)
        for job in self._jobs:
            by_query[id(job.prepared)].append(job)
        for group in by_query.values():
            query = group[0].prepared
            if (query.batched or query.copies) and len(group) >= _SMALLEST_BATCH:
                await self._run(group, _BATCH_PATIENCE_SECONDS)

    async def briefly(self) -> None:
        """Give each job a moment, but no more jobs of a query that has needed longer."""
        slow: set[int] = set()
        for job in _unsettled(self._jobs):
            if id(job.prepared) in slow:
                continue
            self.tried.add(job)
            try:
                await self._run([job], _FIRST_PATIENCE_SECONDS)
            except Killed as failure:
                if failure.code == pb.ERROR_CODE_TIMEOUT:
                    _settle(job, failure.with_traceback(None))
                raise
            if job.outcome is None:
                slow.add(id(job.prepared))

    async def _run(self, group: list[Job], patience: float) -> None:
        positions = [self._positions[job.context] for job in group]
        request = Execute(group[0].prepared, positions, patience)
        ran = await self._sandbox.ask(request, Executed, self._limit, self._load)
        # Memory that ran out may have gone to the other conversations.
        if not ran.spent:
            for job, position in zip(group, positions, strict=True):
                if data := ran.results.get(position):
                    _settle(job, _outcome(data))


@dataclass(slots=True)
class Measured(Score):
    """A score that a sandbox has written out already."""

    data: bytes = b""

    def write(self, result: pb.MetricResult) -> None:
        result.MergeFromString(self.data)


def _outcome(data: bytes) -> Outcome:
    result = pb.MetricResult.FromString(data)
    if result.status == pb.STATUS_COMPLETED:
        return Measured(result.number, data=data)
    if result.status == pb.STATUS_SKIPPED:
        applies = result.skip_kind != pb.SKIP_KIND_NOT_APPLICABLE
        return (Skip if applies else NotApplicable)(result.reason)
    return Failure(result.code, result.reason, retryable=result.retryable)


def _settle(job: Job, outcome: Outcome) -> None:
    with job:
        job.outcome = outcome


def _unsettled(jobs: Iterable[Job]) -> Iterator[Job]:
    return (job for job in jobs if job.outcome is None)


def _load(jobs: Sequence[Job]) -> Load:
    columns: dict[str, set[str]] = defaultdict(set)
    for query in {id(job.prepared): job.prepared for job in jobs}.values():
        for table, names in query.columns.items():
            columns[table].update(names)
    contexts = dict.fromkeys(job.context for job in jobs)
    return Load([context.item.SerializeToString() for context in contexts], columns)
