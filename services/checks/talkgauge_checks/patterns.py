"""Compiles a user's pattern, refusing those that would exhaust memory."""

import re

import regex

from talkgauge_checks.pattern_rewriting import (
    VERBOSE,
    across_breaks,
    skipping_to_capitals,
    with_gaps,
    with_plain_typography,
)
from talkgauge_common.outcomes import Invalid

_MAX_UNROLLED = 20_000
_ATOM = r"\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^]\\])*+\]?|\(\?#[^)]*\)"
TOKEN = re.compile(_ATOM + r"|\{(?=[\d,])(?P<least>\d*)(?:,\d*)?\}|.", re.DOTALL)
"""One character, class or repeat of a pattern."""
_LAYOUT = re.compile(rf"({_ATOM})|#[^\n]*|\s", re.DOTALL)
_COSTLY_EXTENSION = re.compile(r"\(\?(?:R|[+-]?\d|&|P[>&]|[a-zA-Z0]*(?:f|V1))")


def compile_pattern(
    text: str, field: str, *, ignore_case: bool, breaks: bool = False
) -> regex.Pattern[str]:
    """With `breaks`, for text in which the edges of words have been marked."""
    # The engine would read x{e} as "anything like x". In Python's syntax it is plain text.
    text = TOKEN.sub(lambda token: r"\{" if token[0] == "{" else token[0], text)
    # Under (?x), which may cover only a part, spaces and comments don't count.
    bare = _LAYOUT.sub(lambda found: found[1] or "", text) if VERBOSE.search(text) else ""
    if max(_unrolled_size(text), _unrolled_size(bare)) > _MAX_UNROLLED:
        raise Invalid(field, f"its repeats multiply to more than {_MAX_UNROLLED:,} items")
    # Recursion and full case folding can take a gigabyte before any time limit ends them.
    if found := _COSTLY_EXTENSION.search(re.sub(_ATOM, "_", bare or text, flags=re.DOTALL)):
        raise Invalid(field, f"'{found[0]}' is not Python's syntax")
    flags = regex.VERSION0 | (regex.IGNORECASE if ignore_case else 0)
    try:
        # As the user wrote it first, so that an error gives a place in their own text.
        pattern = regex.compile(text, flags, cache_pattern=False)
        rewritten = with_gaps(with_plain_typography(text))
        if breaks:
            rewritten = across_breaks(rewritten)
        elif not ignore_case:
            rewritten = skipping_to_capitals(rewritten)
        if rewritten != text:
            pattern = regex.compile(rewritten, flags, cache_pattern=False)
        return pattern
    except RecursionError:
        raise Invalid(field, "its groups are nested too deeply") from None
    except (regex.error, ValueError, KeyError, OverflowError) as error:
        raise Invalid(field, f"is not a valid pattern: {error}") from None


def _unrolled_size(text: str) -> int:
    """The engine copies a group once more for each repeat that must match, with no time limit."""
    sizes, last = [0], 0
    for token in TOKEN.finditer(text):
        if token[0] == "+" or token["least"]:
            sizes[-1] += last * int((token["least"] or "1").lstrip("0")[:12] or 0)
        elif token[0] == "(":
            sizes.append(0)
        elif not token[0].startswith("(?#"):
            last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return sum(sizes)
