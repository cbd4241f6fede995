"""Runs a batch's checks in threads, so that a slow one costs the others no result.

Every check first gets a short try, which is ample for most. Large conversations, and checks that
need more, wait until all else is done. They then take turns on threads of their own.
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
from talkgauge_checks.kinds import FIRST_TRY_SECONDS, Bounded, Budget
from talkgauge_checks.masking import masked
from talkgauge_common import deadlines
from talkgauge_common.outcomes import Failure, timed_out
from talkgauge_common.worker.runner import Task

_SECOND_TRY_SECONDS = 0.04
_LARGE_BYTES = 1_000_000
_PATTERN_SECONDS = 1.0
_BYTES_PER_EXTRA_SECOND = 1e6
_BATCH_PATTERN_SECONDS = 10.0

Tasks = Sequence[Task[Any]]


class Scheduler:
    """The threads on which checks run."""

    def __init__(self) -> None:
        self._quick = ThreadPoolExecutor(32, "checks")
        self._slow_patterns = ThreadPoolExecutor(2, "slow-patterns")
        self._slow_checks = ThreadPoolExecutor(4, "slow-checks")

    async def run(self, tasks: Tasks) -> None:
        stop = threading.Event()
        try:
            if left := tasks and await _in_thread(self._quick, _first_pass, tasks, stop):
                await self._run_slow(left, stop)
        finally:
            stop.set()

    def close(self) -> None:
        for threads in (self._quick, self._slow_patterns, self._slow_checks):
            threads.shutdown(wait=False)

    async def _run_slow(self, tasks: Tasks, stop: threading.Event) -> None:
        # Half of the time is kept for the metrics that wait for this batch.
        until = deadlines.halfway(tasks[0].context.deadline)
        patterns_until = min(until, time.monotonic() + _BATCH_PATTERN_SECONDS)
        left = await _in_thread(self._quick, _second_pass, tasks, stop, until)

        async def in_turn(threads: ThreadPoolExecutor, tasks: Tasks, until: float) -> None:
            for at, task in enumerate(tasks):
                # One at a time, so that batches take turns.
                await _in_thread(threads, _last_try, task, stop, until, len(tasks) - at)

        patterns = [task for task in left if _runs_pattern(task)]
        others = [task for task in left if not _runs_pattern(task)]
        await asyncio.gather(
            in_turn(self._slow_patterns, patterns, patterns_until),
            in_turn(self._slow_checks, others, until),
        )


def _in_thread(
    threads: ThreadPoolExecutor, work: Callable[..., Any], *arguments: Any
) -> asyncio.Future[Any]:
    run = contextvars.copy_context().run
    return asyncio.get_running_loop().run_in_executor(threads, run, work, *arguments)


def _first_pass(tasks: Tasks, stop: threading.Event) -> Tasks:
    """Returns what is left: once a check overruns, its other conversations wait too."""
    slow_checks: set[object] = set()
    left: list[Task[Any]] = []
    for context, group in groupby(tasks, attrgetter("context")):
        if context.conversation.ByteSize() > _LARGE_BYTES:
            left += group
            continue
        for task in group:
            if stop.is_set():
                return ()
            # On a busy machine a short try may be lost to another process, so there are two.
            if task.prepared in slow_checks or not (
                _finishes(task, FIRST_TRY_SECONDS, stop) or _finishes(task, FIRST_TRY_SECONDS, stop)
            ):
                slow_checks.add(task.prepared)
                left.append(task)
        # Kept for a whole batch, these objects would set off the collector's full sweeps.
        context.release()
    return left


def _second_pass(tasks: Tasks, stop: threading.Event, until: float) -> Tasks:
    """The smallest conversations go first. Returns what is still left, in that order."""
    sizes = {context: context.conversation.ByteSize() for context in {t.context for t in tasks}}
    return [
        task
        for task in sorted(tasks, key=lambda task: sizes[task.context])
        if stop.is_set()
        or time.monotonic() > until
        or not _finishes(task, _SECOND_TRY_SECONDS, stop)
    ]


def _last_try(task: Task[Any], stop: threading.Event, until: float, waiting: int) -> None:
    left = deadlines.remaining(until)
    if _runs_pattern(task):
        limit = _PATTERN_SECONDS + task.context.conversation.ByteSize() // _BYTES_PER_EXTRA_SECOND
        if left <= 0 or not _finishes(task, min(limit, left), stop):
            allowed = "the time that was left for slow patterns" if left < limit else f"{limit:g} s"
            reason = f"the search took more than {allowed}. Look for nested repeats, as in (a|aa)+"
            task.outcome = Failure(ERROR_CODE_TIMEOUT, reason, retryable=left < limit)
    # No check may use up the time of those behind it.
    elif left <= 0 or not _finishes(task, left if waiting == 1 else left / 2, stop):
        task.outcome = timed_out()


def _runs_pattern(task: Task[Any]) -> bool:
    return isinstance(task.prepared, Bounded) and task.prepared.runs_pattern


def _finishes(task: Task[Any], seconds: float, stop: threading.Event) -> bool:
    check = task.prepared
    with task:
        if not isinstance(check, Bounded):
            task.outcome = masked(check(task.context))
            return True
        try:
            score = check.score(task.context, Budget(seconds, stop))
        except TimeoutError:
            return False
        task.outcome = score if check.masks_itself else masked(score)
    return True
