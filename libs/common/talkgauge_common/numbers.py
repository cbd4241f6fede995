"""Reads a number from a JSON value, the same way wherever values are compared."""

import math
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any


def as_decimal(value: Any) -> Decimal | None:
    """A finite number, or text that spells one, with all its digits. true is 1 and false is 0."""
    # Python would read "2024_01" as a number.
    if isinstance(value, int | float | str) and "_" not in (text := str(value).strip().lower()):
        with suppress(InvalidOperation):
            number = Decimal({"true": "1", "false": "0"}.get(text, text))
            return number if number.is_finite() else None
    return None


def as_number(value: Any) -> float | None:
    """The same as a float, where true and false are not numbers."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if str(value).strip().lower() in ("true", "false") or (exact := as_decimal(value)) is None:
        return None
    return number if math.isfinite(number := float(exact)) else None
