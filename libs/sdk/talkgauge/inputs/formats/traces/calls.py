"""Which call each span belongs to, and whether a call has ended."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from talkgauge.inputs.formats.traces.tree import attributes_of
from talkgauge.v1.conversation_pb2 import Span

SESSION_KEYS = (
    *("conversation.id", "session.id", "gen_ai.conversation.id", "langfuse.session.id"),
    *("session_id", "conversation_id", "call.id", "call_sid"),
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.conversation_id",
    "traceloop.association.properties.thread_id",
    "ai.telemetry.metadata.sessionId",
    "ai.telemetry.metadata.session_id",
    "ai.telemetry.metadata.conversationId",
)
"""The attributes that name a call. Of several in one trace, the first counts."""

_AGENT_SPANS = {"llm", "stt", "tts", "turn", "conversation", "agent_session", "agent_turn"}
_AGENT_PREFIXES = ("gen_ai.", "lk.", "llm.", "ai.", "openinference.", "traceloop.")


def by_call(spans: Iterable[Span]) -> dict[str, list[Span]]:
    """The spans of each call, under its session id or else its trace id."""
    traces = defaultdict(list)
    for span in spans:
        traces[span.trace_id].append(span)
    calls = defaultdict(list)
    for trace_id, own in traces.items():
        for span, session in zip(own, _sessions(own), strict=True):
            calls[session or trace_id].append(span)
    return dict(calls)


def has_ended(spans: Sequence[Span]) -> bool:
    """Whether one call's spans show that it is over. A span is exported only once it has ended."""
    if any(span.name in ("agent_session", "conversation") for span in spans):
        return True
    # A session may go on in another trace.
    return any(not span.parent_span_id for span in spans) and not any(_sessions(spans))


def of_one_call(spans: Sequence[Span], id: str) -> Sequence[Span]:
    """The spans that belong to the conversation with this id. Raises ValueError if unclear."""
    calls = by_call(spans)
    # Traces of other work in the agent's process, such as a database's, are not calls.
    if len(calls) < 2 or sum(any(map(_is_agents, own)) for own in calls.values()) == 1:
        return spans
    if id in calls:
        return calls[id]
    names = ", ".join(f"{name:.40}" for name in list(calls)[:3]) + ", ..." * (len(calls) > 3)
    raise ValueError(
        f"the spans are of {len(calls):,} calls ({names}). Give the conversation the id of one,"
        " or, if they are all one call, give its traces the same session.id attribute"
    )


def _is_agents(span: Span) -> bool:
    if span.name in _AGENT_SPANS or span.HasField("tool_call"):
        return True
    return any(k in SESSION_KEYS or k.startswith(_AGENT_PREFIXES) for k in attributes_of(span))


def _sessions(spans: Sequence[Span]) -> list[str]:
    """The session id of each span of one trace, or empty."""
    attributes = [attributes_of(span) for span in spans]
    for key in SESSION_KEYS:
        own = [_name(each.get(key)) for each in attributes]
        if any(own):
            inherited = _inherited(spans, own)
            names = set(filter(None, inherited))
            return inherited if len(names) > 1 else [*names] * len(spans)
    return [""] * len(spans)


def _inherited(spans: Sequence[Span], own: list[str]) -> list[str]:
    """The outermost id counts, as an agent that another calls may have a conversation id too."""
    children = defaultdict(list)
    for index, span in enumerate(spans):
        children[span.parent_span_id].append(index)
    ids, names = {span.span_id for span in spans if span.span_id}, own.copy()
    pending = [i for parent in list(children) if parent not in ids for i in children.pop(parent)]
    while pending:
        index = pending.pop()
        for child in children.pop(spans[index].span_id, ()):
            names[child] = names[index] or names[child]
            pending.append(child)
    return names


def _name(value: Any) -> str:
    return str(value) if isinstance(value, str | int) else ""
