"""Finds words and tool calls that no reader understood, so that they are not taken for none."""

import re
from collections.abc import Iterator
from functools import lru_cache

from talkgauge.inputs.formats.traces import tools
from talkgauge.inputs.formats.traces.account import Account
from talkgauge.inputs.formats.traces.tree import Tree
from talkgauge.v1 import conversation_pb2 as pb

_WORDS_KEY = re.compile(
    r"(.*[._])?(text|transcript(ion)?|utterance|speech|said|reply|answer|response|completion"
    r"|output|content|messages?)"
)
_CALLS_KEY = re.compile(
    r"(.*[._])?(tool|function)([._]?(call[._]?)?name|_?calls?(\.(\d+\.)?\w*names?)?)"
)
_HOLDS_CALLS = re.compile(r"(tool|function)[-_]?(call|use)", re.IGNORECASE)
_NAME = re.compile(r"""name["']: ?["']([^"']+)""", re.IGNORECASE)
_CALL_SPAN = re.compile(r"(^|[^a-z])(tool|toolcall|function[._ ]?call)($|[^a-z])", re.IGNORECASE)
# Other conventions' attributes, and the numbered lists in which tools are offered to a model.
_NOT_THE_CALL = re.compile(
    r"(exception|error|status|otel|http|db|rpc|code|faas|messaging|log|settings|param|extra)\."
    r"|(llm\.tools|llm\.request\.functions)\.\d"
)


def gaps(tree: Tree, account: Account) -> Iterator[tuple[pb.Need.ValueType, str]]:
    said = _plain(" ".join(line.text for line in account.lines))
    called = {run.call.name for run in account.tools}
    tool_spans = [node for node in tree.nodes if node.span.HasField("tool_call")]
    around_tools = {above for node in tool_spans for above in node.ancestors()}
    for node in tree.nodes:
        if node.name == tools.RESULT_SPAN or tools.is_tool_work(node):
            continue
        where = f"the span '{node.name:.60}'"
        is_named = any(name in node.name for name in called)
        if _CALL_SPAN.search(node.name) and node not in around_tools and not is_named:
            yield pb.NEED_TOOL_CALLS, f"{where} looks like a tool call, in a form that is not known"
        for key, value in node.attributes.items():
            if not (need := _need(key)) or account.is_unspoken(node, key):
                continue
            if not (text := _plain(str(value)) if isinstance(value, str | list | dict) else ""):
                continue
            if need == pb.NEED_WORDS and text not in said:
                yield need, f"{where} has words under '{key:.60}', which is not read"
            if need == pb.NEED_TOOL_CALLS or _HOLDS_CALLS.search(str(value)):
                names = _NAME.findall(str(value)) or str(value).split(",")
                if not called.issuperset(names):
                    cause = f"{where} has a tool call under '{key:.60}', which is not read"
                    yield pb.NEED_TOOL_CALLS, cause


@lru_cache(4096)
def _need(key: str) -> pb.Need.ValueType | None:
    """What an attribute holds, to go by its name."""
    key = key.lower()
    if _NOT_THE_CALL.match(key):
        return None
    if _CALLS_KEY.fullmatch(key):
        return pb.NEED_TOOL_CALLS
    return pb.NEED_WORDS if _WORDS_KEY.fullmatch(key) else None


def _plain(text: str) -> str:
    return "".join(re.findall(r"\w+", text.casefold()))
