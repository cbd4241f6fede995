"""A conversation's tool calls, each with its result, and the times of its spans."""

from dataclasses import dataclass
from itertools import product

from talkgauge.inputs.formats.traces.reading import account_of
from talkgauge.inputs.formats.traces.tree import Tree
from talkgauge.v1.conversation_pb2 import (
    ROLE_TOOL,
    ROLE_USER,
    Conversation,
    Message,
    ToolCall,
)
from talkgauge_common.conversation.transcript import times


@dataclass(slots=True)
class ToolUse:
    """A tool call with its result."""

    call: ToolCall
    message_index: int | None
    """None for a call that only the trace shows."""
    start_seconds: float | None
    end_seconds: float | None = None
    result: str | None = None
    result_index: int | None = None
    is_error: bool = False


def tool_uses(conversation: Conversation) -> list[ToolUse] | None:
    """The calls in the messages, else those in the trace. None if calls were not captured."""
    if uses := _from_messages(conversation) or _from_spans(conversation):
        return uses
    if conversation.HasField("tools_captured"):
        return [] if conversation.tools_captured else None
    # Tools' results with no call at all show that there were calls, which the log left out.
    if any(message.role == ROLE_TOOL for message in conversation.messages):
        return None
    return [] if conversation.messages or conversation.spans else None


def _from_messages(conversation: Conversation) -> list[ToolUse]:
    uses: list[ToolUse] = []
    # Ids repeat, so a result goes to the first unanswered call that fits, among those that were
    # made together most recently. Each stack is keyed by id and name, where None is any.
    unanswered: dict[tuple[str | None, str | None], list[ToolUse]] = {}
    stacked = 0
    for index, message in enumerate(conversation.messages):
        if calls := message.tool_calls:
            start, end = times(message)
            # A call that rides on a spoken message is made when the speech ends.
            start = end if message.content and end is not None else start
            uses += [ToolUse(call, index, start, end) for call in calls]
        elif (role := message.role) == ROLE_TOOL or (role == ROLE_USER and stacked < len(uses)):
            for use in reversed(uses[stacked:]):
                for key in product((use.call.id, None), (use.call.name, None)):
                    unanswered.setdefault(key, []).append(use)
            stacked = len(uses)
            if role == ROLE_TOOL:
                _answer(unanswered, index, message)
    return uses


def _answer(
    unanswered: dict[tuple[str | None, str | None], list[ToolUse]], index: int, result: Message
) -> None:
    ids = (result.tool_call_id, "") if result.tool_call_id else (None,)
    # A name tells apart calls that share an id. Without an id, it must fit.
    names = (result.name or None, None) if result.tool_call_id else (result.name or None,)
    for key in product(ids, names):
        waiting = unanswered.get(key, [])
        while waiting and waiting[-1].result is not None:
            waiting.pop()
        if waiting:
            use = waiting.pop()
            use.result, use.result_index, use.is_error = result.content, index, result.is_error
            known = (time for time in reversed(times(result)) if time is not None)
            use.end_seconds = next(known, use.end_seconds)
            return


def _from_spans(conversation: Conversation) -> list[ToolUse]:
    return [
        ToolUse(run.call, None, run.start, run.end, run.result, is_error=run.is_error)
        for run in (account_of(Tree(conversation)).tools if conversation.spans else ())
    ]
