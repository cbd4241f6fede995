"""How a metric ends: it returns a Score, or raises Skip or Failure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from talkgauge import jsontext
from talkgauge.errors import RequestError
from talkgauge.limits import MAX_MESSAGE_BYTES, MIB
from talkgauge.results import effects
from talkgauge.v1 import result_pb2 as pb
from talkgauge.v1.suite_pb2 import Problem

MAX_TIMELINE_ITEMS = 10_000
_MAX_REASON = 4000
_MEASUREMENT = ("value", "unit", "passed", "explanation", "timeline", "details_json")


@dataclass(slots=True)
class Score:
    """A measurement: a number, or a label."""

    value: float | str
    explanation: str = ""
    unit: str = ""
    timeline: Sequence[pb.TimelineItem] = ()
    details: Mapping[str, object] | None = None
    usage: pb.ModelUsage | None = None

    def write(self, result: pb.MetricResult) -> None:
        if isinstance(self.value, str):
            result.label = self.value
        elif math.isfinite(self.value):
            result.number = self.value
        else:
            Failure(pb.ERROR_CODE_INTERNAL, "the result is not a finite number").write(result)
            return
        result.status = pb.STATUS_COMPLETED
        result.explanation = self.explanation
        if self.unit:
            result.unit = self.unit
        details = self.details
        if self.timeline:
            result.timeline.extend(self.timeline[:MAX_TIMELINE_ITEMS])
            if (omitted := len(self.timeline) - MAX_TIMELINE_ITEMS) > 0:
                details = {**(details or {}), "timeline_items_omitted": omitted}
        if details:
            result.details_json = jsontext.dumps(details)
        if self.usage:
            result.usage.CopyFrom(self.usage)


class Skip(Exception):
    """There is nothing to measure, as the conversation lacks what the metric reads."""

    kind = pb.SKIP_KIND_MISSING_INPUT

    def __init__(self, reason: str, *, usage: pb.ModelUsage | None = None) -> None:
        super().__init__(reason)
        self.usage = usage

    def write(self, result: pb.MetricResult) -> None:
        result.MergeFrom(
            pb.MetricResult(
                status=pb.STATUS_SKIPPED, reason=str(self), usage=self.usage, skip_kind=self.kind
            )
        )


class NotApplicable(Skip):
    """Nothing is missing, but the metric does not apply: nobody interrupted, say."""

    kind = pb.SKIP_KIND_NOT_APPLICABLE


class Failure(Exception):
    """It could not be measured. The reason must hold no transcript text and no secret."""

    def __init__(
        self,
        code: pb.ErrorCode.ValueType,
        reason: str,
        *,
        retryable: bool = False,
        usage: pb.ModelUsage | None = None,
    ) -> None:
        super().__init__(reason if len(reason) <= _MAX_REASON else f"{reason[:_MAX_REASON]}...")
        self.code = code
        self.retryable = retryable
        self.usage = usage

    def write(self, result: pb.MetricResult) -> None:
        result.status = pb.STATUS_FAILED
        result.reason = str(self)
        result.code = self.code
        result.retryable = self.retryable
        if self.usage:
            result.usage.CopyFrom(self.usage)

    def to_error(self) -> pb.Error:
        return pb.Error(reason=str(self), code=self.code, retryable=self.retryable)

    @classmethod
    def from_error(cls, error: pb.Error) -> "Failure":
        return cls(error.code, error.reason, retryable=error.retryable)

    def to_request_error(self) -> RequestError:
        status = next((s for s, code in _STATUSES if code == self.code), "FAILED_PRECONDITION")
        return RequestError(status, str(self))

    @classmethod
    def from_request_error(cls, service: str, error: RequestError) -> "Failure":
        busy = error.retry_after is not None
        code = dict(_STATUSES).get("UNAVAILABLE" if busy else error.code, pb.ERROR_CODE_INTERNAL)
        retryable = code in (pb.ERROR_CODE_UNAVAILABLE, pb.ERROR_CODE_TIMEOUT)
        return cls(code, f"the {service} service: {error}", retryable=retryable)


class Invalid(Failure):
    """A metric's definition is wrong. `field` is named from the metric's own parameters down."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(pb.ERROR_CODE_INVALID_DEFINITION, reason)
        self.field = field


def timed_out() -> Failure:
    reason = "the conversation's time ran out before this metric finished"
    return Failure(pb.ERROR_CODE_TIMEOUT, reason, retryable=True)


def outcome_unknown() -> Failure:
    return Failure(pb.ERROR_CODE_OUTCOME_UNKNOWN, effects.OUTCOME_UNKNOWN)


def invalid_definition(problems: Sequence[Problem]) -> Failure | None:
    faults = [f"{p.field}: {p.message}".removeprefix(": ") for p in problems if not p.warning]
    return Invalid("", "; ".join(faults)) if faults else None


def fit(results: Sequence[pb.MetricResult]) -> None:
    """Fail the largest of a conversation's results, until the rest fit in one message."""
    room = MAX_MESSAGE_BYTES - 4 * MIB
    reason = f"its result is too large: a conversation's results may take {room // MIB} MiB in all"
    for result in sorted(results, key=pb.MetricResult.ByteSize):
        if (room := room - result.ByteSize()) < 0:
            for name in _MEASUREMENT:
                result.ClearField(name)  # type: ignore[arg-type]
            Failure(pb.ERROR_CODE_LIMIT_EXCEEDED, reason).write(result)


Outcome = Score | Skip | Failure

# gRPC statuses and our codes. Each way, the first match holds.
_STATUSES = (
    ("INVALID_ARGUMENT", pb.ERROR_CODE_INVALID_INPUT),
    ("INVALID_ARGUMENT", pb.ERROR_CODE_INVALID_DEFINITION),
    ("DEADLINE_EXCEEDED", pb.ERROR_CODE_TIMEOUT),
    ("UNAVAILABLE", pb.ERROR_CODE_UNAVAILABLE),
    ("CANCELLED", pb.ERROR_CODE_UNAVAILABLE),
    ("FAILED_PRECONDITION", pb.ERROR_CODE_NOT_CONFIGURED),
    ("UNIMPLEMENTED", pb.ERROR_CODE_NOT_CONFIGURED),
    ("PERMISSION_DENIED", pb.ERROR_CODE_NOT_ALLOWED),
    ("UNAUTHENTICATED", pb.ERROR_CODE_NOT_ALLOWED),
    ("RESOURCE_EXHAUSTED", pb.ERROR_CODE_LIMIT_EXCEEDED),
    ("INTERNAL", pb.ERROR_CODE_INTERNAL),
)
