"""One weighted score from other metrics' results."""

from collections import Counter

from talkgauge.v1 import result_pb2 as pb
from talkgauge.v1.check_pb2 import Scorecard
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Quick
from talkgauge_common.outcomes import Failure, Invalid, NotApplicable, Score, Skip
from talkgauge_common.worker.context import Context


def scorecard(spec: Scorecard, plan: MetricPlan) -> Quick:
    parts = list(spec.parts)
    for name, count in Counter(part.name for part in parts).items():
        if count > 1:
            raise Invalid("parts", f"'{name}' is listed twice")
    if not any(part.weight for part in parts):
        raise Invalid("parts", "at least one needs a weight above 0")
    plan.depends_on.extend(part.name for part in parts)
    parts = [part for part in parts if part.weight or part.must_pass]

    def score(context: Context) -> Score:
        results = context.inputs
        scores = {part.name: _score(results[part.name]) for part in parts}
        known = [(part, value) for part in parts if (value := scores[part.name]) is not None]
        details = {"parts": scores}
        if missed := [part.name for part, value in known if part.must_pass and value < 1]:
            return Score(0, f"Missed what must pass: {', '.join(missed)}.", "ratio", (), details)
        _require_measured([results[part.name] for part in parts])
        if not (total := sum(part.weight for part, _ in known)):
            raise NotApplicable("none of its weighted parts applies")
        earned = sum(part.weight * value for part, value in known)
        short = ", ".join(part.name for part, value in known if value < 1)
        explanation = f"{earned:g} of {total:g} points.{f' Fell short: {short}.' if short else ''}"
        return Score(earned / total, explanation, "ratio", (), details)

    return score


def _score(result: pb.MetricResult) -> float | None:
    if result.status != pb.STATUS_COMPLETED:
        return None
    if result.HasField("passed"):
        return int(result.passed)
    # A count or a time may be below 1 by chance, and less of it is usually better.
    if result.HasField("label") or result.unit not in ("", "ratio") or not 0 <= result.number <= 1:
        raise Invalid("parts", f"'{result.name}' is not a score from 0 to 1, so it needs a target")
    return result.number


def _require_measured(results: list[pb.MetricResult]) -> None:
    """Leaving out a part that might have missed would raise the score."""
    if failed := [result for result in results if result.status == pb.STATUS_FAILED]:
        reason = f"its part '{failed[0].name}' FAILED"
        retryable = all(result.retryable for result in failed)
        raise Failure(pb.ERROR_CODE_DEPENDENCY_FAILED, reason, retryable=retryable)
    for result in results:
        if result.status == pb.STATUS_SKIPPED and result.skip_kind != NotApplicable.kind:
            raise Skip(f"its part '{result.name}' was SKIPPED: {result.reason}")
