"""Traces of Pipecat, and others whose spans are `stt`, `llm` and `tts`.

They time the services, not the speech, so a speaker's times are worked out from the latencies.
Nothing shows when the agent stopped talking, unless it was interrupted.
"""

import math
import re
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
_UNSEEN_CALL = (
    "the model may have called a tool in its last reply, or in one before its context was reset,"
    " and Pipecat does not trace that. Give the messages too, with tools_captured: true"
)
_TTFB = "metrics.ttfb"
_LATENCY = "turn.user_bot_latency_seconds"
_EXCHANGE = (pb.ROLE_USER, pb.ROLE_AGENT)
# Each word, and the punctuation after it, is at least one token.
_TOKEN = re.compile(r"\S*\w|[^\w\s]+")
# Those that end a reply, with a few to spare for rare words. A call's name and framing take more.
_SPARE_TOKENS = 4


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
    history, named, asked = History(), [], []
    for node in tree.named(*_MODELS):
        try:
            given = requests.messages(requests.parsed(node.text(*_CONTEXTS)))
            if not (given and given[0].role == pb.ROLE_SYSTEM):
                given[:0] = requests.messages(requests.instructions(node))
            history.add(request := Request(node, given))
            asked.append(request)
        except (ValueError, TypeError, AttributeError):
            cause = "a model's context is cut short, or in a form that is not known"
            account.gaps[pb.NEED_TOOL_CALLS] = cause
        names = filter(None, node.text("function_calls.all_names").split(","))
        named += [ToolRun(pb.ToolCall(name=name), node.last, node.end) for name in names]
    spanned = tools.from_spans(tree)
    account.tools = tools.merged(tools.merged(spanned, named), history.tools)
    last_traced = max((run.order for run in spanned), default=-math.inf)
    for index, request in enumerate(asked):
        node = request.node
        if node.start > last_traced and _may_have_called(node) and not _is_continued(asked, index):
            account.gaps.setdefault(pb.NEED_TOOL_CALLS, _UNSEEN_CALL)
            break
    account.add_stage("model", ((node.start, node.last) for node in tree.named("llm")))
    return history


def _may_have_called(node: Node) -> bool:
    """Whether the model was offered tools, and may have written more than its words."""
    if node.name != "llm" or node.attributes.get("tools", "") in ("", "[]", []):
        return False
    if not (words := node.text("output")):
        return not node.span.is_error
    written = node.attributes.get("gen_ai.usage.output_tokens")
    if not (written and isinstance(written, int | float)):
        return True
    return written > len(_TOKEN.findall(words)) + _SPARE_TOKENS


def _is_continued(asked: list[Request], index: int) -> bool:
    """Whether a later context has this request's prompt, and so any call that answered it."""
    prompt = next((m.content for m in reversed(asked[index].given) if m.role == pb.ROLE_USER), "")
    later = (asked[each].given for each in range(index + 1, len(asked)))
    return any(prompt in message.content for given in later for message in reversed(given))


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
