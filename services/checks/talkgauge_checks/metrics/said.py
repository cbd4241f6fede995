"""Whether a party said an expected value, however it was spoken."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import regex

from talkgauge import contract, jsontext
from talkgauge.v1.check_pb2 import Said
from talkgauge.v1.conversation_pb2 import NEED_ROLES, NEED_WORDS, Role
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, TimelineItem
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Bounded, Budget
from talkgauge_checks.passages import Passage
from talkgauge_checks.stated_values import KINDS, Mention, kind_of
from talkgauge_checks.transcript import Transcript
from talkgauge_common.conversation.sensitive import mask
from talkgauge_common.conversation.spoken_numbers import LANGUAGES, base_language, with_digits
from talkgauge_common.conversation.text import TAG, UNSPACED, Edited, plain
from talkgauge_common.outcomes import Failure, Invalid, Score
from talkgauge_common.templating.paths import as_text
from talkgauge_common.templating.templates import json_template
from talkgauge_common.worker.context import Context

_MOST_VALUES, _MOST_CHARACTERS = 100, 1000
_NOT_SPEECH = re.compile(rf"(?i){TAG}|\b(?:u[hm]+|erm)\b,?|\*+")
_SPACES = re.compile(r"\s{2,}|[^\S ]")


@dataclass(frozen=True)
class _Wanted:
    """One expected value."""

    text: str
    kind: Said.Kind.ValueType
    parts: Sequence[Mention]
    """All must be said. Empty for text."""


class _Heard:
    """Some of a passage, with its numbers in digits, and without tags and hesitations."""

    def __init__(self, passage: Passage, offset: int, text: str, language: str) -> None:
        self.passage = passage
        self._offset = offset
        # "Um" is a number in Portuguese, and a preposition in German.
        skipped = _NOT_SPEECH if base_language(language) == "en" else re.compile(TAG)
        bare = _replaced(text, skipped)
        spaced = _replaced(bare.text, _SPACES)
        self._steps = [bare, spaced, with_digits(spaced.text, language)]
        self.text = self._steps[-1].text

    def source_span(self, start: int, end: int) -> tuple[int, int]:
        for step in reversed(self._steps):
            start, end = step.source_span(start, end)
        return self._offset + start, self._offset + end


def said(spec: Said, plan: MetricPlan) -> Bounded:
    plan.needs.extend([NEED_WORDS, NEED_ROLES])
    if base_language(spec.language) not in LANGUAGES:
        raise Invalid("language", f"numbers are read in these: {', '.join(sorted(LANGUAGES))}")
    value = jsontext.loads(spec.value_json)
    fill = json_template(value, "value")
    if "{{" not in spec.value_json:
        try:
            _wanted(value, spec)
        except ValueError as error:
            raise Invalid("value", str(error)) from None
    who = contract.enum_names(Role.DESCRIPTOR)[spec.role]

    def score(context: Context, budget: Budget) -> Score:
        transcript = context.derived(Transcript)
        try:
            wanted = _wanted(fill(context.variables), spec)
        except ValueError as error:
            raise Failure(ERROR_CODE_INVALID_INPUT, f"the value {error}") from None
        passages = [*transcript.searchable(spec.role)]
        if any(each.kind == Said.KIND_DIGITS for each in wanted):
            passages += transcript.across_replies(spec.role)
        heard = [
            _Heard(passage, offset, text, spec.language)
            for passage in dict.fromkeys(passages)
            for offset, text in passage.windows(budget)
        ]
        right: list[tuple[Passage, int, int]] = []
        wrong: list[tuple[Passage, int, int]] = []
        missing = []
        for each in wanted:
            found = list(_listen(each, heard, spec, budget))
            parts = {part for *_, agreed in found for part in agreed}
            if len(parts) < max(len(each.parts), 1):
                missing.append(each.text)
                wrong += [place for place, _ in found]
            right += [place for place, agreed in found if agreed]
        items: dict[tuple[int, int], TimelineItem] = {}
        for passage, start, end in budget.each(wrong if missing else right):
            label = transcript.quote(passage, start, end, budget)
            items.setdefault(passage.place(start), passage.finding(start, end, label))
        timeline = [items[place] for place in sorted(items)]
        quoted = ", ".join(f'"{x}"' for x in list(dict.fromkeys(i.label for i in timeline))[:5])
        if not missing:
            return Score(1, f"The {who} said {quoted}.", timeline=timeline)
        instead = f" They said {quoted}." if timeline else ""
        return Score(0, f'The {who} did not say "{mask(missing[0])}".{instead}', timeline=timeline)

    return Bounded(score, masks_itself=True)


def _wanted(value: Any, spec: Said) -> list[_Wanted]:
    """Raises ValueError, whose text goes on from "the value"."""
    items = value if isinstance(value, list) else [value]
    if not 0 < len(items) <= _MOST_VALUES:
        raise ValueError(f"must be a list of 1 to {_MOST_VALUES} items, if it is a list")
    wanted = []
    for item in items:
        if item is None or isinstance(item, dict | list) or not re.search(r"\w", as_text(item)):
            raise ValueError("must be a number, or text that is not empty")
        text = f"{Decimal(str(item)):f}" if isinstance(item, float) else plain(as_text(item))
        if len(text) > _MOST_CHARACTERS:
            raise ValueError(f"has over {_MOST_CHARACTERS:,} characters")
        kind = spec.kind or kind_of(item, spec.language)
        parts: Sequence[Mention] = ()
        if kind != Said.KIND_TEXT:
            # JSON writes its numbers as English does.
            digits = with_digits(text, spec.language if isinstance(item, str) else "en").text
            if not (parts := KINDS[kind].find(digits.replace("+", ""), spec.language)):
                raise ValueError(f"cannot be read as a {KINDS[kind].name}")
        wanted.append(_Wanted(text, kind, parts))
    return wanted


def _listen(
    wanted: _Wanted, heard: Sequence[_Heard], spec: Said, budget: Budget
) -> Iterator[tuple[tuple[Passage, int, int], list[int]]]:
    """Where something of the right kind was said, and which of the wanted parts it is."""
    if wanted.kind == Said.KIND_TEXT:
        pattern = _words_pattern(with_digits(wanted.text, spec.language).text)
        for each in heard:
            for match in pattern.finditer(each.text, timeout=budget.check()):
                yield (each.passage, *each.source_span(*match.span())), [0]
        return
    kind = KINDS[wanted.kind]
    taken: set[tuple[int, int]] = set()
    for each in budget.each(heard):
        for mention in budget.each(kind.find(each.text, spec.language)):
            start, end = each.source_span(mention.start, mention.end)
            pieces = each.passage.pieces(start, end)
            # "Eight" at the end of a message is not a time of its own if "thirty" comes next.
            places = {(part.index, first) for part, first, _ in pieces}
            if places <= taken and wanted.kind != Said.KIND_DIGITS:
                continue
            taken |= places
            agreed = [
                at
                for at, part in enumerate(wanted.parts)
                if kind.agrees(part, mention, spec.tolerance)
            ]
            yield (each.passage, start, end), agreed


def _words_pattern(text: str) -> regex.Pattern[str]:
    """The words in order, with any punctuation between them. A code may be spelled out."""
    pieces = regex.findall(rf"[{UNSPACED}]|\d+(?:\.\d+)?|[\p{{L}}\p{{M}}]+", text)
    is_code = bool(re.search(r"\d", text)) or text.isupper()
    spelled = (
        r"[\s,-]*".join(map(regex.escape, p)) if is_code else regex.escape(p) for p in pieces
    )
    edge = rf"[^\W{UNSPACED}]"
    body = r"\W*".join(spelled)
    more_digits = r"(?<=\d)[. -]\d"
    return regex.compile(rf"(?<!{edge}){body}(?!{edge}|{more_digits})", regex.IGNORECASE)


def _replaced(text: str, pattern: re.Pattern[str]) -> Edited:
    return Edited(text, ((*found.span(), " ") for found in pattern.finditer(text)))
