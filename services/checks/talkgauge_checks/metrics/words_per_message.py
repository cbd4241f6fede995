"""Whether every message of a role has an acceptable number of words."""

import operator

from talkgauge import contract
from talkgauge.v1.check_pb2 import WordsPerMessage
from talkgauge.v1.conversation_pb2 import NEED_ROLES, NEED_WORDS, Role
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Bounded, Budget
from talkgauge_checks.transcript import Transcript
from talkgauge_common.outcomes import Score, Skip
from talkgauge_common.worker.context import Context

_OPERATORS = {
    WordsPerMessage.OPERATOR_LT: (operator.lt, "fewer than"),
    WordsPerMessage.OPERATOR_LTE: (operator.le, "at most"),
    WordsPerMessage.OPERATOR_GT: (operator.gt, "more than"),
    WordsPerMessage.OPERATOR_GTE: (operator.ge, "at least"),
    WordsPerMessage.OPERATOR_EQ: (operator.eq, "exactly"),
    WordsPerMessage.OPERATOR_NEQ: (operator.ne, "other than"),
}


def words_per_message(spec: WordsPerMessage, plan: MetricPlan) -> Bounded:
    plan.needs.extend([NEED_WORDS, NEED_ROLES])
    plan.gives_label = True
    plan.labels.extend(["YES", "NO"])
    holds, phrase = _OPERATORS[spec.operator]
    threshold = spec.threshold
    who = contract.enum_names(Role.DESCRIPTOR)[spec.role]

    def score(context: Context, budget: Budget) -> Score:
        passages = context.derived(Transcript).spoken(spec.role, joined=spec.join_consecutive)
        if not passages:
            raise Skip(f"the {who} has no messages")
        counts = [len(passage.words(budget)) for passage in passages]
        offenders = [
            passage.finding(number=count)
            for passage, count in zip(passages, counts, strict=True)
            if not holds(count, threshold)
        ]
        return Score(
            "NO" if offenders else "YES",
            f"{len(counts) - len(offenders):,} of {len(counts):,} {who} messages have"
            f" {phrase} {threshold:,} words.",
            timeline=offenders,
            details={
                "messages": len(counts),
                "offenders": len(offenders),
                "minimum": min(counts),
                "maximum": max(counts),
                "average": sum(counts) / len(counts),
            },
        )

    return Bounded(score)
