"""Who may do what. It also keeps other sites' pages from acting through a user's browser."""

import ipaddress
from enum import Enum

from aiohttp import BasicAuth, web
from yarl import URL

from talkgauge.errors import TalkgaugeError
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.web.messages import Refusal
from talkgauge_monitor.webhooks import same_secret

# A browser then asks for a password, and any token will do as one.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="talkgauge: give a token as the password"'}


class Right(Enum):
    """What a route needs, with the variable that grants it."""

    SUBMIT = "TALKGAUGE_AUTH_TOKENS"
    READ = "TALKGAUGE_MONITOR_READ_TOKENS"
    ADMIN = "TALKGAUGE_MONITOR_ADMIN_TOKENS"


class Access:
    """With no token set, all is allowed. With any, everything needs one."""

    def __init__(self, settings: Settings) -> None:
        lists = {
            Right.SUBMIT: settings.auth_tokens,
            Right.READ: [*settings.monitor_read_tokens, *settings.monitor_admin_tokens],
            Right.ADMIN: settings.monitor_admin_tokens,
        }
        self._tokens = {
            right: [token.get_secret_value().encode() for token in tokens]
            for right, tokens in lists.items()
        }
        self._is_open = not any(lists.values())
        self._own_host = URL(settings.monitor_url).host if settings.monitor_url else None

    def require(self, request: web.Request, right: Right) -> None:
        """Raises Refusal."""
        _refuse_other_sites(request)
        if self._is_open:
            self._refuse_other_names(request)
            return
        token = _token(request)
        granted = [
            each for each, own in self._tokens.items() if any(same_secret(token, t) for t in own)
        ]
        if right not in granted:
            reason = f"this needs a token from {right.value}"
            raise Refusal(403, reason) if granted else Refusal(401, reason, _CHALLENGE)

    def _refuse_other_names(self, request: web.Request) -> None:
        """A site can point its own name at this machine, and would then count as the same site."""
        try:
            host = URL(f"//{request.host}").host or ""
        except ValueError:
            host = ""
        if host not in ("localhost", self._own_host) and not _address(host):
            raise Refusal(
                403, "with no token set, a name other than localhost must be TALKGAUGE_MONITOR_URL"
            )


def require_authentication(settings: Settings) -> None:
    host = settings.listen.rpartition(":")[0].strip("[]")
    is_private = host == "localhost" or ((ip := _address(host)) and ip.is_loopback)
    has_tokens = (
        settings.auth_tokens or settings.monitor_read_tokens or settings.monitor_admin_tokens
    )
    if not (is_private or has_tokens or settings.allow_unauthenticated):
        raise TalkgaugeError(
            f"{settings.listen} is not a loopback HOST:PORT, so callers must be authenticated. Set"
            f" {Right.SUBMIT.value} for those that submit and {Right.READ.value} for those that"
            " read, or opt out with TALKGAUGE_ALLOW_UNAUTHENTICATED=true"
        )


def _refuse_other_sites(request: web.Request) -> None:
    headers = request.headers
    # A link in an alert leads here from another site. The page itself holds no data.
    if request.method == "GET" and request.path == "/":
        return
    if site := headers.get("Sec-Fetch-Site"):
        is_own = site in ("same-origin", "none")
    else:
        origin = headers.get("Origin")
        is_own = origin is None or origin.partition("://")[2] == request.host
    if not is_own:
        raise Refusal(403, "a page of another site may not call the monitor")


def _token(request: web.Request) -> str:
    header = request.headers.get("Authorization", "")
    scheme, _, token = header.partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    try:
        login = BasicAuth.decode(header, "utf-8")
    except ValueError:
        return ""
    return str(login.password or login.login)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
