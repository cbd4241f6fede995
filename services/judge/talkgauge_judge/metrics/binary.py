"""A yes-or-no question."""

import re

from talkgauge.v1.judge_pb2 import Judge
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_judge.metrics.kind import Kind, filled, required_prompt
from talkgauge_judge.prompting.answers import Labels, Question

_CHOICES = Labels(("YES", "NO", "UNKNOWN"), "YES, NO or UNKNOWN", undecided="UNKNOWN")
# A plain "no" is too common a word to count.
_NAMES_AN_ANSWER = re.compile(r"\bNO\b|(?i:\byes\b|\b(answer|return|say|reply)\W+no\b|\bno if\b)")


def binary(spec: Judge, plan: MetricPlan) -> Kind:
    prompt = required_prompt(spec)
    plan.gives_label = True
    plan.labels.extend(_CHOICES.names)
    if not _NAMES_AN_ANSWER.search(spec.prompt):
        advice = "never says when to answer YES or NO. Add 'YES if ...' and 'NO if ...'"
        plan.problems.add(field="prompt", message=advice, warning=True)
    return Kind(lambda context: [Question(filled(prompt, context), _CHOICES)])
