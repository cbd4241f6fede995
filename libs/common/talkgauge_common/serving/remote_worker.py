"""A worker across a channel, with any number of replicas behind it."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing

from talkgauge.client.outgoing import with_chunk
from talkgauge.errors import RequestError
from talkgauge.limits import CHUNK_BYTES
from talkgauge.transport import rpcs
from talkgauge.transport.remote import Remote, tls_credentials
from talkgauge.transport.rpcs import Duplex, Q, R, Unary
from talkgauge.v1.worker_pb2 import ScoreAudioRequest, ScoreRequest, ScoreResponse
from talkgauge_common.deadlines import halfway, remaining
from talkgauge_common.settings import CommonSettings

_OUTAGE_SECONDS = 4.5
"""How long a family may have no replica before its metrics fail."""
_GLANCE_SECONDS = 0.3
"""After that, how long each call waits: enough to connect to a replica that has just come back."""
_MAX_ATTEMPTS = 3
"""A request that kills the replica serving it must not go on to kill them all."""
_PING_EVERY_MS, _PING_TIMEOUT_MS = 1000, 2500

_OPTIONS = {
    "grpc.keepalive_time_ms": _PING_EVERY_MS,
    "grpc.keepalive_timeout_ms": _PING_TIMEOUT_MS,
    "grpc.http2.ping_timeout_ms": _PING_TIMEOUT_MS,
    # Despite its name, how long a new connection may take. Calls queue behind it.
    "grpc.min_reconnect_backoff_ms": 2000,
    "grpc.enable_http_proxy": 0,
}


class RemoteWorker:
    """A Worker that rides out busy, restarting and lost replicas."""

    def __init__(self, address: str, settings: CommonSettings) -> None:
        ca, token = settings.worker_tls_ca, settings.worker_token
        self._remote = Remote(
            address,
            "WorkerService",
            token=token.get_secret_value() if token else None,
            credentials=tls_credentials(ca, settings.tls_cert, settings.tls_key) if ca else None,
            options=_OPTIONS,
        )
        self._away_since: float | None = None

    @property
    def connected(self) -> bool:
        return self._remote.connected

    async def call(self, rpc: Unary[Q, R], request: Q, deadline: float) -> R:
        return await self._send(lambda: self._remote.call(rpc, request, deadline), deadline)

    async def score(
        self,
        request: ScoreRequest,
        deadline: float,
        audio: Sequence[bytes] = (),
        *,
        has_effects: bool = False,
    ) -> ScoreResponse:
        def attempt() -> Awaitable[ScoreResponse]:
            if not any(audio):
                return self._remote.call(rpcs.SCORE, request, deadline)
            messages = _chunked(request, audio)
            return self._remote.upload(rpcs.SCORE_AUDIO, messages, deadline)

        return await self._send(attempt, deadline, has_effects)

    async def stream(
        self, rpc: Duplex[Q, R], requests: AsyncIterator[Q], deadline: float
    ) -> AsyncGenerator[R, None]:
        await self._reach(deadline)
        async with aclosing(self._remote.stream(rpc, requests, deadline)) as replies:
            async for reply in replies:
                yield reply

    async def close(self) -> None:
        await self._remote.close()

    async def _send(
        self, attempt: Callable[[], Awaitable[R]], deadline: float, has_effects: bool = False
    ) -> R:
        # Waiting stops at half time, so that work which gets in can also finish.
        patience = min(halfway(deadline), time.monotonic() + 60)
        broken = 0
        while True:
            await self._reach(patience)
            began = time.monotonic()
            try:
                return await attempt()
            except RequestError as error:
                if error.retry_after is not None and remaining(patience) > error.retry_after:
                    await asyncio.sleep(error.retry_after)
                    continue
                if error.code not in ("UNAVAILABLE", "CANCELLED") or error.retry_after is not None:
                    raise
                if has_effects:
                    raise RequestError("ABORTED", str(error)) from None
                if (broken := broken + 1) == _MAX_ATTEMPTS:
                    raise
                # A frozen replica was already away while the pings went unanswered.
                last_heard = time.monotonic() - (_PING_EVERY_MS + _PING_TIMEOUT_MS) / 1000
                self._away_since = self._away_since or max(began, last_heard)
                # For a moment, the channel would still pick the connection that broke.
                await asyncio.sleep(0.05)

    async def _reach(self, deadline: float) -> None:
        """Ride out a restart. Once an outage has lasted, fail quickly until it is over."""
        now = time.monotonic()
        self._away_since = self._away_since or now
        await self._remote.ready(
            min(deadline, max(self._away_since + _OUTAGE_SECONDS, now + _GLANCE_SECONDS))
        )
        self._away_since = None


async def _chunked(
    request: ScoreRequest, audio: Sequence[bytes]
) -> AsyncIterator[ScoreAudioRequest]:
    for index, data in enumerate(audio):
        for start in range(0, len(data), CHUNK_BYTES):
            yield with_chunk(ScoreAudioRequest(), index, data[start : start + CHUNK_BYTES])
    yield ScoreAudioRequest(request=request)
