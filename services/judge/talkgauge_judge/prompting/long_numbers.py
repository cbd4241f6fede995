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
    number_languages,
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
_PUNCTUATION = re.compile(r"[\s,.-]*")
_MOST_WORDS_BETWEEN_PIECES = 12
_SHORTEST_EXCERPT = 4


@dataclass(frozen=True)
class SplitNumber:
    """A number that one speaker gives over several messages."""

    pieces: Sequence[tuple[int, DigitRun]]
    """Each with its message's index."""

    @property
    def digits(self) -> str:
        return "".join(run.digits for _, run in self.pieces)


def languages_of(text: str) -> list[str]:
    """Those whose number words it holds. One is no sign of a language: "to" is Danish for two."""
    distinct = " ".join(set(re.split(r"[\s,.;:!?-]+", text.lower())))
    english = ["en"] if "en" in number_languages(distinct, 1) else []
    return list(dict.fromkeys([*english, *number_languages(distinct, 2)]))


def runs(text: str, languages: Sequence[str]) -> list[DigitRun]:
    """Its strings of digits, leaving out dates, times, prices and what is already masked."""
    # Each replacement keeps the length, and so the places.
    text = _SSML.sub(lambda found: " " * len(found[0]), plain_typography(text))
    text = _OTHER_NUMBERS.sub(lambda found: "#" * len(found[0]), text)
    found = [run for language in languages or [""] for run in digit_runs(text, language)]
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
        for run in runs(text, languages):
            gap = said_since[role] + len(words(text[end : run.start]))
            # Within a message, runs that other words part are different numbers.
            if not own or end or gap > _MOST_WORDS_BETWEEN_PIECES:
                own.append([])
            own[-1].append((index, run))
            said_since[role], end = 0, run.end
        said_since[role] += len(words(text[end:]))
    return (SplitNumber(chain) for own in chains.values() for chain in own if len(chain) > 1)


def source_of(run: DigitRun, numbers: Iterable[str]) -> str | None:
    """The number of which this run repeats a part, as when an agent reads one group back."""
    digits = run.digits
    return (
        next((n for n in numbers if digits in n), None)
        if len(digits) >= _SHORTEST_EXCERPT
        else None
    )
