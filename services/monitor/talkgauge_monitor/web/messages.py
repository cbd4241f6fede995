"""Requests' bodies and parameters, and replies."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from talkgauge.errors import suggest
from talkgauge.limits import MIB
from talkgauge_monitor.settings import Settings

T = TypeVar("T")

_STALL_SECONDS = 30
_BODY_SECONDS = 600
_LARGE_BYTES = MIB // 2
RETRY_SOON = {"Retry-After": "2"}


class Refusal(Exception):
    """Ends a request with a status and a reason."""

    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers


class Bodies:
    """Reads bodies, and bounds their size, singly and together, as they are decompressed."""

    def __init__(self, settings: Settings) -> None:
        self._most = settings.monitor_max_body_mib * MIB
        self._room = max(settings.max_request_mib * MIB, self._most)

    @asynccontextmanager
    async def read(self, request: web.Request) -> AsyncIterator[bytes]:
        """The body counts against the whole until the block ends."""
        too_large = f"the body is over {self._most // MIB} MiB (TALKGAUGE_MONITOR_MAX_BODY_MIB)"
        if (request.content_length or 0) > self._most:
            raise Refusal(413, too_large)
        body, held = io.BytesIO(), 0
        try:
            async for piece in _pieces(request):
                if held + len(piece) > self._most:
                    raise Refusal(413, too_large)
                if len(piece) > self._room:
                    raise Refusal(503, "too many large requests are under way", RETRY_SOON)
                self._room -= len(piece)
                held += body.write(piece)
            yield body.getvalue()
        finally:
            self._room += held


async def _pieces(request: web.Request) -> AsyncIterator[bytes]:
    clock = asyncio.get_running_loop().time
    end = clock() + _BODY_SECONDS
    try:
        while not request.content.at_eof():
            async with asyncio.timeout_at(min(clock() + _STALL_SECONDS, end)):
                piece = await request.content.readany()
            yield piece
    except TimeoutError:
        raise Refusal(408, "the body came too slowly") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Refusal(400, "the body is cut off, or cannot be decompressed") from None


async def working_on(body: bytes, work: Callable[[], T]) -> T:
    """Do work on a body, in a thread if it would keep other callers waiting."""
    return await asyncio.to_thread(work) if len(body) > _LARGE_BYTES else work()


def parameters(request: web.Request, known: Collection[str]) -> dict[str, str]:
    """A misspelt filter must not choose every conversation."""
    for key in request.query.keys() - set(known):
        raise Refusal(400, f"there is no parameter '{key:.60}'. {suggest(key, known)}")
    if any("\0" in value for value in request.query.values()):
        raise Refusal(400, "a parameter holds a NUL")
    return dict(request.query)


def number(query: Mapping[str, str], key: str, default: float, most: float = 1e9) -> float:
    """A whole number is given as an int."""
    try:
        if 0 <= (value := float(query.get(key, default))) <= most:
            return int(value) if value.is_integer() else value
    except ValueError:
        pass
    raise Refusal(400, f"{key}: must be a number from 0 to {most:,.0f}")


def json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
