"""Finds numbers in text, whether they are written in digits or in words.

text2num reads the languages that it knows. For the others, the words come from ICU's rules for
spelling numbers out.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, lru_cache
from itertools import filterfalse
from unicodedata import digit

import regex

from talkgauge_common.conversation.text import TAG, Edited, is_unspaced

_TEXT2NUM = ("en", "es", "fr", "de", "pt", "it", "nl", "da")
LANGUAGES = (*_TEXT2NUM, "hi", "ja", "zh", "ru", "th")
"""The languages whose number words are read."""

_DECIMAL_COMMA = ("es", "fr", "de", "pt", "it", "nl", "da", "ru")
_SCALES = [10**power for power in (2, 3, 4, 5, 6, 7, 8, 9)]
# Spoken forms that the libraries lack.
_SYNONYMS = {
    "en": {"oh": "zero", "o": "zero"},
    "es": {"veintiún": "veintiuno"},
    "ja": {"零": "〇"},
    "zh": {"零": "〇", "两": "二", "兩": "二", "幺": "一", "萬": "万"},
    "hi": {"पांच": "पाँच", "छः": "छह", "छे": "छह", "जीरो": "शून्य", "हजार": "हज़ार"},
    "ru": {"нуль": "ноль", "одна": "один", "две": "два", "тысячи": "тысяча", "тысяч": "тысяча"},
    "th": {"เอ็ด": "หนึ่ง", "ยี่": "สอง"},
}
_REPEATS = {"double": 2, "triple": 3, "treble": 3, "quadruple": 4, "doble": 2}
_DIGIT = re.compile(r"\d")
_LETTERS_ONLY = bytes(ord(c.lower()) if c.isalpha() else 32 for c in map(chr, range(128))) * 2
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_TOKEN = regex.compile(r"[\p{L}\p{M}]+(?:'[\p{L}\p{M}]+)?|\d+|[^\s-]")
_NUMERAL = re.compile(r"\d+(?:[.,]\d+)*(?:(?:st|nd|rd|th|er)\b|[ºª])?")
_REPEAT = re.compile(rf"(?i)\b({'|'.join(_REPEATS)})[ -]$")

FILLERS = frozenset(
    [
        "uh",
        "uhh",
        "um",
        "umm",
        "er",
        "erm",
        "eh",
        "euh",
        "äh",
        "ähm",
        "and",
        "then",
        "dash",
        "hyphen",
        "space",
        "guion",
        "guión",
        "tiret",
        *_REPEATS,
    ]
)
"""Words that may come among digits that are read out."""
BETWEEN_DIGITS = rf"(?:[\s.,;/|_*·•…—()、，。・ーの-]|{TAG}|\b(?:{'|'.join(sorted(FILLERS))})\b)*+"
"""A pattern for all that may part two groups of digits."""
# "Um" is 1 in Portuguese.
_NO_NUMBER_WORDS = FILLERS - {"um"} | {"の", "ー"}
_BETWEEN_DIGITS = re.compile(BETWEEN_DIGITS, re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Number:
    """One number in a text."""

    start: int
    end: int
    written: str
    """In ASCII digits, with any leading zeros, and a point before any decimals."""
    in_words: bool
    is_ordinal: bool = False

    @property
    def value(self) -> Decimal:
        return Decimal(self.written)


@dataclass(frozen=True, slots=True)
class DigitRun:
    """Numbers that follow one another, as the parts of a phone or card number do."""

    parts: tuple[Number, ...]
    """Each is a whole number."""

    @property
    def start(self) -> int:
        return self.parts[0].start

    @property
    def end(self) -> int:
        return self.parts[-1].end

    @property
    def digits(self) -> str:
        return "".join(part.written for part in self.parts)


def base_language(code: str) -> str:
    """`pt` for `pt-BR`."""
    return re.split("[-_]", code.strip().lower())[0]


def numbers(text: str, language: str = "en") -> list[Number]:
    """The numbers in order. In a language that is not among LANGUAGES, only those in digits."""
    language = base_language(language)
    numerals = [n for found in _NUMERAL.finditer(text) for n in _numerals(found, language)]
    merged: list[Number] = []
    for number in sorted([*numerals, *_in_words(text, language)], key=lambda n: n.start):
        before = merged[-1] if merged else None
        scale = _lexicon(language).get(text[number.start : number.end].lower())
        # As in "2.5 million".
        if before and scale in _SCALES and not text[before.end : number.start].strip():
            written = f"{(before.value * scale).normalize():f}"
            merged[-1] = replace(before, end=number.end, written=written)
        else:
            merged.append(number)
    return merged


def with_digits(text: str, language: str = "en") -> Edited:
    """The text with each number in plain digits. An ordinal ends in º, as in 21º."""
    found = numbers(text, language)
    # In a script without spaces, two numbers may touch.
    ends = {number.end for number in found}
    return Edited(
        text,
        ((n.start, n.end, " " * (n.start in ends) + n.written + "º" * n.is_ordinal) for n in found),
    )


def digit_runs(text: str, language: str = "en") -> list[DigitRun]:
    """Strings of digits, however they are grouped: "41 11", "four, double one" or "4-1-1-1"."""
    groups = [
        Number(*found.span(), _ascii(found[0]), in_words=False)
        for found in re.finditer(r"\d+", text)
    ]
    for number in _in_words(text, base_language(language)):
        if not number.is_ordinal and "." not in number.written:
            groups.append(number)
    runs: list[list[Number]] = []
    for part in sorted(groups, key=lambda number: number.start):
        if repeat := _REPEAT.search(text, max(part.start - 12, 0), part.start):
            written = part.written[0] * (_REPEATS[repeat[1].lower()] - 1) + part.written
            part = replace(part, start=repeat.start(), written=written)
        if runs and _BETWEEN_DIGITS.fullmatch(text, runs[-1][-1].end, part.start):
            runs[-1].append(part)
        else:
            runs.append([part])
    return [DigitRun(tuple(parts)) for parts in runs]


def has_number(text: str) -> bool:
    """Whether the text holds a digit, or a number word of any language."""
    if _DIGIT.search(text):
        return True
    return not _number_words(_possible_languages(text)).isdisjoint(_lower_words(text))


def spelled_out_in(text: str) -> list[str]:
    """The languages in which the text has several number words in a row. It is a quick test."""
    if "[" in text:
        text = re.sub(TAG, " ", text)
    words = list(filterfalse(_NO_NUMBER_WORDS.__contains__, _lower_words(text)))

    def has_several(*codes: str) -> bool:
        return b"\1\1" in bytes(map(_number_words(codes).__contains__, words))

    possible = _possible_languages(text)
    if _number_words(possible).isdisjoint(words):
        return []
    return list(filter(has_several, possible)) if has_several(*possible) else []


def _possible_languages(text: str) -> tuple[str, ...]:
    return _TEXT2NUM if text.isascii() else LANGUAGES


def _lower_words(text: str) -> list[str]:
    """Without digits. In a script without spaces, each number word is set apart."""
    if text.isascii():
        return text.encode().translate(_LETTERS_ONLY).decode().split()
    if is_unspaced(text):
        text = _word_pattern(("ja", "zh", "th")).sub(r" \g<0> ", text)
    return _LETTERS.findall(text.lower())


def _numerals(found: re.Match[str], language: str) -> Iterator[Number]:
    """One number, as "1,200.50" is, or else each group of digits, as in "5.3.2025"."""
    text = _ascii(found[0])
    body = text.rstrip("stndrheºª")
    styles = [(".", ","), (",", ".")] if language in _DECIMAL_COMMA else [(",", ".")]
    for group, point in styles:
        shape = rf"(\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})([{point}]\d+)?"
        if re.fullmatch(shape, body):
            written = body.replace(group, "").replace(point, ".")
            yield Number(*found.span(), written, in_words=False, is_ordinal=body != text)
            return
    for part in re.finditer(r"\d+", text):
        yield Number(found.start() + part.start(), found.start() + part.end(), part[0], False)


def _ascii(text: str) -> str:
    if text.isascii():
        return text
    return "".join(str(digit(char)) if char.isdecimal() else char for char in text)


def _in_words(text: str, language: str) -> Iterator[Number]:
    if language in _TEXT2NUM:
        return _by_text2num(text, language)
    return _by_lexicon(text, language) if language in LANGUAGES else iter(())


class _Token:
    """A word, as text2num wants it."""

    __slots__ = ("word",)

    def __init__(self, word: str) -> None:
        self.word = word

    def text(self) -> str:
        return self.word

    def nt_separated(self, previous: object) -> bool:
        return False

    def not_a_number_part(self) -> bool:
        return not self.word[0].isalpha()


def _by_text2num(text: str, language: str) -> Iterator[Number]:
    from text_to_num import find_numbers

    lexicon, synonyms = _lexicon(language), _SYNONYMS.get(language, {})
    spans, words = [], [""]
    for token in _TOKEN.finditer(text):
        # "One thousand, two hundred" is one number.
        if token[0] != "," or lexicon.get(words[-1], 0) < 1000:
            spans.append(token.span())
            words.append(token[0].lower())
    words.append("")
    tokens = []
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        # "Oh" is a digit only beside another.
        beside = before in lexicon or after in lexicon or before in _REPEATS
        known = word in synonyms and (len(word) > 2 or beside or word in (before, after))
        tokens.append(_Token(synonyms[word] if known else word))
    for found in find_numbers(tokens, language, 0):
        if digits := re.match(r"\d+([.,]\d+)?", found.text):
            span = spans[found.start][0], spans[found.end - 1][1]
            yield Number(*span, digits[0].replace(",", "."), True, found.is_ordinal)


def _by_lexicon(text: str, language: str) -> Iterator[Number]:
    """Words add up as they get smaller, and a scale such as "hundred" multiplies the smaller."""
    lexicon = _lexicon(language)
    terms: list[int] = []
    start = end = 0
    for found in _word_pattern((language,)).finditer(text):
        value = lexicon.get(found[0].lower(), 0)
        is_scale = value in _SCALES or (value == 10 and is_unspaced(found[0]))
        room = 10 ** (len(str(terms[-1])) - len(str(terms[-1]).rstrip("0"))) if terms else 0
        fits = terms and (value != terms[-1] if is_scale else value < room > 1)
        if terms and (text[end : found.start()].strip() or not fits):
            yield Number(start, end, str(sum(terms)), in_words=True)
            terms = []
        start, end = start if terms else found.start(), found.end()
        if is_scale:
            smaller = sum(term for term in terms if term < value)
            terms = [*(term for term in terms if term >= value), (smaller or 1) * value]
        elif value or not terms:
            terms.append(value)
    if terms:
        yield Number(start, end, str(sum(terms)), in_words=True)


@lru_cache(64)
def _lexicon(language: str) -> dict[str, int]:
    """The value of each number word."""
    if language not in LANGUAGES:
        return {}
    from icu4py.messageformat import MessageFormat

    spell = MessageFormat("{n, spellout}", language)
    lexicon: dict[str, int] = {}
    for value in sorted({*range(100), *range(100, 1000, 100), *_SCALES}):
        text = spell.format({"n": value}).replace("\xad", "").lower()
        parts = list(text) if language in ("ja", "zh") else re.split("[ \u200b-]", text)
        if len(parts) == 1 or value in _SCALES:
            lexicon.setdefault(parts[-1], value)
    if language not in _TEXT2NUM:
        lexicon |= {word: lexicon[same] for word, same in _SYNONYMS[language].items()}
    return lexicon


@cache
def _number_words(languages: tuple[str, ...]) -> frozenset[str]:
    return frozenset(w for code in languages for w in (*_lexicon(code), *_SYNONYMS.get(code, ())))


@cache
def _word_pattern(languages: tuple[str, ...]) -> regex.Pattern[str]:
    """For languages that all have spaces, or that all have none."""
    words = sorted(_number_words(languages), key=len, reverse=True)
    edge = "" if is_unspaced("".join(words)) else r"\b"
    return regex.compile(rf"(?i){edge}(?:{'|'.join(map(regex.escape, words))}){edge}")
