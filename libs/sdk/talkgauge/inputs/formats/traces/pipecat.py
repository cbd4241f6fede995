"""Traces of Pipecat, and others whose spans are `stt`, `llm` and `tts`.

They time the services, not the speech, so a speaker's times are worked out from the latencies.
Nothing shows when the agent stopped talking, unless it was interrupted.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import pairwise, zip_longest

from talkgauge.inputs.formats.traces import requests, tools
from talkgauge.inputs.formats.traces.account import Account, Line, ToolRun
from talkgauge.inputs.formats.traces.history import History
from talkgauge.inputs.formats.traces.requests import Request
from talkgauge.inputs.formats.traces.tree import Node, Tree
from talkgauge.v1 import conversation_pb2 as pb

_MODELS = ("llm", "llm_request", "llm_response")
_CONTEXTS = ("input", "context_messages")
_TTFB = "metrics.ttfb"
_LATENCY = "turn.user_bot_latency_seconds"
_EXCHANGE = (pb.ROLE_USER, pb.ROLE_AGENT)


def recognises(tree: Tree) -> bool:
    nodes = tree.named("turn", "stt", "tts", *_MODELS)
    return any(
        "turn.number" in node.attributes or node.text("transcript", "text", "input", "output")
        for node in nodes
    )


def read(tree: Tree) -> Account:
    account = Account(is_unspoken=_is_unspoken)
    history = _read_models(tree, account)
    users = _read_user(tree, account)
    # Where the user types, their words are only in the model's context.
    wanted = (pb.ROLE_SYSTEM,) if users else (pb.ROLE_SYSTEM, pb.ROLE_USER)
    account.lines += [line for line in history.lines if line.role in wanted]
    if history.lines and history.lines[0].role == pb.ROLE_SYSTEM:
        history.lines[0].order = -1
    agents = _read_agent(tree, account, [line.order for line in users.values()])
    if not agents and tree.named("tts"):
        account.gaps[pb.NEED_WORDS] = "the trace shows the agent speaking, but not its words"
    _time_replies(tree, account, users, agents)
    for node in tree.named("conversation"):
        if node.end is not None:
            account.end = node.end
            account.events.append(("call_ended", node.end, {}))
    return account


def _is_unspoken(node: Node, key: str) -> bool:
    if node.name in _MODELS:
        return key in (*_CONTEXTS, "output")
    return (node.name, key) == ("stt", "transcript")


def _read_models(tree: Tree, account: Account) -> History:
    """Most tool calls have no span. They show in the context of the next request."""
    history, models, named = History(), tree.named(*_MODELS), []
    for node in models:
        try:
            given = requests.messages(requests.parsed(node.text(*_CONTEXTS)))
            if not (given and given[0].role == pb.ROLE_SYSTEM):
                given[:0] = requests.messages(requests.instructions(node))
            history.add(Request(node, given))
        except (ValueError, TypeError, AttributeError):
            cause = "a model's context is cut short, or in a form that is not known"
            account.gaps[pb.NEED_TOOL_CALLS] = cause
        names = filter(None, node.text("function_calls.all_names").split(","))
        named += [ToolRun(pb.ToolCall(name=name), node.last, node.end) for name in names]
    spanned = tools.from_spans(tree)
    account.tools = tools.merged(tools.merged(spanned, named), history.tools)
    last = models[-1] if models else None
    if last and last.name == "llm" and "tools" in last.attributes:
        explained = last.span.is_error or any(run.order >= last.start for run in spanned)
        if not (last.text("output") or explained):
            cause = "the model's last reply has no words, and the trace does not say what it called"
            account.gaps[pb.NEED_TOOL_CALLS] = cause
    account.add_stage("model", ((node.start, node.last) for node in tree.named("llm")))
    return history


def _read_user(tree: Tree, account: Account) -> dict[Node, Line]:
    lines = {}
    nodes = [node for node in tree.named("stt") if node.text("transcript")]
    for node, following in zip_longest(nodes, nodes[1:]):
        if following and _is_draft(node, following):
            continue
        lines[node] = line = Line(pb.ROLE_USER, node.text("transcript"), node.start, node.start)
        # The span ends with the transcript, and its latency counts from the end of the speech.
        if (late := node.seconds(_TTFB)) is not None and node.end is not None:
            line.end = node.end - late
            line.start = min(node.start, line.end)
            account.add_stage("transcription", [(line.end, node.end)])
    account.lines += lines.values()
    return lines


def _is_draft(node: Node, following: Node) -> bool:
    """Older versions give each interim transcript a span."""
    first_words = {each.text("transcript").lower().split()[0][:3] for each in (node, following)}
    same_turn = node.span.parent_span_id == following.span.parent_span_id
    return node.attributes.get("is_final") is False and same_turn and len(first_words) == 1


def _read_agent(tree: Tree, account: Account, user_starts: list[float]) -> dict[Node, Line]:
    """A line for what was synthesised after each request, or else for the model's own text."""
    models = tree.named(*_MODELS)
    starts = [node.start for node in models]
    voices: dict[tuple[int, str], list[Node]] = defaultdict(list)
    for node in tree.named("tts"):
        if node.text("text"):
            voices[bisect_right(starts, node.start) - 1, node.span.parent_span_id].append(node)
    lines = {}
    for first, *others in voices.values():
        text = " ".join(node.text("text") for node in (first, *others))
        wait = first.seconds(_TTFB)
        lines[first] = Line(pb.ROLE_AGENT, text, first.start, first.start + (wait or 0))
    voiced = {index for index, _ in voices}
    for index, node in enumerate(models):
        # A reply that the user cut off before it reached the voice was never said.
        cut_off = bisect_left(user_starts, node.start) < bisect_right(user_starts, node.last)
        if node.text("output") and index not in voiced and not (voices and cut_off):
            # A speech-to-speech model's span is made once it has finished.
            start = node.end if node.name == "llm" and not voices else None
            lines[node] = Line(pb.ROLE_AGENT, node.text("output"), node.last, start)
    account.lines += lines.values()
    return lines


