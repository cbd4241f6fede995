"""Decides where each conversation is analysed: in a thread, or in a child process.

About half of a short call's analysis holds the GIL, so threads alone gain little from more cores.
A child takes a second and its own memory to start, so only lasting load earns one.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from talkgauge.limits import MIB
from talkgauge_audio import child
from talkgauge_audio.scoring import score
from talkgauge_common.worker.child_process import ChildDied, ChildProcess
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.runner import Task

_OVERLAPS_PER_START = 20
"""Conversations that must have shared the GIL before a child is started, or started again."""
_LARGEST_COPY = 64 * MIB
"""A longer recording is not worth holding twice, and its larger steps release the GIL."""
_KEPT_VARIABLES = ("HOME", "XDG_CACHE_HOME", "NUMBA_")


class AnalysisPool:
    """Analyses up to `size` conversations at once."""

    def __init__(self, size: int) -> None:
        kept = {k: v for k, v in os.environ.items() if k.startswith(_KEPT_VARIABLES)}
        environment = kept | {"OPENBLAS_NUM_THREADS": "1"}
        self._children = [ChildProcess(child.__name__, (), environment) for _ in range(size - 1)]
        self._idle = set(self._children)
        self._threads = ThreadPoolExecutor(size, "audio")
        self._free = asyncio.Semaphore(size)
        self._in_threads = self._overlaps = 0

    async def score(self, tasks: Sequence[Task[Any]], context: Context) -> None:
        async with self._free:
            if self._in_threads and _is_portable(context) and (process := self._ready_child()):
                self._idle.remove(process)
                try:
                    await child.score_in(process, tasks, context)
                    return
                except ChildDied:
                    pass
                finally:
                    self._idle.add(process)
            await self._score_in_thread(tasks, context)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._idle.clear()
        for process in self._children:
            process.kill()

    def _ready_child(self) -> ChildProcess | None:
        if ready := next((process for process in self._idle if process.ready), None):
            return ready
        self._overlaps += 1
        if self._overlaps % _OVERLAPS_PER_START == 0:
            for process in self._idle:
                process.start()
        return None

    async def _score_in_thread(self, tasks: Sequence[Task[Any]], context: Context) -> None:
        cancelled, run = threading.Event(), contextvars.copy_context().run
        self._in_threads += 1
        try:
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self._threads, run, score, tasks, context, cancelled)
        finally:
            self._in_threads -= 1
            cancelled.set()


def _is_portable(context: Context) -> bool:
    if any(recording.unreadable for recording in context.conversation.recordings):
        return False
    return 0 < sum(map(len, context.audio)) <= _LARGEST_COPY
