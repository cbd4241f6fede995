"""Several criteria, each judged on its own."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from talkgauge import contract
from talkgauge.v1.judge_pb2 import Composite, Judge
from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_common.outcomes import Failure, Invalid, Score, Skip
from talkgauge_common.templating.paths import as_text
from talkgauge_common.templating.templates import Template
from talkgauge_common.worker.context import Context
from talkgauge_judge.metrics.kind import Kind, Verdict, filled
from talkgauge_judge.prompting.answers import Labels, Question
from talkgauge_judge.prompting.rendering import quoted

_CHOICES = Labels(("MET", "NOT_MET", "UNKNOWN"), "MET, NOT_MET or UNKNOWN", undecided="UNKNOWN")
_MAX_CRITERIA = int(contract.param(Composite.DESCRIPTOR.fields_by_name["criteria"]).max)


def composite(spec: Judge, plan: MetricPlan) -> Kind:
    options = spec.composite
    if bool(options.criteria) == options.from_test_case:
        raise Invalid("composite", "give either `criteria` or `from_test_case: true`")
    guidance = Template(spec.prompt.strip(), "prompt")
    templates = []
    for index, text in enumerate(options.criteria):
        field = f"composite.criteria[{index}]"
        if not text.strip():
            raise Invalid(field, "is empty")
        templates.append(Template(text.strip(), field))

    def questions(context: Context) -> list[Question]:
        given: list[Any] = []
        if options.from_test_case:
            given += context.conversation.test_case.expected_behaviors
        for template in templates:
            value = template.value(context.variables)
            given += value if isinstance(value, list) else [value]
        criteria = [text for item in given if item is not None and (text := as_text(item).strip())]
        if not criteria:
            raise Skip("the conversation's test case gives no criteria")
        if len(criteria) > _MAX_CRITERIA:
            reason = f"there are {len(criteria):,} criteria, and the limit is {_MAX_CRITERIA}"
            raise Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
        opening = f"{filled(guidance, context)}\nIs this criterion met? ".lstrip()
        return [
            Question(opening + quoted(criterion), _CHOICES, criterion) for criterion in criteria
        ]

    return Kind(questions, lambda verdicts: _score(verdicts, options.reporting))


def _score(verdicts: Sequence[Verdict], reporting: Composite.Reporting.ValueType) -> Score:
    counts = Counter(verdict.value for verdict in verdicts)
    met, decided = counts["MET"], counts["MET"] + counts["NOT_MET"]
    if not decided:
        raise Skip("the model could not tell whether any criterion was met")
    number, unit = {
        Composite.REPORTING_FRACTION: (met / decided, "ratio"),
        Composite.REPORTING_COUNT: (met, "count"),
        Composite.REPORTING_ALL_MET: (int(met == len(verdicts)), ""),
    }[reporting]
    summary = [f"{met} of {len(verdicts)} criteria met."]
    for value, heading in (("NOT_MET", "Not met"), ("UNKNOWN", "Unknown")):
        if subjects := [v.question.subject.rstrip(".") for v in verdicts if v.value == value]:
            summary.append(f"{heading}: {'; '.join(subjects)}.")
    details = {
        "met": met,
        "not_met": counts["NOT_MET"],
        "unknown": counts["UNKNOWN"],
        "total": len(verdicts),
        "percentage": 100 * met / decided,
        "unverified_quotes": sum(v.details["unverified_quotes"] for v in verdicts),
        "criteria": [
            {"criterion": v.question.subject, "verdict": v.value, "reason": v.explanation}
            | dict(v.details)
            for v in verdicts
        ],
    }
    timeline = [item for verdict in verdicts for item in verdict.evidence]
    timeline.sort(key=lambda item: item.message_index)
    return Score(number, " ".join(summary), unit, timeline, details)
