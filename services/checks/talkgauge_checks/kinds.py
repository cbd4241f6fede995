"""What a metric compiles to. The kind decides how the worker schedules it."""

import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from talkgauge_checks.backends import Backends
from talkgauge_checks.plugins.calling import PluginCall
from talkgauge_checks.plugins.folder import Plugins
from talkgauge_common.outcomes import Score
from talkgauge_common.worker.context import Context

T = TypeVar("T")

FIRST_TRY_SECONDS = 0.03
"""Ample for a sound check on an ordinary conversation, and short enough to keep the GIL for."""


class Budget:
    """The time that one try at a check may take."""

    __slots__ = ("_stop", "_until", "is_long")

    def __init__(self, seconds: float, stop: threading.Event) -> None:
        self._until = time.monotonic() + seconds
        self._stop = stop
        self.is_long = seconds > FIRST_TRY_SECONDS

    def check(self) -> float:
        """The seconds left. Raises TimeoutError if there are none, or if the caller has gone."""
        if (left := self._until - time.monotonic()) <= 0 or self._stop.is_set():
            raise TimeoutError
        return left

    def each(self, items: Iterable[T]) -> Iterator[T]:
        """The items, with a check before each."""
        for item in items:
            self.check()
            yield item


Quick = Callable[[Context], Score]
"""A check whose time grows with its input, and no faster."""


@dataclass(frozen=True, eq=False)
class Bounded:
    """A check that can take long, and so looks at its budget as it goes."""

    score: Callable[[Context, Budget], Score]
    runs_pattern: bool = False
    """A user's pattern may never end, so it has a time limit of its own."""
    masks_itself: bool = False
    """It quotes parts of messages, and only the whole message shows what must be masked."""


@dataclass(frozen=True, eq=False)
class Remote:
    """A check that waits for another server."""

    score: Callable[[Context, Backends], Coroutine[Any, Any, Score]]


@dataclass(frozen=True, eq=False)
class FromPlugins:
    """A check that is the operator's own code, and is not ready until that has been imported."""

    load: Callable[[Plugins], Coroutine[Any, Any, PluginCall]]


Check = Quick | Bounded | Remote | FromPlugins
