"""The blocking client, and the two ways to get a client."""

import asyncio
import importlib
import itertools
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Generator, Iterable
from contextlib import aclosing
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from talkgauge.client.aio import AsyncClient, Options, SuiteLike, live_start
from talkgauge.client.session import StreamItem
from talkgauge.errors import MissingExtra
from talkgauge.live.call import LiveCall
from talkgauge.results.evaluation import Evaluation
from talkgauge.transport.endpoint import Endpoint
from talkgauge.v1.live_pb2 import Finding

P = ParamSpec("P")
T = TypeVar("T")

_THREAD = "talkgauge-loop"
_PAGE, _PAGES_AHEAD = 64, 4
"""Back-pressure is released for this many evaluations at once, as waking the loop is slow."""

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_loops_lock = threading.Lock()


def _loop() -> asyncio.AbstractEventLoop:
    """The loop behind every blocking client, as grpc.aio wants one to a process."""
    with _loops_lock:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
        return loop


def _wait(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _wait(method(self.aio, *args, **kwargs))

    call.__name__, call.__doc__ = method.__name__, method.__doc__
    return call


class Client:
    """Scores conversations. Threads may share it. `aio` has the same methods, for asyncio."""

    def __init__(self, open_endpoint: Callable[[], Endpoint]) -> None:
        self.aio = AsyncClient(open_endpoint)

    evaluate = _blocking(AsyncClient.evaluate)
    validate = _blocking(AsyncClient.validate)
    list_suites = _blocking(AsyncClient.list_suites)
    get_sql_schema = _blocking(AsyncClient.get_sql_schema)
    improve_prompt = _blocking(AsyncClient.improve_prompt)
    call = _blocking(AsyncClient.call)

    def live(
        self,
        suite: SuiteLike = None,
        *,
        on_finding: Callable[[Finding], object] | None = None,
        **known: Any,
    ) -> LiveCall:
        """As AsyncClient's, for blocking code."""
        return LiveCall(_loop(), self.aio._connect, live_start(suite, known), on_finding)

    def close(self) -> None:
        """End the connection. Calls that are still running raise RequestError."""
        # The collector may close it at exit, or on the loop's own thread. Neither can wait.
        if sys.is_finalizing():
            return
        future = asyncio.run_coroutine_threadsafe(self.aio.close(), _loop())
        if threading.current_thread().name != _THREAD:
            future.result()

    def evaluate_many(
        self,
        conversations: Iterable[StreamItem],
        suite: SuiteLike = None,
        *,
        ordered: bool = True,
        **options: Unpack[Options],
    ) -> Generator[Evaluation, None, None]:
        """Score conversations on one stream, in the order given or else as they finish.

        One that cannot be scored at all comes back with `error` set, and the rest go on.
        """
        # Ctrl-C can leave a queue that is written in Python locked, and so hang the loop.
        queue: SimpleQueue[Evaluation | None] = SimpleQueue()
        room = asyncio.Semaphore(_PAGES_AHEAD)

        async def relay() -> None:
            stream = self.aio.evaluate_many(conversations, suite, ordered=ordered, **options)
            given = itertools.count()
            async with aclosing(stream):
                async for evaluation in stream:
                    if next(given) % _PAGE == 0:
                        await room.acquire()
                    queue.put(evaluation)

        future = asyncio.run_coroutine_threadsafe(relay(), loop := _loop())
        future.add_done_callback(lambda _: queue.put(None))
        taken = itertools.count(1)
        try:
            while (evaluation := queue.get()) is not None:
                if next(taken) % _PAGE == 0:
                    loop.call_soon_threadsafe(room.release)
                yield evaluation
        except BaseException:
            future.cancel()
            raise
        future.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> AsyncClient:
        return self.aio

    async def __aexit__(self, *_: object) -> None:
        await self.aio.close()


def connect(
    address: str = "127.0.0.1:50051",
    *,
    token: str | None = None,
    tls: bool = False,
    tls_ca: str | Path | None = None,
    tls_cert: str | Path | None = None,
    tls_key: str | Path | None = None,
) -> Client:
    """A client of the gateway at HOST:PORT. Naming any of the PEM files turns TLS on."""
    from talkgauge.transport.remote import Remote, tls_credentials

    credentials = tls_credentials(tls_ca, tls_cert, tls_key) if tls or tls_ca or tls_cert else None
    return Client(lambda: Remote(address, "EvaluatorService", token=token, credentials=credentials))


def local(**settings: Any) -> Client:
    """A client that runs the services in this process, and needs no server.

    Keywords stand in for TALKGAUGE_* variables: `local(judge_model="openai:my-model")`.
    """
    try:
        # By name, as the services import this package and it must load without them.
        launcher = importlib.import_module("talkgauge_common.launcher")
    except ModuleNotFoundError as error:
        raise MissingExtra("all", error) from None
    return Client(launcher.embedded(settings))
