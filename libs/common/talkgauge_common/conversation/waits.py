"""Where the wait for each reply went, by the trace."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate, pairwise

from talkgauge.inputs.formats.traces.account import Interval
from talkgauge.inputs.formats.traces.reading import account_of
from talkgauge.inputs.formats.traces.tree import Tree
from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_SYSTEM, ROLE_USER, Conversation
from talkgauge_common.outcomes import NotApplicable, Skip

STAGES = ("endpointing", "transcription", "model", "tools", "synthesis")

# Stages overlap. A moment goes to the first of these at work in it, as the others wait for that
# one: a turn cannot end without its words, and a reply drafted early cannot be spoken until then.
_PRECEDENCE = ("transcription", "endpointing", "tools", "synthesis", "model")


@dataclass(slots=True)
class Wait:
    """From the end of what the user said until the agent's reply begins."""

    start_seconds: float
    end_seconds: float
    seconds: dict[str, float]
    """`total`, and its parts: each stage that the trace shows, and `other`."""


def waits(conversation: Conversation) -> list[Wait]:
    """Raises Skip if the trace does not time the replies."""
    if not conversation.spans:
        raise Skip("the conversation has no trace")
    account = account_of(Tree(conversation))
    lines = sorted((x for x in account.lines if x.role != ROLE_SYSTEM), key=lambda x: x.order)
    exchanges = [(a, b) for a, b in pairwise(lines) if (a.role, b.role) == (ROLE_USER, ROLE_AGENT)]
    timed = [(a.end, b.start) for a, b in exchanges if a.end is not None and b.start is not None]
    if not timed:
        if lines and not exchanges and not account.gaps:
            raise NotApplicable("the agent never replies to the user")
        raise Skip("the trace does not show when the user stopped and the reply began")
    runs = [(r.start, r.end) for r in account.tools if r.start is not None and r.end is not None]
    stages = account.stages | {"tools": runs}
    shown = [name for name in _PRECEDENCE if name in stages]
    # What each stage adds is what it covers together with those before it, less what they cover.
    layers = [_Cover(layer) for layer in accumulate(stages[name] for name in shown)]
    found = []
    for start, end in timed:
        end = max(start, end)
        covered = [0, *(layer.before(end) - layer.before(start) for layer in layers), end - start]
        parts = zip((*shown, "other"), pairwise(covered), strict=True)
        seconds = {name: round(max(more - less, 0), 6) for name, (less, more) in parts}
        found.append(Wait(start, end, {"total": round(end - start, 6)} | seconds))
    return found


class _Cover:
    """How much time some intervals cover, however they overlap."""

    def __init__(self, intervals: list[Interval]) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        for start, end in sorted(intervals):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            elif end > start:
                self._starts.append(start)
                self._ends.append(end)
        lengths = (end - start for start, end in zip(self._starts, self._ends, strict=True))
        self._totals = list(accumulate(lengths))

    def before(self, moment: float) -> float:
        begun = bisect_left(self._starts, moment)
        return self._totals[begun - 1] - max(self._ends[begun - 1] - moment, 0) if begun else 0
