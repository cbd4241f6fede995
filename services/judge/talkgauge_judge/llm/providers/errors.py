"""A provider's errors, in our words. Its own are never passed on: they may quote the request."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import Literal

from talkgauge.v1 import result_pb2 as pb
from talkgauge_common.outcomes import Failure

_TOO_LONG = re.compile(
    r"prompt is too long|input is too long|context[ _](length|window|size|limit)"
    r"|maximum (model length|number of tokens)|too many (input )?tokens|request too large"
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|spend(ing)?[ _](cap|limit)|usage limit")
_PARAMETERS = re.compile(
    r"\b(output_config|output_format|structured(?:_outputs)?|response_format|json_schema"
    r"|text\.format|effort|reasoning_effort|cache_control|prompt_cache_(?:key|options|breakpoint)"
    r"|tools|tool_choice|stream_options|max_(?:completion_|output_)?tokens|input_audio|audio|model"
    r"|tier|service_tier|responses|operation|encrypted)\b"
)
# What to change when an error names one of the parameters.
_ADVICE = {
    "tier": "the model may not offer this TALKGAUGE_JUDGE_TIER",
    "effort": "the model may not take this TALKGAUGE_JUDGE_EFFORT",
    "_tokens": "TALKGAUGE_JUDGE_MAX_OUTPUT_TOKENS may be more than the model allows",
    "audio": "TALKGAUGE_JUDGE_AUDIO_MODEL may not be a model that hears",
    "tool": "the model, or its server, may not be set up to call tools",
    "model": "check the id in TALKGAUGE_JUDGE_MODEL",
}
_FILTERED = re.compile(r"content_filter|responsibleaipolicyviolation")
# Gemini gives its wait only in the body, as a google.rpc.RetryInfo.
_RETRY_DELAY = re.compile(r"retrydelay\W+(\d+(?:\.\d+)?)s")
# An error in the middle of a stream has a type, and no status of its own.
_BUSY_TYPES = re.compile(r"overloaded_error|rate_limit|throttling")


class Refusal(Failure):
    """A request that got no reply. It is `busy` if all should wait, `passing` if only this one."""

    def __init__(
        self,
        code: pb.ErrorCode.ValueType,
        reason: str,
        kind: Literal["busy", "passing", "final"] = "final",
        *,
        retry_after: float | None = None,
        status: int = 0,
        parameters: frozenset[str] = frozenset(),
    ) -> None:
        super().__init__(code, reason, retryable=kind != "final")
        self.kind = kind
        self.retry_after = retry_after
        self.parameters = parameters
        """The request's parameters that the provider's message names."""
        self.status = status

    @property
    def is_rejection(self) -> bool:
        """Whether the server found fault with the request's form."""
        return self.status in (400, 422)


def too_long(cause: str = "the conversation is too long for the model") -> Refusal:
    advice = "narrow the metric's `scope`, or use a model with a larger context"
    return Refusal(pb.ERROR_CODE_LIMIT_EXCEEDED, f"{cause}: {advice}")


def broken(cause: str) -> Refusal:
    return Refusal(pb.ERROR_CODE_UNAVAILABLE, f"the model's server {cause}", "passing")


def unreachable() -> Refusal:
    return broken("could not be reached, or dropped the connection: check the base URL")


def malformed() -> Refusal:
    reason = "the model's server did not reply in its provider's form: check the base URL"
    return Refusal(pb.ERROR_CODE_INVALID_REPLY, reason)


def refusal(status: int, body: object, headers: Mapping[str, str]) -> Refusal:
    said = str(body).lower()
    if _NO_CREDIT.search(said):
        reason = f"the provider's account is out of credit or at its spending cap (HTTP {status})"
        return Refusal(pb.ERROR_CODE_NOT_ALLOWED, reason)
    if status == 429 and "request too large" in said:
        return too_long("the request is larger than the provider's rate limit")
    if status in (429, 503, 529) or (status == 200 and _BUSY_TYPES.search(said)):
        reason = f"the provider is {'rate limiting' if status == 429 else 'overloaded'}"
        if status != 200:
            reason += f" (HTTP {status})"
        return Refusal(pb.ERROR_CODE_UNAVAILABLE, reason, "busy", retry_after=_wait(said, headers))
    if status == 413 or _TOO_LONG.search(said):
        return too_long()
    if status < 500 and _FILTERED.search(said):
        reason = "the provider's content filter blocked the conversation: ease the model's filter"
        return Refusal(pb.ERROR_CODE_NOT_ALLOWED, reason)
    named = frozenset(_PARAMETERS.findall(said))
    if status in (401, 403):
        reason = f"the provider refused the API key, or its use of this model (HTTP {status})"
        return Refusal(pb.ERROR_CODE_NOT_ALLOWED, reason, parameters=named & {"structured_outputs"})
    if status == 200:
        return broken("failed in the middle of its reply")
    if status in (408, 409) or (status >= 500 and not (named and "support" in said)):
        return broken(f"failed (HTTP {status})")
    if status == 404 or status < 400:
        reason = f"there is no such model at the base URL (HTTP {status}): check both"
        return Refusal(pb.ERROR_CODE_NOT_CONFIGURED, reason, status=status)
    about = f", naming {', '.join(sorted(named))}" if named else ""
    reason = f"the provider rejected the request (HTTP {status}{about})"
    reason += next((f": {advice}" for name, advice in _ADVICE.items() if name in about), "")
    return Refusal(pb.ERROR_CODE_NOT_CONFIGURED, reason, status=status, parameters=named)


def _wait(said: str, headers: Mapping[str, str]) -> float | None:
    given = headers.get("retry-after", "")
    seconds = float(delay[1]) if (delay := _RETRY_DELAY.search(said)) else math.nan
    with suppress(ValueError):
        seconds = parsedate_to_datetime(given).timestamp() - time()
    with suppress(ValueError):
        seconds = float(given)
    with suppress(ValueError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    return seconds if seconds > 0 else None
