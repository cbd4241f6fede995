"""The model providers. Each module loads its maker's SDK, so it is imported only when used."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Flag, auto
from urllib.parse import urlsplit

from talkgauge_judge.llm.prompts import Prompt, Reply
from talkgauge_judge.llm.providers.errors import Refusal

Began = Callable[[], None]

_AZURE_HOSTS = tuple(
    f".{service}.azure.{cloud}"
    for service in ("openai", "cognitiveservices", "services.ai")
    for cloud in ("com", "us", "cn")
)


@dataclass(frozen=True)
class Server:
    """Where models are served."""

    provider: str
    base_url: str | None
    """None for the provider's or the platform's own address."""
    key: str | None = field(repr=False)
    platform: str | None
    """Whose service it is. None for a compatible server, of which nothing is known."""

    @classmethod
    def at(cls, provider: str, url: str | None, key: str | None, platform: str | None) -> "Server":
        if url is None:
            return cls(provider, None, key, platform or provider)
        parts = urlsplit(url)
        host = f".{parts.hostname}"
        if host.endswith(f".api.{provider}.com"):
            platform = platform or provider
        elif provider == "openai" and host.endswith(_AZURE_HOSTS):
            platform = "azure"
        if platform == "azure":
            # The portal also shows addresses with a deployment and an API version in them.
            root = parts.path.removesuffix("/models").partition("/openai")[0]
            url = f"{parts.scheme}://{parts.netloc}{root}/openai/v1"
        return cls(provider, url, key, platform)


class Fallback(Flag):
    """A way to ask a model that has rejected the usual request."""

    NONE = 0
    NO_SCHEMA = auto()
    NO_ANSWER_TOOL = auto()
    NO_CACHE_MARKS = auto()
    NO_CACHE_KEY = auto()
    NO_ENCRYPTED_REASONING = auto()
    MAX_COMPLETION_TOKENS = auto()
    OTHER_API = auto()
    """Chat Completions in place of Responses, or the reverse."""


class Provider(ABC):
    """Sends prompts to one server, and remembers the fallbacks that each of its models needs."""

    def __init__(self) -> None:
        self._fallbacks: dict[object, Fallback] = defaultdict(lambda: Fallback.NONE)

    async def send(self, model: str, prompt: Prompt, began: Began | None) -> Reply:
        """Get one reply, or raise Refusal. With `began`, stream, and call it at the start."""
        key = model, bool(prompt.prefix.sound), bool(prompt.prefix.tools)
        fallbacks = self._fallbacks[key]

        def accepted() -> None:
            self._fallbacks[key] |= fallbacks
            if began:
                began()

        while True:
            try:
                reply = await self._send(model, prompt, fallbacks, accepted if began else None)
            except Refusal as refusal:
                untried = (f for f in self._remedies(refusal) if f not in fallbacks)
                remedy = next(untried, None)
                # A server that rejects one question's exact schema may still take the usual one.
                if not remedy or (prompt.exact_schema and remedy == Fallback.NO_SCHEMA):
                    raise
                fallbacks |= remedy
            else:
                accepted()
                return reply

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _send(
        self, model: str, prompt: Prompt, fallbacks: Fallback, began: Began | None
    ) -> Reply:
        """Make one request."""

    @abstractmethod
    def _remedies(self, refusal: Refusal) -> list[Fallback]:
        """What might get past this refusal, the likeliest first."""
