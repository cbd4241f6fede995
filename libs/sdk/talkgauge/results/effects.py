"""The promise that a metric with effects, which is a POST, never runs twice for a conversation.

Whoever loses sight of one that was sent says OUTCOME_UNKNOWN instead of trying again: the fetcher
for a broken connection, the worker at its deadline, the gateway for a lost worker, and the client,
through `resent`, for a lost gateway or a killed run (see the CLI's effects_journal.py).
This module decides what a stored result then allows.
"""

from talkgauge.results.evaluation import Result
from talkgauge.v1 import result_pb2 as pb

OUTCOME_UNKNOWN = "outcome unknown: the request was interrupted, and is not safe to send again"

# Each of these stops a request before it is sent, or is the server's refusal to act on it.
_NO_EFFECT = (
    pb.ERROR_CODE_INVALID_DEFINITION,
    pb.ERROR_CODE_INVALID_INPUT,
    pb.ERROR_CODE_MISSING_VARIABLE,
    pb.ERROR_CODE_NOT_CONFIGURED,
    pb.ERROR_CODE_NOT_ALLOWED,
    pb.ERROR_CODE_DEPENDENCY_FAILED,
)


def may_have_taken_effect(result: pb.MetricResult, *, has_effects: bool) -> bool:
    """True unless the result shows that nothing changed outside."""
    if result.code == pb.ERROR_CODE_OUTCOME_UNKNOWN:
        return True
    harmless = result.status == pb.STATUS_SKIPPED or result.retryable or result.code in _NO_EFFECT
    return has_effects and not harmless


def in_doubt(result: pb.MetricResult, version: str) -> pb.MetricResult:
    """Stands in for a POST's result when an upgrade hides whether its conversation has changed.

    To keep the value might pass a new call, and to drop it might send the POST twice.
    """
    if result.code == pb.ERROR_CODE_OUTCOME_UNKNOWN:
        return result
    return pb.MetricResult(
        name=result.name,
        status=pb.STATUS_FAILED,
        code=pb.ERROR_CODE_OUTCOME_UNKNOWN,
        retryable=False,
        reason=f"talkgauge {version} sent it for this id ({Result(result).outcome}), but the"
        " conversation now reads differently. To send it again, delete its line of the results",
        definition_hash=result.definition_hash,
        measure_hash=result.measure_hash,
        has_effects=True,
    )
