"""Whether one thing comes before another, or follows it in time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from talkgauge.v1 import check_pb2 as pb
from talkgauge.v1.conversation_pb2 import NEED_ROLES, NEED_TIMING, Conversation
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Bounded, Budget
from talkgauge_checks.occurrences import Happening, end_of_call, finder, message_at
from talkgauge_common.conversation.transcript import ENDED_BEFORE_DEADLINE, turn_indexes
from talkgauge_common.outcomes import Score, Skip
from talkgauge_common.worker.context import Context

_ROUNDING_SECONDS = 1e-6

Happenings = Sequence[Happening]


def sequence(spec: pb.Sequence, plan: MetricPlan) -> Bounded:
    first, then = finder(spec.first, "first", plan), finder(spec.then, "then", plan)
    limits = []
    if spec.HasField("within_seconds"):
        plan.uses.append(NEED_TIMING)
        limits.append(f"{spec.within_seconds:g} s")
    if spec.HasField("within_turns"):
        plan.needs.append(NEED_ROLES)
        turns = spec.within_turns
        limits.append(f"{turns} turn{'s' * (turns != 1)}" if turns else "the same turn")
    within = f"within {' and '.join(limits)}"

    def score(context: Context, budget: Budget) -> Score:
        conversation = context.conversation
        if not (conversation.messages or conversation.events or conversation.spans):
            raise Skip("the conversation has no messages")
        firsts, thens = first.find(context, budget), then.find(context, budget)
        if limits:
            timeline = list(_late(firsts, thens, spec, conversation, f"not followed {within}"))
            occasions, subject = len(firsts), first.name
            fault, rule = (
                f"was not followed by {then.name} {within}",
                f"{then.name} followed {first.name} {within}",
            )
        else:
            timeline = [
                each.finding(ENDED_BEFORE_DEADLINE if each.is_end else f"before {first.name}")
                for each in _early(firsts, thens)
            ]
            occasions, subject = len(thens), then.name
            fault, rule = f"came before {first.name}", f"{first.name} came before {then.name}"
        details = {"first": len(firsts), "then": len(thens), "breaches": len(timeline)}
        if timeline:
            explanation = f"{subject} {fault}, {len(timeline):,} of {occasions:,} times."
        else:
            explanation = f"{rule}." if occasions else f"{subject} never happened."
        return Score(not timeline, explanation, timeline=timeline, details=details)

    return Bounded(score, runs_pattern=bool(spec.first.phrase or spec.then.phrase))


def _early(firsts: Happenings, thens: Happenings) -> Happenings:
    """Each `then` that no successful `first` came before."""
    firsts = [each for each in firsts if not each.is_error]
    if not firsts or not thens:
        return thens
    order = _order([*firsts, *thens])
    earliest = min(map(order, firsts))
    # Two things at the same instant are in order, but nothing comes before itself.
    return [each for each in thens if order(each) < earliest or each == firsts[0]]


def _late(
    firsts: Happenings, thens: Happenings, spec: pb.Sequence, call: Conversation, label: str
) -> Iterator[TimelineItem]:
    """Each `first` whose next `then` missed the deadline, or never came."""
    if not firsts:
        return
    order = _order([*firsts, *thens] if thens else [])
    thens = sorted(thens, key=order)
    keys = list(map(order, thens))
    turn, last_turn = _turns(call) if spec.HasField("within_turns") else (None, 0)
    end = end_of_call(call)
    for each in firsts:
        at = bisect_right(keys, order(each)) if thens else 0
        if at and keys[at - 1] == order(each) and thens[at - 1] != each:
            at -= 1
        answer = thens[at] if at < len(thens) else None
        item, passed = each.finding(label), False
        if spec.HasField("within_seconds"):
            # The clock starts once the phrase has been said.
            began = _seconds(each) if each.end_seconds is None else each.end_seconds
            item.end_seconds = began + spec.within_seconds
            reached = _seconds(answer) if answer else end or 0
            passed = reached > item.end_seconds + _ROUNDING_SECONDS
        if turn and (turn(answer) if answer else last_turn) > turn(each) + spec.within_turns:
            item, passed = item if passed else each.finding(label), True
        if passed or not answer:
            item.label = label if passed else ENDED_BEFORE_DEADLINE
            yield item


def _order(happenings: Happenings) -> Callable[[Happening], Any]:
    """The transcript's order where it holds them all, and otherwise the clock's."""
    if all(each.place for each in happenings):
        return lambda each: each.place
    return _seconds


def _seconds(happening: Happening) -> float:
    if happening.start_seconds is None:
        raise Skip("the rule needs a time that the conversation does not give")
    return happening.start_seconds


def _turns(call: Conversation) -> tuple[Callable[[Happening], int], int]:
    """What gives a happening's turn, and the last turn."""
    find, turns = message_at(call), turn_indexes(call.messages)

    def turn(each: Happening) -> int:
        return turns[min(each.place[0], len(turns) - 1) if each.place else find(_seconds(each))]

    return turn, turns[-1]
