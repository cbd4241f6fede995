"""What a metric written in Python is given, and what it can return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, overload

from talkgauge import contract, jsontext
from talkgauge.v1 import conversation_pb2 as pb

F = TypeVar("F", bound=Callable[..., Any])

MARK = "__talkgauge_needs__"
"""The attribute that `metric` sets on a function: the names of what it needs."""

_NEEDS = ("words", "roles", "tool_calls", "timing")


@overload
def metric(function: F, /) -> F: ...
@overload
def metric(*, needs: Iterable[str] = ...) -> Callable[[F], F]: ...
def metric(function: Any = None, /, *, needs: Iterable[str] = ("words", "roles")) -> Any:
    """Let suites call this function, with a conversation and their own keyword arguments.

    `needs` lists what it reads, of "words", "roles", "tool_calls" and "timing". A recording is
    transcribed where that supplies them, and the metric is SKIPPED where one is known to be absent.
    """
    names = (needs,) if isinstance(needs, str) else tuple(needs)
    if not set(names) <= set(_NEEDS):
        raise ValueError(f"needs may list these: {', '.join(_NEEDS)}")

    def mark(marked: F) -> F:
        setattr(marked, MARK, names)
        return marked

    return mark if function is None else mark(function)


class Skip(Exception):
    """Raise it where the conversation lacks what the metric reads."""


class NotApplicable(Skip):
    """Raise it where nothing is missing, but the metric does not apply."""


@dataclass(frozen=True)
class Finding:
    """One item of a timeline. With `message_index`, that message gives the role and the times."""

    label: str = ""
    message_index: int | None = None
    number: float | None = None
    start_seconds: float | None = None
    end_seconds: float | None = None


@dataclass(frozen=True)
class Score:
    """A number, a boolean or a label, with what explains it."""

    value: float | bool | str
    explanation: str = ""
    timeline: Sequence[Finding] = ()
    unit: str = ""
    details: Mapping[str, Any] | None = None


class _RoleName(str):
    """A role's name. It also equals the role's aliases and its number in the contract."""

    def __eq__(self, other: object) -> bool:
        spellings = contract.enum_spellings(pb.Role.DESCRIPTOR)
        return spellings[str(self)] == (spellings.get(other) if isinstance(other, str) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


_ROLES = {n: _RoleName(name) for n, name in contract.enum_names(pb.Role.DESCRIPTOR).items()}


class MessageView:
    """A message of the contract, whose `role` is a name and whose unknown times are None."""

    __slots__ = ("_conversation", "_message", "content", "index", "role")

    def __init__(self, index: int, message: pb.Message, conversation: pb.Conversation) -> None:
        self._message, self._conversation = message, conversation
        self.index = index
        self.content = message.content
        self.role: str = _ROLES.get(message.role, "")

    @property
    def start_seconds(self) -> float | None:
        return self._message.start_seconds if self._message.HasField("start_seconds") else None

    @property
    def end_seconds(self) -> float | None:
        return self._message.end_seconds if self._message.HasField("end_seconds") else None

    @property
    def tool_calls(self) -> Sequence[pb.ToolCall]:
        """Raises Skip where they were not captured, since having none would prove nothing."""
        call = self._conversation
        uncaptured = call.HasField("tools_captured") and not call.tools_captured
        if uncaptured or any(gap.need == pb.NEED_TOOL_CALLS for gap in call.gaps):
            raise Skip("the conversation's tool calls were not captured")
        return self._message.tool_calls

    def __getattr__(self, name: str) -> Any:
        return getattr(self._message, name)


class ConversationView:
    """A conversation of the contract, with its JSON fields parsed."""

    def __init__(self, conversation: pb.Conversation) -> None:
        self._conversation = conversation

    @cached_property
    def messages(self) -> list[MessageView]:
        """Raises Skip where there are none."""
        call = self._conversation
        if not call.messages:
            raise Skip("the conversation has no messages")
        return [MessageView(index, message, call) for index, message in enumerate(call.messages)]

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return dict(jsontext.loads(self._conversation.metadata_json or "{}"))

    @cached_property
    def observations(self) -> dict[str, Any]:
        return dict(jsontext.loads(self._conversation.observations_json or "{}"))

    @cached_property
    def expected_output(self) -> Any:
        return jsontext.loads(self._conversation.test_case.expected_output_json or "null")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._conversation, name)
