"""Whether the agent made the expected tool calls, and no forbidden one."""

from collections.abc import Callable, Sequence

from talkgauge import jsontext
from talkgauge.v1.check_pb2 import ToolCalls
from talkgauge.v1.conversation_pb2 import NEED_TOOL_CALLS, ROLE_AGENT
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, TimelineItem
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks import call_matching
from talkgauge_checks.call_matching import ComparedCall
from talkgauge_checks.comparison import Comparison
from talkgauge_checks.kinds import Bounded, Budget
from talkgauge_checks.occurrences import captured_tool_uses
from talkgauge_common.conversation.tools import ToolUse
from talkgauge_common.outcomes import Failure, Invalid, Score, Skip
from talkgauge_common.templating.paths import MISSING
from talkgauge_common.templating.templates import Template, json_template
from talkgauge_common.worker.context import Context


def tool_calls(spec: ToolCalls, plan: MetricPlan) -> Bounded:
    plan.needs.extend([NEED_TOOL_CALLS])
    if not spec.expected_json and not spec.forbidden:
        raise Invalid("", "give expected, forbidden or both")
    if spec.error_prefix and not spec.ignore_failed:
        raise Invalid("error_prefix", "has no effect without ignore_failed")
    for field in ("forbidden", "ignore"):
        if any("{{" in name for name in getattr(spec, field)):
            raise Invalid(field, "takes tools' names, not templates")
        if any(map(call_matching.is_not_one_name, getattr(spec, field))):
            raise Invalid(field, "takes a list of tools' whole names, such as [refund, cancel]")
    expect = _expected(spec.expected_json) if spec.expected_json else None
    forbidden, ignored = set(spec.forbidden), set(spec.ignore)

    def counts(use: ToolUse) -> bool:
        said_error = spec.error_prefix and (use.result or "").lstrip().startswith(spec.error_prefix)
        failed = spec.ignore_failed and (use.is_error or said_error)
        return not failed and use.call.name not in ignored

    def score(context: Context, budget: Budget) -> Score:
        uses = context.derived(captured_tool_uses)
        banned = [use for use in uses if use.call.name in forbidden]
        if expect:
            expected = [call for call in expect(context) if call.name not in ignored]
            counted = [use for use in uses if counts(use)]
            result = _against(expected, counted, spec, budget, unrecorded={})
            if not result.value and not all(use.call.arguments_json for use in counted):
                result = _against(expected, counted, spec, budget, unrecorded=MISSING)
                if result.value and not banned:
                    raise Skip("the verdict turns on a call's arguments, which were not captured")
        else:
            result = Score(1, "No forbidden tool was called.")
        if banned:
            fault = f"{_named(banned[0])} is forbidden."
            timeline = [*(_finding(use, "forbidden") for use in banned), *result.timeline]
            details = {**(result.details or {}), "first_difference": fault}
            return Score(0, fault, timeline=timeline, details=details | {"forbidden": len(banned)})
        return result

    return Bounded(score)


def _expected(text: str) -> Callable[[Context], list[ComparedCall]]:
    value = jsontext.loads(text)
    fill = json_template(value, "expected")
    if not (isinstance(value, str) and Template(value, "expected").is_placeholder):
        try:
            call_matching.read_expected(value)
        except ValueError as error:
            raise Invalid("expected", str(error)) from None

    def expect(context: Context) -> list[ComparedCall]:
        try:
            return call_matching.read_expected(fill(context.variables))
        except ValueError as error:
            raise Failure(ERROR_CODE_INVALID_INPUT, f"expected: {error}") from None

    return expect


def _against(
    expected: Sequence[ComparedCall],
    uses: Sequence[ToolUse],
    spec: ToolCalls,
    budget: Budget,
    *,
    unrecorded: object,
) -> Score:
    """`unrecorded` stands for the arguments of a call that was logged without any."""
    made = [
        ComparedCall(
            use.call.name, jsontext.loads(text) if (text := use.call.arguments_json) else unrecorded
        )
        for use in uses
    ]
    comparison = Comparison(spec)
    fits = call_matching.candidates(expected, made, comparison, budget)
    pairs = call_matching.most_pairs(fits, budget)
    missing = sorted(set(range(len(expected))).difference(pairs.values()))
    extra = [at for at in range(len(made)) if at not in pairs]

    fault = ""
    if missing:
        wanted = expected[missing[0]]
        fault = f"Expected call {missing[0] + 1}, {wanted.name}, was not made."
        # The unpaired call of that name is what the agent did in its place.
        if (near := next((at for at in extra if made[at].name == wanted.name), None)) is not None:
            difference = wanted.first_difference(made[near], comparison)
            assert difference
            fault = f"{_named(uses[near])} has other arguments: {difference.describe()}."
    elif extra and (spec.only_expected or spec.order == ToolCalls.ORDER_EXACT):
        fault = f"{_named(uses[extra[0]])} was not expected."
    elif spec.order != ToolCalls.ORDER_ANY_ORDER and (
        late := call_matching.first_out_of_order(fits)
    ):
        fault = f"{expected[late].name} was called, but not after {expected[late - 1].name}."

    details: dict[str, object] = {
        "expected": len(expected),
        "made": len(made),
        "matched": len(pairs),
        "precision": len(pairs) / len(made) if made else None,
        "recall": len(pairs) / len(expected) if expected else None,
    }
    agreed = f"Made {len(pairs):,} of {len(expected):,} expected calls, and {len(extra):,} more."
    return Score(
        not fault,
        f"{fault} {agreed}".lstrip(),
        timeline=[
            _finding(use, "expected" if at in pairs else "not expected")
            for at, use in enumerate(uses)
        ],
        details=details | ({"first_difference": fault} if fault else {}),
    )


def _named(use: ToolUse) -> str:
    place = "the trace" if use.message_index is None else f"message {use.message_index}"
    return f"The call to {use.call.name} in {place}"


def _finding(use: ToolUse, verdict: str) -> TimelineItem:
    return TimelineItem(
        start_seconds=use.start_seconds,
        end_seconds=use.end_seconds,
        label=f"{use.call.name}: {verdict}",
        role=ROLE_AGENT,
        message_index=use.message_index,
    )
