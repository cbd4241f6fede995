"""Puts what a conversation's spans show into it."""

from collections.abc import Iterator
from contextlib import suppress

from talkgauge import jsontext
from talkgauge.inputs.formats import parts
from talkgauge.inputs.formats.traces import chat, livekit, pipecat, unread
from talkgauge.inputs.formats.traces.account import Account
from talkgauge.inputs.formats.traces.tree import Tree, origin_nanos
from talkgauge.v1 import conversation_pb2 as pb

_AGENT_NAMES = (
    *("lk.agent_name", "lk.agent_label", "gen_ai.agent.name", "agent.name"),
    *("traceloop.workflow.name", "ai.telemetry.functionId"),
)


def account_of(tree: Tree) -> Account:
    for vocabulary in (livekit, pipecat):
        if vocabulary.recognises(tree):
            account: Account = vocabulary.read(tree)
            return account
    return chat.read(tree)


def fill(conversation: pb.Conversation) -> None:
    """Add what the conversation lacks. A transcript wins, and filling twice changes nothing."""
    tree = Tree(conversation)
    _name_agent(conversation, tree.text(*_AGENT_NAMES))
    if any(message.tool_calls for message in conversation.messages):
        return
    account = account_of(tree)
    if conversation.tools_captured and conversation.messages:
        # The transcript says that there were none, so the trace's doubts do not count.
        account.gaps.pop(pb.NEED_TOOL_CALLS, None)
    wanted = {pb.NEED_TOOL_CALLS}
    # With tool calls alone for messages, the agent would seem to have said nothing.
    if not conversation.messages and any(line.role != pb.ROLE_SYSTEM for line in account.lines):
        wanted.add(pb.NEED_WORDS)
        _add_messages(conversation, account)
    wanted -= {gap.need for gap in conversation.gaps}
    for need, cause in [*account.gaps.items(), *unread.gaps(tree, account)]:
        if need in wanted:
            wanted.remove(need)
            conversation.gaps.add(need=need, cause=cause)


def _name_agent(conversation: pb.Conversation, name: str) -> None:
    # Metadata that is not an object is reported by the gateway.
    with suppress(ValueError):
        metadata = jsontext.loads(conversation.metadata_json or "{}")
        if name and isinstance(metadata, dict) and "agent_name" not in metadata:
            conversation.metadata_json = jsontext.dumps(metadata | {"agent_name": name})


def _add_messages(conversation: pb.Conversation, account: Account) -> None:
    ordered = sorted(_messages(account), key=lambda pair: pair[0])
    conversation.messages.extend(message for _, message in ordered)
    if not conversation.HasField("start_unix_seconds"):
        if conversation.recordings:
            # Nothing says where the trace lies in the recording, so the audio gives the times.
            for message in conversation.messages:
                message.ClearField("start_seconds")
                message.ClearField("end_seconds")
            account.end = None
        elif origin := origin_nanos(conversation):
            conversation.start_unix_seconds = origin // 1000 / 1e6
    if account.end is not None and not conversation.HasField("end_seconds"):
        conversation.end_seconds = _seconds(account.end) or 0
    known = {event.name for event in conversation.events}
    for name, moment, attributes in account.events:
        if name not in known:
            parts.add_event(conversation, name, _seconds(moment), **attributes)


def _messages(account: Account) -> Iterator[tuple[tuple[float, int], pb.Message]]:
    """Each with its place: a moment, and then a number for those that share it."""
    for line in account.lines:
        message = pb.Message(
            role=line.role,
            content=line.text,
            start_seconds=_seconds(line.start),
            # What was typed takes no time, and must not be measured as speech.
            end_seconds=None if line.end == line.start else _seconds(line.end),
            interrupted=line.interrupted,
            spoken_seconds=_seconds(line.spoken_seconds),
        )
        yield (line.order, line.number), message
    for run in account.tools:
        call = pb.Message(role=pb.ROLE_AGENT, tool_calls=[run.call])
        if run.start is not None:
            call.start_seconds = _seconds(run.start) or 0
        yield (run.order, run.number), call
        if run.result is not None or run.is_error:
            result = pb.Message(
                role=pb.ROLE_TOOL,
                content=run.result or "",
                tool_call_id=run.call.id,
                name=run.call.name,
                is_error=run.is_error,
                start_seconds=_seconds(run.end),
            )
            yield (run.order, run.number), result


def _seconds(moment: float | None) -> float | None:
    """What happened before time 0 is placed there."""
    return None if moment is None else round(max(moment, 0), 6)
