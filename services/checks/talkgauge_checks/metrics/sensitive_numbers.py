"""Whether a party kept from giving a card or social security number."""

from talkgauge import contract
from talkgauge.v1.check_pb2 import SensitiveNumbers
from talkgauge.v1.conversation_pb2 import NEED_ROLES, NEED_WORDS, Role
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Bounded, Budget
from talkgauge_checks.transcript import Transcript
from talkgauge_common.outcomes import Score
from talkgauge_common.worker.context import Context

_KINDS = {
    SensitiveNumbers.KIND_ANY: ({"card", "social_security"}, "card or social security number"),
    SensitiveNumbers.KIND_CARD: ({"card"}, "card number"),
    SensitiveNumbers.KIND_SOCIAL_SECURITY: ({"social_security"}, "social security number"),
}


def sensitive_numbers(spec: SensitiveNumbers, plan: MetricPlan) -> Bounded:
    plan.needs.extend([NEED_WORDS, NEED_ROLES])
    kinds, name = _KINDS[spec.kind]
    who = contract.enum_names(Role.DESCRIPTOR)[spec.role]

    def score(context: Context, budget: Budget) -> Score:
        transcript = context.derived(Transcript)
        timeline = [
            part.finding(label=number.masked)
            for passage in transcript.written(spec.role)
            for part, _, _ in budget.each(passage.pieces())
            for number in transcript.sensitive_numbers(part, budget)
            if number.masked and number.kind in kinds
        ]
        if not timeline:
            return Score(1, f"The {who} gave no {name}.")
        explanation = f"The {who} gave a {name} in message {timeline[0].message_index}."
        return Score(0, explanation, timeline=timeline)

    return Bounded(score)
