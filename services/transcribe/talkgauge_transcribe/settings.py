"""The transcribe service's TALKGAUGE_* variables."""

from typing import Literal

from pydantic import Field, SecretStr, field_validator

from talkgauge_common.settings import CommonSettings


class Settings(CommonSettings):
    transcribe_model: str = "whisper:small"
    """The speech model: `whisper:` and a size, hub id or folder, `openai:` and a model's id, or
    `off`."""
    transcribe_base_url: str | None = None
    """The OpenAI-compatible server for an `openai:` model, such as http://speech:8000/v1.
    Default: OpenAI's own."""
    transcribe_api_key: SecretStr | None = None
    """That server's key."""
    transcribe_device: Literal["cpu", "cuda"] = "cpu"
    """Where Whisper runs."""
    transcribe_threads: int | None = Field(None, ge=1)
    """Pieces of audio transcribed at once. Default: the CPUs that the process may use, up to 8."""

    @field_validator("transcribe_model")
    @classmethod
    def _check_model(cls, model: str) -> str:
        if model.strip().lower() == "off":
            return "off"
        kind, _, name = (part.strip() for part in model.partition(":"))
        if kind.lower() not in ("whisper", "openai") or not name:
            raise ValueError("give whisper:SIZE (such as whisper:base), openai:MODEL or off")
        return f"{kind.lower()}:{name}"
