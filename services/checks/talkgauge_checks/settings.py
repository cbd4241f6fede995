"""The checks service's TALKGAUGE_* variables."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, field_validator

from talkgauge_common.fetcher import parse_url
from talkgauge_common.settings import CommonSettings

HEADER_NAME = r"^[\w!#$%&'*+.^`|~-]+$"

Method = Annotated[Literal["GET", "POST"], BeforeValidator(lambda name: str(name).upper())]


class Credential(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    url_prefix: str
    methods: list[Method] = Field(["GET"], min_length=1)
    headers: dict[str, SecretStr] = Field(min_length=1)

    @field_validator("url_prefix")
    @classmethod
    def _is_a_prefix(cls, text: str) -> str:
        if (url := parse_url(text)).query or url.fragment:
            raise ValueError("must end with its path")
        return text

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        values = {name: value.get_secret_value().strip() for name, value in headers.items()}
        for name, value in values.items():
            if not re.fullmatch(HEADER_NAME, name, re.ASCII) or not re.fullmatch("[ -~]+", value):
                raise ValueError("each needs a header's name, and a value in printable ASCII")
        return {name.lower(): SecretStr(value) for name, value in values.items()}


class Settings(CommonSettings):
    plugins_dir: Path | None = None
    """A folder of Python modules, whose marked functions suites can use as metrics. It is read
    once, when a suite first needs it."""
    api_credentials: list[Credential] = Field([])
    """Secret headers for `api_state`, as a JSON list of objects with `url_prefix`, `methods`
    (default: GET) and `headers`. Only the operator's own suites get them."""
    api_max_reply_mib: int = Field(8, ge=1)
    """The largest reply that `api_state` reads, after decompression."""
