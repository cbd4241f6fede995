"""Reads a caller's conversations ahead of the stream, without blocking the event loop."""

import asyncio
import threading
from collections.abc import AsyncIterable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import janus

from talkgauge.errors import TalkgaugeError

_END = object()
_READ_AHEAD = 64


class Feed:
    """An async iterator over any iterable. Cancelling a wait for an item loses nothing.

    If the source raises, the feed ends and keeps the exception in `error`.
    """

    def __init__(self, source: Iterable[Any] | AsyncIterable[Any]) -> None:
        self.error: Exception | None = None
        self.wanted = asyncio.Event()
        """While this is clear, nothing is given out."""
        self.wanted.set()
        self._ended = False
        self._at_hand = iter(source) if isinstance(source, Sequence) else None
        self._queue: janus.Queue[Any] = janus.Queue(_READ_AHEAD)
        self._task = None
        if isinstance(source, AsyncIterable):
            self._task = asyncio.create_task(self._read_async(source))
        elif self._at_hand is None:
            threading.Thread(target=self._read, args=(source,), daemon=True).start()

    def __aiter__(self) -> "Feed":
        return self

    async def __anext__(self) -> Any:
        if not self._ended:
            await self.wanted.wait()
            item = next(self._at_hand, _END) if self._at_hand else await self._queue.async_q.get()
            if item is not _END:
                return item
            self._ended = True
        raise StopAsyncIteration

    async def aclose(self) -> None:
        if self._task:
            self._task.cancel()
        await self._queue.aclose()

    def _read(self, source: Iterable[Any]) -> None:
        with suppress(janus.SyncQueueShutDown):
            try:
                for item in source:
                    self._queue.sync_q.put(item)
            except BaseException as error:
                self._keep(error)
            self._queue.sync_q.put(_END)

    async def _read_async(self, source: AsyncIterable[Any]) -> None:
        try:
            async for item in source:
                await self._queue.async_q.put(item)
        except (Exception, asyncio.CancelledError) as error:
            if self._task and self._task.cancelling():
                raise
            self._keep(error)
        await self._queue.async_q.put(_END)

    def _keep(self, error: BaseException) -> None:
        # Raised as it is, a SystemExit would stop the loop that every blocking client shares.
        stopped = TalkgaugeError(f"the source of conversations raised {type(error).__name__}")
        self.error = error if isinstance(error, Exception) else stopped
