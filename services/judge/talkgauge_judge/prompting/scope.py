"""Picks the messages that a metric's scope names."""

from collections.abc import Sequence

from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_SYSTEM, ROLE_USER, Message
from talkgauge.v1.judge_pb2 import Scope
from talkgauge_common.conversation.transcript import turn_indexes


def select(messages: Sequence[Message], scope: Scope) -> list[int]:
    """Their positions. None at all, if they hold nothing to judge."""
    chosen = [
        i for i in _range(messages, scope) if not scope.roles or messages[i].role in scope.roles
    ]
    for index in chosen:
        message = messages[index]
        # The agent's instructions alone are no conversation.
        counts = message.role != ROLE_SYSTEM or ROLE_SYSTEM in scope.roles
        if counts and (message.content.strip() or message.tool_calls):
            return chosen
    return []


def lacks_a_speaker(messages: Sequence[Message], scope: Scope) -> bool:
    """Whether nobody says anything in the whole conversation, or a party in the scope does not."""
    speakers = {message.role for message in messages if message.content.strip()}
    parties = {ROLE_AGENT, ROLE_USER}
    return not parties & speakers or bool(parties.intersection(scope.roles) - speakers)


def is_whole(scope: Scope) -> bool:
    return not scope.roles and not scope.WhichOneof("range")


def _range(messages: Sequence[Message], scope: Scope) -> Sequence[int]:
    every = range(len(messages))
    if scope.first_messages:
        return every[: scope.first_messages]
    if scope.last_messages:
        return every[-scope.last_messages :]
    if not messages or not (scope.first_turns or scope.last_turns):
        return every
    turns = turn_indexes(messages)
    if scope.first_turns:
        return [index for index in every if turns[index] < scope.first_turns]
    return [index for index in every if turns[index] > turns[-1] - scope.last_turns]
