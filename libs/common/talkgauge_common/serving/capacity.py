"""Admission by count and by bytes."""

import asyncio
import itertools
import math
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from talkgauge.errors import RequestError
from talkgauge.limits import MIB
from talkgauge_common import deadlines

T = TypeVar("T")

# The count alone bounds requests this small, so that audio cannot crowd out cheap checks.
_SMALL_BYTES = MIB // 4
_LARGE_BYTES = 8 * MIB
_STALL_SECONDS = 2
_READS_AT_ONCE = 8
_POLL_SECONDS, _MOST_POLLS = 0.025, 80


def busy(cause: str) -> RequestError:
    # Jitter keeps refused callers from all coming back together.
    delay = random.uniform(0.1, 0.3)
    return RequestError("RESOURCE_EXHAUSTED", f"at capacity: {cause}", retry_after=delay)


class Capacity:
    """What a service holds. One claim at a time may pass the byte limit, so any size can get in."""

    def __init__(self, max_requests: int, max_bytes: int) -> None:
        self.max_requests = max_requests
        self.max_bytes = max_bytes
        self.requests = 0
        self.bytes = 0
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._unlimited_reads = 0
        self.over: Claim | None = None
        self.freed = asyncio.Event()
        self.waiting = 0
        """The bytes that claims are waiting to add."""
        self.refused_at = -math.inf

    @property
    def is_wanted(self) -> bool:
        """Whether some caller is going without room."""
        return bool(self.waiting) or time.monotonic() - self.refused_at < _STALL_SECONDS

    def enter(self) -> None:
        if self.requests >= self.max_requests:
            raise busy(f"{self.max_requests} calls are in progress")
        self.requests += 1

    def leave(self) -> None:
        self.requests -= 1

    async def read(self, start: Callable[[], Awaitable[T]]) -> T:
        """A unary request's size is known only once it is in, so only a few are read at once.

        Half of those reads have no time limit. The others are refused if they hold up the queue.
        """
        async with self._reads:
            arriving = start()
            if self._unlimited_reads == _READS_AT_ONCE // 2:
                arriving = asyncio.ensure_future(arriving)
                try:
                    await self._wait_with_limit(arriving)
                except BaseException:
                    arriving.cancel()
                    raise
            self._unlimited_reads += 1
            try:
                return await arriving
            finally:
                self._unlimited_reads -= 1

    async def _wait_with_limit(self, arriving: asyncio.Future[T]) -> None:
        """Until the request is in, or a place without a limit is free."""
        # Polls are counted rather than seconds, so that a stalled event loop refuses nobody.
        for polls in itertools.count(1):
            await asyncio.wait([arriving], timeout=_POLL_SECONDS)
            if arriving.done() or self._unlimited_reads < _READS_AT_ONCE // 2:
                return
            nearly_full = self.bytes >= self.max_bytes * 3 / 4
            if (nearly_full and polls >= 2) or (self._reads.locked() and polls >= _MOST_POLLS):
                raise busy("too many large requests are arriving")


class Claim:
    """The bytes of one request, or of one conversation on a stream."""

    __slots__ = ("_capacity", "size")

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self.size = 0

    def take(self, size: int) -> None:
        """Grow the claim, or refuse the request."""
        if not self._grow(size):
            self._capacity.refused_at = time.monotonic()
            raise busy(f"{self._capacity.bytes // MIB} MiB of requests are in progress")

    async def wait(self, size: int) -> None:
        """Grow the claim when there is room."""
        while not self._grow(size):
            # What waits is in memory already, so it needs a bound of its own.
            if size > _LARGE_BYTES and self._capacity.waiting + size > self._capacity.max_bytes:
                raise busy("too many large messages are waiting")
            self._capacity.freed.clear()
            self._capacity.waiting += size
            try:
                await self._capacity.freed.wait()
            finally:
                self._capacity.waiting -= size

    async def wait_until(self, size: int, deadline: Callable[[], float]) -> bool:
        """As `wait`, but False if there is no room by the deadline."""
        if not self._grow(size):
            try:
                async with deadlines.until(deadline()):
                    await self.wait(size)
            except TimeoutError:
                return False
        return True

    async def unless_stalled(self, arriving: Awaitable[T]) -> T:
        """Await a caller's next message. One that stalls on room that others need is refused."""
        if not self.size:
            return await arriving
        task = asyncio.ensure_future(arriving)
        try:
            await asyncio.wait([task], timeout=_STALL_SECONDS)
            while not task.done():
                if self._capacity.is_wanted:
                    raise busy("the upload stalled while others needed its room")
                await asyncio.wait([task], timeout=_STALL_SECONDS / 10)
            return task.result()
        finally:
            task.cancel()

    def release(self) -> None:
        capacity = self._capacity
        capacity.bytes -= self.size
        self.size = 0
        if capacity.over is self:
            capacity.over = None
        capacity.freed.set()

    def _grow(self, size: int) -> bool:
        capacity = self._capacity
        if capacity.bytes + size > capacity.max_bytes and self.size + size > _SMALL_BYTES:
            if capacity.over not in (None, self):
                return False
            capacity.over = self
        capacity.bytes += size
        self.size += size
        return True


class WorkSlots:
    """Lets a few calls work at once, in order of arrival."""

    def __init__(self, at_once: int) -> None:
        self._free = asyncio.Semaphore(at_once)

    @asynccontextmanager
    async def take(self, deadline: float) -> AsyncIterator[None]:
        # Under overload, work begun at the last moment would all be cut off, and so be wasted.
        try:
            async with deadlines.until(deadlines.halfway(deadline)):
                await self._free.acquire()
        except TimeoutError:
            raise busy("the call waited half of its time for a slot") from None
        try:
            yield
        finally:
            self._free.release()
