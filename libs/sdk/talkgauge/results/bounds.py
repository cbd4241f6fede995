"""Tests a number against a gate's `gt`, `gte`, `lt` and `lte`."""

import math
import operator
from collections.abc import Mapping
from typing import Any

_TESTS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def bounds_in(part: Mapping[str, Any]) -> dict[str, float]:
    """The bounds among the keys of a target, or of a part of a gate."""
    return {test: bound for test, bound in part.items() if test in _TESTS}


def within(number: float, bounds: Mapping[str, float]) -> bool:
    # The mean of 0.1 and 0.2 is 0.15, whatever the last bit of the float says.
    return all(
        _TESTS[test](bound if math.isclose(number, bound, rel_tol=1e-14) else number, bound)
        for test, bound in bounds.items()
    )
