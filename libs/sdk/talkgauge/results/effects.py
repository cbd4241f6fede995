"""The promise that a metric with effects, which is a POST, never runs twice for a conversation.

Whoever loses sight of one that was sent says OUTCOME_UNKNOWN instead of trying again: the fetcher
for a broken connection, the worker at its deadline, the gateway for a lost worker, and the client,
through `resent`, for a lost gateway. This module decides what a stored result then allows.
"""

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
