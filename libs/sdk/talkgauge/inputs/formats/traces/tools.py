"""Spans that record a tool call, in any vocabulary."""

from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from talkgauge import jsontext
from talkgauge.inputs.formats import parts
from talkgauge.inputs.formats.traces.account import ToolRun
from talkgauge.inputs.formats.traces.tree import Node, Tree
from talkgauge.v1.conversation_pb2 import Span, ToolCall

RESULT_SPAN = "llm_tool_result"

_SPANS = ("llm_tool_call", "tool_call", "function_tool", "ai.toolCall")
_KINDS = {
    "gen_ai.operation.name": "execute_tool",
    "openinference.span.kind": "TOOL",
    "traceloop.span.kind": "tool",
    "langfuse.observation.type": "tool",
    "mcp.method.name": "tools/call",
    "ai.operationId": "ai.toolCall",
}
_PREFIXES = (
    *("lk.function_tool.", "lk.pii.function_tool.", "gen_ai.tool.", "gen_ai.tool.call."),
    *("function.", "tool.", "ai.toolCall."),
)


def _keys(*names: str) -> tuple[str, ...]:
    return tuple(prefix + name for prefix in _PREFIXES for name in names)


_NAME = (*_keys("name", "function_name"), "traceloop.entity.name")
_ID = (*_keys("id", "call_id"), "tool_call_id")
_ARGUMENTS = (*_keys("arguments", "args"), "input.value", "langfuse.observation.input")
_RESULT = (
    *_keys("result", "output"),
    *("output.value", "traceloop.entity.output", "langfuse.observation.output"),
)
_IS_ERROR = _keys("is_error")


def mark(span: Span, attributes: dict[str, Any]) -> None:
    """Fill in the span's tool call, if it records one."""
    span.is_error |= attributes.get("tool.result_status") == "error"
    if span.name not in _SPANS and all(attributes.get(k) != kind for k, kind in _KINDS.items()):
        return
    name = _first(attributes, _NAME) or span.name.removeprefix("execute_tool ") or "unnamed"
    arguments = _first(attributes, _ARGUMENTS)
    if arguments is None:
        arguments = _traceloop_arguments(attributes.get("traceloop.entity.input"))
    span.tool_call.CopyFrom(parts.tool_call(_first(attributes, _ID), str(name), arguments))
    if (result := _result(attributes)) is not None:
        span.tool_result = result
    span.is_error |= _first(attributes, _IS_ERROR) is True


def from_spans(tree: Tree) -> list[ToolRun]:
    """The calls that have a span. Pipecat gives a result a span of its own."""
    runs = []
    unanswered: dict[str, deque[ToolRun]] = defaultdict(deque)
    for node in tree.nodes:
        span = node.span
        if span.HasField("tool_call") and not _is_inside_its_twin(node):
            result = span.tool_result if span.HasField("tool_result") else None
            start = node.start if span.start_time_unix_nano else None
            run = ToolRun(span.tool_call, node.start, start, node.end, result, span.is_error)
            # Of several calls made at once, Pipecat gives the others' names alone.
            others = filter(None, node.text("tool.all_function_names").split(",")[1:])
            for each in (run, *(ToolRun(ToolCall(name=n), node.start, start) for n in others)):
                runs.append(each)
                if each.result is None:
                    unanswered[each.call.name].append(each)
        elif node.name == RESULT_SPAN:
            call = ToolCall(id=node.text(*_ID), name=node.text(*_NAME) or "unnamed")
            waiting = unanswered[call.name]
            if found := next((r for r in waiting if r.call.id in (call.id, "")), None):
                waiting.remove(found)
            else:
                runs.append(found := ToolRun(call, node.start))
            found.result, found.end = _result(node.attributes) or "", node.last
            found.is_error |= span.is_error
    return runs


def merged(spanned: list[ToolRun], requested: Iterable[ToolRun]) -> list[ToolRun]:
    """Each call once, from the calls that have a span and those in the model's messages."""
    by_id: dict[tuple[str, str], deque[ToolRun]] = defaultdict(deque)
    by_name: dict[str, deque[ToolRun]] = defaultdict(deque)
    for run in spanned:
        by_id[run.call.name, run.call.id].append(run)
        by_name[run.call.name].append(run)
    runs, matched = spanned.copy(), set()
    for asked in requested:
        name, id = asked.call.name, asked.call.id
        twins = (by_id[name, id] or by_id[name, ""]) if id else by_name[name]
        while twins and twins[0] in matched:
            twins.popleft()
        if not twins:
            runs.append(asked)
            continue
        matched.add(run := twins.popleft())
        # The model's own words for the arguments are the same in every vocabulary.
        arguments = asked.call.arguments_json or run.call.arguments_json
        run.call = ToolCall(id=id or run.call.id, name=name, arguments_json=arguments)
        run.result = asked.result if run.result is None else run.result
        run.is_error |= asked.is_error
    return sorted(runs, key=lambda run: run.order)


def is_tool_work(node: Node) -> bool:
    """Whether the span is a tool's, or inside one."""
    return any(each.span.HasField("tool_call") for each in (node, *node.ancestors()))


def _is_inside_its_twin(node: Node) -> bool:
    """Two libraries may each trace the same call, as an agent framework and its MCP client do."""
    name = node.span.tool_call.name
    return any(above.span.tool_call.name == name for above in node.ancestors())


def _first(attributes: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((attributes[key] for key in keys if key in attributes), None)


def _result(attributes: dict[str, Any]) -> str | None:
    result = _first(attributes, _RESULT)
    return result if result is None or isinstance(result, str) else jsontext.dumps(result)


def _traceloop_arguments(text: Any) -> Any:
    """Traceloop records how the Python function was called."""
    if isinstance(text, str):
        with suppress(ValueError):
            match jsontext.loads(text):
                case {"inputs": dict(arguments)} | {"args": [], "kwargs": dict(arguments)}:
                    return arguments
    return text
