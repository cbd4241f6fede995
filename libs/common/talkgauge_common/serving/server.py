"""The gRPC server around a service."""

import asyncio
import gc
import ipaddress
import signal
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from talkgauge.errors import TalkgaugeError
from talkgauge.limits import MAX_MESSAGE_BYTES
from talkgauge_common import telemetry
from talkgauge_common.serving.handlers import handlers
from talkgauge_common.serving.service import Service
from talkgauge_common.settings import CommonSettings

LIVENESS = "liveness"
"""The health name that stays SERVING while a service warms up or drains."""

# With SO_REUSEPORT, a second server would take a port that is in use without a word.
_OWN_PORT = ("grpc.so_reuseport", 0)


async def serve(
    service: Service,
    descriptor: ServiceDescriptor,
    settings: CommonSettings,
    warm_ups: Sequence[Callable[[], Awaitable[None]]] = (),
) -> None:
    """Serve until SIGTERM or SIGINT, then finish the work in hand."""
    _require_authentication(settings)
    checker = health.aio.HealthServicer()

    async def report(status: int) -> None:
        for name in ("", descriptor.full_name):
            await checker.set(name, status)

    await checker.set(LIVENESS, health_pb2.HealthCheckResponse.SERVING)
    await report(health_pb2.HealthCheckResponse.NOT_SERVING)
    probes = grpc.aio.server(options=[_OWN_PORT])
    server = grpc.aio.server(
        handlers=[handlers(service, descriptor, settings.auth_tokens)],
        interceptors=_interceptors(),
        options=_options(descriptor, settings),
    )
    for each in (probes, server):
        health_pb2_grpc.add_HealthServicer_to_server(checker, each)
    names = (descriptor.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME)
    reflection.enable_server_reflection(names, server)

    try:
        if settings.health_listen:
            _bind(probes, settings.health_listen, None)
            await probes.start()
        # The port opens only now, so that no request waits for a warm-up.
        for warm_up in (service.start, *warm_ups):
            await warm_up()
        # What has been loaded stays for good, so the collector need not walk it again and again.
        gc.freeze()
        address = _bind(server, settings.listen, _credentials(settings))
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await report(health_pb2.HealthCheckResponse.SERVING)
        await server.start()
        telemetry.log.info("serving", extra={"fields": {"address": address}})

        await stop.wait()
        telemetry.log.info("stopping")
        await report(health_pb2.HealthCheckResponse.NOT_SERVING)
        service.drain()
        await server.stop(settings.shutdown_grace_seconds)
    finally:
        await probes.stop(None)
        await service.close()


def _options(descriptor: ServiceDescriptor, settings: CommonSettings) -> list[tuple[str, Any]]:
    # A worker's request adds the suite and other results to what the gateway was sent.
    headroom = 1 if descriptor.name == "EvaluatorService" else 4
    return [
        _OWN_PORT,
        ("grpc.max_receive_message_length", headroom * MAX_MESSAGE_BYTES),
        ("grpc.max_connection_age_ms", settings.max_connection_age_seconds * 1000),
        ("grpc.http2.min_ping_interval_without_data_ms", 500),
        ("grpc.http2.max_ping_strikes", 0),
        ("grpc.keepalive_time_ms", 30_000),
        # A fixed window. gRPC would widen it to megabytes, and hold that for every waiting call.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", 256 * 1024),
    ]


def _interceptors() -> list[Any]:
    if not telemetry.tracer:
        return []
    from opentelemetry.instrumentation.grpc import aio_server_interceptor, filters

    ours = filters.service_prefix("talkgauge.")
    return [aio_server_interceptor(filter_=ours)]  # type: ignore[no-untyped-call]


def _credentials(settings: CommonSettings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert or settings.tls_key or settings.tls_client_ca):
        return None
    if not (settings.tls_cert and settings.tls_key):
        raise TalkgaugeError("TLS needs both TALKGAUGE_TLS_CERT and TALKGAUGE_TLS_KEY")
    callers = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
    pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
    return grpc.ssl_server_credentials([pair], callers, require_client_auth=callers is not None)


def _bind(server: grpc.aio.Server, address: str, tls: grpc.ServerCredentials | None) -> str:
    try:
        port = server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
    except RuntimeError:
        cause = "it is in use or is not HOST:PORT" + (", or the TLS files are bad" if tls else "")
        raise TalkgaugeError(f"cannot listen on {address}: {cause}") from None
    return f"{address.rpartition(':')[0]}:{port}"


def _require_authentication(settings: CommonSettings) -> None:
    host = settings.listen.rpartition(":")[0].strip("[]")
    try:
        private = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        private = False
    if not (
        private or settings.auth_tokens or settings.tls_client_ca or settings.allow_unauthenticated
    ):
        raise TalkgaugeError(
            f"{settings.listen} is not a loopback HOST:PORT, so callers must be authenticated. Set"
            " TALKGAUGE_AUTH_TOKENS or TALKGAUGE_TLS_CLIENT_CA, or opt out with"
            " TALKGAUGE_ALLOW_UNAUTHENTICATED=true"
        )
