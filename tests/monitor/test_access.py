"""Tokens, and what a page of another site can do through a browser."""

import pytest

from talkgauge import TalkgaugeError
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.web import app
from talkgauge_monitor.web.access import require_authentication
from tests.monitor.running import call

TOKENS = {"auth_tokens": "submit", "monitor_read_tokens": "read", "monitor_admin_tokens": "admin"}
SUBMITTING = ("/v1/conversations", "/v1/conversations/a/recording", "/v1/traces", "/v1/evaluate")


def routes(monitor):
    """Every method and path that it serves, so that a new one is tested without being listed."""
    for route in app.whole(monitor.monitor).router.routes():
        path = route.resource.canonical.format(id="a", platform="vapi")
        if path != "/healthz":
            yield route.method, path


async def test_each_route_needs_its_own_kind_of_token(start):
    monitor = await start(**TOKENS)
    for method, path in routes(monitor):
        if method == "POST" and (path in SUBMITTING or "webhooks" in path):
            allowed = {"submit"}
        else:
            allowed = {"admin"} if method == "DELETE" or "rescore" in path else {"read", "admin"}
        for token in (None, "wrong", "submit", "read", "admin"):
            headers = {"authorization": f"Bearer {token}"} if token else {}
            status = (await monitor.request(method, path, headers=headers)).status_code
            if token in allowed:
                assert status not in (401, 403, 500), (method, path, token)
            else:
                assert status == (403 if token in TOKENS.values() else 401), (method, path, token)
    assert (await monitor.get("/healthz")).json() == {}
    assert "Basic" in (await monitor.get("/")).headers["www-authenticate"]
    assert (await monitor.get("/", auth=("anyone", "read"))).status_code == 200


async def test_another_site_can_neither_read_nor_post(start):
    monitor = await start()
    for method, path in routes(monitor):
        for headers in (
            {"origin": "https://other.example"},
            {"origin": "null"},
            {"origin": "http://127.0.0.1:1"},
            {"sec-fetch-site": "cross-site"},
            {"sec-fetch-site": "same-site"},
            {"host": "rebound.example", "sec-fetch-site": "same-origin"},
        ):
            reply = await monitor.request(method, path, headers=headers, json=call("a"))
            is_link = path == "/" and "host" not in headers
            assert reply.status_code == (200 if is_link else 403), (method, path, headers)
            assert "access-control-allow-origin" not in reply.headers
    assert await monitor.sql("SELECT * FROM conversations") == []
    own = {"origin": monitor.address}
    assert (await monitor.post("/v1/conversations", json=call("a"), headers=own)).is_success
    assert "frame-ancestors 'none'" in (await monitor.get("/")).headers["content-security-policy"]


@pytest.mark.parametrize("listen", ["0.0.0.0:8080", ":8080", "[::]:8080", "monitor.example:80"])
def test_beyond_loopback_it_needs_a_token(listen):
    with pytest.raises(TalkgaugeError, match="must be authenticated"):
        require_authentication(Settings(listen=listen, monitor_retell_secret="dummy"))
    require_authentication(Settings(listen=listen, monitor_read_tokens="read"))
