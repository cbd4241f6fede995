"""The APIs that checks call, and the operator's credentials for them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from talkgauge.limits import MIB
from talkgauge_checks.settings import Settings
from talkgauge_common.fetcher import Fetcher, origin, parse_url

if TYPE_CHECKING:
    import httpx


class Backends:
    """What checks that call an API share."""

    def __init__(self, settings: Settings) -> None:
        self.fetcher = Fetcher(settings.allowed_hosts)
        self.max_reply_bytes = settings.api_max_reply_mib * MIB
        bound = [(parse_url(entry.url_prefix), entry) for entry in settings.api_credentials]
        self._credentials = sorted(bound, key=lambda pair: -len(pair[0].path))

    def credential(self, url: "httpx.URL", method: str) -> Mapping[str, str]:
        """The headers bound to the longest prefix that covers the request."""
        for prefix, entry in self._credentials:
            if method in entry.methods and _covers(prefix, url):
                return {name: value.get_secret_value() for name, value in entry.headers.items()}
        return {}

    async def close(self) -> None:
        await self.fetcher.close()


def _covers(prefix: "httpx.URL", url: "httpx.URL") -> bool:
    """A prefix ends at a slash, so /orders does not cover /orders-admin."""
    path = url.raw_path.partition(b"?")[0] + b"/"
    return origin(prefix) == origin(url) and path.startswith(prefix.raw_path.rstrip(b"/") + b"/")
