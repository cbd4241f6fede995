"""A conversation as a model reads it.

Only our own headings and entries begin a line. Every further line of other people's text begins
with "|", so that it cannot fake a speaker, a heading or a question. Nothing else is escaped.
"""

from collections.abc import Iterable, Sequence

from talkgauge import contract
from talkgauge.inputs.formats.traces.tree import span_clock
from talkgauge.v1.conversation_pb2 import ROLE_TOOL, ROLE_UNKNOWN, Conversation, Message, Role, Span
from talkgauge_common.conversation.tools import tool_uses
from talkgauge_common.conversation.transcript import times

ROLE_NAMES = contract.enum_names(Role.DESCRIPTOR)


def quoted(text: str) -> str:
    return "\n| ".join(line for line in text.strip().splitlines() if line)


def transcript(conversation: Conversation, indexes: Sequence[int]) -> str:
    total = len(conversation.messages)
    notes = []
    if len(indexes) < total:
        notes.append(f"{len(indexes)} of its {total} messages")
    if conversation.HasField("tools_captured") and not conversation.tools_captured:
        notes.append("tool calls were not recorded")
    heading = f"TRANSCRIPT ({'; '.join(notes)}):" if notes else "TRANSCRIPT:"
    return "\n".join([heading, *entries(conversation, indexes)])


def entries(conversation: Conversation, indexes: Iterable[int]) -> list[str]:
    """One for each of these messages."""
    messages = conversation.messages
    answered = {use.result_index: use for use in tool_uses(conversation) or ()}
    lines = []
    for index in indexes:
        message = messages[index]
        speaker = ROLE_NAMES.get(message.role, "unknown")
        if message.role == ROLE_UNKNOWN:
            speaker = f"unknown speaker {message.name}".rstrip()
        elif message.role == ROLE_TOOL:
            use = answered.get(index)
            speaker += f" {use.call.name if use else message.name}".rstrip()
            # Results of calls that were made together may come in any order.
            if use and len(messages[use.message_index or 0].tool_calls) > 1:
                speaker += f"({use.call.arguments_json})"
        flags = " (error)" * message.is_error + " (cut off)" * message.interrupted
        lines.append(
            quoted(f"[{index}] {speaker}{_window(*times(message))}{flags}: {body(message)}")
        )
    return lines


def body(message: Message) -> str:
    """What a message says and does."""
    if not message.tool_calls:
        return message.content
    calls = [f"calls {call.name}({call.arguments_json})" for call in message.tool_calls]
    return "\n".join([message.content, *calls]).strip()


def trace(conversation: Conversation) -> str:
    """Empty without a trace."""
    lines = span_entries(conversation, ordered_spans(conversation))
    return "\n".join(["TRACE CONTEXT:", *lines]) if lines else ""


def ordered_spans(conversation: Conversation) -> list[Span]:
    return sorted(conversation.spans, key=lambda span: span.start_time_unix_nano)


def span_entries(
    conversation: Conversation, spans: Iterable[Span], *, in_full: bool = False
) -> list[str]:
    clock = span_clock(conversation)
    lines = []
    for span in spans:
        line = f"- {span.name}{_window(*clock(span))} {'ERROR' if span.is_error else 'ok'}"
        if span.HasField("tool_call"):
            line += f" calls {span.tool_call.name}({span.tool_call.arguments_json})"
        if in_full:
            line += f" returns {span.tool_result}" * span.HasField("tool_result")
            line += f" {span.attributes_json}"
        lines.append(quoted(line))
    return lines


def _window(start: float | None, end: float | None) -> str:
    if start is None:
        return "" if end is None else f" until {round(end, 2)}s"
    return f" {round(start, 2)}s" if end is None else f" {round(start, 2)}-{round(end, 2)}s"
