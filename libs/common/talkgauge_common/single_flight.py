"""A cache whose concurrent misses for one key share one computation."""

import asyncio
from collections.abc import Callable, Coroutine, MutableMapping
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class SingleFlight(Generic[K, V]):
    """If a computation raises or is cancelled, nothing is kept and the next waiter runs its own."""

    def __init__(
        self,
        known: MutableMapping[K, V],
        *,
        keep: Callable[[V], bool] = lambda _: True,
        stop_with_caller: bool = False,
    ) -> None:
        """`known` holds the values, and may evict them. Set `stop_with_caller` for paid work."""
        self.known = known
        self._keep = keep
        self._stop_with_caller = stop_with_caller
        self._running: dict[K, asyncio.Task[V]] = {}

    def __contains__(self, key: K) -> bool:
        return key in self._running or key in self.known

    async def get(self, key: K, compute: Callable[[], Coroutine[Any, Any, V]]) -> V:
        while (task := self._running.get(key)) and not task.done():
            await asyncio.wait([task])
            if not task.cancelled() and not task.exception():
                return task.result()
        if (value := self.known.get(key)) is not None:
            return value
        task = self._running[key] = asyncio.create_task(self._compute(key, compute))
        task.add_done_callback(lambda done: self._forget(key, done))
        return await (task if self._stop_with_caller else asyncio.shield(task))

    async def settle(self) -> None:
        """Wait for what is being computed, so that `known` can be closed."""
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    def _forget(self, key: K, done: asyncio.Task[V]) -> None:
        if self._running.get(key) is done:
            del self._running[key]

    async def _compute(self, key: K, compute: Callable[[], Coroutine[Any, Any, V]]) -> V:
        if self._keep(value := await compute()):
            self.known[key] = value
        return value