def _time_replies(
    tree: Tree, account: Account, users: dict[Node, Line], agents: dict[Node, Line]
) -> None:
    """A turn's span has the wait for its reply, and ends when the user interrupts."""
    turns: dict[Node | None, list[Line]] = defaultdict(list)
    for node, line in sorted((users | agents).items(), key=lambda pair: pair[1].order):
        turns[node.parent].append(line)
    for turn, lines in turns.items():
        pairs = [(a, b) for a, b in pairwise(lines) if (a.role, b.role) == _EXCHANGE]
        if turn and pairs and (wait := turn.seconds(_LATENCY)) is not None:
            asked, reply = pairs[-1]
            if asked.end is not None:
                reply.start = asked.end + wait
            elif reply.start is not None:
                asked.end = reply.start - wait
                asked.start = min(asked.order, asked.end)
    # The last turn is marked as interrupted when the call ends.
    for turn in tree.named("turn")[:-1]:
        own = [line for line in turns.get(turn, ()) if line.role == pb.ROLE_AGENT]
        if own and turn.attributes.get("turn.was_interrupted") and turn.end is not None:
            own[-1].interrupted, own[-1].end = True, max(turn.end, own[-1].start or 0)
    starts = [node.start for node in tree.named("llm")]
    for line in users.values():
        if line.end is not None and (index := bisect_left(starts, line.end)) < len(starts):
            account.add_stage("endpointing", [(line.end, starts[index])])
    for node, line in agents.items():
        shown = _TTFB in node.attributes or (node.parent and _LATENCY in node.parent.attributes)
        if node.name == "tts" and shown and line.start is not None:
            account.add_stage("synthesis", [(node.start, line.start)])
