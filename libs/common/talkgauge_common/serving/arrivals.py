"""Bounds the memory of the messages that streams are still receiving.

gRPC tells nothing of a message until all of it is in, and an idle stream looks like one that is
being sent 64 MiB. Only the process's own memory shows the difference.
"""

import asyncio
import math
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from talkgauge.limits import MIB
from talkgauge_common.serving.capacity import busy

T = TypeVar("T")

_CHECK_SECONDS = 0.025
_FAST_GROWTH = MIB
"""Between two checks."""
_LARGE_READS_AT_ONCE = 4
_IDLE_SECONDS = 0.5
_BURST_SECONDS = 3
_SPARED = 2
"""The oldest reads go on, so that callers who all retry still get through."""


class Arrivals:
    """Reads a few large messages at once, and refuses streams if memory still passes its limit."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._reads: dict[asyncio.Timeout, None] = {}
        self._checking = False
        self.large_seen_at = -math.inf
        self._large_reads = asyncio.Semaphore(_LARGE_READS_AT_ONCE)

    async def read_large(self, start: Callable[[], Awaitable[T]]) -> T:
        """For a message that may well be large. It takes its turn, unless it proves to be idle."""
        async with self._large_reads:
            task, before = asyncio.ensure_future(self.read(start())), -math.inf
            try:
                while not task.done() and (now := _resident_bytes()) - before > _FAST_GROWTH:
                    # Freed memory is used again, so in a burst a busy read can look idle.
                    in_burst = time.monotonic() - self.large_seen_at < _BURST_SECONDS
                    await asyncio.wait(
                        [task], timeout=_BURST_SECONDS if in_burst else _IDLE_SECONDS
                    )
                    before = now
            except BaseException:
                task.cancel()
                raise
        return await task

    async def read(self, arriving: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(None) as read:
                self._reads[read] = None
                if not self._checking and len(self._reads) > _SPARED:
                    self._check(_resident_bytes())
                try:
                    return await arriving
                finally:
                    self._reads.pop(read, None)
        except TimeoutError:
            raise busy("too many large messages are arriving") from None

    def _check(self, before: int) -> None:
        now = _resident_bytes()
        if now > self._max_bytes and now - before > _FAST_GROWTH:
            for read in list(self._reads)[_SPARED:]:
                del self._reads[read]
                read.reschedule(0)
        self._checking = bool(self._reads)
        if self._checking:
            asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._check, now)


def _resident_bytes() -> int:
    """0 where there is no /proc."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0
