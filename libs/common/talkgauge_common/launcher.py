"""Builds the services: one alone, or the gateway with its workers in the same process."""

import asyncio
import importlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from pydantic import ValidationError

from talkgauge.contract import SERVICES, WORKERS
from talkgauge.errors import MissingExtra, RequestError, TalkgaugeError, suggest
from talkgauge.transport.rpcs import Duplex, Q, R, Unary
from talkgauge.v1 import evaluator_pb2, worker_pb2
from talkgauge_common import telemetry
from talkgauge_common.serving.service import Service, Worker, Workers
from talkgauge_common.single_flight import SingleFlight
from talkgauge_common.worker.runner import WorkerService


def embedded(overrides: Mapping[str, Any]) -> Callable[[], Service]:
    """What opens a gateway for `talkgauge.local()`. A worker is loaded when it is first needed."""
    settings = _all_settings(overrides)
    gateway = _load("gateway").Gateway

    def open_gateway() -> Service:
        workers: dict[str, Worker] = {}
        workers |= {name: _LazyWorker(name, settings[name], workers) for name in WORKERS}
        service: Service = gateway(settings["gateway"], workers, embedded=True)
        return service

    return open_gateway


async def serve(name: str | None, overrides: Mapping[str, Any]) -> None:
    """Serve one service, or with no name all of them."""
    from talkgauge_common.serving import server

    settings = _all_settings(overrides) if name is None else {name: read_settings(name, overrides)}
    own = settings[name or "gateway"]
    module = _load(name or "gateway")
    telemetry.start_logging(name or "all", own.log_level)
    if own.otlp_endpoint:
        telemetry.start_tracing(name or "all", own.otlp_endpoint)
    if own.metrics_listen:
        telemetry.start_counting(own.metrics_listen)

    workers: dict[str, Worker] = {}
    for each in WORKERS:
        if address := getattr(own, f"{each}_address"):
            from talkgauge_common.serving.remote_worker import RemoteWorker

            workers[each] = RemoteWorker(address, own)
        else:
            workers[each] = _LazyWorker(each, None if name else settings[each], workers)

    if name in WORKERS:
        descriptor = worker_pb2.DESCRIPTOR.services_by_name["WorkerService"]
        await server.serve(module.Worker(own, workers), descriptor, own)
    else:
        descriptor = evaluator_pb2.DESCRIPTOR.services_by_name["EvaluatorService"]
        local = [w for w in workers.values() if isinstance(w, _LazyWorker) and not name]
        await server.serve(module.Gateway(own, workers), descriptor, own, [w.warm for w in local])


def settings_class(name: str) -> Any:
    return importlib.import_module(f"talkgauge_{name}.settings").Settings


def _all_settings(overrides: Mapping[str, Any]) -> dict[str, Any]:
    known = {field for name in SERVICES for field in settings_class(name).model_fields}
    for key in overrides.keys() - known:
        raise TalkgaugeError(f"there is no setting '{key}'. {suggest(key, known)}")
    return {name: read_settings(name, overrides) for name in SERVICES}


def read_settings(name: str, overrides: Mapping[str, Any]) -> Any:
    try:
        return settings_class(name)(**overrides)
    except ValidationError as error:
        faults = (
            f"TALKGAUGE_{'_'.join(map(str, fault['loc'])).upper() or '*'}: {fault['msg']}"
            for fault in error.errors()
        )
        raise TalkgaugeError("; ".join(faults)) from None


def _load(name: str) -> Any:
    try:
        return importlib.import_module(f"talkgauge_{name}.service")
    except ModuleNotFoundError as error:
        raise MissingExtra(name, error) from None


class _LazyWorker:
    """A worker in this process, loaded at its first call. Without settings, it is absent."""

    connected = True

    def __init__(self, name: str, settings: Any, peers: Workers) -> None:
        self._name = name
        self._settings = settings
        self._peers = peers
        self._loaded: SingleFlight[str, WorkerService[Any]] = SingleFlight({})
        self._closed = False

    async def warm(self) -> None:
        try:
            await self._worker()
        except RequestError as error:
            telemetry.log.warning("the %s service is not available: %s", self._name, error)

    async def call(self, rpc: Unary[Q, R], request: Q, deadline: float) -> R:
        return await (await self._worker()).call(rpc, request, deadline)

    async def score(
        self,
        request: worker_pb2.ScoreRequest,
        deadline: float,
        audio: Sequence[bytes] = (),
        *,
        has_effects: bool = False,
    ) -> worker_pb2.ScoreResponse:
        worker = await self._worker()
        try:
            return await worker.score(request, deadline, audio)
        finally:
            # Work that was under way may have started a process again.
            if self._closed:
                await worker.close()

    async def stream(
        self, rpc: Duplex[Q, R], requests: AsyncIterator[Q], deadline: float
    ) -> AsyncGenerator[R, None]:
        worker = await self._worker()
        async with aclosing(worker.stream(rpc, requests, deadline)) as replies:
            async for reply in replies:
                yield reply

    async def close(self) -> None:
        self._closed = True
        await self._loaded.settle()
        for worker in self._loaded.known.values():
            await worker.close()

    async def _worker(self) -> WorkerService[Any]:
        if self._closed:
            raise RequestError("UNAVAILABLE", "it was closed")
        if self._settings is None:
            cause = f"TALKGAUGE_{self._name.upper()}_ADDRESS is not set"
            raise RequestError("FAILED_PRECONDITION", cause)
        return await self._loaded.get(self._name, self._start)

    async def _start(self) -> WorkerService[Any]:
        try:
            module = await asyncio.to_thread(_load, self._name)
            worker: WorkerService[Any] = module.Worker(self._settings, self._peers)
            await worker.start()
        except TalkgaugeError as error:
            raise RequestError("FAILED_PRECONDITION", str(error)) from None
        except Exception as error:
            raise RequestError("INTERNAL", telemetry.log_crash(self._name, error)) from None
        return worker
