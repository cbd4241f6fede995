"""Background work that carries on whatever goes wrong."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from talkgauge_common import telemetry
from talkgauge_monitor.store.database import StoreUnavailable

T = TypeVar("T")

_STORE_RETRY_SECONDS = 1


async def repeat(
    what: str,
    step: Callable[[], Awaitable[object]],
    seconds: float,
    wake: asyncio.Event | None = None,
) -> None:
    """Take a step every so often, and at once when woken. An outage is logged once."""
    wake = wake or asyncio.Event()
    failing = False
    while True:
        wake.clear()
        try:
            await step()
            failing = False
        except StoreUnavailable as error:
            if not failing:
                telemetry.log.warning("%s is paused, as %s", what, error)
            failing = True
        except Exception as error:
            telemetry.log_crash(what, error)
            await asyncio.sleep(seconds)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await wake.wait()


async def until_stored(write: Callable[[], Awaitable[T]]) -> T:
    """Wait out an outage of the store, rather than lose work that has been done."""
    while True:
        try:
            return await write()
        except StoreUnavailable:
            await asyncio.sleep(_STORE_RETRY_SECONDS)
