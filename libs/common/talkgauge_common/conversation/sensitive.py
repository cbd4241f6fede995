"""Finds and masks card and social security numbers, however they are written or spoken."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, Literal

import regex

from talkgauge_common.conversation.spoken_numbers import (
    BETWEEN_DIGITS,
    FILLERS,
    Number,
    digit_runs,
    has_number,
    spelled_out_in,
)
from talkgauge_common.conversation.text import INVISIBLE, TAG, Edited, plain_typography

Kind = Literal["card", "social_security", "possible"]
"""A `possible` number is masked, but is too likely to be something else to be reported."""

_LEAST_DIGITS = 9
_MANY_DIGITS = re.compile(rf"\d(?:{BETWEEN_DIGITS}\d){{8}}", re.IGNORECASE)
_WORDS = regex.compile(rf"{TAG}|(\w+)")
_WORDS_BACKWARDS = regex.compile(_WORDS.pattern, regex.REVERSE)
# Dates, times, prices and fractions, whose digits would add up to a long number.
_OTHER_NUMBERS = re.compile(
    r"(?<![\d/-])(?:(?:19|20)\d\d([/-])[01]\d\1[0-3]\d|\d\d?([/-])\d\d?\2(?:19|20)\d\d)(?![\d/-])"
    r"|(?<!\d)\d\d?(?::\d\d)+(?!\d)|[$€£¥]\d[\d,.]{0,14}|(?<![\d.])\d{1,6}\.\d{7,}(?![\d.]\d)"
)
_BETWEEN = re.compile(rf"<[^<>\d]{{1,80}}>|<break[^<>]{{0,40}}>|\\[nt]|[{INVISIBLE}]")
_SOCIAL_SECURITY = re.compile(r"(?i)\bsocial\b|\bssn|social_?security")
_OTHER_LABEL = re.compile(
    r"(?i)\b(?:order|account|routing|reference|confirmation|booking|tracking|ticket|case|policy"
    r"|member|phone|zip|code|call)\b"
)
_CARD_LAYOUTS = ([4, 4, 4, 4], [4, 6, 5], [4, 4, 4, 3], [8, 8])
_CARD_LENGTHS = (16, 15, 19, 14, 13, 18, 17)


@dataclass(frozen=True, slots=True)
class SensitiveNumber:
    """Where a number is in a text, and what is safe to show in its place."""

    start: int
    end: int
    kind: Kind
    masked: str


def sensitive_numbers(text: str, *, asked_for_ssn: bool = False) -> list[SensitiveNumber]:
    """In order. With `asked_for_ssn`, any nine digits are a social security number."""
    if len(text) < _LEAST_DIGITS:
        return []
    # Each replacement keeps the length, and so the places.
    if not text.isascii() or "<" in text or "\\" in text:
        text = _BETWEEN.sub(lambda found: " " * len(found[0]), plain_typography(text))
    if not (languages := spelled_out_in(text)) and not _MANY_DIGITS.search(text):
        return []
    text = _OTHER_NUMBERS.sub(lambda found: "#" * len(found[0]), text)
    if not languages and not _MANY_DIGITS.search(text):
        return []
    found = [
        number
        for language in languages or ["en"]
        for run in digit_runs(text, language)
        for number in _in_run(run.parts, text, asked_for_ssn)
    ]
    kept: list[SensitiveNumber] = []
    for number in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or number.start >= kept[-1].end:
            kept.append(number)
    return kept


def may_be_part(text: str, start: int, end: int) -> bool:
    """A quick test. False if `text[start:end]` shows nothing of a sensitive number.

    A number that reaches either end of the text may go on in another message.
    """
    quote = text[start:end]
    if not _shows_digits(quote):
        return False
    if len(quote) >= _LEAST_DIGITS:
        return True
    digits = len(quote)
    for words in (_WORDS.finditer(text, end), _WORDS_BACKWARDS.finditer(text, 0, start)):
        for found in words:
            if not (word := found[1]) or word.lower() in FILLERS:
                continue
            if not _shows_digits(word[: _LEAST_DIGITS * 4]):
                break
            if (digits := digits + len(word)) >= _LEAST_DIGITS:
                return True
        else:
            return True
    return False


def mask(text: str) -> str:
    """The text with "[card ending 1111]" or the like in place of each sensitive number."""
    if not (found := sensitive_numbers(text)):
        return text
    return Edited(text, ((number.start, number.end, number.masked) for number in found)).text


def mask_json(value: Any) -> Any:
    """As `mask`, for every key, string and long whole number in a JSON value."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {mask_json(key): mask_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(mask_json, value))
    if (
        isinstance(value, int)
        and 10**12 <= value < 10**19
        and (masked := mask(str(value))) != str(value)
    ):
        return masked
    return value


