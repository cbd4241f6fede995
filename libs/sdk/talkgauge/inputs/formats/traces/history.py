"""One conversation from a model's requests, each of which repeats some of those before it."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from talkgauge.inputs.formats.traces.account import Line, ToolRun
from talkgauge.inputs.formats.traces.requests import Request
from talkgauge.inputs.formats.traces.tree import Node
from talkgauge.v1 import conversation_pb2 as pb


class History:
    """Takes requests in order of time, and keeps what is new in each.

    A message is new if a request holds it more often than the conversation so far does. That
    stays right when old messages are dropped or summarised, as comparing positions would not.
    """

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.tools: list[ToolRun] = []
        self.prompts: dict[Line, Node] = {}
        """For each thing that the user said, the span that first replied to it."""
        self._said: Counter[tuple[int, str]] = Counter()
        self._runs: dict[Hashable, list[ToolRun]] = defaultdict(list)
        self._previous: Node | None = None
        self._answered = False

    def add(self, request: Request) -> None:
        node, given, previous = request.node, request.given, self._previous
        # Each trace of a chat is a turn, even if the user says just what they said before.
        new_turn = self._answered and previous and previous.span.trace_id != node.span.trace_id
        same_trace = previous and previous.span.trace_id == node.span.trace_id
        seen: Counter[Hashable] = Counter()
        called: list[ToolRun] = []
        for message in given:
            if message.role == pb.ROLE_TOOL:
                self._answer(called, message, node.start if same_trace else None)
                continue
            seen[key := _line_key(message)] += 1
            is_prompt = message is given[-1] and message.role == pb.ROLE_USER
            if seen[key] > self._said[key] or (is_prompt and new_turn):
                line = self._say(message, node.start)
                if line and is_prompt:
                    self.prompts[line] = node
            for call in message.tool_calls:
                seen[same := _call_key(call)] += 1
                if seen[same] > len(self._runs[same]):
                    self._call(call, node.start, previous.end if previous and same_trace else None)
                called.append(self._runs[same][seen[same] - 1])
        for message in request.reply:
            if message.role == pb.ROLE_TOOL:
                self._answer(called, message, None)
                continue
            if line := self._say(message, node.last):
                line.start = line.end = node.end
            called += [self._call(call, node.last, node.end) for call in message.tool_calls]
        self._previous, self._answered = node, bool(request.reply)

    def add_unheard(self, messages: list[pb.Message], moment: float) -> None:
        """Keep what is not yet known of the messages of a span that sums up other requests."""
        for message in messages:
            if message.role != pb.ROLE_TOOL and not self._has_heard(message):
                self._say(message, moment)
            for call in message.tool_calls:
                if not self._runs[_call_key(call)]:
                    self._call(call, moment, None)

    def _has_heard(self, message: pb.Message) -> bool:
        role, text = key = _line_key(message)
        if key in self._said:
            return True
        # It may be a part of what a model said, or several of its replies in one.
        said = "".join(text for who, text in self._said if who == role)
        return text.replace(" ", "") in said.replace(" ", "")

    def _say(self, message: pb.Message, order: float) -> Line | None:
        if not message.content.strip():
            return None
        self._said[_line_key(message)] += 1
        self.lines.append(line := Line(message.role, message.content, order))
        return line

    def _call(self, call: pb.ToolCall, order: float, start: float | None) -> ToolRun:
        self.tools.append(run := ToolRun(call, order, start))
        self._runs[_call_key(call)].append(run)
        return run

    def _answer(self, called: list[ToolRun], result: pb.Message, moment: float | None) -> None:
        """`called` holds the request's calls that it has not yet given a result for."""
        id, name = result.tool_call_id, result.name
        fits = (r for r in called if (r.call.id == id if id else name in ("", r.call.name)))
        if run := next(fits, None):
            called.remove(run)
        # A request may hold only the results, where the provider keeps the history.
        elif not (run := next((r for r in reversed(self.tools) if id and r.call.id == id), None)):
            return
        if run.result is None and run.start is not None and moment is not None:
            run.end = max(moment, run.start)
        run.result, run.is_error = result.content, result.is_error


def _line_key(message: pb.Message) -> tuple[int, str]:
    return message.role, " ".join(message.content.split())


def _call_key(call: pb.ToolCall) -> Hashable:
    return call.name, call.id or call.arguments_json
