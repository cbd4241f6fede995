"""Lends out child processes, or what wraps them, first come first served."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Generic, Protocol, TypeVar

_GROW_AFTER_SECONDS = 0.3
"""About what a process takes to start, so a shorter wait is better sat out."""


class _Killable(Protocol):
    def kill(self) -> None: ...


T = TypeVar("T", bound=_Killable)


class Pool(Generic[T]):
    """It begins with one, and grows to `size` only while callers are kept waiting."""

    def __init__(self, make: Callable[[], T], size: int) -> None:
        self._make = make
        self._size = size
        self._all = [make()]
        self._idle = self._all.copy()
        self._waiting: deque[asyncio.Future[T]] = deque()

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[T]:
        child = self._idle.pop() if self._idle else await self._wait()
        try:
            yield child
        finally:
            self._hand_on(child)

    def close(self) -> None:
        for child in self._all:
            child.kill()

    async def _wait(self) -> T:
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[T] = loop.create_future()
        self._waiting.append(turn)
        timer = loop.call_later(_GROW_AFTER_SECONDS, self._grow)
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._hand_on(turn.result())
            raise
        finally:
            timer.cancel()

    def _grow(self) -> None:
        if len(self._all) < self._size:
            self._all.append(self._make())
            self._hand_on(self._all[-1])

    def _hand_on(self, child: T) -> None:
        while self._waiting:
            if not (turn := self._waiting.popleft()).cancelled():
                turn.set_result(child)
                return
        self._idle.append(child)
