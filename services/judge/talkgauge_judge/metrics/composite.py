"""Several criteria, each judged on its own."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from talkgauge import contract
from talkgauge.v1.judge_pb2 import Composite, Judge
from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_common.conversation import sensitive
from talkgauge_common.outcomes import Failure, Invalid, Score, Skip
from talkgauge_common.templating.paths import as_text
from talkgauge_common.templating.templates import Template
from talkgauge_common.worker.context import Context
from talkgauge_judge.metrics.kind import Kind, Verdict, filled
from talkgauge_judge.prompting.answers import Labels, Question
from talkgauge_judge.prompting.rendering import quoted

_CHOICES = Labels(("MET", "NOT_MET", "UNKNOWN"), "MET, NOT_MET or UNKNOWN", undecided="UNKNOWN")
_MAX_WEIGHT = 1_000_000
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
    weights = _weights(options)

    def questions(context: Context) -> list[Question]:
        given: list[tuple[Any, float]] = []
        if options.from_test_case:
            given += [(item, 1) for item in context.conversation.test_case.expected_behaviors]
        for template, weight in zip(templates, weights, strict=True):
            value = template.value(context.variables)
            given += [(item, weight) for item in (value if isinstance(value, list) else [value])]
        criteria = [
            (text, weight)
            for item, weight in given
            if item is not None and (text := as_text(item).strip())
        ]
        if not criteria:
            raise Skip("the conversation's test case gives no criteria")
        if len(criteria) > _MAX_CRITERIA:
            reason = f"there are {len(criteria):,} criteria, and the limit is {_MAX_CRITERIA}"
            raise Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
        opening = f"{filled(guidance, context)}\nIs this criterion met? ".lstrip()
        return [
            Question(opening + quoted(text), _CHOICES, sensitive.mask(text), weight)
            for text, weight in criteria
        ]

    return Kind(questions, lambda verdicts: _score(verdicts, options.reporting))


def _weights(options: Composite) -> Sequence[float]:
    field, weights = "composite.weights", options.weights
    if not weights:
        return [1] * len(options.criteria)
    if len(weights) != len(options.criteria):
        raise Invalid(
            field, f"needs one for each of `criteria`: {len(options.criteria)}, not {len(weights)}"
        )
    if options.reporting != Composite.REPORTING_FRACTION:
        raise Invalid(field, "count only with `reporting: fraction`")
    if not all(0 < weight <= _MAX_WEIGHT for weight in weights):
        raise Invalid(field, f"must each be above 0, and at most {_MAX_WEIGHT:,}")
    return list(weights)


def _score(verdicts: Sequence[Verdict], reporting: Composite.Reporting.ValueType) -> Score:
    counts = Counter(verdict.value for verdict in verdicts)
    met, decided = counts["MET"], counts["MET"] + counts["NOT_MET"]
    if not decided:
        raise Skip("the model could not tell whether any criterion was met")
    met_weight, unmet_weight = (
        math.fsum(v.question.weight for v in verdicts if v.value == value)
        for value in ("MET", "NOT_MET")
    )
    fraction = met_weight / (met_weight + unmet_weight)
    number, unit = {
        Composite.REPORTING_FRACTION: (fraction, "ratio"),
        Composite.REPORTING_COUNT: (met, "count"),
        Composite.REPORTING_ALL_MET: (int(met == len(verdicts)), ""),
    }[reporting]
    summary = [f"{met} of {len(verdicts)} criteria met."]
    for value, heading in (("NOT_MET", "Not met"), ("UNKNOWN", "Unknown")):
        if subjects := [v.question.subject.rstrip(".") for v in verdicts if v.value == value]:
            summary.append(f"{heading}: {'; '.join(subjects)}.")
    is_weighted = any(verdict.question.weight != 1 for verdict in verdicts)
    details = {
        "met": met,
        "not_met": counts["NOT_MET"],
        "unknown": counts["UNKNOWN"],
        "total": len(verdicts),
        "percentage": 100 * met_weight / (met_weight + unmet_weight),
        "unverified_quotes": sum(v.details["unverified_quotes"] for v in verdicts),
        "criteria": [
            {"criterion": v.question.subject, "verdict": v.value, "reason": v.explanation}
            | ({"weight": v.question.weight} if is_weighted else {})
            | dict(v.details)
            for v in verdicts
        ],
    }
    timeline = [item for verdict in verdicts for item in verdict.evidence]
    timeline.sort(key=lambda item: item.message_index)
    return Score(number, " ".join(summary), unit, timeline, details)
