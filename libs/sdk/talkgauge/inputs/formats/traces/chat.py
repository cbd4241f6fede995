"""Traces of requests to a model: OpenTelemetry's GenAI, OpenInference, Traceloop and Vercel."""

from collections import defaultdict
from contextlib import suppress

from talkgauge import jsontext
from talkgauge.inputs.formats.traces import requests, tools
from talkgauge.inputs.formats.traces.account import Account, Line
from talkgauge.inputs.formats.traces.history import History
from talkgauge.inputs.formats.traces.requests import Request
from talkgauge.inputs.formats.traces.tree import Node, Tree
from talkgauge.v1 import conversation_pb2 as pb

_INPUTS = ("input.value", "langfuse.trace.input", "langfuse.observation.input")
_OUTPUTS = (
    "output.value",
    "traceloop.entity.output",
    "langfuse.trace.output",
    "langfuse.observation.output",
)
# What the steps inside an agent pass to each other, such as retrieved documents.
_INNER_KEYS = ("traceloop.entity.", "retrieval.", "reranker.", "embedding.", "llm.prompt_template")


def read(tree: Tree) -> Account:
    # What a model says inside a tool is that tool's work, and the user never hears it.
    nodes = [node for node in tree.nodes if not tools.is_tool_work(node)]
    found = [request for node in nodes if (request := requests.read(node))]
    outer = {above for request in found for above in request.node.ancestors()}
    history = History()
    for request in found:
        if request.node not in outer:
            history.add(request)
    wrappers = [request for request in found if request.node in outer]
    for request in [*wrappers, *_plain_ends(nodes, {request.node for request in found})]:
        if request.node in outer:
            history.add_unheard(request.reply, request.node.last)
        else:
            history.add(request)
    _time_prompts(history, [request.node for request in found if request.node not in outer])

    account = Account(history.lines, tools.merged(tools.from_spans(tree), history.tools))
    account.is_unspoken = lambda _, key: key.startswith((*requests.KEYS, *_OUTPUTS, *_INNER_KEYS))
    models = [node for node in nodes if requests.is_model(node)]
    account.add_stage("model", ((node.start, node.last) for node in models))
    if any(request.unreadable for request in found):
        cause = "a span's messages are cut short, or in a form that is not known"
        account.gaps = dict.fromkeys((pb.NEED_WORDS, pb.NEED_TOOL_CALLS), cause)
    replied = {request.node for request in found if request.reply}
    covered = replied | {above for node in replied for above in node.ancestors()}
    for node in models:
        if not (node.span.is_error or node in covered or replied.intersection(node.ancestors())):
            cause = "a span of a model's request does not hold the reply"
            account.gaps.setdefault(pb.NEED_WORDS, cause)
    return account


def _plain_ends(nodes: list[Node], read: set[Node]) -> list[Request]:
    """The text that went into the whole agent and came out, which may not be the model's."""
    ends = []
    holders = {node for node in nodes if node.text(*_INPUTS, *_OUTPUTS)}
    for node in nodes:
        if node in holders and node not in read and not holders.intersection(node.ancestors()):
            given, reply = (
                _plain(node, _INPUTS, pb.ROLE_USER),
                _plain(node, _OUTPUTS, pb.ROLE_AGENT),
            )
            # Without the reply, what the user said would make the agent look mute.
            ends += [Request(node, given, reply)] if reply else []
    return ends


def _plain(node: Node, keys: tuple[str, ...], role: pb.Role.ValueType) -> list[pb.Message]:
    text = node.text(*keys)
    if text.startswith('"'):
        with suppress(ValueError):
            text = jsontext.loads(text)
    is_plain = text and not text.startswith(("{", "[{", '["'))
    return [pb.Message(role=role, content=text)] if is_plain else []


def _time_prompts(history: History, models: list[Node]) -> None:
    """A user's message arrived when the outermost span began that deals with it alone."""
    prompts = {node: line for line, node in history.prompts.items()}
    turns_within: dict[Node, set[Line | None]] = defaultdict(set)
    turn = None
    for node in models:
        turn = prompts.get(node, turn)
        for above in node.ancestors():
            turns_within[above].add(turn)
    for node, line in prompts.items():
        own = [node, *(above for above in node.ancestors() if turns_within[above] == {line})]
        line.start = line.end = own[-1].start
