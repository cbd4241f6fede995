"""The one way that a service calls a URL: allowed hosts only, with a deadline and a size cap."""

import asyncio
import io
import ssl
import zlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from talkgauge.limits import MIB
from talkgauge.v1 import result_pb2 as pb
from talkgauge.version import __version__
from talkgauge_common import deadlines
from talkgauge_common.outcomes import Failure

# httpx is imported where it is used, as most suites never call a URL.
if TYPE_CHECKING:
    import httpx

_HEADERS = {"user-agent": f"talkgauge/{__version__}", "accept-encoding": "gzip"}
_PORTS = {"http": 80, "https": 443}
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


@dataclass(frozen=True, slots=True)
class Reply:
    """What a server answered."""

    status: int
    body: bytes
    charset: str | None


def parse_url(text: str) -> "httpx.URL":
    """Raises ValueError, which never quotes the URL, as a query may hold a secret."""
    import httpx

    try:
        url = httpx.URL(text.strip())
        valid = url.scheme in _PORTS and url.host and 0 < origin(url)[2] < 1 << 16
    except (httpx.InvalidURL, UnicodeError):
        valid = False
    if not valid:
        raise ValueError("is not an http or https URL")
    if url.userinfo:
        raise ValueError("must not hold a user name or password")
    return url


def origin(url: "httpx.URL") -> tuple[str, str, int]:
    return url.scheme, url.host.lower(), _PORTS[url.scheme] if url.port is None else url.port


class Fetcher:
    """Follows no redirect, keeps no cookie, and takes no proxy or login from the environment."""

    def __init__(self, allowed_hosts: Iterable[str]) -> None:
        self._allowed = {_as_entry(host) for host in allowed_hosts}
        self._transports: dict[str, httpx.AsyncHTTPTransport] = {}

    async def close(self) -> None:
        await asyncio.gather(*(transport.aclose() for transport in self._transports.values()))

    async def fetch(
        self,
        url: "httpx.URL",
        *,
        deadline: float,
        max_bytes: int,
        headers: Mapping[str, str] | None = None,
        post: bytes | None = None,
        make_room: Callable[[int], Awaitable[None]] | None = None,
    ) -> Reply:
        """GET the URL, or send it `post`. Raises Failure unless the server gave a real answer.

        `make_room` is awaited with the size of each piece of the body, before it is kept.
        """
        import httpx

        server = self.allowed_server(url)
        sent = False

        async def note(event: str, _: Any) -> None:
            nonlocal sent
            sent = sent or event.endswith("send_request_headers.started")

        request = httpx.Request(
            "GET" if post is None else "POST",
            url,
            headers=_HEADERS | {name.lower(): value for name, value in (headers or {}).items()},
            content=post,
            extensions={"trace": note},
        )
        seconds = max(deadlines.remaining(deadline), 0)
        try:
            async with (
                deadlines.until(deadline),
                aclosing(await self._transport(url).handle_async_request(request)) as response,
            ):
                _refuse_status(response.status_code, server, posted=post is not None)
                body = await _read(response, server, max_bytes, make_room)
                return Reply(response.status_code, body, response.charset_encoding)
        except TimeoutError:
            code = pb.ERROR_CODE_TIMEOUT
            reason = f"{server} timed out: no full reply within {seconds:.3g} s"
        except (httpx.TransportError, OSError) as error:
            code = pb.ERROR_CODE_UNAVAILABLE
            reason = f"{server} {'broke off its reply' if sent else _why_unreachable(error)}"
        if sent and post is not None:
            raise _outcome_unknown(reason)
        raise Failure(code, reason, retryable=True)

    def allowed_server(self, url: "httpx.URL") -> str:
        """The URL's HOST:PORT. Raises Failure unless the operator allows it."""
        _, host, port = origin(url)
        host = f"[{host}]" if ":" in host else host
        server = f"{host}:{port}"
        if self._allowed.isdisjoint((host, server)):
            advice = "Add it to TALKGAUGE_ALLOWED_HOSTS, or pass --allow-host to a local run"
            raise Failure(pb.ERROR_CODE_NOT_ALLOWED, f"{server} is not an allowed host. {advice}")
        return server

    def _transport(self, url: "httpx.URL") -> "httpx.AsyncHTTPTransport":
        import httpx

        if url.scheme not in self._transports:
            # Loading the authorities is slow, so plain HTTP gets a context that trusts none.
            verify = url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            # Servers close idle connections after as little as 2 s, which would lose a POST.
            limits = httpx.Limits(max_keepalive_connections=32, keepalive_expiry=1)
            self._transports[url.scheme] = httpx.AsyncHTTPTransport(verify=verify, limits=limits)
        return self._transports[url.scheme]


def _as_entry(text: str) -> str:
    """HOST or HOST:PORT. A URL stands for its host and port."""
    text = text.strip().lower()
    scheme, is_url, rest = text.partition("://")
    if not is_url:
        return f"[{text}]" if text.count(":") > 1 and "[" not in text else text
    server = rest.partition("/")[0]
    return server if server.rpartition(":")[2].isdigit() else f"{server}:{_PORTS.get(scheme)}"


def _refuse_status(status: int, server: str, *, posted: bool) -> None:
    """These statuses say nothing about what was asked for."""
    reason = f"{server} answered {status}"
    if 300 <= status < 400:
        raise Failure(pb.ERROR_CODE_INVALID_REPLY, f"{reason}, and redirects are not followed")
    if status in (401, 403):
        raise Failure(pb.ERROR_CODE_NOT_ALLOWED, f"{reason}, refusing access")
    if posted and status in (502, 504):
        raise _outcome_unknown(reason)
    if status in (408, 429) or status >= 500:
        code = pb.ERROR_CODE_TIMEOUT if status == 408 else pb.ERROR_CODE_UNAVAILABLE
        raise Failure(code, reason, retryable=not posted or status in (408, 429, 503))


def _outcome_unknown(cause: str) -> Failure:
    reason = f"outcome unknown: {cause}, and a POST is not safe to send again"
    return Failure(pb.ERROR_CODE_OUTCOME_UNKNOWN, reason)


def _why_unreachable(error: BaseException | None) -> str:
    while error:
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"has a certificate that is not trusted: {error.verify_message}"
        if isinstance(error, ssl.SSLError):
            return "failed the TLS handshake"
        error = error.__cause__ or error.__context__
    return "could not be reached"


async def _read(
    response: "httpx.Response",
    server: str,
    max_bytes: int,
    make_room: Callable[[int], Awaitable[None]] | None,
) -> bytes:
    too_large = Failure(
        pb.ERROR_CODE_LIMIT_EXCEEDED, f"the reply from {server} is over {max_bytes / MIB:.4g} MiB"
    )
    unreadable = Failure(
        pb.ERROR_CODE_INVALID_REPLY, f"the reply from {server} cannot be decompressed"
    )
    if int(response.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    # httpx would inflate a whole piece, whatever its size, before it could be counted.
    plain = response.headers.get("content-encoding", "").lower() in ("", "identity")
    inflater = None if plain else zlib.decompressobj(_GZIP_OR_ZLIB)
    body = io.BytesIO()
    async for piece in response.aiter_raw():
        if inflater:
            try:
                piece = inflater.decompress(piece, max_bytes - body.tell() + 1)
            except zlib.error:
                raise unreadable from None
        if body.tell() + len(piece) > max_bytes:
            raise too_large
        if inflater and inflater.unused_data:
            raise unreadable
        if make_room:
            await make_room(len(piece))
        body.write(piece)
    if inflater and response.num_bytes_downloaded and not inflater.eof:
        raise unreadable
    return body.getvalue()
