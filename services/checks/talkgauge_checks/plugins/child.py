"""The child process that imports and calls the operator's functions."""

import asyncio
import inspect
import math
import sys
import time
import traceback
import typing
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any, SupportsFloat

from talkgauge import jsontext, python_metrics
from talkgauge.python_metrics import MARK, ConversationView, Finding, Score
from talkgauge.v1 import result_pb2 as pb
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge_checks.plugins import protocol
from talkgauge_common import outcomes
from talkgauge_common.conversation.transcript import finding
from talkgauge_common.outcomes import Failure
from talkgauge_common.worker.child_process import serve_parent

_JSON_TYPES = (bool, int, float, str, list, dict)

_sources: dict[str, bytes] = {}
"""By absolute path."""


class _Loader(SourceFileLoader):
    """Runs the code as the worker read it, since results carry a hash of that."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(_sources[self.path], self.path)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not spec or spec.origin not in _sources:
            return None
        spec.loader = _Loader(name, spec.origin)
        return spec


def answer(data: bytes) -> bytes | None:
    request = protocol.decode_request(data)
    if isinstance(request, protocol.Load):
        _sources.update({f"{request.folder}/{p}": code for p, code in request.sources.items()})
        sys.path.insert(0, request.folder)
        sys.meta_path.insert(0, _Finder)
        return None
    if isinstance(request, protocol.Describe):
        return protocol.encode(_describe(request.module))
    if time.monotonic() > request.start_by:
        return b""
    result = pb.MetricResult()
    try:
        _call(request).write(result)
    except python_metrics.Skip as skip:
        applies = not isinstance(skip, python_metrics.NotApplicable)
        kind = outcomes.Skip if applies else outcomes.NotApplicable
        kind(str(skip) or "the function skipped it").write(result)
    except Failure as failure:
        failure.write(result)
    except (Exception, SystemExit) as error:
        # The exception's own text may quote the conversation.
        result.Clear()
        reason = f"{request.function} raised {type(error).__name__}{_place(error)}"
        Failure(pb.ERROR_CODE_INVALID_REPLY, reason).write(result)
    return result.SerializeToString()


def _describe(name: str) -> protocol.Description:
    try:
        module = import_module(name)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}{_place(error)}"
        # These name only code. Others may hold a secret, such as a database's address.
        told = isinstance(error, ImportError | SyntaxError | NameError | AttributeError)
        return protocol.Description(error=f"importing it raised {cause}{f': {error}' * told}")
    if getattr(module, "__file__", None) not in _sources:
        return protocol.Description(error="an installed module has that name, so rename the file")
    marked = {k: v for k, v in vars(module).items() if MARK in getattr(v, "__dict__", ())}
    return protocol.Description({key: _function(value) for key, value in marked.items()})


def _function(function: Callable[..., Any]) -> protocol.Function:
    hints = {}
    with suppress(Exception):
        hints = typing.get_type_hints(function)
    every = list(inspect.signature(function).parameters.values())
    parameters = {
        each.name: protocol.Parameter(
            each.default is each.empty,
            hints[each.name].__name__ if hints.get(each.name) in _JSON_TYPES else "",
        )
        for each in every[1:]
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
    returns = hints.get("return")
    choices = typing.get_args(returns) if typing.get_origin(returns) is typing.Literal else ()
    labels = [choice for choice in choices if isinstance(choice, str)]
    is_label = bool(labels) or returns is str
    return protocol.Function(
        summary=(inspect.getdoc(function) or "").partition("\n")[0],
        needs=list(getattr(function, MARK)),
        parameters=parameters,
        takes_any=any(each.kind == each.VAR_KEYWORD for each in every),
        takes_conversation=bool(every) and every[0].kind < inspect.Parameter.KEYWORD_ONLY,
        gives_label=is_label if is_label or returns in (bool, int, float) else None,
        labels=labels,
    )


def _call(request: protocol.Call) -> outcomes.Score:
    module, _, name = request.function.partition(":")
    function = getattr(sys.modules.get(module) or import_module(module), name)
    conversation = Conversation.FromString(request.conversation)
    value = function(ConversationView(conversation), **jsontext.loads(request.arguments_json))
    if inspect.iscoroutine(value):
        value = asyncio.run(value)
    score = value if isinstance(value, Score) else Score(value)
    timeline = [_item(each, conversation) for each in score.timeline]
    return outcomes.Score(
        _value(score.value), score.explanation, score.unit, timeline, score.details
    )


def _value(value: object) -> float | str:
    if isinstance(value, str):
        return str(value)
    if not isinstance(value, SupportsFloat):
        kind = "None" if value is None else f"a {type(value).__name__}"
        advice = "Return a number, a boolean, a label or a talkgauge.Score, or raise talkgauge.Skip"
        raise Failure(pb.ERROR_CODE_INVALID_REPLY, f"the function returned {kind}. {advice}")
    if not math.isfinite(number := float(value)):
        raise Failure(pb.ERROR_CODE_INVALID_REPLY, f"the function returned {number}")
    return number


def _item(given: object, conversation: Conversation) -> pb.TimelineItem:
    if not isinstance(given, Finding):
        raise Failure(pb.ERROR_CODE_INVALID_REPLY, "a timeline must hold talkgauge.Finding objects")
    item = pb.TimelineItem()
    if (index := given.message_index) is not None:
        if not 0 <= index < len(conversation.messages):
            raise Failure(
                pb.ERROR_CODE_INVALID_REPLY, f"a finding names message {index}, which is not there"
            )
        item = finding(index, conversation.messages[index])
    item.label = given.label
    for name in ("number", "start_seconds", "end_seconds"):
        if (number := getattr(given, name)) is not None:
            setattr(item, name, _value(number))
    return item


def _place(error: BaseException) -> str:
    """The last line of the operator's own code that the error passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in _sources:
            return f" at {Path(frame.filename).name}, line {frame.lineno}"
    return ""


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    serve_parent(answer)
