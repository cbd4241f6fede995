"""One figure from the spans of a name."""

from collections.abc import Callable

from talkgauge import contract, jsontext
from talkgauge.errors import suggest
from talkgauge.inputs.formats.traces.tree import has_duration, span_clock
from talkgauge.results.aggregation import aggregate
from talkgauge.v1 import measure_pb2 as pb
from talkgauge.v1.check_pb2 import Trace
from talkgauge.v1.conversation_pb2 import Span
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, TimelineItem
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Quick
from talkgauge_common.numbers import as_number
from talkgauge_common.outcomes import Failure, Invalid, Score, Skip
from talkgauge_common.templating.paths import MISSING
from talkgauge_common.templating.templates import parse_path
from talkgauge_common.worker.context import Context

_RATES = (Trace.AGGREGATION_ERROR_RATE, Trace.AGGREGATION_SUCCESS_RATE)


def trace(spec: Trace, plan: MetricPlan) -> Quick:
    unit = _unit(spec)
    unit_name = contract.enum_names(pb.Unit.DESCRIPTOR).get(unit, "")
    measure = _measure(spec, unit)
    name = Trace.Aggregation.Name(spec.aggregation)
    how = pb.AGGREGATION_AVERAGE if spec.aggregation in _RATES else pb.Aggregation.Value(name)
    figure = name.removeprefix("AGGREGATION_").replace("_", " ").lower()
    if spec.aggregation not in (*_RATES, Trace.AGGREGATION_COUNT):
        figure += f" {spec.attribute or 'duration'}"
    which = f" named '{spec.span_name}'" if spec.span_name else ""

    def score(context: Context) -> Score:
        spans = context.conversation.spans
        if not spans:
            raise Skip("the conversation has no trace")
        named = [span for span in spans if not spec.span_name or span.name == spec.span_name]
        found = [(span, value) for span in named if (value := measure(span, context)) is not None]
        if not found and how != pb.AGGREGATION_COUNT:
            if named:
                raise Skip(f"no span{which} has '{spec.attribute or 'a start and an end'}'")
            advice = suggest(spec.span_name, sorted({span.name for span in spans}))
            raise Skip(f"the trace has no span{which}. {advice}")
        clock = span_clock(context.conversation)
        timeline = []
        for span, value in sorted(found, key=lambda pair: pair[0].start_time_unix_nano):
            start, end = clock(span)
            label = span.name + " (error)" * span.is_error
            timeline.append(
                TimelineItem(number=value, label=label, start_seconds=start, end_seconds=end)
            )
        return Score(
            aggregate([value for _, value in found], how),
            f"The {figure} of {len(found):,} span{'s' * (len(found) != 1)}{which}.",
            unit_name,
            timeline,
            {"count": len(found), "errors": sum(span.is_error for span, _ in found)},
        )

    return score


def _unit(spec: Trace) -> pb.Unit.ValueType:
    if spec.aggregation == Trace.AGGREGATION_COUNT:
        return spec.unit or pb.UNIT_COUNT
    if spec.aggregation in _RATES:
        choices, reason = (pb.UNIT_RATIO, pb.UNIT_PERCENT), "a rate is a ratio or a percent"
    elif spec.attribute:
        return spec.unit
    else:
        choices = (pb.UNIT_SECONDS, pb.UNIT_MILLISECONDS)
        reason = "a duration is in seconds or milliseconds"
    if spec.unit and spec.unit not in choices:
        raise Invalid("unit", reason)
    return spec.unit or choices[0]


def _measure(spec: Trace, unit: int) -> Callable[[Span, Context], float | None]:
    """What gives a span's value, or None if the span is left out."""
    path = parse_path(spec.attribute, "attribute") if spec.attribute else None

    def measure(span: Span, context: Context) -> float | None:
        if path:
            value = path.find(jsontext.loads(span.attributes_json or "{}"), context.variables)
            if value is MISSING or value is None:
                return None
        if spec.aggregation == Trace.AGGREGATION_COUNT:
            return 1
        if spec.aggregation in _RATES:
            hit = span.is_error == (spec.aggregation == Trace.AGGREGATION_ERROR_RATE)
            return hit * (100 if unit == pb.UNIT_PERCENT else 1)
        if path:
            return _number(value, spec.attribute)
        if not has_duration(span):
            return None
        nanoseconds = span.end_time_unix_nano - span.start_time_unix_nano
        return nanoseconds / (1e6 if unit == pb.UNIT_MILLISECONDS else 1e9)

    return measure


def _number(value: object, attribute: str) -> float:
    if (number := as_number(value)) is not None:
        return number
    raise Failure(ERROR_CODE_INVALID_INPUT, f"a span's '{attribute}' is not a number")
