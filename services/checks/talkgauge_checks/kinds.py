"""What a metric compiles to. The kind decides how the worker schedules it."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from talkgauge_checks.backends import Backends
from talkgauge_common.outcomes import Score
from talkgauge_common.worker.context import Context

GLANCE_SECONDS = 0.03
"""Ample for a sound pattern, and short enough to keep the GIL for."""

Quick = Callable[[Context], Score]
"""Its time grows with its input, and no faster."""


@dataclass(frozen=True, eq=False)
class Bounded:
    """It could run for ever, so it is given seconds, and raises TimeoutError after them."""

    score: Callable[[Context, float], Score]


@dataclass(frozen=True, eq=False)
class Remote:
    """It waits for another server."""

    score: Callable[[Context, Backends], Coroutine[Any, Any, Score]]


Check = Quick | Bounded | Remote
