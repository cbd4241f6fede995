"""Finds when a phrase was said, a tool was called or an event took place."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from talkgauge.v1.check_pb2 import Occurrence
from talkgauge.v1.conversation_pb2 import (
    NEED_ROLES,
    NEED_TOOL_CALLS,
    NEED_WORDS,
    ROLE_AGENT,
    ROLE_UNSPECIFIED,
    Conversation,
    Role,
)
from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED, TimelineItem
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.call_matching import is_not_one_name
from talkgauge_checks.kinds import Budget
from talkgauge_checks.search import SearchTemplate
from talkgauge_checks.transcript import SPEAKERS
from talkgauge_common.conversation.tools import ToolUse, tool_uses
from talkgauge_common.conversation.transcript import is_utterance, times
from talkgauge_common.outcomes import MAX_TIMELINE_ITEMS, Failure, Invalid, Skip
from talkgauge_common.worker.context import Context

Place = tuple[int, float]
"""A message's position, and a place within it. Its tool calls come after its words."""

_AFTER_WORDS = 2.0**40
_CALL_ENDED = "call_ended"


@dataclass(frozen=True, slots=True)
class Happening:
    """One time that something occurred."""

    place: Place | None
    """None for what is not in a message."""
    start_seconds: float | None
    end_seconds: float | None = None
    role: Role.ValueType = ROLE_UNSPECIFIED
    is_error: bool = False
    is_end: bool = False

    def finding(self, label: str) -> TimelineItem:
        index = self.place[0] if self.place and not self.is_end else None
        return TimelineItem(
            start_seconds=self.start_seconds,
            end_seconds=self.end_seconds,
            label=label,
            role=self.role,
            message_index=index,
        )


@dataclass(frozen=True)
class Finder:
    """A compiled Occurrence."""

    name: str
    find: Callable[[Context, Budget], list[Happening]]


def finder(spec: Occurrence, field: str, plan: MetricPlan) -> Finder:
    kind = spec.WhichOneof("kind")
    if not kind or not getattr(spec, kind).strip():
        raise Invalid(field, "needs one of: phrase, tool, event")
    if spec.role and kind != "phrase":
        raise Invalid(f"{field}.role", "applies only to a phrase")
    if kind == "phrase":
        plan.needs.extend([NEED_WORDS, NEED_ROLES] if spec.role else [NEED_WORDS])
        template = SearchTemplate(spec.phrase, f"{field}.phrase", plan, ignore_case=True)
        role = spec.role or SPEAKERS
        return Finder(f'"{spec.phrase}"', lambda c, budget: _phrases(template, role, c, budget))
    name = getattr(spec, kind)
    if "{{" in name or is_not_one_name(name):
        raise Invalid(f"{field}.{kind}", "takes one whole name, without wildcards or templates")
    if kind == "tool":
        plan.needs.append(NEED_TOOL_CALLS)
        return Finder(name, lambda context, _: list(_calls(name, context)))
    return Finder(name, lambda context, _: _events(name, context.conversation))


def captured_tool_uses(context: Context) -> list[ToolUse]:
    if (uses := tool_uses(context.conversation)) is None:
        raise Skip("the conversation's tool calls were not captured")
    return uses


def end_of_call(conversation: Conversation) -> float | None:
    """When the call ended or, where that is not given, the last time that is known."""
    if conversation.HasField("end_seconds"):
        return conversation.end_seconds
    known = [time for message in conversation.messages for time in times(message) if time]
    known += [max(event.start_seconds, event.end_seconds) for event in conversation.events]
    return max(known, default=None)


def message_at(conversation: Conversation) -> Callable[[float], int]:
    """Gives the last message that had begun by a time."""
    if not conversation.messages:
        raise Skip("the conversation has no messages")
    begun = sorted(
        (message.start_seconds, index)
        for index, message in enumerate(conversation.messages)
        if message.HasField("start_seconds")
    )

    def find(seconds: float) -> int:
        if not begun:
            raise Skip("the messages have no times, so an event's turn is not known")
        return begun[max(bisect_right(begun, (seconds, math.inf)) - 1, 0)][1]

    return find


def _phrases(
    template: SearchTemplate, role: int, context: Context, budget: Budget
) -> list[Happening]:
    search = template.search(context)
    passages = context.derived(search.transcript).searchable(role)
    # A cough is no answer.
    passages = [passage for passage in passages if is_utterance(passage.message)]
    matches = search.matches(passages, budget)
    if len(matches) == MAX_TIMELINE_ITEMS:
        reason = f"a phrase occurs {MAX_TIMELINE_ITEMS:,} times or more"
        raise Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
    found = []
    for place in sorted(matches):
        passage, start, end = matches[place]
        pieces = passage.pieces(start, end)
        first, last = pieces[0][0].message, pieces[-1][0].message
        found.append(Happening(place, times(first)[0], times(last)[1], first.role))
    return found


def _calls(name: str, context: Context) -> Iterator[Happening]:
    for number, use in enumerate(context.derived(captured_tool_uses)):
        if use.call.name == name:
            index = use.message_index
            place = None if index is None else (index, _AFTER_WORDS + number)
            yield Happening(place, use.start_seconds, None, ROLE_AGENT, use.is_error)


def _events(name: str, conversation: Conversation) -> list[Happening]:
    found = [
        Happening(None, event.start_seconds if event.HasField("start_seconds") else None)
        for event in conversation.events
        if event.name == name
    ]
    if name != _CALL_ENDED:
        return found
    # Every conversation ends, after all else, whether or not an event says so.
    seconds = found[0].start_seconds if found else None
    seconds = end_of_call(conversation) if seconds is None else seconds
    return [Happening((len(conversation.messages), 0), seconds, is_end=True)]
