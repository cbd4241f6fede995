"""The seconds that one stage added to the wait for each reply."""

from talkgauge import contract
from talkgauge.results.aggregation import aggregate
from talkgauge.results.phrases import count_text
from talkgauge.v1.check_pb2 import LatencyBreakdown
from talkgauge.v1.conversation_pb2 import ROLE_AGENT
from talkgauge.v1.measure_pb2 import AGGREGATION_COUNT, Aggregation
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Quick
from talkgauge_common.conversation.waits import STAGES, Wait, waits
from talkgauge_common.outcomes import Invalid, Score, Skip
from talkgauge_common.worker.context import Context


def latency_breakdown(spec: LatencyBreakdown, plan: MetricPlan) -> Quick:
    if spec.aggregation == AGGREGATION_COUNT:
        raise Invalid("aggregation", "a count of waits is the same for every stage")
    stage = contract.enum_names(LatencyBreakdown.Stage.DESCRIPTOR)[spec.stage]
    how = contract.enum_names(Aggregation.DESCRIPTOR)[spec.aggregation]

    def score(context: Context) -> Score:
        found = context.derived(_waits)
        if stage not in found[0].seconds:
            raise Skip(f"the trace does not show the time taken by {stage}")
        figures = {
            name: round(aggregate([wait.seconds[name] for wait in found], spec.aggregation), 6)
            for name in ("total", *STAGES, "other")
            if name in found[0].seconds
        }
        timeline = [
            TimelineItem(
                start_seconds=wait.start_seconds,
                end_seconds=wait.end_seconds,
                role=ROLE_AGENT,
                number=wait.seconds[stage],
                label=_parts(wait.seconds),
            )
            for wait in found
        ]
        explanation = (
            f"Over {count_text(len(found), 'wait')}, the {how} is {figures['total']:.2f} s."
            f" By stage: {_parts(figures) or 'none'}."
        )
        details = {f"{name}_seconds": figure for name, figure in figures.items()}
        return Score(figures[stage], explanation, "seconds", timeline, details)

    return score


def _waits(context: Context) -> list[Wait]:
    return waits(context.conversation)


def _parts(seconds: dict[str, float]) -> str:
    names = (name for name in (*STAGES, "other") if seconds.get(name, 0) >= 0.005)
    return ", ".join(f"{name} {seconds[name]:.2f} s" for name in names)
