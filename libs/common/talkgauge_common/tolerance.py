"""Whether two plain JSON values are near enough, the same way wherever values are compared."""

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from talkgauge.v1.measure_pb2 import Tolerance
from talkgauge_common.conversation import mentions
from talkgauge_common.conversation.mentions import DAY_SECONDS
from talkgauge_common.conversation.spoken_numbers import with_digits
from talkgauge_common.conversation.text import plain
from talkgauge_common.numbers import as_decimal

_LONGEST_VALUE = 80


@dataclass(frozen=True, slots=True)
class _Meaning:
    """What a value stands for."""

    kind: str
    value: Any
    currency: str = ""


def is_set(tolerance: Tolerance) -> bool:
    return bool(tolerance.ListFields())


def tolerates(tolerance: Tolerance, expected: Any, actual: Any) -> bool:
    """Whether the tolerance makes up for the difference between two numbers, texts or booleans."""
    if not all(isinstance(value, str | int | float) for value in (expected, actual)):
        return False
    wanted, found = _meaning(expected), _meaning(actual)
    if wanted.kind != found.kind:
        return False
    if wanted.kind == "number":
        # A margin alone does not make "135" a number where 135 is expected.
        alike = tolerance.loose or isinstance(expected, str) == isinstance(actual, str)
        margin = tolerance.HasField("margin") or tolerance.HasField("relative_margin")
        one_currency = len({wanted.currency, found.currency} - {""}) < 2
        allowed = alike and one_currency and (tolerance.loose or margin)
        return allowed and numbers_agree(tolerance, wanted.value, found.value)
    if wanted.kind in ("time", "instant", "local instant"):
        apart = abs(wanted.value - found.value)
        apart = min(apart, DAY_SECONDS - apart) if wanted.kind == "time" else apart
        allowed = tolerance.loose or tolerance.HasField("margin_seconds")
        return bool(allowed and apart <= tolerance.margin_seconds)
    return tolerance.loose and wanted == found


def numbers_agree(tolerance: Tolerance, expected: Decimal, actual: Decimal) -> bool:
    relative = abs(expected) * Decimal(str(tolerance.relative_margin))
    return abs(actual - expected) <= max(Decimal(str(tolerance.margin)), relative)


def loose_text(text: str) -> str:
    """Without case, typography, extra spaces or a full stop at the end."""
    return " ".join(plain(text).casefold().split()).removesuffix(".")


def _meaning(value: Hashable) -> _Meaning:
    if isinstance(value, str):
        if len(value) > _LONGEST_VALUE:
            return _Meaning("text", loose_text(value))
        return _read(value)
    if isinstance(value, bool) or (number := as_decimal(value)) is None:
        return _Meaning("text", str(value).lower())
    return _Meaning("number", number)


@lru_cache(4096)
def _read(value: str) -> _Meaning:
    text = loose_text(value)
    if re.match(r"\d{4}-\d\d-\d\d[t ]\d", text):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text.upper())
            kind = "instant" if moment.tzinfo else "local instant"
            return _Meaning(kind, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    digits = with_digits(text).text
    whole = (0, len(digits))
    # Leading zeros make it a code, such as a postcode, and not a number.
    if re.fullmatch(r"[-+]?(?!0\d)\d*\.?\d+", digits):
        return _Meaning("number", Decimal(digits))
    for amount in mentions.amounts(digits):
        if (amount.start, amount.end) == whole:
            return _Meaning("number", amount.value, amount.currency)
    for time in mentions.times(digits):
        if (time.start, time.end) == whole and time.is_certain:
            return _Meaning("time", time.seconds)
    for date in mentions.dates(digits):
        if (date.start, date.end) == whole and (date.year or not re.fullmatch(r"[\d/]+", digits)):
            return _Meaning("date", (date.year, date.month, date.day))
    # A phone or card number, however it is grouped.
    if re.fullmatch(r"\+?(?:[ ()-]*\d){7,}", text):
        bare = re.sub(r"\D", "", text)
        return _Meaning("text", bare) if bare[0] == "0" else _Meaning("number", Decimal(bare))
    return _Meaning("text", digits)
