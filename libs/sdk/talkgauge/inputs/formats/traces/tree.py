"""A conversation's spans as a tree, with their attributes parsed and their times on its clock."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from talkgauge import jsontext
from talkgauge.v1.conversation_pb2 import Conversation, Span

# Deeper than any agent's trace. It bounds the walk when parent ids form a loop.
_MAX_DEPTH = 100


def origin_nanos(conversation: Conversation) -> int:
    """The instant of the conversation's time 0."""
    if conversation.HasField("start_unix_seconds") and 0 <= conversation.start_unix_seconds < 1e10:
        return round(conversation.start_unix_seconds * 1e6) * 1000
    return min(filter(None, (s.start_time_unix_nano for s in conversation.spans)), default=0)


def has_duration(span: Span) -> bool:
    """False for a span that never ended, or that ends before it starts."""
    return span.end_time_unix_nano >= span.start_time_unix_nano > 0


def span_clock(conversation: Conversation) -> Callable[[Span], tuple[float | None, float | None]]:
    """Gives a span's start and end in seconds from time 0, or None for either that it lacks."""
    origin = origin_nanos(conversation)
    return lambda span: (
        (span.start_time_unix_nano - origin) / 1e9 if span.start_time_unix_nano else None,
        (span.end_time_unix_nano - origin) / 1e9 if has_duration(span) else None,
    )


def attributes_of(span: Span) -> dict[str, Any]:
    """Empty if they are not a JSON object, which the gateway reports."""
    try:
        attributes = jsontext.loads(span.attributes_json or "{}")
    except ValueError:
        return {}
    return attributes if isinstance(attributes, dict) else {}


@dataclass(slots=True, eq=False)
class Node:
    """One span of a Tree."""

    span: Span
    name: str
    attributes: dict[str, Any]
    start: float
    end: float | None
    parent: "Node | None" = None

    @property
    def last(self) -> float:
        """The last moment at which it is known to have been running."""
        return self.start if self.end is None else self.end

    def text(self, *keys: str) -> str:
        """The first of these attributes that holds text."""
        values = (self.attributes.get(key) for key in keys)
        return next((v.strip() for v in values if isinstance(v, str) and v.strip()), "")

    def seconds(self, key: str) -> float | None:
        value = self.attributes.get(key)
        usable = isinstance(value, int | float) and 0 <= value < math.inf
        return value if usable and not isinstance(value, bool) else None

    def ancestors(self) -> Iterator["Node"]:
        """From its parent up."""
        node = self.parent
        for _ in range(_MAX_DEPTH):
            if node is None:
                return
            yield node
            node = node.parent


class Tree:
    """The spans of one call, in order of their start."""

    def __init__(self, conversation: Conversation) -> None:
        clock = span_clock(conversation)
        self.nodes: list[Node] = []
        self._named: dict[str, list[Node]] = defaultdict(list)
        for span in sorted(conversation.spans, key=lambda span: span.start_time_unix_nano):
            start, end = clock(span)
            self.nodes.append(node := Node(span, span.name, attributes_of(span), start or 0, end))
            self._named[node.name].append(node)
        by_id = {(n.span.trace_id, n.span.span_id): n for n in self.nodes if n.span.span_id}
        for node in self.nodes:
            node.parent = by_id.get((node.span.trace_id, node.span.parent_span_id))

    def named(self, *names: str) -> list[Node]:
        found = (node for name in names for node in self._named.get(name, ()))
        return sorted(found, key=lambda node: node.start)

    def by_parent(self, *names: str) -> dict[str, list[Node]]:
        """The spans of these names by their parent's id, whether or not it was exported."""
        groups = defaultdict(list)
        for node in self.named(*names):
            groups[node.span.parent_span_id].append(node)
        return groups

    def text(self, *keys: str) -> str:
        """The first of these attributes that any span has."""
        return next((text for key in keys for n in self.nodes if (text := n.text(key))), "")
