"""Leaves out the passages in which a pattern cannot match, without running it."""

import re
from collections.abc import Callable
from itertools import accumulate, pairwise

from talkgauge_checks.passages import Passage
from talkgauge_checks.pattern_rewriting import (
    with_plain_typography,
)
from talkgauge_checks.patterns import TOKEN

_PLAIN = re.compile(r"[\w ',:@%/-]|\\\W")
_SPECIAL_GROUP = re.compile(r"\(\*|\(\?(?![:=!<]|P<)")
_MOST_STARTS = 20


def passage_filter(pattern: str, *, ignore_case: bool) -> Callable[[list[Passage]], list[Passage]]:
    """A function that drops the passages that lack a word with which every match begins.

    Looking for that text is many times cheaper than a search.
    """
    pattern = with_plain_typography(pattern)
    body = pattern.removeprefix("(?i)")
    ignore_case |= body != pattern
    # Flags, comments and verbs change how the rest is read.
    tokens = [] if _SPECIAL_GROUP.search(body) else [token[0] for token in TOKEN.finditer(body)]
    # A space stands for any gap, so only single words are certain.
    starts = [max(start.split(" "), key=len) for start in _starts(tokens)]
    if "" in starts or len(starts) > _MOST_STARTS or (ignore_case and not body.isascii()):
        return lambda passages: passages
    if len(starts) == 1 and not ignore_case:
        start = starts[0]
        return lambda passages: [passage for passage in passages if start in passage.text]
    needles = [start.lower() for start in starts] if ignore_case else starts

    def may_match(passage: Passage) -> bool:
        text = passage.text
        if ignore_case:
            # Beyond ASCII, the engine's idea of case is not that of `lower`.
            if not text.isascii():
                return True
            text = text.lower()
        for needle in needles:  # noqa: SIM110 (`any` takes twice as long)
            if needle in text:
                return True
        return False

    return lambda passages: list(filter(may_match, passages))


def _starts(tokens: list[str]) -> list[str]:
    """The plain text that begins each alternative, which is "" where there is none."""
    depths = list(accumulate((token == "(") - (token == ")") for token in tokens))
    if bars := [at for at, token in enumerate(tokens) if token == "|" and not depths[at]]:
        spans = pairwise([-1, *bars, len(tokens)])
        return [start for bar, end in spans for start in _starts(tokens[bar + 1 : end])]
    at = 1 if tokens[:1] in (["^"], ["\\b"]) else 0
    if tokens[at : at + 1] == ["("] and 0 in depths[at:]:
        end = depths.index(0, at)
        inner = tokens[at + 3 if tokens[at + 1 : at + 3] == ["?", ":"] else at + 1 : end]
        # A lookaround or a named group starts with "?", and may hold a "|" of its own.
        return [""] if _is_optional(tokens, end) or inner[:1] == ["?"] else _starts(inner)
    start = ""
    while at < len(tokens) and _PLAIN.fullmatch(tokens[at]) and not _is_optional(tokens, at):
        start += tokens[at][-1]
        at += 1
    return [start]


def _is_optional(tokens: list[str], at: int) -> bool:
    return at + 1 < len(tokens) and tokens[at + 1][0] in "?*{"
