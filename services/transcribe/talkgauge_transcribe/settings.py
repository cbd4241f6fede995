"""The transcribe service's TALKGAUGE_* variables."""

from talkgauge_common.settings import CommonSettings


class Settings(CommonSettings):
    pass
