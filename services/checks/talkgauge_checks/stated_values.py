"""The kinds of value that `said` listens for: how each is read from text, and compared."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any

from talkgauge.v1.check_pb2 import Said
from talkgauge.v1.measure_pb2 import Tolerance
from talkgauge_common.conversation import mentions
from talkgauge_common.conversation.mentions import DAY_SECONDS, Amount, Date, Time
from talkgauge_common.conversation.spoken_numbers import digit_runs, with_digits
from talkgauge_common.conversation.text import plain
from talkgauge_common.tolerance import numbers_agree

_NUMBERS = re.compile(
    r"(?P<minus>(?<![\w.-])-|\b(?:minus|negative) )?"
    r"(?P<run>\d+(?:\.\d+)?(?: +\d+(?:\.\d+)?)*)(?!\d*º)",
    re.IGNORECASE,
)
_LONGEST_NUMBER = 40


@dataclass(frozen=True, slots=True)
class Figure:
    """A number or a string of digits in a text."""

    start: int
    end: int
    readings: tuple[str, ...]
    """Each thing that it may stand for: "12 50" is 1250 or 12.50."""


Mention = Time | Date | Amount | Figure


@dataclass(frozen=True)
class Kind:
    """One kind of value."""

    name: str
    find: Callable[[str, str], Sequence[Mention]]
    """Takes text whose numbers are in digits, and its language."""
    agrees: Callable[[Any, Any, Tolerance], bool]
    """Takes what is expected, and what was said."""


def kind_of(value: Any, language: str) -> Said.Kind.ValueType:
    """What a value is, by its form."""
    if not isinstance(value, str):
        return Said.KIND_TEXT if isinstance(value, bool) else Said.KIND_NUMBER
    written = plain(value).strip()
    text = with_digits(written, language).text
    if _covers(text, _dates(text, language)):
        return Said.KIND_DATE
    if re.fullmatch(r"0\d+|\+?(?:[ ()-]*\d){7,}|\d+(?:[ -]\d+)+", written):
        return Said.KIND_DIGITS
    if re.fullmatch(r"-?\d+(\.\d+)?%?", text):
        return Said.KIND_NUMBER
    if _covers(text, list(mentions.amounts(text))):
        return Said.KIND_AMOUNT
    times = _times(text, language)
    if any(time.is_certain for time in times) and _covers(text, times):
        return Said.KIND_TIME
    return Said.KIND_TEXT


def _covers(text: str, found: Sequence[Mention]) -> bool:
    """Whether nothing but a joining word lies around them."""
    edges = [0, *chain.from_iterable((each.start, each.end) for each in found), len(text)]
    rest = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return bool(found) and all(_JOINING.fullmatch(part) for part in rest)


_JOINING = re.compile(
    r"(?i)\W*(?:(?:the|at|on|from|to|till|until|through|and|de|a|à|las|bis)\b\W*)*"
)


def _apart(found: Iterator[Any], others: Sequence[Mention]) -> list[Any]:
    taken = {at for other in others for at in range(other.start, other.end)}
    return [each for each in found if taken.isdisjoint(range(each.start, each.end))]


def _dates(text: str, language: str) -> list[Date]:
    return list(mentions.dates(text, language))


def _times(text: str, language: str) -> list[Time]:
    # "March 5, 20 25" holds no time, and nor does a price.
    characters = list(text)
    others: list[Mention] = [*_dates(text, language), *mentions.amounts(text)]
    for other in others:
        characters[other.start : other.end] = "#" * (other.end - other.start)
    return list(mentions.times("".join(characters)))


def _figures(text: str) -> Iterator[Figure]:
    for found in _NUMBERS.finditer(text):
        if len(found["run"]) > _LONGEST_NUMBER:
            continue
        parts = found["run"].split()
        readings = [parts[0]] if len(set(parts)) == 1 else []
        if len(parts) > 1 and "." not in "".join(parts[:-1]):
            readings.append("".join(parts))
            if len(parts[-1]) == 2:
                readings.append(f"{''.join(parts[:-1])}.{parts[-1]}")
        sign = "-" if found["minus"] else ""
        yield Figure(*found.span(), tuple(sign + reading for reading in readings))


def _numbers(text: str, language: str) -> list[Mention]:
    """Sums of money too, but not the parts of a time or a date."""
    money = list(mentions.amounts(text))
    times = [time for time in _times(text, language) if time.is_certain]
    figures = _apart(_figures(text), [*money, *times, *_dates(text, language)])
    return sorted([*money, *figures], key=lambda each: each.start)


def _digits(text: str, language: str) -> list[Figure]:
    """A string may be read out between other numbers, if a sentence ends there."""
    found = []
    for run in digit_runs(text, language):
        readings, sentence = [run.digits], ""
        for part in run.parts:
            sentence += part.written
            if part is run.parts[-1] or re.match(r"[.;] ", text[part.end : part.end + 2]):
                readings.append(sentence)
                sentence = ""
        found.append(Figure(run.start, run.end, tuple(readings)))
    return found


def _values(mention: Amount | Figure) -> list[Decimal]:
    if isinstance(mention, Amount):
        return [
            mention.value,
            *([mention.spoken_as_hundreds] if mention.spoken_as_hundreds else []),
        ]
    return list(map(Decimal, mention.readings))


def _numbers_agree(expected: Amount | Figure, said: Amount | Figure, tolerance: Tolerance) -> bool:
    if len({getattr(each, "currency", "") for each in (expected, said)} - {""}) > 1:
        return False
    wanted = _values(expected)[:1]
    return any(numbers_agree(tolerance, a, b) for a in wanted for b in _values(said))


def _times_agree(expected: Time, said: Time, tolerance: Tolerance) -> bool:
    period = DAY_SECONDS // 2 if expected.either_half or said.either_half else DAY_SECONDS
    apart = (expected.seconds - said.seconds) % period
    return min(apart, period - apart) <= tolerance.margin_seconds


def _dates_agree(expected: Date, said: Date, tolerance: Tolerance) -> bool:
    one_year = len({expected.year, said.year} - {None}) < 2
    return one_year and (expected.month, expected.day) == (said.month, said.day)


def _digits_agree(expected: Figure, said: Figure, tolerance: Tolerance) -> bool:
    return expected.readings[0] in said.readings


KINDS = {
    Said.KIND_NUMBER: Kind("number", _numbers, _numbers_agree),
    Said.KIND_AMOUNT: Kind("amount", _numbers, _numbers_agree),
    Said.KIND_TIME: Kind("time", _times, _times_agree),
    Said.KIND_DATE: Kind("date", _dates, _dates_agree),
    Said.KIND_DIGITS: Kind("string of digits", _digits, _digits_agree),
}
"""Text is the one other kind."""
