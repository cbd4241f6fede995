"""A service across a gRPC channel."""

import asyncio
import math
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message

from talkgauge.errors import RequestError
from talkgauge.limits import MAX_MESSAGE_BYTES
from talkgauge.transport.rpcs import Duplex, Q, R, Rpc, Unary, Upload
from talkgauge.transport.status import from_trailers

_State = grpc.ChannelConnectivity
_REOPEN_SECONDS = 2
_LONGEST_CALL_SECONDS = 86_400

_OPTIONS = {
    "grpc.max_receive_message_length": 4 * MAX_MESSAGE_BYTES,
    "grpc.lb_policy_name": "round_robin",
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 200,
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    # A server that is frozen or cut off keeps its connection; only a ping gives it away.
    "grpc.keepalive_time_ms": 5000,
    "grpc.keepalive_timeout_ms": 15_000,
    "grpc.http2.ping_timeout_ms": 15_000,
    "grpc.http2.max_pings_without_data": 0,
    # A connection of our own, so that one client's back-off never delays another.
    "grpc.use_local_subchannel_pool": 1,
}


def tls_credentials(
    ca: str | Path | None, cert: str | Path | None, key: str | Path | None
) -> grpc.ChannelCredentials:
    """Credentials from PEM files. Without `ca`, the system's authorities are trusted."""
    return grpc.ssl_channel_credentials(*(p and Path(p).read_bytes() for p in (ca, key, cert)))  # type: ignore[arg-type]


class Remote:
    """An Endpoint at HOST:PORT. Calls are spread over all of the host's addresses."""

    in_process = False

    def __init__(
        self,
        address: str,
        service: str,
        *,
        token: str | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        options: dict[str, int] | None = None,
    ) -> None:
        self._address = address
        if "," in address and address[0].isdigit():
            address = f"ipv4:{address}"
        self._prefix = f"/talkgauge.v1.{service}/"
        self._metadata = [("authorization", f"Bearer {token}")] if token else []
        self._methods: dict[Rpc[Any, Any], Any] = {}
        settings = list((_OPTIONS | (options or {})).items())
        self._open: Callable[[], grpc.aio.Channel] = (
            partial(grpc.aio.secure_channel, address, credentials, settings)
            if credentials
            else partial(grpc.aio.insecure_channel, address, settings)
        )
        self._channel, self._opened_at = self._open(), time.monotonic()
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def connected(self) -> bool:
        state = self._channel.get_state(try_to_connect=True)
        if (
            state == _State.TRANSIENT_FAILURE
            and time.monotonic() - self._opened_at > _REOPEN_SECONDS
        ):
            self._reopen()
        return state == _State.READY

    async def ready(self, deadline: float) -> None:
        while not self.connected:
            if self._opened_at == math.inf:
                raise RequestError("UNAVAILABLE", "the connection was closed")
            if (seconds := min(deadline - time.monotonic(), _REOPEN_SECONDS / 4)) <= 0:
                advice = "check that it is running, and the TLS settings"
                raise RequestError("UNAVAILABLE", f"cannot reach {self._address}: {advice}")
            with suppress(TimeoutError, grpc.aio.UsageError):
                await asyncio.wait_for(self._channel.channel_ready(), seconds)

    def _reopen(self) -> None:
        """After a name fails to resolve, gRPC waits up to 2 minutes. A new channel asks at once."""
        # Calls may still be running on a connection that is being drained.
        self._closing.add(task := asyncio.create_task(self._channel.close(_LONGEST_CALL_SECONDS)))
        task.add_done_callback(self._closing.discard)
        self._channel, self._opened_at = self._open(), time.monotonic()
        self._methods.clear()

    async def call(self, rpc: Unary[Q, R], request: Q, deadline: float) -> R:
        try:
            response: R = await self._start(self._channel.unary_unary, rpc, request, deadline)
        except grpc.aio.AioRpcError as error:
            raise _request_error(error) from None
        return response

    async def upload(self, rpc: Upload[Q, R], requests: AsyncIterator[Q], deadline: float) -> R:
        call = self._start(self._channel.stream_unary, rpc, None, deadline)
        async with _writing(call, requests):
            response: R = await call
        return response

    async def stream(
        self, rpc: Duplex[Q, R], requests: AsyncIterator[Q], deadline: float
    ) -> AsyncGenerator[R, None]:
        call = self._start(self._channel.stream_stream, rpc, None, deadline)
        async with _writing(call, requests):
            async for response in call:
                yield response

    async def close(self) -> None:
        self._opened_at = math.inf
        await self._channel.close()

    def _start(self, kind: Any, rpc: Rpc[Q, R], request: Q | None, deadline: float) -> Any:
        if rpc not in self._methods:
            path = self._prefix + rpc.name
            self._methods[rpc] = kind(path, rpc.request.SerializeToString, rpc.reply.FromString)
        metadata = (*self._metadata, *_trace_headers().items())
        return self._methods[rpc](request, timeout=_timeout(deadline), metadata=metadata)


def _trace_headers() -> dict[str, str]:
    """The current span's context, in a program that traces.

    OpenTelemetry's grpc.aio client interceptors would do this, but they deadlock a call that is
    written to, and they keep a cancelled call running.
    """
    headers: dict[str, str] = {}
    if "opentelemetry.sdk.trace" in sys.modules:
        from opentelemetry.propagate import inject

        inject(headers)
    return headers


def _timeout(deadline: float) -> float | None:
    return None if deadline == math.inf else max(deadline - time.monotonic(), 0)


@asynccontextmanager
async def _writing(call: Any, requests: AsyncIterator[Message]) -> AsyncIterator[None]:
    """Send the requests while the caller reads the call's answers."""
    first_trailers = asyncio.create_task(call.trailing_metadata())
    writer = asyncio.create_task(_write(call, requests))
    try:
        yield
    except grpc.aio.AioRpcError as error:
        if error.details() != "Internal error from Core":
            raise _request_error(error) from None
        # When a write meets the end of a call, grpc.aio reports this in place of the server's
        # status, which arrives just before it or just after (grpc/grpc#36066).
        await asyncio.sleep(0.02)
        sent = from_trailers(await first_trailers) or from_trailers(await call.trailing_metadata())
        raise sent or RequestError("UNAVAILABLE", "the connection broke") from None
    except asyncio.CancelledError:
        if writer.done():
            writer.result()
        raise
    finally:
        for pending in (first_trailers, writer, call):
            pending.cancel()
        # The caller may go on to close the requests, which the writer must have let go of.
        await asyncio.gather(writer, return_exceptions=True)


async def _write(call: Any, requests: AsyncIterator[Message]) -> None:
    try:
        async for request in requests:
            await call.write(request)
        await call.done_writing()
    except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
        pass  # The reading side reports why the call ended.
    except Exception:
        call.cancel()
        raise


def _request_error(error: grpc.aio.AioRpcError) -> RequestError:
    code = error.code().name
    return from_trailers(error.trailing_metadata()) or RequestError(code, error.details() or code)
