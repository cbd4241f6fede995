"""Chooses which conversations a page lists, when a run has more than it holds."""

import heapq
import itertools
from collections.abc import Callable
from typing import Generic, TypeVar

from talkgauge import Evaluation, Summary
from talkgauge.results.summary import Badness

T = TypeVar("T")

MOST_OF_A_KIND = 10_000
MOST_RESULTS_OF_A_KIND = 500_000


class Worst(Generic[T]):
    """Keeps something of the worst conversations with a problem, and of the first without."""

    def __init__(self, summary: Summary, make: Callable[[Evaluation, Badness], T]) -> None:
        """`make` gives what is kept of an evaluation, and is called only if it earns a place."""
        self._make = make
        self._summary = summary
        self._heaps: dict[bool, list[tuple[Badness, int, T]]] = {True: [], False: []}
        self._arrivals = itertools.count()

    def offer(self, evaluation: Evaluation) -> None:
        """The evaluation must be in the summary already."""
        badness = self._summary.badness(evaluation)
        heap = self._heaps[any(badness)]
        most = min(MOST_OF_A_KIND, MOST_RESULTS_OF_A_KIND // (len(self._summary.metrics) or 1))
        if len(heap) < most or badness > heap[0][0]:
            keep = heapq.heappush if len(heap) < most else heapq.heapreplace
            keep(heap, (badness, -next(self._arrivals), self._make(evaluation, badness)))

    def kept(self) -> list[T]:
        """Worst first."""
        return [item for *_, item in sorted(self._heaps[True] + self._heaps[False], reverse=True)]
