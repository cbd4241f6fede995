"""Words in a form in which two writings of the same speech are equal."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from unicodedata import normalize

import regex

from talkgauge_common.conversation.spoken_numbers import base_language, with_digits
from talkgauge_common.conversation.text import UNSPACED, Edit, Edited, plain_typography

# In a script without spaces, each character counts as a word.
_TOKEN = regex.compile(
    rf"(?V1)\d+(?:\.\d+)?º?|[{UNSPACED}]\p{{M}}*|[%&@$€£]|(?:[[\p{{L}}\p{{M}}]--[{UNSPACED}]]'?)+"
)
_LATIN_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_FILLER = re.compile(r"[ae]+h+m*|h+m+|m+h*m+|euh")
_ENGLISH_FILLER = re.compile(r"u+[hm]+|e+r+m*|huh")
_PRICE_OR_TIME = re.compile(
    r"([$€£]) ?(\d[\d,]*\d|\d)(?:\.(\d\d))?(?![.,]?\d)"
    r"|\b(\d\d?)(?::|\.(?=\d\d ?[AaPp]\.?[Mm]\b))(\d\d)(?!\d)"
)
_UNITS = {"$": "dollar", "€": "euro", "£": "pound"}
_SAME = {
    **_UNITS,
    **{f"{unit}s": unit for unit in (*_UNITS.values(), "cent")},
    "ok": "okay",
}
_SAME_IN_ENGLISH = {
    "%": "percent", "&": "and", "@": "at", "pence": "cent", "o'clock": "",
    "alright": "all right", "gonna": "going to", "wanna": "want to", "gotta": "got to",
    "can't": "can not", "cannot": "can not", "won't": "will not", "let's": "let us",
    "mr": "mister", "mrs": "missus", "dr": "doctor", "cheque": "check", "chequebook": "checkbook",
    "grey": "gray", "licence": "license", "programme": "program", "tyre": "tire",
    "enquiry": "inquiry",
}  # fmt: skip
_ENGLISH_ENDINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"n't$", " not"),
        (r"'re$", " are"),
        (r"'ll$", " will"),
        (r"'ve$", " have"),
        (r"'m$", " am"),
        (r"'d$", " would"),
        (r"^(it|that|there|here|what|who|where|how|he|she|name)'s$", r"\1 is"),
        # British spellings.
        (r"(?<=\w{3})our(?=s?$|ed$|ite|able|ing)", "or"),
        (r"(?<=\w{3}[iy])s(?=e[sd]?$|ing$|ation)", "z"),
        (r"(?<=\w\w[tb])re(?=s?$)", "er"),
        (r"(?<=\w{3}e)ll(?=ed$|ing$|er)", "l"),
    )
]


@dataclass(frozen=True, slots=True)
class ComparableWord:
    """A word's normal form, and the first and last of the parts that it was read from."""

    key: str
    first: int
    last: int


def comparable_words(parts: Sequence[str], language: str) -> list[ComparableWord]:
    """The words of the parts in order, without case, punctuation, accents or fillers.

    Numbers are in digits, and those that follow one another are one word, as in a phone number.
    """
    language = base_language(language) or "en"
    text = plain_typography(" ".join(parts))
    starts = list(accumulate((len(part) + 1 for part in parts), initial=0))
    said = Edited(text, _as_said(text))
    digits = with_digits(said.text, language)
    found: list[ComparableWord] = []
    for token in _TOKEN.finditer(digits.text):
        start, end = said.source_span(*digits.source_span(*token.span()))
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, max(start, end - 1)) - 1
        for key in _keys(token[0], language):
            if key[0].isdigit() and found and found[-1].key[0].isdigit():
                found[-1] = replace(found[-1], key=found[-1].key + key, last=last)
            elif not (key == "and" and found and found[-1].key in _UNITS.values()):
                found.append(ComparableWord(key, first, last))
    return found


def _as_said(text: str) -> Iterator[Edit]:
    """Edits that write prices and times of day as they are spoken."""
    for found in _PRICE_OR_TIME.finditer(text):
        sign, whole, cents, hours, minutes = found.groups("0")
        if found[1]:
            yield *found.span(), f"{whole} {sign}" + (f" {int(cents)} cent" if int(cents) else "")
        else:
            yield *found.span(), f"{hours} {minutes}" if int(minutes) else hours


def _keys(token: str, language: str) -> list[str]:
    if token[0].isdigit():
        return [token.rstrip("º")]
    word = _LATIN_ACCENT.sub("", normalize("NFKD", token.casefold())).rstrip("'")
    if _FILLER.fullmatch(word) or (language == "en" and _ENGLISH_FILLER.fullmatch(word)):
        return []
    if language == "en":
        word = _SAME_IN_ENGLISH.get(word, word)
        for pattern, replacement in _ENGLISH_ENDINGS:
            word = pattern.sub(replacement, word)
    return _SAME.get(word, word).replace("'", "").split()
