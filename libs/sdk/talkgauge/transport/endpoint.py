"""One way to call a service, whether it is an object in this process or across a channel."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Protocol

from talkgauge.transport.rpcs import Duplex, Q, R, Unary


class Endpoint(Protocol):
    """A service. Its methods raise RequestError."""

    in_process: bool

    async def ready(self, deadline: float) -> None:
        """Wait until a request can be sent. If this raises, nothing was."""

    async def call(self, rpc: Unary[Q, R], request: Q, deadline: float) -> R: ...

    def stream(
        self, rpc: Duplex[Q, R], requests: AsyncIterator[Q], deadline: float
    ) -> AsyncGenerator[R, None]: ...

    async def close(self) -> None: ...
