"""The TALKGAUGE_* variables that every service reads. Each service adds its own."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split)]
SecretList = Annotated[list[SecretStr], NoDecode, BeforeValidator(_split)]


class CommonSettings(BaseSettings):
    """The base of each service's settings."""

    model_config = SettingsConfigDict(
        env_prefix="TALKGAUGE_",
        env_ignore_empty=True,
        extra="ignore",
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    listen: str = "127.0.0.1:50051"
    """Where to serve gRPC."""
    health_listen: str | None = None
    """A second, plaintext address that serves only health checks, for probes when TLS is on."""
    metrics_listen: str | None = None
    """Where to serve Prometheus metrics."""

    auth_tokens: SecretList = []
    """Bearer tokens that callers must present, separated by commas."""
    allow_unauthenticated: bool = False
    """Serve beyond loopback with neither tokens nor mutual TLS."""
    tls_cert: Path | None = None
    """The service's PEM certificate. It turns TLS on, and is also shown to workers."""
    tls_key: Path | None = None
    """That certificate's PEM private key."""
    tls_client_ca: Path | None = None
    """Require callers to show a certificate from this authority (mutual TLS)."""
    worker_tls_ca: Path | None = None
    """Call workers over TLS, and trust this authority."""
    worker_token: SecretStr | None = None
    """The bearer token to present to workers."""

    checks_address: str | None = None
    """HOST:PORT of the checks service. Calls are spread over all of a name's addresses, or over
    a list of IP:PORT separated by commas."""
    audio_address: str | None = None
    """HOST:PORT of the audio service."""
    sql_address: str | None = None
    """HOST:PORT of the sql service. The judge needs it too, for agentic metrics."""
    judge_address: str | None = None
    """HOST:PORT of the judge service."""

    transcribe_address: str | None = None
    """HOST:PORT of the transcribe service. Without one, a gateway transcribes nothing."""
    allowed_hosts: CommaList = []
    """The HOST or HOST:PORT of each server that URLs may point to, separated by commas."""

    max_requests: int = Field(256, ge=1)
    """Calls served at once. Further ones are refused, with a hint when to retry."""
    max_request_mib: int = Field(256, ge=1)
    """MiB of requests held at once. Further large calls are refused, and streams wait."""
    max_memory_mib: int = Field(1536, ge=1)
    """While the process holds more than this and is growing fast, streams are told to retry."""
    max_connection_age_seconds: int = Field(30, ge=1)
    """How often callers reconnect, which is when they find new replicas. No call is cut."""
    shutdown_grace_seconds: float = Field(130, ge=0)
    """How long a stopping service lets its work finish."""

    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    """The least severe log record that is written."""
    otlp_endpoint: str | None = None
    """The OTLP/gRPC collector that gets talkgauge's own traces, such as http://otel:4317."""
