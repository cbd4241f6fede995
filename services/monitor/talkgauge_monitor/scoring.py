"""Takes conversations from the queue, has the gateway score them, and stores the results."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import replace

from talkgauge import AsyncClient, Conversation, Evaluation, RequestError, TalkgaugeError
from talkgauge.client.session import Interrupted, StreamItem, is_passing
from talkgauge.results.conversation_hash import conversation_hash
from talkgauge.results.effects import may_have_taken_effect
from talkgauge.results.phrases import printable
from talkgauge.v1.evaluator_pb2 import EvaluateResponse, ResultRecord
from talkgauge_common import telemetry
from talkgauge_monitor import loops, merging, prometheus
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store import queue, reading
from talkgauge_monitor.store.database import BatchWriter, Database, StoreUnavailable
from talkgauge_monitor.store.queue import Job, Outcome
from talkgauge_monitor.store.reading import Stored
from talkgauge_monitor.store.recordings import Recordings
from talkgauge_monitor.store.schema import pack

_BATCH = 64
_MOST_BATCHES = 4
_GATHER_SECONDS = 0.1
"""The least time between claims that were not full, as a batch is much cheaper than its parts."""
_POLL_SECONDS = 0.5
_GATEWAY_AWAY_SECONDS = 2


class Scorer:
    """Keeps a few batches of conversations under way, each on a stream of its own."""

    def __init__(
        self, settings: Settings, database: Database, files: Recordings, client: AsyncClient
    ) -> None:
        self.settings = settings
        self.database = database
        self.files = files
        self.client = client
        self.audio_slots = asyncio.Semaphore(settings.monitor_recordings_at_once)
        self.wake = asyncio.Event()
        self._writer = BatchWriter(database, queue.finish)
        self._batches: dict[asyncio.Task[None], list[Job]] = {}
        self._stopping = False

    async def run(self) -> None:
        await asyncio.gather(
            loops.repeat("scoring", self._claim, _POLL_SECONDS, self.wake),
            loops.repeat("renewing claims", self._renew, queue.CLAIM_SECONDS / 4),
        )

    async def drain(self, seconds: float) -> None:
        """Claim no more, and give the work in hand some time to finish."""
        self._stopping = True
        if self._batches:
            await asyncio.wait(self._batches, timeout=seconds)
        for task in self._batches:
            task.cancel()

    async def store(self, outcome: Outcome) -> bool:
        """False if the conversation has been erased or taken over meanwhile."""
        return await loops.until_stored(lambda: self._writer.add(outcome))

    async def _claim(self) -> None:
        while len(self._batches) < _MOST_BATCHES and not self._stopping:
            if not await self.database.read(queue.any_due, time.time()):
                return
            busy = {job.serial for jobs in self._batches.values() for job in jobs}
            jobs = await self.database.write(queue.claim, time.time(), _BATCH, busy)
            by_suite = defaultdict(list)
            for job in jobs:
                by_suite[job.suite].append(job)
            for own in by_suite.values():
                task = asyncio.create_task(_Batch(self, own).score())
                self._batches[task] = own
                task.add_done_callback(self._done)
            if len(jobs) < _BATCH:
                await asyncio.sleep(_GATHER_SECONDS)
                return

    def _done(self, task: asyncio.Task[None]) -> None:
        del self._batches[task]
        if not task.cancelled() and (error := task.exception()):
            telemetry.log_crash("storing results", error)
        self.wake.set()

    async def _renew(self) -> None:
        if jobs := [job for jobs in self._batches.values() for job in jobs]:
            await self.database.write(queue.renew, jobs, time.time())


class _Batch:
    """Jobs of one claim and one suite. Each ends in exactly one outcome."""

    def __init__(self, scorer: Scorer, jobs: list[Job]) -> None:
        self._scorer = scorer
        self._suite = jobs[0].suite or None
        self._open = {job.id: job for job in jobs}
        self._stored: dict[int, Stored] = {}
        self._hashes: dict[str, str] = {}
        """Of each conversation that has been handed to the client."""
        self._holding_audio: set[str] = set()
        self._writes: list[asyncio.Task[None]] = []

    async def score(self) -> None:
        try:
            await self._stream()
        except RequestError as error:
            if is_passing(error) or error.code == "UNAUTHENTICATED":
                await self._postpone(f"the gateway is not available: {error}")
            else:
                self._retry_all(str(error))
        except StoreUnavailable as error:
            await self._postpone(str(error))
        except TalkgaugeError as error:
            self._retry_all(str(error))
        except Exception as error:
            self._retry_all(telemetry.log_crash("scoring", error))
        finally:
            for _ in self._holding_audio:
                self._scorer.audio_slots.release()
        await asyncio.gather(*self._writes)

    async def _stream(self) -> None:
        client, database = self._scorer.client, self._scorer.database
        # First, so that nothing counts as begun while the gateway or the suite is not there.
        await client.validate(self._suite)
        held = await database.write(queue.begin, list(self._open.values()))
        self._stored = await database.read(reading.load, list(held))
        self._open = {id: job for id, job in self._open.items() if job.serial in self._stored}
        answers = client.evaluate_many(self._items(), self._suite, ordered=False)
        async with aclosing(answers):
            async for evaluation in answers:
                if (id := evaluation.conversation.id) in self._holding_audio:
                    self._holding_audio.remove(id)
                    self._scorer.audio_slots.release()
                self._scored(self._open[id], evaluation)

    async def _items(self) -> AsyncIterator[StreamItem]:
        for job in list(self._open.values()):
            stored = self._stored[job.serial]
            if job.attempts > self._scorer.settings.monitor_attempts:
                self._end(Outcome(job, problem="the monitor stopped at each try", begun=True))
                continue
            try:
                conversation = merging.merged(job.id, stored)
            except ValueError as error:
                self._end(Outcome(job, problem=printable(str(error)), begun=job.begun))
                continue
            if merging.has_files(conversation):
                await self._scorer.audio_slots.acquire()
                self._holding_audio.add(job.id)
                await merging.load_audio(conversation, self._scorer.files)
                self._hashes[job.id] = await asyncio.to_thread(conversation_hash, conversation)
            else:
                self._hashes[job.id] = conversation_hash(conversation)
            yield self._item(job, conversation)

    def _item(self, job: Job, conversation: Conversation) -> StreamItem:
        """With the results that need not, or must not, be worked out again."""
        record = self._stored[job.serial].record or ResultRecord()
        earlier = EvaluateResponse()
        if record.conversation_hash == self._hashes[job.id]:
            earlier = Evaluation.from_record(record).proto
        else:
            posts = (
                r for r in record.results if may_have_taken_effect(r, has_effects=r.has_effects)
            )
            earlier.results.extend(posts)
        if job.begun:
            # Their transcript would not come back with them.
            kept = [result for result in earlier.results if not result.transcribed_by]
            return Interrupted(conversation, kept)
        return Evaluation(conversation, earlier)

    def _scored(self, job: Job, evaluation: Evaluation) -> None:
        record = replace(evaluation, conversation_hash=self._hashes[job.id]).to_record()
        row = {
            "conversation": job.serial,
            "started_at": record.start_unix_seconds or job.received_at,
            "received_at": job.received_at,
            "record": pack(record),
        }
        outcome = Outcome(job, row)
        earlier = self._stored[job.serial].record
        if error := evaluation.error:
            # The results that told which POSTs were made are about to be replaced.
            outcome.begun = job.begun or bool(earlier and earlier.results)
            outcome.problem = printable(error.reason)
            outcome.retry_at = self._retry_at(job) if error.retryable else None
        elif failed := next((result for result in record.results if result.retryable), None):
            outcome.problem = printable(f"{failed.name}: {failed.reason}")
            outcome.retry_at = self._retry_at(job)
        is_first = not earlier or any(result.retryable for result in earlier.results)
        self._end(outcome, record if is_first and not outcome.retry_at else None)

    def _retry_all(self, problem: str) -> None:
        for job in list(self._open.values()):
            self._end(Outcome(job, None, printable(problem), self._retry_at(job), self._begun(job)))

    async def _postpone(self, problem: str) -> None:
        """An outage is no conversation's fault, so none is given up on, however long it lasts."""
        telemetry.log.warning("scoring is put off, as %s", problem)
        await asyncio.sleep(_GATEWAY_AWAY_SECONDS)
        for job in list(self._open.values()):
            retry_at = time.time() + _GATEWAY_AWAY_SECONDS
            self._end(Outcome(job, None, problem, retry_at, self._begun(job), counts=False))

    def _begun(self, job: Job) -> bool:
        return job.begun or job.id in self._hashes

    def _retry_at(self, job: Job) -> float | None:
        wait = self._scorer.settings.backoff(job.attempts)
        return wait and time.time() + wait

    def _end(self, outcome: Outcome, to_count: ResultRecord | None = None) -> None:
        async def write() -> None:
            if await self._scorer.store(outcome) and to_count:
                prometheus.count(to_count)

        del self._open[outcome.job.id]
        self._writes.append(asyncio.create_task(write()))
