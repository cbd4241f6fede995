"""Targets, `when` and `sample_rate`: the tests that the gateway makes on values."""

import hashlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

from talkgauge.contract.proto_dict import from_value
from talkgauge.errors import suggest
from talkgauge.v1 import result_pb2
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.measure_pb2 import Tolerance
from talkgauge.v1.result_pb2 import MetricResult
from talkgauge.v1.suite_pb2 import Agent, Target, When
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_common.numbers import as_decimal
from talkgauge_common.outcomes import Failure, Invalid, NotApplicable, Skip
from talkgauge_common.templating.paths import MISSING, ROOTS, as_text
from talkgauge_common.templating.templates import parse_path
from talkgauge_common.tolerance import is_set, loose_text, tolerates
from talkgauge_common.worker.context import variables

Test = Callable[[Any, Any], bool]
"""Takes what was found, and what the condition gives."""

_ORDER = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_MEMBERSHIP = ("eq", "neq", "in", "not_in")


class ResultTest:
    """A target, or a `when` on another metric, checked against what that metric can give."""

    def __init__(self, source: Target | When, plan: MetricPlan, field: str) -> None:
        given = _given(source)
        for name in given.keys() & _MEMBERSHIP:
            given[name] = [_possible(value, plan, f"{field}.{name}") for value in given[name]]
        for name in given.keys() - {*_MEMBERSHIP}:
            if not plan.gives_either and plan.gives_label == (name in _ORDER):
                kind = "a label" if plan.gives_label else "a number"
                raise Invalid(f"{field}.{name}", f"does not apply, as the metric gives {kind}")
        tests = _RESULT_TESTS
        if isinstance(source, When) and is_set(source.tolerance):
            tests = tests | _equality_tests(source.tolerance)
        self._tests = [(tests[name], wanted) for name, wanted in given.items()]
        self._allows_unknown = not given or any("UNKNOWN" in given.get(n, ()) for n in ("eq", "in"))

    def holds(self, result: MetricResult) -> bool:
        value = result.label if result.HasField("label") else result.number
        if value == "UNKNOWN" and not self._allows_unknown:
            return False
        return all(test(value, wanted) for test, wanted in self._tests)


class MetricCondition:
    """A `when` on another metric's result."""

    def __init__(self, when: When, index: int, plan: MetricPlan | None, field: str) -> None:
        """Without a plan the other metric is always FAILED, so there is nothing to test."""
        self._name = when.metric
        self._index = index
        self._passed = when.passed if when.HasField("passed") else None
        self._test = plan and ResultTest(when, plan, field)

    def unmet(
        self, conversation: Conversation, metadata: Any, results: Sequence[Any]
    ) -> Skip | Failure | None:
        result = results[self._index]
        if result.status == result_pb2.STATUS_FAILED:
            reason = f"its `when` depends on '{self._name}', which FAILED"
            return Failure(
                result_pb2.ERROR_CODE_DEPENDENCY_FAILED, reason, retryable=result.retryable
            )
        if result.status == result_pb2.STATUS_SKIPPED:
            kind = NotApplicable if result.skip_kind == NotApplicable.kind else Skip
            return kind(f"its `when` depends on '{self._name}', which was SKIPPED")
        if self._test and self._test.holds(result) and self._passed in (None, result.passed):
            return None
        return NotApplicable(f"its `when` on '{self._name}' did not hold")


class FieldCondition:
    """A `when` on a field of the metadata or of the test case."""

    def __init__(self, when: When, agent: Agent, field: str) -> None:
        if when.HasField("passed"):
            raise Invalid(f"{field}.passed", "applies only to a metric")
        self._in_metadata = bool(when.metadata)
        field += ".metadata" if when.metadata else ".variable"
        if "{{" in (text := when.metadata or when.variable):
            raise Invalid(field, "give the field's path alone, without {{ }}")
        self._path = parse_path(text, field)
        if when.variable and (not self._path.steps or self._path.steps[0].key not in ROOTS):
            raise Invalid(field, f"must begin with one of: {', '.join(ROOTS)}")
        self._subject = (
            f"the {'metadata field' if when.metadata else 'variable'} '{self._path.text}'"
        )
        self._agent = agent
        tests = _FIELD_TESTS | _equality_tests(when.tolerance)
        self._tests = [(tests[name], wanted) for name, wanted in _given(when).items()]

    def unmet(
        self, conversation: Conversation, metadata: dict[str, Any], results: object
    ) -> Skip | Failure | None:
        try:
            if self._in_metadata:
                value = self._path.find(metadata, {"metadata": metadata})
            else:
                known = variables(conversation, self._agent, metadata)
                value = self._path.find(known, known)
        except Failure as failure:
            return failure
        if value is MISSING or value is None:
            return NotApplicable(f"its `when` needs {self._subject}, which is absent")
        if all(test(value, wanted) for test, wanted in self._tests):
            return None
        return NotApplicable(f"its `when` on {self._subject} did not hold")


