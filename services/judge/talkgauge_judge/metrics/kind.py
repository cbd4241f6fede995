"""What the kinds of answer have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from talkgauge.v1.judge_pb2 import Judge
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge_common.outcomes import Invalid, Score
from talkgauge_common.templating.templates import Template
from talkgauge_common.worker.context import Context
from talkgauge_judge.prompting.answers import Question, Value
from talkgauge_judge.prompting.rendering import quoted


@dataclass(frozen=True)
class Verdict:
    """A question's settled answer."""

    question: Question
    value: Value
    explanation: str
    evidence: Sequence[TimelineItem]
    details: Mapping[str, Any]


def _only(verdicts: Sequence[Verdict]) -> Score:
    [verdict] = verdicts
    return Score(
        verdict.value, verdict.explanation, timeline=verdict.evidence, details=verdict.details
    )


@dataclass(frozen=True)
class Kind:
    """What a metric asks about a conversation, and how the verdicts become its score."""

    questions: Callable[[Context], list[Question]]
    score: Callable[[Sequence[Verdict]], Score] = _only


def filled(template: Template, context: Context) -> str:
    """A variable's value is data, so it cannot begin a line and pass for another question."""
    return template.text(context.variables, quoted)


def required_prompt(spec: Judge) -> Template:
    if not spec.prompt.strip():
        raise Invalid("prompt", "is required")
    return Template(spec.prompt.strip(), "prompt")
