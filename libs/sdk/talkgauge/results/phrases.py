"""Values and targets in words, the same in a terminal, a report and a failed test."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

NEVER_AVAILABLE = "the recording that its export points to is not available"
"""In the reason of each result that was SKIPPED for it, so that a summary can advise once."""
UNANSWERED = "unanswered"
"""The label of a wait that no reply ended, so that its number is only a lower bound."""

_TESTS = {
    "eq": "=",
    "neq": "not",
    "gt": ">",
    "gte": ">=",
    "lt": "<",
    "lte": "<=",
    "in": "one of",
    "not_in": "none of",
}
_UNITS = {"seconds": " s", "milliseconds": " ms", "percent": "%"}
_UNSPOKEN_UNITS = ("", "count", "ratio", "unitless")
# Control codes drive terminals and are not allowed in XML. The others reorder what is shown.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def number_text(number: float, apart_from: Iterable[float] = ()) -> str:
    """Three or so digits, or as many as it takes to stay on the same side of each given bound."""
    if abs(number) < 1e15 and number == round(number):
        return f"{number:z,.0f}"
    bounds = list(apart_from)
    for digits in range(max(3, len(f"{abs(number):.0f}") if abs(number) < 1e15 else 0), 18):
        shown = float(text := f"{number:.{digits}g}")
        if math.isfinite(shown) and all(
            (shown < b, shown > b) == (number < b, number > b) for b in bounds
        ):
            return f"{shown:,.0f}" if 1000 <= abs(shown) < 1e15 and shown.is_integer() else text
    return repr(number)


def value_text(value: float | str, unit: str = "", target: Mapping[str, Any] | None = None) -> str:
    if isinstance(value, str):
        return value
    bounds = (bound for bound in (target or {}).values() if isinstance(bound, int | float))
    return number_text(value, bounds) + unit_text(unit)


def unit_text(unit: str) -> str:
    """What follows a number."""
    return "" if unit in _UNSPOKEN_UNITS else _UNITS.get(unit, " " + unit.replace("_", " "))


def percent_text(share: float, apart_from: Iterable[float] = ()) -> str:
    """Never 100% for less than all."""
    return number_text(share * 100, [100, *(bound * 100 for bound in apart_from)]) + "%"


def target_text(target: Mapping[str, Any]) -> str:
    """Such as `>= 1 and <= 2.5`."""
    return " and ".join(f"{_TESTS.get(test, test)} {_exact(x)}" for test, x in target.items())


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str, most: int | None = None) -> str:
    """One line that a terminal or an XML parser takes as text, cut to `most` characters."""
    if most and len(text) > most:
        text = text[: most - 3] + "..."
    return text if text.isprintable() else _UNPRINTABLE.sub(_spelt_out, text)


def _spelt_out(match: re.Match[str]) -> str:
    return " " if match[0] in "\t\r\n" else ascii(match[0])[1:-1]


def _exact(wanted: Any) -> str:
    if isinstance(wanted, list):
        return ", ".join(map(_exact, wanted))
    return repr(wanted).removesuffix(".0") if isinstance(wanted, float) else str(wanted)
