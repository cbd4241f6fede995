"""The base of every gRPC service, and what a service knows of the workers that it calls."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from talkgauge.limits import MIB
from talkgauge.transport.rpcs import Duplex, Q, R, Route, Rpc, Unary, Upload
from talkgauge.v1.worker_pb2 import ScoreRequest, ScoreResponse
from talkgauge_common.outcomes import Failure
from talkgauge_common.serving.arrivals import Arrivals
from talkgauge_common.serving.capacity import Capacity
from talkgauge_common.settings import CommonSettings


class Worker(Protocol):
    """A worker as its caller sees it, here or across a channel. Its methods raise RequestError."""

    @property
    def connected(self) -> bool:
        """Whether a call made now would reach it."""

    async def call(self, rpc: Unary[Q, R], request: Q, deadline: float) -> R:
        """Call a unary method of WorkerService."""

    async def score(
        self,
        request: ScoreRequest,
        deadline: float,
        audio: Sequence[bytes] = (),
        *,
        has_effects: bool = False,
    ) -> ScoreResponse:
        """`audio` holds the recordings of the request's only item.

        A request that `has_effects` is never sent twice: if it is cut off, it raises ABORTED.
        """

    def stream(
        self, rpc: Duplex[Q, R], requests: AsyncIterator[Q], deadline: float
    ) -> AsyncGenerator[R, None]: ...

    async def close(self) -> None: ...


Workers = Mapping[str, Worker]
"""By the name of the service."""


class Service:
    """An Endpoint in this process, which a server can also expose."""

    in_process = True

    def __init__(self, settings: CommonSettings) -> None:
        self.capacity = Capacity(settings.max_requests, settings.max_request_mib * MIB)
        self.arrivals = Arrivals(settings.max_memory_mib * MIB)

    def routes(self) -> list[Route]:
        """The RPCs that it serves."""
        raise NotImplementedError

    async def start(self) -> None:
        """Do whatever the first request would otherwise wait for."""

    def drain(self) -> None:
        """The server is stopping: finish what was begun, and begin nothing more."""

    async def close(self) -> None:
        """Release processes, threads and connections."""

    async def ready(self, deadline: float) -> None:
        """An object in this process is always within reach."""

    async def call(self, rpc: Unary[Q, R], request: Q, deadline: float) -> R:
        return await self._answer(rpc, request, deadline)

    async def upload(self, rpc: Upload[Q, R], requests: AsyncIterator[Q], deadline: float) -> R:
        return await self._answer(rpc, requests, deadline)

    def stream(
        self, rpc: Duplex[Q, R], requests: AsyncIterator[Q], deadline: float
    ) -> AsyncGenerator[R, None]:
        responses: AsyncGenerator[R, None] = self._handlers[rpc](requests, deadline)
        return responses

    @cached_property
    def _handlers(self) -> dict[Rpc[Any, Any], Callable[..., Any]]:
        return dict(self.routes())

    async def _answer(self, rpc: Rpc[Q, R], request: object, deadline: float) -> R:
        try:
            response: R = await self._handlers[rpc](request, deadline)
        except Failure as failure:
            raise failure.to_request_error() from None
        return response
