"""A whole number on a scale."""

from talkgauge.v1.judge_pb2 import Judge
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_common.outcomes import Invalid
from talkgauge_judge.metrics.kind import Kind, filled, required_prompt
from talkgauge_judge.prompting.answers import Question, Scale


def numerical(spec: Judge, plan: MetricPlan) -> Kind:
    prompt = required_prompt(spec)
    scale = Scale(spec.numerical.min, spec.numerical.max)
    if scale.high <= scale.low:
        raise Invalid("numerical.max", f"must be more than min ({scale.low})")
    return Kind(lambda context: [Question(filled(prompt, context), scale)])
