"""Puts a result's findings in order, worst first, and marks those that caused a miss."""

import math
from typing import Any

from talkgauge import Result
from talkgauge.contract.proto_dict import to_plain
from talkgauge.results.aggregation import aggregate
from talkgauge.results.bounds import bounds_in, within
from talkgauge.results.phrases import number_text
from talkgauge.results.tally import gated_number
from talkgauge.v1 import measure_pb2 as pb

_STATISTICS = (
    *(pb.AGGREGATION_MAXIMUM, pb.AGGREGATION_MINIMUM, pb.AGGREGATION_AVERAGE),
    *(pb.AGGREGATION_MEDIAN, pb.AGGREGATION_P90, pb.AGGREGATION_P95, pb.AGGREGATION_P99),
)
# Metrics round their results to four decimals.
_ROUNDING = 1e-4


def findings(result: Result) -> list[dict[str, Any]]:
    """A `cause` made the result miss its target, or is outside the bounds of a gate on findings."""
    if not result.timeline:
        return []
    items = [to_plain(item) for item in result.timeline]
    numbers = [item["number"] for item in items if "number" in item]
    target = result.target
    if result.passed is False:
        for item in _causes(items, numbers, result):
            item["cause"] = True
    each = bounds_in(result.gate.get("findings", {}))
    for item in items if each else ():
        label = item.get("label", "")
        if "number" in item and not within(gated_number(item["number"], label), each):
            item["cause"] = True
    # Against a lower bound, the smallest is the worst.
    only_lower = bool(each or target) and (each or target).keys() <= {"gt", "gte"}
    sign = -1 if only_lower or _is_too_low(result.number, target) else 1
    items.sort(key=lambda item: ("cause" not in item, -sign * item.get("number", 0)))
    bounds = [*bounds_in(target).values(), *each.values()]
    largest = max(numbers) if numbers and min(numbers) >= 0 else 0
    # A query that counts rows gives each the value 1, which says nothing beside a label.
    counted = result.number == len(numbers) and set(numbers) == {1}
    for item in items:
        if counted and "label" in item:
            item.pop("number", None)
        elif "number" in item:
            item["size"] = round(item["number"] / largest, 2) if largest else 1
            item["number"] = number_text(item["number"], bounds)
    return items


def _causes(
    items: list[dict[str, Any]], numbers: list[float], result: Result
) -> list[dict[str, Any]]:
    """Where the result is a statistic of the findings, such as the slowest or the mean wait, those
    that would miss the target by themselves. Otherwise, as with a count or a rate, they all add up.
    """
    value, target = result.number, result.target
    if value is None or not _is_statistic(value, numbers):
        return items
    low = _is_too_low(value, target)
    beyond = [
        item
        for item in items
        if "number" in item
        and not _meets(item["number"], target)
        and _is_too_low(item["number"], target) == low
    ]
    return beyond or items


def _is_statistic(value: float, numbers: list[float]) -> bool:
    try:
        return bool(numbers) and any(
            math.isclose(aggregate(numbers, how), value, abs_tol=_ROUNDING) for how in _STATISTICS
        )
    except OverflowError:
        return False


def _is_too_low(number: float | None, target: dict[str, Any]) -> bool:
    lower = {test: bound for test, bound in target.items() if test in ("gt", "gte")}
    return number is not None and not within(number, lower)


def _meets(number: float, target: dict[str, Any]) -> bool:
    return bool(
        within(number, bounds_in(target))
        and number == target.get("eq", number)
        and number != target.get("neq")
        and number in target.get("in", [number])
        and number not in target.get("not_in", [])
    )
