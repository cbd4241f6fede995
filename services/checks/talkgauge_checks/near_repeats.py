"""Finds the texts that nearly repeat an earlier one, exactly, without comparing every pair."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise

from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_checks.kinds import Budget
from talkgauge_common.outcomes import Failure

Repeat = tuple[int, int, float]
"""A text's position, that of an earlier text that it repeats, and their similarity."""

_ROUNDING = 1e-6
_MOST_WORDS = 50_000
_WORD_PAIRS_AT_ONCE = 200_000_000
_FEW = 64
_RECENT = 8
# Below this, texts that are alike need share too few pairs of words for pairs to tell them apart.
_PAIRS_FROM = 0.75
# rapidfuzz compares many texts of up to this length at once, about ten times as fast.
_SHORT_WORDS, _BULK_GAIN, _BULK_ROWS = 64, 10, 64


def near_repeats(texts: Sequence[list[str]], threshold: float, budget: Budget) -> list[Repeat]:
    """In order. An empty text repeats none."""
    # One character for each word, as strings are what compares fastest.
    vocabulary = dict.fromkeys(chain.from_iterable(texts))
    letters = {word: chr(number % sys.maxunicode) for number, word in enumerate(vocabulary)}
    first: dict[str, int] = {}
    repeats = []
    for at, words in budget.each(enumerate(texts)):
        text = "".join(map(letters.__getitem__, words))
        if text and first.setdefault(text, at) != at:
            repeats.append((at, first[text], 1.0))
    places = list(first.values())
    for at, earlier, similarity in _among_distinct(
        list(first), threshold * (1 - _ROUNDING), budget
    ):
        repeats.append((places[at], places[earlier], similarity))
    return sorted(repeats)


def _among_distinct(texts: list[str], threshold: float, budget: Budget) -> Iterator[Repeat]:
    from rapidfuzz import process
    from rapidfuzz.distance import Indel

    scorer = Indel.normalized_similarity

    longest = max(map(len, texts), default=1)

    def chunks(others: Sequence[int], words: int) -> Iterator[Sequence[int]]:
        """Few enough at a time, as rapidfuzz cannot be stopped once it has begun."""
        if words > _MOST_WORDS and others:
            reason = f"a message of over {_MOST_WORDS:,} words is too long to compare with others"
            raise Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
        size = max(_WORD_PAIRS_AT_ONCE // (words * longest), 1)
        return budget.each(others[start : start + size] for start in range(0, len(others), size))

    def closest(at: int, groups: Iterable[list[int]]) -> Repeat | None:
        others = sorted(set().union(*groups))
        text, best = texts[at], None
        for chunk in chunks(others, len(text)):
            choices = [texts[other] for other in chunk]
            found = process.extractOne(text, choices, scorer=scorer, score_cutoff=threshold)
            if found and (not best or found[1] > best[2]):
                best = at, chunk[found[2]], found[1]
        return best

    by_word = _Index(texts, threshold, budget, paired=False)
    index = _Index(texts, threshold, budget, paired=True) if threshold >= _PAIRS_FROM else by_word
    crowded = []
    for at, text in budget.each(enumerate(texts)):
        if not (groups := index.candidates(at)):
            continue
        found = None
        # Any match will do, and an agent that loops has one among its latest messages.
        if _size(groups) > _FEW and not (found := closest(at, (g[-_RECENT:] for g in groups))):
            groups = min(groups, by_word.candidates(at), key=_size)
            gain = _BULK_GAIN if len(text) <= _SHORT_WORDS else 1
            if _size(groups) > max(_FEW, at / gain) and len(text) <= _MOST_WORDS // _BULK_ROWS:
                crowded.append(at)
                continue
        if found := found or closest(at, groups):
            yield found

    # These have no rare word or pair, so nothing tells them from most of the others.
    for start in range(0, len(crowded), _BULK_ROWS):
        import numpy

        block = crowded[start : start + _BULK_ROWS]
        queries = [texts[at] for at in block]
        parts = chunks(range(block[-1]), sum(map(len, queries)))
        rows = numpy.hstack(
            [process.cdist(queries, texts[part[0] : part[-1] + 1], scorer=scorer) for part in parts]
        )
        for at, row in zip(block, rows, strict=True):
            if found := closest(at, [[int(row[:at].argmax())]]):
                yield found


def _size(groups: list[list[int]]) -> int:
    return sum(map(len, groups))


class _Index:
    """Texts by their rarest pieces, which are words or else pairs of adjacent words.

    Two texts that are alike share one of those, and enough pieces after it in order of rarity
    (prefix and positional filtering: Xiao, Wang, Lin and Yu, 2008).
    """

    def __init__(self, texts: list[str], threshold: float, budget: Budget, *, paired: bool) -> None:
        self._budget = budget
        self._texts = texts
        self._threshold = threshold
        self._paired = paired
        self._added = 0
        self._holders: dict[int, dict[tuple[int, int], list[int]]] = defaultdict(dict)
        """By piece, then by the text's length and how many of its pieces are no rarer."""

    def candidates(self, at: int) -> list[list[int]]:
        """Groups of earlier texts, which hold all that are alike enough. `at` may not fall."""
        for earlier in self._budget.each(range(self._added, at)):
            for piece, left in self._rarest[earlier].items():
                key = len(self._texts[earlier]), left
                self._holders[piece].setdefault(key, []).append(earlier)
        self._added = at
        length, needed = len(self._texts[at]), self._needed
        return [
            group
            for piece, left in self._rarest[at].items()
            for (other_length, other_left), group in self._holders[piece].items()
            if left >= needed[length + other_length] <= other_left
        ]

    @cached_property
    def _needed(self) -> list[int]:
        """By the number of words in two texts, the pieces that they share if they are alike."""
        totals = range(2 * max(map(len, self._texts)) + 1)
        words = [math.ceil(total * self._threshold / 2) for total in totals]
        if not self._paired:
            return words
        # Each word that only one text has breaks at most one pair of the words they share.
        return [shared + 1 - (total - 2 * shared) for total, shared in enumerate(words)]

    @cached_property
    def _rarest(self) -> list[dict[int, int]]:
        """For each text, its rarest pieces, each with how many of its pieces are no rarer."""
        pieces = [
            list(map("".join, pairwise(f"^{text}$"))) if self._paired else list(text)
            for text in self._budget.each(self._texts)
        ]
        by_rarity = reversed(Counter(chain.from_iterable(pieces)).most_common())
        rank = {piece: number for number, (piece, _) in enumerate(by_rarity)}
        threshold = self._threshold
        rarest = []
        for text, own in self._budget.each(zip(self._texts, pieces, strict=True)):
            shared = math.ceil(len(text) * threshold / (2 - threshold))
            if self._paired:
                shared = math.ceil(shared * (3 - 2 / threshold)) + 1
            ranks = sorted(map(rank.__getitem__, own), reverse=True)
            rarest.append(dict(zip(ranks[shared - 1 :], range(shared, len(own) + 1), strict=True)))
        return rarest
