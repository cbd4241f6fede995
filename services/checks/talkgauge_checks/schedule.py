"""Runs a batch's checks in threads, so that a runaway pattern costs the others no time.

Every search first gets a glance, which is ample for a sound pattern. Those that need more wait
until all else is done, and then share a lane of their own.
"""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import attrgetter
from typing import Any

from talkgauge.v1.result_pb2 import ERROR_CODE_TIMEOUT
from talkgauge_checks.kinds import GLANCE_SECONDS, Bounded
from talkgauge_common import deadlines
from talkgauge_common.outcomes import Failure
from talkgauge_common.worker.runner import Task

_SECOND_LOOK_SECONDS = 0.04
_LIMIT_SECONDS = 1.0
_BYTES_PER_EXTRA_SECOND = 1e6
_BATCH_SECONDS = 10.0

Tasks = Sequence[Task[Any]]


class Scheduler:
    def __init__(self) -> None:
        self._quick = ThreadPoolExecutor(32, "checks")
        self._slow = ThreadPoolExecutor(2, "slow-checks")

    async def run(self, tasks: Tasks) -> None:
        stop = threading.Event()
        try:
            if left := tasks and await _in_thread(self._quick, _first_pass, tasks, stop):
                await self._run_slow(left, stop)
        finally:
            stop.set()

    def close(self) -> None:
        self._quick.shutdown(wait=False)
        self._slow.shutdown(wait=False)

    async def _run_slow(self, tasks: Tasks, stop: threading.Event) -> None:
        # Half of the time is kept for the metrics that wait for this batch.
        seconds = min(_BATCH_SECONDS, deadlines.remaining(tasks[0].context.deadline) / 2)
        until = time.monotonic() + seconds
        for task in await _in_thread(self._quick, _second_pass, tasks, stop, until):
            # One at a time, so that batches take turns in the lane.
            await _in_thread(self._slow, _last_try, task, until)


def _in_thread(
    threads: ThreadPoolExecutor, work: Callable[..., Any], *arguments: Any
) -> asyncio.Future[Any]:
    run = contextvars.copy_context().run
    return asyncio.get_running_loop().run_in_executor(threads, run, work, *arguments)


def _first_pass(tasks: Tasks, stop: threading.Event) -> Tasks:
    """Returns what is left: once a pattern overruns, its other conversations wait too."""
    suspects: set[Bounded] = set()
    for context, group in groupby(tasks, attrgetter("context")):
        for task in group:
            if stop.is_set():
                return ()
            check = task.prepared
            if not isinstance(check, Bounded):
                with task:
                    task.outcome = check(context)
            elif check not in suspects and not _finishes(task, GLANCE_SECONDS):
                suspects.add(check)
        # Kept for a whole batch, these objects would set off the collector's full sweeps.
        context.release()
    return [task for task in tasks if task.outcome is None] if suspects else ()


def _second_pass(tasks: Tasks, stop: threading.Event, until: float) -> Tasks:
    return [
        task
        for task in tasks
        if stop.is_set() or time.monotonic() > until or not _finishes(task, _SECOND_LOOK_SECONDS)
    ]


def _last_try(task: Task[Any], until: float) -> None:
    limit = _LIMIT_SECONDS + task.context.conversation.ByteSize() // _BYTES_PER_EXTRA_SECOND
    seconds = min(limit, deadlines.remaining(until))
    if seconds <= 0 or not _finishes(task, seconds):
        cut_short = seconds < limit
        allowed = "the time that was left for slow patterns" if cut_short else f"{limit:g} s"
        reason = f"the search took more than {allowed}. Look for nested repeats, as in (a|aa)+"
        task.outcome = Failure(ERROR_CODE_TIMEOUT, reason, retryable=cut_short)


def _finishes(task: Task[Any], seconds: float) -> bool:
    with task:
        try:
            task.outcome = task.prepared.score(task.context, seconds)
        except TimeoutError:
            return False
    return True
