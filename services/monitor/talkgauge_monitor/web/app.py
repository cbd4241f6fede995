"""The table of routes, and how faults become statuses."""

from aiohttp import web
from aiohttp.typedefs import Handler
from cachetools.func import ttl_cache
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from talkgauge.client.session import is_passing
from talkgauge.errors import RequestError, TalkgaugeError
from talkgauge_common import telemetry
from talkgauge_monitor.monitor import Monitor
from talkgauge_monitor.store.database import StoreUnavailable
from talkgauge_monitor.web import messages
from talkgauge_monitor.web.access import Access, Right
from talkgauge_monitor.web.conversations import Conversations
from talkgauge_monitor.web.messages import RETRY_SOON, Bodies, Refusal
from talkgauge_monitor.web.pages import Pages
from talkgauge_monitor.web.submitting import Submitting

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_STATUSES = {"INVALID_ARGUMENT": 400, "NOT_FOUND": 404, "RESOURCE_EXHAUSTED": 413}


def whole(monitor: Monitor) -> web.Application:
    access, bodies = Access(monitor.settings), Bodies(monitor.settings)
    submit = Submitting(monitor, access, bodies)
    stored, pages = Conversations(monitor, bodies), Pages(monitor)
    app = health_only(monitor)
    # It checks the platform's signature or, where no secret is set, the right to submit.
    app.router.add_post("/v1/webhooks/{platform}", submit.webhook)
    for right, method, path, handler in [
        (Right.SUBMIT, "POST", "/v1/conversations", submit.conversation),
        (Right.SUBMIT, "POST", "/v1/conversations/{id:.+}/recording", submit.recording),
        (Right.SUBMIT, "POST", "/v1/traces", submit.traces),
        (Right.SUBMIT, "POST", "/v1/evaluate", submit.evaluate),
        (Right.READ, "GET", "/v1/conversations/{id:.+}", stored.result),
        (Right.READ, "GET", "/v1/conversations", stored.export_conversations),
        (Right.READ, "GET", "/v1/results", stored.export_results),
        (Right.READ, "GET", "/v1/labels", stored.export_labels),
        (Right.READ, "POST", "/v1/labels", stored.label),
        (Right.ADMIN, "DELETE", "/v1/conversations/{id:.+}", stored.erase),
        (Right.ADMIN, "POST", "/v1/rescore", stored.rescore),
        (Right.READ, "GET", "/metrics", _metrics),
        (Right.READ, "GET", "/", pages.page),
        (Right.READ, "GET", "/v1/status", pages.status),
        (Right.READ, "GET", "/v1/trends", pages.trends),
        (Right.READ, "GET", "/pages/calls", pages.calls),
        (Right.READ, "GET", "/pages/call", pages.call),
        (Right.READ, "GET", "/pages/audio", pages.audio),
    ]:
        app.router.add_route(method, path, _guarded(access, right, handler))
    return app


def health_only(monitor: Monitor) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        await monitor.database.read(lambda db: db.exec_driver_sql("SELECT 1").scalar())
        return messages.json({})

    app = web.Application(middlewares=[_statuses])
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/healthz", health)
    return app


def _guarded(access: Access, right: Right, handler: Handler) -> Handler:
    async def guarded(request: web.Request) -> web.StreamResponse:
        access.require(request, right)
        return await handler(request)

    return guarded


async def _metrics(_: web.Request) -> web.Response:
    body = generate_latest(telemetry.REGISTRY)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@web.middleware
async def _statuses(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        refusal = _as_refusal(error)
    if request.writer.output_size and request.transport:
        # An export that breaks off must not pass for a whole one.
        request.transport.abort()
    return messages.json({"error": str(refusal)}, refusal.status, refusal.headers)


@ttl_cache(ttl=60)
def _log_outage(cause: str) -> None:
    """Once a minute, however many are refused."""
    telemetry.log.warning("requests are being refused, as %s", cause)


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case web.HTTPException():
            return Refusal(error.status, error.reason.lower())
        case StoreUnavailable():
            # Its cause names the operator's servers, so only the log has it.
            _log_outage(str(error))
            return Refusal(503, "the monitor's store is not available: try again", RETRY_SOON)
        case RequestError() if is_passing(error):
            return Refusal(503, str(error), RETRY_SOON)
        case RequestError():
            return Refusal(_STATUSES.get(error.code, 502), str(error))
        case ValueError() | TalkgaugeError():
            return Refusal(400, str(error))
        case ConnectionError():
            return Refusal(400, "the caller has gone")
    return Refusal(500, telemetry.log_crash("a request", error))
