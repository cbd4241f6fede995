"""What is sent to a model and what comes back, in no provider's own terms."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from talkgauge import jsontext

Schema = Mapping[str, Any]

# Near what the models that hear charge.
_AUDIO_TOKENS_PER_SECOND = 32


def object_schema(**properties: Schema) -> Schema:
    """Both providers' strict modes want every property required, and no others."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


@dataclass(frozen=True)
class Sound:
    """A mono audio file, for a model that hears."""

    base64: str
    format: str
    seconds: float


@dataclass(frozen=True)
class Tool:
    """A function that the model may call."""

    name: str
    description: str
    parameters: Schema


@dataclass(frozen=True, eq=False)
class Prefix:
    """All that comes before the question, in the order in which providers cache it."""

    system: str
    schema: Schema
    background: str = ""
    """What stays the same from one conversation to the next."""
    material: str = ""
    sound: Sound | None = None
    tools: Sequence[Tool] = ()

    @cached_property
    def digest(self) -> str:
        return digest(self)

    @cached_property
    def tokens(self) -> int:
        """A rough count."""
        heard = round(self.sound.seconds * _AUDIO_TOKENS_PER_SECOND) if self.sound else 0
        text = self.system, jsontext.dumps([self.schema, self.tools]), self.background
        return heard + rough_tokens(*text, self.material)


@dataclass(frozen=True)
class ToolRequest:
    """The model's call of a tool."""

    id: str
    name: str
    arguments: str
    """JSON, unless the model slipped."""


@dataclass
class Reply:
    """What the model sent back for one request."""

    model: str = ""
    text: str = ""
    calls: list[ToolRequest] = field(default_factory=list)
    stop: str = ""
    """Why the model stopped, in Anthropic's words."""
    message: Any = None
    """The provider's own form, which it needs back unchanged with the tools' results."""
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    schema_enforced: bool = True
    """False if the server takes no schema, so that only the prompt describes the reply."""
    from_ollama: bool = False


@dataclass(frozen=True)
class Step:
    """A reply that called tools, and a result for each call."""

    reply: Reply
    results: Sequence[str]


@dataclass(frozen=True)
class Prompt:
    """All that one request says to the model."""

    prefix: Prefix
    question: str
    max_tokens: int
    steps: Sequence[Step] = ()
    cache_background: bool = False
    cache_material: bool = False
    exact_schema: Schema | None = None
    """Fits only this question's valid replies, for a provider that can hold a model to that."""

    @property
    def parts(self) -> list[tuple[str, bool]]:
        """The pieces of the user's message, each with whether to cache all up to its end."""
        shared = (
            (self.prefix.background, self.cache_background),
            (self.prefix.material, self.cache_material),
        )
        return [*(part for part in shared if part[0]), (self.question, False)]

    @property
    def tokens(self) -> int:
        """A rough count."""
        steps = (step.reply.output_tokens + rough_tokens(*step.results) for step in self.steps)
        return self.prefix.tokens + rough_tokens(self.question) + sum(steps)


def rough_tokens(*texts: str) -> int:
    return sum(len(text.encode()) for text in texts) // 4


def digest(*parts: object) -> str:
    return hashlib.sha256(jsontext.dumps(parts).encode()).hexdigest()[:32]
