"""`talkgauge serve monitor`."""

import asyncio
import gc
import signal
import ssl
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from talkgauge.errors import RequestError, TalkgaugeError
from talkgauge_common import telemetry
from talkgauge_monitor.monitor import Monitor
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.web import access, app

_REQUEST_GRACE_SECONDS = 10


async def serve(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, then finish the work in hand."""
    access.require_authentication(settings)
    telemetry.start_logging("monitor", settings.log_level)
    if settings.otlp_endpoint:
        telemetry.start_tracing("monitor", settings.otlp_endpoint)
    if settings.metrics_listen:
        telemetry.start_counting(settings.metrics_listen)
    # A commit takes the interpreter's lock many times, and would wait 5 ms for it each time.
    sys.setswitchinterval(0.0005)
    monitor = Monitor(settings)
    async with monitor.opened():
        if not settings.gateway_address:
            await _warm_up(monitor)
        # A full collection would walk all that was imported, while acknowledgements wait.
        gc.freeze()
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(monitor) as address:
            telemetry.log.info("serving", extra={"fields": {"address": address}})
            await stop.wait()
            telemetry.log.info("stopping")


@asynccontextmanager
async def serving(monitor: Monitor) -> AsyncIterator[str]:
    """Takes requests and does the background work. Gives the HOST:PORT that it listens on."""
    settings = monitor.settings
    tls = _tls(settings)
    async with AsyncExitStack() as working, AsyncExitStack() as listening:
        address = await _listen(listening, app.whole(monitor), settings.listen, tls)
        if settings.health_listen:
            await _listen(listening, app.health_only(monitor), settings.health_listen, None)
        monitor.alerts.address = settings.monitor_url or f"http{'s' * bool(tls)}://{address}"
        await working.enter_async_context(monitor.working())
        yield address


async def _warm_up(monitor: Monitor) -> None:
    """Load the workers that the default suite needs, so that no request waits for that."""
    try:
        await monitor.client.validate()
    except RequestError as error:
        telemetry.log.warning("calls that name no suite are stored, but not scored: %s", error)


async def _listen(
    stack: AsyncExitStack, routes: web.Application, address: str, tls: ssl.SSLContext | None
) -> str:
    # No access log: a path may hold a conversation's id, and a query its metadata.
    runner = web.AppRunner(routes, access_log=None, shutdown_timeout=_REQUEST_GRACE_SECONDS)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    host, _, port = address.rpartition(":")
    try:
        await web.TCPSite(runner, host.strip("[]"), int(port), ssl_context=tls).start()
    except (OSError, ValueError, OverflowError):
        cause = "it is in use or is not HOST:PORT"
        raise TalkgaugeError(f"cannot listen on {address}: {cause}") from None
    return f"{host}:{runner.addresses[0][1]}"


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not (settings.tls_cert or settings.tls_key or settings.tls_client_ca):
        return None
    if not (settings.tls_cert and settings.tls_key):
        raise TalkgaugeError("TLS needs both TALKGAUGE_TLS_CERT and TALKGAUGE_TLS_KEY")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(settings.tls_cert, settings.tls_key)
    if settings.tls_client_ca:
        context.load_verify_locations(settings.tls_client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
    return context
