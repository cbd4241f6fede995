"""The monitor's TALKGAUGE_* variables."""

from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from talkgauge_common.fetcher import parse_url
from talkgauge_common.settings import CommonSettings, SecretList


class Settings(CommonSettings):
    """The monitor's settings. Its `auth_tokens` may submit conversations, and cannot read them."""

    listen: str = "127.0.0.1:8080"
    """Where to serve HTTP."""
    gateway_address: str | None = None
    """HOST:PORT of the gateway, which is called over TLS if TALKGAUGE_WORKER_TLS_CA is set. Without
    one, the monitor scores in its own process."""
    token: SecretStr | None = None
    """The bearer token to present to that gateway."""

    monitor_database: SecretStr | None = None
    """A `sqlite:///PATH` or `postgresql://USER:PASSWORD@HOST/NAME` URL. Default: the file
    `talkgauge.db` in the current folder."""
    monitor_recordings: str | None = None
    """A folder or `s3://BUCKET/PREFIX` for audio. Default: beside an SQLite file, in a folder that
    is named after it. It is required with PostgreSQL, and all replicas must share it."""
    monitor_s3_options: dict[str, SecretStr] = Field({})
    """A JSON object with any of `endpoint`, `region`, `access_key_id` and `secret_access_key`.
    What it leaves out comes from the usual AWS_* variables."""
    monitor_retention_days: float | None = Field(None, gt=0)
    """Delete conversations this long after they arrived. Without it, nothing is deleted."""

    monitor_read_tokens: SecretList = Field([])
    """Tokens that may read conversations and label them, separated by commas. Those in
    TALKGAUGE_AUTH_TOKENS may only submit."""
    monitor_admin_tokens: SecretList = Field([])
    """Tokens that may also erase conversations and score them again."""
    monitor_url: str | None = None
    """The address at which people open the monitor, for the links in alerts."""
    monitor_vapi_secret: SecretList = Field([])
    """The secret of Vapi's bearer or HMAC credential. While changing it, give both."""
    monitor_retell_secret: SecretList = Field([])
    """The API key with which Retell signs its webhooks."""
    monitor_elevenlabs_secret: SecretList = Field([])
    """The secret with which ElevenLabs signs its webhooks."""
    monitor_max_body_mib: int = Field(128, ge=1)
    """The largest request, after decompression."""

    monitor_quiet_seconds: float = Field(60, gt=0)
    """Score a trace that has not ended once no span has come for this long."""
    monitor_attempts: int = Field(10, ge=1)
    """Tries at a download, a score or an alert before it is given up on."""
    monitor_backoff_seconds: float = Field(2, gt=0)
    """The wait after the first try. It doubles each time, up to 15 minutes."""
    monitor_recordings_at_once: int = Field(8, ge=1)
    """Conversations whose audio is in memory for scoring, and as many again for downloading."""

    monitor_alert_url: SecretStr | None = None
    """A Slack-compatible webhook. Without one, alerts are only listed on the pages."""
    monitor_alert_window_minutes: float = Field(60, gt=0)
    """Gates are applied to the conversations that arrived in this time, or the latest 10,000."""
    monitor_alert_min_calls: int = Field(20, ge=1)
    """With fewer conversations in the window, a rule stays as it is."""
    monitor_alert_silence_minutes: float = Field(60, ge=0)
    """Alert when nothing has arrived for this long. 0 turns it off."""
    monitor_alert_backlog_minutes: float = Field(10, ge=0)
    """Alert when a conversation has waited this long for its score. 0 turns it off."""
    monitor_alert_check_seconds: float = Field(15, gt=0)
    """How often the rules are checked."""

    @property
    def sqlite_file(self) -> Path | None:
        """None if the database is another kind."""
        if not self.monitor_database:
            return Path("talkgauge.db").absolute()
        scheme, _, path = self.monitor_database.get_secret_value().partition(":///")
        return Path(path).expanduser().absolute() if scheme.startswith("sqlite") else None

    @field_validator("monitor_database")
    @classmethod
    def _is_a_database(cls, url: SecretStr | None) -> SecretStr | None:
        text = url.get_secret_value() if url else "postgres:"
        scheme, _, path = text.partition(":///")
        in_a_file = scheme.partition("+")[0] == "sqlite" and path not in ("", ":memory:")
        if not in_a_file and not text.startswith("postgres"):
            raise ValueError("must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME")
        return url

    @field_validator("monitor_url", "monitor_alert_url")
    @classmethod
    def _is_a_url(cls, url: str | SecretStr | None) -> str | SecretStr | None:
        if url:
            parse_url(url if isinstance(url, str) else url.get_secret_value())
        return url

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if set(self.auth_tokens) & {*self.monitor_read_tokens, *self.monitor_admin_tokens}:
            raise ValueError("a token in TALKGAUGE_AUTH_TOKENS may submit, so it cannot also read")
        if not self.sqlite_file and not self.monitor_recordings:
            raise ValueError(
                "with PostgreSQL, set TALKGAUGE_MONITOR_RECORDINGS to s3://BUCKET or a folder"
            )
        return self

    def backoff(self, attempts: int) -> float | None:
        """The seconds to wait after this many tries, or None to give up."""
        if attempts >= self.monitor_attempts:
            return None
        return min(self.monitor_backoff_seconds * 2.0 ** min(attempts - 1, 40), 900)
