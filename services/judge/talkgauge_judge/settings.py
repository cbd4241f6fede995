"""The judge service's TALKGAUGE_* variables."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import NoDecode

from talkgauge_common.settings import CommaList, CommonSettings

PROVIDERS = ("anthropic", "openai")
CLAUDE_CLOUDS = ("bedrock", "vertex")
REDACTIONS = ("card", "email", "phone")


def _model(name: str) -> str:
    provider, _, model = name.strip().partition(":")
    if provider not in PROVIDERS or not model:
        raise ValueError("write a model as anthropic:<id> or openai:<id>")
    return name.strip()


def _hearing(name: str) -> str:
    if not name.startswith("openai:"):
        raise ValueError("only an openai:<id> model can be sent audio")
    return name


def _url(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError("a base URL begins with http:// or https://")
    return url.strip().rstrip("/")


def _redactions(names: list[str]) -> list[str]:
    if not set(names) <= set(REDACTIONS):
        raise ValueError(f"choose from {', '.join(REDACTIONS)}")
    return names


def _patterns(patterns: list[str]) -> list[str]:
    for number, pattern in enumerate(patterns, 1):
        import regex

        try:
            regex.compile(pattern)
        except regex.error as error:
            raise ValueError(f"pattern {number} is not a regular expression: {error}") from None
    return patterns


def _lines(value: object) -> object:
    return list(filter(None, value.splitlines())) if isinstance(value, str) else value


_Model = Annotated[str, AfterValidator(_model)]
_Url = Annotated[str, AfterValidator(_url)]
_Lines = Annotated[list[str], NoDecode, BeforeValidator(_lines)]


class Settings(CommonSettings):
    """The judge's model, its server, and what is masked."""

    judge_model: _Model | None = None
    """Switches the judge on: `anthropic:<id>`, or `openai:<id>` for any compatible server."""
    judge_base_url: _Url | None = None
    """Where that model is served. Default: the provider's own API."""
    judge_api_key: SecretStr | None = None
    """The key for it. Keys in the providers' own variables are never used."""
    judge_allowed_models: Annotated[
        CommaList, AfterValidator(lambda names: [_model(name) for name in names])
    ] = Field([])
    """Further models that a metric may name, separated by commas. They share the URL and key."""

    judge_audio_model: Annotated[_Model, AfterValidator(_hearing)] | None = None
    """The `openai:<id>` model that hears recordings, for metrics with `listen`."""
    judge_audio_base_url: _Url | None = None
    """Where that model is served. Default: where the judge's model is, else OpenAI's API."""
    judge_audio_api_key: SecretStr | None = None
    """The key for it. Default: the judge's key, if both models are on one server."""

    judge_platform: Literal["bedrock", "vertex", "azure", "openai"] | None = None
    """`bedrock` or `vertex` serves `anthropic:` models, and without a key that cloud's own
    credentials apply. `azure` or `openai` says whose service is behind a proxy's base URL."""
    judge_region: str | None = None
    """The region, for Bedrock and Vertex."""
    judge_project: str | None = None
    """The Google Cloud project, for Vertex."""

    judge_effort: str | None = None
    """How hard a reasoning model thinks, such as `low`. Default: the model's own choice."""
    judge_tier: str | None = None
    """The provider's service tier, such as `flex`, which is cheaper and slower. For `openai:`
    models and Bedrock, and not for the model that hears."""
    judge_max_output_tokens: int = Field(4096, ge=16)
    """The longest reply to one question, thinking included."""
    judge_max_input_tokens: int = Field(1_000_000, ge=1)
    """A longer request is FAILED without being sent. Four bytes of text count as a token."""
    judge_concurrency: int = Field(32, ge=1)
    """Requests that one process has open at once to one model server."""
    judge_max_attempts: int = Field(10, ge=1)
    """How often a request is tried while the provider is busy."""
    judge_cache_mib: int = Field(64, ge=0)
    """MiB of answers that are remembered, for an hour. 0 remembers none."""

    judge_redact: Annotated[CommaList, AfterValidator(_redactions)] = Field([])
    """What to mask in text before it reaches a provider: any of `card`, `email` and `phone`."""
    judge_redact_patterns: Annotated[_Lines, AfterValidator(_patterns)] = Field([])
    """Regular expressions of your own to mask, one to a line."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [self.judge_model, *self.judge_allowed_models] if self.judge_model else []
        providers = {name.partition(":")[0] for name in names}
        platform = self.judge_platform
        served = "anthropic" if platform in CLAUDE_CLOUDS else "openai"
        if platform and providers - {served}:
            raise ValueError(
                f"TALKGAUGE_JUDGE_PLATFORM={platform} serves only {served}:<id> models"
            )
        if platform == "azure" and not self.judge_base_url:
            raise ValueError("Azure needs TALKGAUGE_JUDGE_BASE_URL, the resource's endpoint")
        if self.judge_tier and "anthropic" in providers and platform != "bedrock":
            raise ValueError("for Claude, only Bedrock has a TALKGAUGE_JUDGE_TIER to choose")
        # One provider's key must not be sent to the other.
        if len(providers) > 1 and not self.judge_base_url:
            raise ValueError("TALKGAUGE_JUDGE_ALLOWED_MODELS must have the judge's own provider")
        if platform in CLAUDE_CLOUDS and not self.judge_region:
            raise ValueError("TALKGAUGE_JUDGE_PLATFORM needs TALKGAUGE_JUDGE_REGION")
        if self.judge_platform == "vertex" and not self.judge_project:
            raise ValueError("Vertex needs TALKGAUGE_JUDGE_PROJECT")
        return self
