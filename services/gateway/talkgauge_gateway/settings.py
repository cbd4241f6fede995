"""The gateway's TALKGAUGE_* variables."""

from pathlib import Path

from pydantic import Field

from talkgauge_common.settings import CommonSettings


class Settings(CommonSettings):
    stream_window: int = Field(16, ge=1)
    """Conversations that one stream scores at once, where its suite has slow metrics."""
    live_idle_seconds: float = Field(120, gt=0)
    """A live call that sends nothing for this long is ended as abandoned."""
    live_disk_mib: int = Field(12_288, ge=1)
    """MiB of temporary files that live calls may hold. Past it, they are told to retry."""
    suites_dir: Path | None = None
    """A folder of suite files, each served under its file's name. Edits need no restart."""
    default_suite: str | None = None
    """The suite for a request that names none. Default: `default`, or else the only one."""
    suites_poll_seconds: float = Field(0.5, ge=0.01)
    """How often that folder is looked at for changes."""
