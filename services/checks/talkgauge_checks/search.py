"""Searches passages for a user's pattern, which may hold variables."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import regex

from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks import pattern_rewriting
from talkgauge_checks.kinds import Budget
from talkgauge_checks.passages import Passage
from talkgauge_checks.pattern_advice import advice, refuse_backspace
from talkgauge_checks.pattern_filter import passage_filter
from talkgauge_checks.pattern_rewriting import BREAK
from talkgauge_checks.patterns import compile_pattern
from talkgauge_checks.transcript import Transcript, TranscriptWithMarkup
from talkgauge_common.conversation.text import Edited, is_unspaced, word_breaks
from talkgauge_common.outcomes import MAX_TIMELINE_ITEMS, Failure, Invalid
from talkgauge_common.templating.paths import ROOTS, Path, as_text, placeholder
from talkgauge_common.worker.context import Context

Match = tuple[Passage, int, int]
"""A passage, and the start and end of the match in its text."""

_SPAN = regex.Match.span
_MOST_CHARACTERS = 10_000
# Other double braces, as in {{.*}}, are a part of the pattern.
_VARIABLE = re.compile(rf"\\.|(\{{\{{)\s*(?:[a-z_]+\.[a-zA-Z_]|(?:{'|'.join(ROOTS)})\b)", re.DOTALL)


class Search:
    """A pattern whose variables have their values."""

    def __init__(self, text: str, field: str, ignore_case: bool) -> None:
        self._text, self._field, self._ignore_case = text, field, ignore_case
        self._pattern = compile_pattern(text, field, ignore_case=ignore_case)
        self._filter = passage_filter(text, ignore_case=ignore_case)
        self._needs_breaks = pattern_rewriting.has_word_boundary(text)
        keeps_markup = pattern_rewriting.looks_for_markup(text)
        self.transcript = TranscriptWithMarkup if keeps_markup else Transcript
        """What to derive from a context, for the passages to search."""

    def matches(self, passages: list[Passage], budget: Budget) -> dict[tuple[int, int], Match]:
        """By message and place in it, so that what a run and its messages share counts once."""
        found: dict[tuple[int, int], Match] = {}
        # Handing the GIL to another core and back costs more than a quick search does.
        concurrent = budget.is_long
        finditer = self._pattern.finditer
        for passage in self._filter(passages):
            text, seconds = passage.text, budget.check()
            if self._needs_breaks and not text.isascii() and is_unspaced(text):
                spans = self._spans_by_words(text, seconds)
            else:
                # By position, as keywords take as long as a quick search does.
                spans = map(_SPAN, finditer(text, None, None, False, concurrent, False, seconds))
            for start, end in spans:
                found.setdefault(passage.place(start), (passage, start, end))
                if len(found) == MAX_TIMELINE_ITEMS:
                    return found
        return found

    def _spans_by_words(self, text: str, seconds: float) -> Iterator[tuple[int, int]]:
        marked = Edited(text, ((at, at, BREAK) for at in word_breaks(text) if 0 < at < len(text)))
        for match in self._across_breaks.finditer(marked.text, timeout=seconds):
            yield marked.source_span(*match.span())

    @cached_property
    def _across_breaks(self) -> regex.Pattern[str]:
        return compile_pattern(self._text, self._field, ignore_case=self._ignore_case, breaks=True)


class SearchTemplate:
    """A pattern as a suite gives it. A variable's value is matched as literal text."""

    def __init__(self, text: str, field: str, plan: MetricPlan, *, ignore_case: bool) -> None:
        refuse_backspace(text, field)
        self._parts = _parts(text, field)
        # In a verbose pattern, a value's spaces must still count.
        self._group = "(?-x:{})" if pattern_rewriting.VERBOSE.search(text) else "(?:{})"
        self._search = lru_cache(64)(lambda filled: Search(filled, field, ignore_case))
        sample = "".join(part if isinstance(part, str) else "(?:x)" for part in self._parts)
        self._fixed = self._search(sample)
        for message in advice(sample):
            plan.problems.add(field=field, message=message, warning=True)

    def search(self, context: Context) -> Search:
        if len(self._parts) == 1:
            return self._fixed
        return self._search(
            "".join(
                part if isinstance(part, str) else self._literal(part, context.variables)
                for part in self._parts
            )
        )

    def _literal(self, variable: Path, variables: dict[str, Any]) -> str:
        """A list matches any of its items."""
        value = variable.variable(variables)
        items = value if isinstance(value, list) else [value]
        name = f"{{{{{variable.text}}}}}"
        if any(item is None or not as_text(item).strip() for item in items):
            raise Failure(ERROR_CODE_INVALID_INPUT, f"{name} is empty, and would match anything")
        texts = sorted((as_text(item).strip() for item in items), key=len, reverse=True)
        if sum(map(len, texts)) > _MOST_CHARACTERS:
            reason = f"{name} has over {_MOST_CHARACTERS:,} characters"
            raise Failure(ERROR_CODE_INVALID_INPUT, reason)
        escaped = (regex.escape(text, literal_spaces=True) for text in texts)
        return self._group.format("|".join(escaped) or "(?!)")


def _parts(text: str, field: str) -> list[str | Path]:
    """Pattern text and variables by turns, beginning and ending with text."""
    parts: list[str | Path] = []
    done = 0
    for found in _VARIABLE.finditer(text):
        if found[1] and found.start() >= done:
            try:
                variable, end = placeholder(text, found.start())
            except ValueError as error:
                raise Invalid(field, rf"{error} To search for the braces, write \{{\{{") from None
            parts += [text[done : found.start()], variable]
            done = end
    return [*parts, text[done:]]
