"""Finds long strings of digits, however they are spoken, and across a speaker's messages."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from talkgauge.v1.conversation_pb2 import ROLE_SYSTEM, ROLE_TOOL, Message
from talkgauge_common.conversation.spoken_numbers import (
    DigitRun,
    Number,
    digit_runs,
    has_number,
    spelled_out_in,
)
from talkgauge_common.conversation.text import plain_typography
from talkgauge_common.conversation.transcript import words

MASK = r"\[(?:EMAIL|CARD|PHONE|REDACTED)_\d+\]"
INTERNATIONAL = r"\+\d(?:[\s.()-]{0,2}\d){6,14}(?![\s.()-]?\d)"

_OTHER_NUMBERS = re.compile(
    rf"{MASK}|{INTERNATIONAL}|[$€£¥]\d[\d,.]{{0,10}}(?!\d)|(?<![\d:])\d\d?(?::\d\d){{1,2}}(?![\d:])"
    r"|(?<![\d./-])(?:\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4})(?![/-]?\d)"
    r"|(?<![\d.])\d{1,11}\.\d++(?!\.\d)"
)
_SSML = re.compile(r"<break[^<>]{0,40}>|</?say-as[^<>]{0,80}>")
_IN_A_CODE = re.compile(r"(?<=[A-Za-z_])")
_PUNCTUATION = re.compile(r"[\s,.-]*")
_MOST_WORDS_BETWEEN_PIECES = 12
_GROUP_DIGITS = 4


@dataclass(frozen=True)
class SplitNumber:
    """A number that one speaker gives over several messages."""

    pieces: Sequence[tuple[int, DigitRun]]
    """Each with its message's index."""

    @property
    def digits(self) -> str:
        return "".join(run.digits for _, run in self.pieces)


def languages_of(text: str) -> list[str]:
    """English, and those in which it spells numbers out. A lone "to" is not Danish for two."""
    return list(dict.fromkeys(["en", *spelled_out_in(text)]))


def runs(text: str, languages: Sequence[str]) -> list[DigitRun]:
    """Its strings of digits, leaving out dates, times, prices and what is already masked."""
    if not has_number(text):
        return []
    # Each replacement keeps the length, and so the places.
    text = _SSML.sub(lambda found: " " * len(found[0]), plain_typography(text))
    text = _OTHER_NUMBERS.sub(lambda found: "#" * len(found[0]), text)
    found = [run for language in languages for run in digit_runs(text, language)]
    # A number may change language part of the way through.
    merged: list[list[Number]] = []
    for run in sorted(found, key=lambda run: (run.start, -run.end)):
        end = merged[-1][-1].end if merged else -1
        if run.start < end or (merged and _PUNCTUATION.fullmatch(text, end, run.start)):
            merged[-1] += [part for part in run.parts if part.end > end]
        else:
            merged.append(list(run.parts))
    return [DigitRun(tuple(parts)) for parts in merged]


def split_numbers(messages: Sequence[Message], languages: Sequence[str]) -> Iterator[SplitNumber]:
    """Runs are one number if their speaker says little between them, whatever the other says."""
    chains: dict[int, list[list[tuple[int, DigitRun]]]] = defaultdict(list)
    said_since: dict[int, int] = defaultdict(int)
    for index, message in enumerate(messages):
        role, text = message.role, message.content
        if role in (ROLE_SYSTEM, ROLE_TOOL):
            continue
        own, end = chains[role], 0
        for run in _likely_pieces(text, languages):
            gap = said_since[role] + len(words(text[end : run.start]))
            if not own or gap > _MOST_WORDS_BETWEEN_PIECES:
                own.append([])
            own[-1].append((index, run))
            said_since[role], end = 0, run.end
        said_since[role] += len(words(text[end:]))
    every = (chain for own in chains.values() for chain in own)
    return (SplitNumber(chain) for chain in every if chain[0][0] != chain[-1][0])


def _likely_pieces(text: str, languages: Sequence[str]) -> list[DigitRun]:
    """Not the digits in a code such as HAT136, nor the "four" of "the next four are 1488"."""
    found = [run for run in runs(text, languages) if not _IN_A_CODE.match(text, run.start)]
    if not found:
        return []
    longest = max(found, key=lambda run: len(run.digits))
    return [run for run in found if run is longest or len(run.digits) >= _GROUP_DIGITS]


def source_of(run: DigitRun, numbers: Iterable[str]) -> str | None:
    """The number of which this run repeats a part, as when an agent reads one group back."""
    if len(digits := run.digits) < _GROUP_DIGITS:
        return None
    return next((number for number in numbers if digits in number), None)
