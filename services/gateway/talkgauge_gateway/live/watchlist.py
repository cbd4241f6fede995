"""Which of a suite's metrics can find a fault before a call has ended."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from talkgauge.v1.check_pb2 import Check, Regex, ToolCalls
from talkgauge.v1.result_pb2 import STATUS_COMPLETED, MetricResult
from talkgauge.v1.suite_pb2 import Metric, Suite
from talkgauge_gateway.compiled_metric import CompiledMetric
from talkgauge_gateway.job import Job
from talkgauge_gateway.plan import Plan

_TIMING = ("response_latency", "dead_air", "interruptions", "time_to_first_audio")
_LOOK_BACK = {
    "regex": 8,
    "sensitive_numbers": 20,
    "tool_calls": 8,
    "sequence": 40,
    "repetition": 100,
}
"""How many earlier messages a check is shown with each new one."""


@dataclass
class Watchlist:
    """Each list is a suite of its own. The other metrics wait for the end."""

    checks: list[Metric] = field(default_factory=list)
    """Each item of their timelines is a fault that no later message can undo."""
    timing: list[Metric] = field(default_factory=list)
    each_turn: list[Metric] = field(default_factory=list)
    """Those that ask for it, and what they depend on."""

    @classmethod
    def of(cls, plan: Plan, job: Job) -> "Watchlist":
        """`job` is the call as it begins, whose id and metadata may rule a metric out."""
        watchlist, asked = cls(), set()
        for metric in plan.metrics:
            if metric.failure and not metric.failure.retryable:
                continue
            if metric.spec.each_turn:
                needed = _with_dependencies(plan, metric)
                if not any(plan.metrics[index].identity.has_effects for index in needed):
                    asked |= needed
            elif metric.after or job.held_back(metric):
                continue
            elif metric.spec.audio.WhichOneof("metric") in _TIMING:
                watchlist.timing.append(metric.spec)
            elif check := _certain_part(metric):
                watchlist.checks.append(Metric(name=metric.name, check=check))
        watchlist.each_turn = [plan.metrics[index].spec for index in sorted(asked)]
        return watchlist

    @property
    def look_back(self) -> int:
        return max(_LOOK_BACK[metric.check.WhichOneof("metric") or ""] for metric in self.checks)


def part_of(suite: Suite, metrics: Iterable[Metric]) -> Suite:
    part = Suite(agent=suite.agent, pack_judges=suite.pack_judges, metrics=metrics)
    if not any(metric.HasField("judge") for metric in part.metrics):
        part.agent.ClearField("knowledge_base")
    return part


def _certain_part(metric: CompiledMetric) -> Check | None:
    check = metric.spec.check
    match check.WhichOneof("metric"):
        case "regex" if check.regex.position != Regex.POSITION_LAST:
            forbidden = check.regex.match_mode == Regex.MATCH_MODE_ABSENCE
            on_a_match = MetricResult(status=STATUS_COMPLETED, number=not forbidden)
            is_fault = not metric.target.holds(on_a_match) if metric.target else forbidden
            return check if is_fault else None
        case "tool_calls" if check.tool_calls.forbidden:
            return Check(tool_calls=ToolCalls(forbidden=check.tool_calls.forbidden))
        case "repetition" | "sequence" | "sensitive_numbers":
            return check
    return None


def _with_dependencies(plan: Plan, metric: CompiledMetric) -> set[int]:
    return {metric.index}.union(*(_with_dependencies(plan, plan.metrics[i]) for i in metric.after))
