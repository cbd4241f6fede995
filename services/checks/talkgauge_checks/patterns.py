"""Compiles a user's pattern, refusing those that would exhaust memory, and gives advice."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import regex

from talkgauge_checks.passages import Passage
from talkgauge_checks.pattern_rewriting import (
    VERBOSE,
    across_breaks,
    with_gaps,
    with_plain_typography,
)
from talkgauge_common.outcomes import Invalid

_MAX_UNROLLED = 20_000
_ATOM = r"\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^]\\])*+\]?|\(\?#[^)]*\)"
_TOKEN = re.compile(_ATOM + r"|\{(?=[\d,])(?P<least>\d*)(?:,\d*)?\}|.", re.DOTALL)
_LAYOUT = re.compile(rf"({_ATOM})|#[^\n]*|\s", re.DOTALL)
_PLAIN = re.compile(r"[\w ',:@%/-]|\\\W")
_SPECIAL_GROUP = re.compile(r"\(\*|\(\?(?![:=!<]|P<)")
_COSTLY_EXTENSION = re.compile(r"\(\?(?:R|[+-]?\d|&|P[>&]|[a-zA-Z0]*(?:f|V1))")
_MOST_STARTS = 20
# A symbol that ends an alternative just before \b, or begins one just after it.
_SYMBOL = r"(\\[$+?!.*%#@]|[%!#@€£¥])"
_ENDS_IN_SYMBOL = re.compile(rf"{_SYMBOL}(?:(?:\|[^()]*)?\))?\\b")
_BEGINS_WITH_SYMBOL = re.compile(rf"\\b(?:\((?:\?:)?(?:[^()]*\|)?)?{_SYMBOL}(?![?*])")


def compile_pattern(
    text: str, field: str, *, ignore_case: bool, breaks: bool = False
) -> regex.Pattern[str]:
    """With `breaks`, for text in which the edges of words have been marked."""
    # The engine would read x{e} as "anything like x". In Python's syntax it is plain text.
    text = _TOKEN.sub(lambda token: r"\{" if token[0] == "{" else token[0], text)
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
        if rewritten != text:
            pattern = regex.compile(rewritten, flags, cache_pattern=False)
        return pattern
    except RecursionError:
        raise Invalid(field, "its groups are nested too deeply") from None
    except (regex.error, ValueError, KeyError, OverflowError) as error:
        raise Invalid(field, f"is not a valid pattern: {error}") from None


def screen(pattern: str, *, ignore_case: bool) -> Callable[[list[Passage]], list[Passage]]:
    """What drops the passages that lack a word with which every match begins.

    Looking for that text is many times cheaper than a search.
    """
    pattern = with_plain_typography(pattern)
    body = pattern.removeprefix("(?i)")
    ignore_case |= body != pattern
    # Flags, comments and verbs change how the rest is read.
    tokens = [] if _SPECIAL_GROUP.search(body) else [token[0] for token in _TOKEN.finditer(body)]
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
        return any(map(text.__contains__, needles))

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


def advice(text: str) -> Iterator[str]:
    """Ways in which a valid pattern is unlikely to do what its author meant."""
    if found := _ENDS_IN_SYMBOL.search(text):
        yield rf"\b after '{found[1][-1]}' matches only if a letter or digit follows. Use (?!\w)"
    if found := _BEGINS_WITH_SYMBOL.search(text):
        yield rf"\b before '{found[1][-1]}' matches only after a letter or digit. Use (?<!\w)"
    if re.fullmatch(r"/.+/[gimsu]{1,3}", text):
        yield "its slashes and flags are searched for too. Leave them out, and use case_insensitive"


def refuse_slips(text: str, field: str) -> None:
    """Such a pattern would match nothing, so a rule against saying it would always pass."""
    if "\b" in text:
        advice = r"in double quotes, write \b as \\b, or use single quotes"
        raise Invalid(field, f"holds a backspace: {advice}")


def _unrolled_size(text: str) -> int:
    """The engine copies a group once more for each repeat that must match, with no time limit."""
    sizes, last = [0], 0
    for token in _TOKEN.finditer(text):
        if token[0] == "+" or token["least"]:
            sizes[-1] += last * int((token["least"] or "1").lstrip("0")[:12] or 0)
        elif token[0] == "(":
            sizes.append(0)
        elif not token[0].startswith("(?#"):
            last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return sum(sizes)
