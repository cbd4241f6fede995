"""A client's hold on its endpoint, which ends cleanly however the client does."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager

from talkgauge.errors import RequestError
from talkgauge.transport.endpoint import Endpoint
from talkgauge.transport.rpcs import Duplex, Q, R, Unary


class Link:
    """An Endpoint on one event loop. Once it is closed, every call on it raises RequestError."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.in_process = endpoint.in_process
        self._endpoint = endpoint
        self._closed = False
        self._holder = _hold(endpoint)

    async def open(self) -> None:
        await anext(self._holder)

    async def close(self) -> None:
        self._closed = True
        await self._holder.aclose()

    async def ready(self, deadline: float) -> None:
        with self._while_open():
            await self._endpoint.ready(deadline)

    async def call(self, rpc: Unary[Q, R], request: Q, deadline: float) -> R:
        with self._while_open():
            return await self._endpoint.call(rpc, request, deadline)

    async def stream(
        self, rpc: Duplex[Q, R], requests: AsyncIterator[Q], deadline: float
    ) -> AsyncGenerator[R, None]:
        with self._while_open():
            async with aclosing(self._endpoint.stream(rpc, requests, deadline)) as replies:
                async for each in replies:
                    self._check()
                    yield each

    @contextmanager
    def _while_open(self) -> Iterator[None]:
        """Whatever closing does to a call, be it an error or failed metrics, is told as that."""
        self._check()
        try:
            yield
        except (Exception, asyncio.CancelledError):
            task = asyncio.current_task()
            if not (task and task.cancelling()):
                self._check()
            raise
        self._check()

    def _check(self) -> None:
        if self._closed:
            raise RequestError("FAILED_PRECONDITION", "the client was closed") from None


async def _hold(endpoint: Endpoint) -> AsyncGenerator[None, None]:
    """A generator, as asyncio closes one when it is dropped or its loop ends."""
    try:
        yield
    finally:
        await endpoint.close()
