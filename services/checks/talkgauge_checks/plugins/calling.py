"""Calls one function on a batch of conversations. A slow or fatal call costs no other its result.

Calls go to a process in a group, which saves a round trip for each. The process begins none of
them after a short while, and so those behind a slow one can go to another process.
"""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from talkgauge import jsontext
from talkgauge.v1 import result_pb2 as pb
from talkgauge_checks.masking import masked
from talkgauge_checks.plugins import protocol
from talkgauge_checks.plugins.folder import PluginProcess, Plugins
from talkgauge_common.conversation.sensitive import mask
from talkgauge_common.outcomes import Failure, NotApplicable, Outcome, Score, Skip
from talkgauge_common.worker.child_process import ChildDied
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.runner import Task

_PROCESSES_EACH = 4
_START_WITHIN_SECONDS = 0.25
_REPLY_IN_FLIGHT_SECONDS = 0.05

_Job = tuple[Task[Any], str]
"""A task, and its arguments as JSON."""


class PluginCall:
    """A `python` metric, ready to be called."""

    def __init__(
        self, plugins: Plugins, function: str, arguments: Callable[[Context], str], seconds: float
    ) -> None:
        self._plugins = plugins
        self._function = function
        self._arguments = arguments
        self._seconds = seconds
        self._turns = asyncio.Semaphore(_PROCESSES_EACH)

    async def run(self, tasks: Sequence[Task[Any]]) -> None:
        jobs = []
        for task in tasks:
            with task:
                jobs.append((task, self._arguments(task.context)))
        if jobs:
            async with asyncio.TaskGroup() as group:
                await self._run_group(jobs, group)

    async def _run_group(self, jobs: list[_Job], group: asyncio.TaskGroup) -> None:
        """Takes from `jobs` as it goes."""
        sent = jobs.copy()

        def hand_on(keep: int, size: int = 0) -> None:
            rest, jobs[keep:] = jobs[keep:], []
            size = size or math.ceil(len(rest) / _PROCESSES_EACH) or 1
            for at in range(0, len(rest), size):
                group.create_task(self._run_group(rest[at : at + size], group))

        async with self._turns, self._plugins.pool.borrow() as process:
            try:
                await process.imported(self._function.partition(":")[0])
            except (ChildDied, TimeoutError):
                for task, _ in jobs:
                    reason = f"a process for {self._function} could not be started"
                    task.outcome = Failure(pb.ERROR_CODE_UNAVAILABLE, reason, retryable=True)
                return
            wait = _START_WITHIN_SECONDS + _REPLY_IN_FLIGHT_SECONDS
            timer = asyncio.get_running_loop().call_later(wait, hand_on, 1)
            try:
                await self._exchange(process, sent, jobs)
            except TimeoutError:
                if jobs:
                    reason = f"{self._function} took more than {self._seconds:g} s"
                    jobs.pop(0)[0].outcome = Failure(pb.ERROR_CODE_TIMEOUT, reason)
            except ChildDied:
                # Replies that were on their way are lost, so only a lone call can be blamed.
                if len(sent) == 1:
                    reason = f"{self._function} crashed its process"
                    jobs.pop(0)[0].outcome = Failure(pb.ERROR_CODE_INVALID_REPLY, reason)
                hand_on(0, size=1)
            finally:
                timer.cancel()
        hand_on(0)

    async def _exchange(self, process: PluginProcess, sent: list[_Job], jobs: list[_Job]) -> None:
        start_by = time.monotonic() + _START_WITHIN_SECONDS
        requests = [
            protocol.encode(
                protocol.Call(
                    self._function,
                    arguments,
                    task.context.conversation.SerializeToString(),
                    start_by if at else math.inf,
                )
            )
            for at, (task, arguments) in enumerate(sent)
        ]
        for job in sent:
            reply = await process.ask(*requests, seconds=self._seconds)
            requests = []
            if reply and jobs and jobs[0] is job:
                task = jobs.pop(0)[0]
                with task:
                    task.outcome = _outcome(pb.MetricResult.FromString(reply))


def _outcome(result: pb.MetricResult) -> Outcome:
    if result.status == pb.STATUS_FAILED:
        return Failure(result.code, result.reason)
    if result.status == pb.STATUS_SKIPPED:
        kind = NotApplicable if result.skip_kind == NotApplicable.kind else Skip
        return kind(mask(result.reason))
    value = result.label if result.HasField("label") else result.number
    details = jsontext.loads(result.details_json) if result.details_json else None
    return masked(Score(value, result.explanation, result.unit, result.timeline, details))
