"""What a vocabulary's reader makes of a trace."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from talkgauge.inputs.formats.traces.tree import Node
from talkgauge.v1 import conversation_pb2 as pb

Interval = tuple[float, float]

_next_number = count().__next__


@dataclass(slots=True, eq=False)
class Line:
    """Something said, or the agent's instructions."""

    role: pb.Role.ValueType
    text: str
    order: float
    """Places it among the others, even where its own time is not known."""
    start: float | None = None
    end: float | None = None
    interrupted: bool = False
    spoken_seconds: float | None = None
    number: int = field(default_factory=_next_number)
    """Keeps those of one `order` as they were read."""


@dataclass(slots=True, eq=False)
class ToolRun:
    """A tool call and its result."""

    call: pb.ToolCall
    order: float
    start: float | None = None
    end: float | None = None
    result: str | None = None
    is_error: bool = False
    number: int = field(default_factory=_next_number)


@dataclass(slots=True)
class Account:
    """What was said and done in one call, by its trace."""

    lines: list[Line] = field(default_factory=list)
    tools: list[ToolRun] = field(default_factory=list)
    stages: dict[str, list[Interval]] = field(default_factory=dict)
    """When each stage was at work on a reply. A stage that the trace does not show is absent."""
    events: list[tuple[str, float, dict[str, Any]]] = field(default_factory=list)
    end: float | None = None
    gaps: dict[pb.Need.ValueType, str] = field(default_factory=dict)
    is_unspoken: Callable[[Node, str], bool] = lambda node, key: False
    """Whether an attribute is understood, so that its text was never said unless in `lines`."""

    def add_stage(self, name: str, intervals: Iterable[Interval]) -> None:
        if intervals := list(intervals):
            self.stages.setdefault(name, []).extend(intervals)