def sample_point(identity: bytes) -> float:
    """A stable place from 0 to 1. Metrics share it, so a smaller sample lies inside a larger."""
    return int.from_bytes(hashlib.sha256(identity).digest()[:6]) / 2**48


def _given(source: Target | When) -> dict[str, Any]:
    """The tests that are set. Those that take values get a list of them."""
    given = {}
    for field, value in source.ListFields():
        if field.name in ("metric", "metadata", "variable", "passed", "tolerance"):
            continue
        if field.message_type:
            values = value if field.is_repeated else [value]
            given[field.name] = [from_value(item) for item in values]
        else:
            given[field.name] = value
    return given


def _possible(value: Any, plan: MetricPlan, field: str) -> float | str:
    """The value as the metric would give it. One that it never could is a mistake."""
    if plan.gives_either and isinstance(value, str):
        return value
    if not plan.gives_label:
        if (number := as_decimal(value)) is None:
            raise Invalid(field, f"the metric gives a number, so it can never be {value!r}")
        return float(number)
    text = as_text(value)
    if not plan.labels or text in plan.labels:
        return text
    for label in plan.labels:
        if label.casefold() == text.casefold():
            return label
    raise Invalid(field, f"the metric never gives '{text}'. {suggest(text, plan.labels)}")


def _equality_tests(tolerance: Tolerance) -> dict[str, Test]:
    """The tests that compare one value with another."""
    tolerant = is_set(tolerance)

    def same(found: Any, wanted: Any) -> bool:
        if tolerant and tolerates(tolerance, wanted, found):
            return True
        if isinstance(found, str) and isinstance(wanted, str):
            return found == wanted
        number, other = as_decimal(wanted), as_decimal(found)
        if number is None or other is None:
            return False
        return number == other or (tolerant and tolerates(tolerance, str(number), str(other)))

    def is_among(found: Any, wanted: list[Any]) -> bool:
        return any(same(found, item) for item in wanted)

    def contains(found: Any, wanted: Any) -> bool:
        if isinstance(found, list):
            return any(same(item, wanted) for item in found)
        if isinstance(found, dict):
            return any(same(key, as_text(wanted)) for key in found)
        form = loose_text if tolerance.loose else str
        return form(as_text(wanted)) in form(as_text(found))

    return {
        **dict.fromkeys(("eq", "in"), is_among),
        **dict.fromkeys(("neq", "not_in"), lambda found, wanted: not is_among(found, wanted)),
        "contains": lambda found, wanted: contains(found, wanted[0]),
        "contains_any": lambda found, wanted: any(contains(found, item) for item in wanted),
        "contains_all": lambda found, wanted: all(contains(found, item) for item in wanted),
    }


def _ordered(compare: Test) -> Test:
    return lambda found, bound: (
        (n := as_decimal(found)) is not None and compare(n, as_decimal(bound))
    )


def _of_number(compare: Test) -> Test:
    return lambda found, bound: not isinstance(found, str) and compare(found, bound)


_FIELD_TESTS: dict[str, Test] = {
    "starts_with": lambda found, text: as_text(found).startswith(text),
    "ends_with": lambda found, text: as_text(found).endswith(text),
    "min_length": lambda found, n: len(found if isinstance(found, list) else as_text(found)) >= n,
    **{name: _ordered(compare) for name, compare in _ORDER.items()},
}
_RESULT_TESTS: dict[str, Test] = {
    **_FIELD_TESTS,
    **_equality_tests(Tolerance()),
    # These run on every result, and need not read numbers out of text.
    **{name: _of_number(compare) for name, compare in _ORDER.items()},
    **dict.fromkeys(("eq", "in"), lambda found, wanted: found in wanted),
    **dict.fromkeys(("neq", "not_in"), lambda found, wanted: found not in wanted),
}
