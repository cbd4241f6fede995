"""Serves a Service's methods over gRPC: authentication, admission, and errors as statuses."""

import asyncio
import hmac
import math
import time
import traceback
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from pydantic import SecretStr

from talkgauge.errors import RequestError
from talkgauge.limits import CHUNK_BYTES
from talkgauge.transport import rpcs
from talkgauge.transport.rpcs import Duplex, Rpc, Unary, Upload
from talkgauge.transport.status import short_message, to_trailers
from talkgauge_common import telemetry
from talkgauge_common.serving.capacity import Claim
from talkgauge_common.serving.service import Service

Context = grpc.aio.ServicerContext[Any, Any]


def handlers(
    service: Service, descriptor: ServiceDescriptor, tokens: Sequence[SecretStr]
) -> grpc.GenericRpcHandler:
    accepted = [token.get_secret_value().encode() for token in tokens]
    methods = {rpc.name: _Method(service, rpc, accepted).handler() for rpc, _ in service.routes()}
    return grpc.method_handlers_generic_handler(descriptor.full_name, methods)


class _Method:
    def __init__(self, service: Service, rpc: Rpc[Any, Any], tokens: list[bytes]) -> None:
        self._service = service
        self._rpc = rpc
        self._tokens = tokens

    def handler(self) -> Any:
        # On the wire a unary call is a stream of one. Serving it as that lets us refuse it
        # before its request is read into memory.
        if isinstance(self._rpc, Duplex):
            return grpc.stream_stream_rpc_method_handler(self._stream)
        return grpc.stream_unary_rpc_method_handler(self._unary)

    async def _unary(self, _: object, context: Context) -> bytes:
        async with self._serving(context) as deadline:
            claim = Claim(self._service.capacity)
            try:
                reply: Message = await self._answer(context, claim, deadline)
                return reply.SerializeToString()
            finally:
                claim.release()

    async def _answer(self, context: Context, claim: Claim, deadline: float) -> Any:
        if isinstance(self._rpc, Upload):
            return await self._service.upload(self._rpc, self._requests(context, claim), deadline)
        assert isinstance(self._rpc, Unary)
        request = self._parse(await self._service.capacity.read(context.read), claim)
        return await self._service.call(self._rpc, request, deadline)

    async def _stream(self, _: object, context: Context) -> AsyncIterator[bytes]:
        assert isinstance(self._rpc, Duplex)
        async with self._serving(context) as deadline:
            replies = self._service.stream(self._rpc, self._requests(context, None), deadline)
            async with aclosing(replies):
                async for reply in replies:
                    yield reply.SerializeToString()

    async def _requests(self, context: Context, claim: Claim | None) -> AsyncIterator[Any]:
        arrivals = self._service.arrivals
        # A stream's opening messages may be large, and so may one that follows a large one.
        maybe_large = 2 if self._rpc is rpcs.EVALUATE_STREAM else 0
        while True:
            if claim:
                data = await context.read()
            elif maybe_large:
                data = await arrivals.read_large(context.read)
            else:
                data = await arrivals.read(context.read())
            if not isinstance(data, bytes):
                return
            maybe_large = max(maybe_large - 1, 0)
            if len(data) > 2 * CHUNK_BYTES:
                maybe_large, arrivals.large_seen_at = 1, time.monotonic()
            # Popped, so that this frame keeps nothing while the next message is awaited.
            parsed = [self._parse(data, claim)]
            del data
            yield parsed.pop()

    def _parse(self, data: object, claim: Claim | None) -> Any:
        if not isinstance(data, bytes):
            raise RequestError("INVALID_ARGUMENT", "the request is missing, or over 64 MiB")
        if claim:
            claim.take(len(data))
        try:
            return self._rpc.request.FromString(data)
        except DecodeError:
            name = self._rpc.request.__name__
            raise RequestError("INVALID_ARGUMENT", f"the message is not a valid {name}") from None

    @asynccontextmanager
    async def _serving(self, context: Context) -> AsyncIterator[float]:
        began, code, refusal = time.monotonic(), "OK", None
        try:
            self._authenticate(context)
            self._service.capacity.enter()
            try:
                seconds = context.time_remaining()
                yield math.inf if seconds is None else began + seconds
            except BaseException as error:
                _let_go(error)
                raise
            finally:
                self._service.capacity.leave()
        except RequestError as error:
            code, refusal = error.code, error
        except (asyncio.CancelledError, GeneratorExit):
            code = "CANCELLED"
            raise
        except Exception as error:
            code = "INTERNAL"
            refusal = RequestError(code, telemetry.log_crash(self._rpc.name, error))
        finally:
            self._record(code, time.monotonic() - began)
        if refusal:
            await context.abort(grpc.StatusCode[code], short_message(refusal), to_trailers(refusal))

    def _authenticate(self, context: Context) -> None:
        if not self._tokens:
            return
        header = dict(tuple(context.invocation_metadata() or ())).get("authorization", "")
        scheme, _, token = str(header).partition(" ")
        known = any(hmac.compare_digest(token.encode(), ours) for ours in self._tokens)
        if scheme.lower() != "bearer" or not known:
            raise RequestError("UNAUTHENTICATED", "a valid bearer token is required")

    def _record(self, code: str, seconds: float) -> None:
        name = self._rpc.name
        if telemetry.counting:
            telemetry.REQUESTS.labels(name, code).inc()
            telemetry.LATENCY.labels(name).observe(seconds)
        fields = {"method": name, "code": code, "seconds": round(seconds, 4)}
        telemetry.log.debug("call ended", extra={"fields": fields})


def _let_go(error: BaseException | None) -> None:
    """Free the request that an error's frames hold.

    gRPC leaves the error in a cycle. The collector counts objects rather than bytes, so it would
    let gigabytes of refused requests gather.
    """
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
