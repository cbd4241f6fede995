"""The model providers. Each module loads its maker's SDK, so it is imported only when used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from talkgauge_judge.llm.prompts import Prompt, Reply


@dataclass(frozen=True)
class Server:
    """Where models are served. Without a URL it is the provider's own API."""

    provider: str
    base_url: str | None
    key: str | None = field(repr=False)


class Provider(Protocol):
    async def send(self, model: str, prompt: Prompt, began: Callable[[], None] | None) -> Reply:
        """Make one request, or raise Refusal. With `began`, stream, and call it at the start."""

    async def close(self) -> None: ...