def mentions_ssn(text: str) -> bool:
    text = text.lower()
    return ("social" in text or "ssn" in text) and bool(_SOCIAL_SECURITY.search(text))


@lru_cache(1024)
def _shows_digits(text: str) -> bool:
    return has_number(text) and not _OTHER_NUMBERS.fullmatch(text)


def _in_run(parts: Sequence[Number], text: str, asked_for_ssn: bool) -> Iterator[SensitiveNumber]:
    """A run may hold more than one number, as when a card is followed by its expiry date."""
    digits = "".join(part.written for part in parts)
    if len(digits) < _LEAST_DIGITS:
        return
    offsets = list(accumulate((len(part.written) for part in parts), initial=0))
    part_at = {offset: at for at, offset in enumerate(offsets)}
    at = 0
    while at < len(parts):
        step = 1
        for length in (*_CARD_LENGTHS, 9):
            if (stop := part_at.get(offsets[at] + length)) is None:
                continue
            own, number = parts[at:stop], digits[offsets[at] : offsets[stop]]
            whole = len(own) == len(parts)
            if length == 9:
                kind = _nine_digits(own, text, whole=whole, asked_for_ssn=asked_for_ssn)
            else:
                kind = _long_number(own, number, whole=whole)
            if kind:
                name = "card" if kind == "card" else "number"
                masked = f"[{name} ending {number[-4:]}]"
                masked = "[social security number]" if kind == "social_security" else masked
                yield SensitiveNumber(own[0].start, own[-1].end, kind, masked)
                step = len(own)
                break
        at += step


def _long_number(parts: Sequence[Number], digits: str, *, whole: bool) -> Kind | None:
    sizes = [len(part.written) for part in parts]
    one_by_one = all(part.in_words for part in parts) or (whole and max(sizes) <= 2)
    # A recogniser's slip breaks the checksum, so the usual layout is enough without it.
    usual = len(digits) in (15, 16) and (sizes in _CARD_LAYOUTS or len(parts) == 1 or one_by_one)
    if digits[0] not in "23456":
        return "possible" if usual and (len(parts) > 1 or len(digits) == 16) else None
    likely = whole or len(parts) == 1 or len(digits) in (15, 16)
    return "card" if usual or (likely and _passes_luhn(digits)) else None


def _nine_digits(
    parts: Sequence[Number], text: str, *, whole: bool, asked_for_ssn: bool
) -> Kind | None:
    if _groups(parts, text) == [3, 2, 4]:
        return "social_security"
    if not whole and len(parts) > 1:
        return None
    before = text[max(parts[0].start - 60, 0) : parts[0].start]
    if mentions_ssn(before):
        return "social_security"
    one_by_one = all(part.in_words for part in parts) or len(parts) == 9
    if (asked_for_ssn or one_by_one) and not _OTHER_LABEL.search(before[-40:]):
        return "social_security"
    return "possible" if one_by_one or len(parts) == 1 else None


def _groups(parts: Sequence[Number], text: str) -> list[int]:
    """How many digits each group has. Words with only a space between them are one group."""
    sizes = [len(parts[0].written)]
    for before, part in pairwise(parts):
        if part.in_words and text[before.end : part.start] in ("", " ", "-"):
            sizes[-1] += len(part.written)
        else:
            sizes.append(len(part.written))
    return sizes


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
