"""The audio service's TALKGAUGE_* variables."""

from pydantic import Field

from talkgauge_common.cpus import usable_cpus
from talkgauge_common.settings import CommonSettings


class Settings(CommonSettings):
    audio_threads: int | None = Field(None, ge=1)
    """Conversations analysed at once. Default: the CPUs that the process may use, up to 8."""


def default_threads() -> int:
    """One event loop feeds them all, so past 8 another replica does more."""
    return min(usable_cpus(), 8)
