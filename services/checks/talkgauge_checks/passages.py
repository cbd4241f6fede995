"""The text that checks read: single messages, and runs of one speaker's messages."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby
from unicodedata import normalize

from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_USER, Message
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge_common.conversation.transcript import finding, is_utterance
from talkgauge_common.outcomes import Skip
from talkgauge_common.worker.context import Context


class Passage:
    """One message, with its accents composed."""

    __slots__ = ("index", "message", "text")

    def __init__(self, index: int, message: Message, text: str) -> None:
        self.index = index
        self.message = message
        self.text = text

    def place(self, offset: int) -> tuple[int, int]:
        """The message that holds this character, and where in that message it is."""
        return self.index, offset

    def finding(
        self, start: int = 0, end: int | None = None, label: str = "", number: float | None = None
    ) -> TimelineItem:
        """Points at the messages that hold `text[start:end]`."""
        return finding(self.index, self.message, label=label, number=number)


class JoinedPassage(Passage):
    """One speaker's consecutive messages, with a space between each two."""

    __slots__ = ("_parts", "_starts")

    def __init__(self, parts: Sequence[Passage]) -> None:
        texts = [part.text.strip() for part in parts]
        super().__init__(parts[0].index, parts[0].message, " ".join(texts))
        self._parts = parts
        self._starts = list(accumulate((len(text) + 1 for text in texts[:-1]), initial=0))

    def place(self, offset: int) -> tuple[int, int]:
        at = bisect_right(self._starts, offset) - 1
        part = self._parts[at]
        indent = len(part.text) - len(part.text.lstrip())
        return part.index, offset - self._starts[at] + indent

    def finding(
        self, start: int = 0, end: int | None = None, label: str = "", number: float | None = None
    ) -> TimelineItem:
        first = bisect_right(self._starts, start) - 1
        last = bisect_right(self._starts, len(self.text) if end is None else max(start, end - 1))
        item = self._parts[first].finding(label=label, number=number)
        if end_seconds := max(part.message.end_seconds for part in self._parts[first:last]):
            item.end_seconds = end_seconds
        return item


class Transcript:
    """A conversation's passages, each list worked out once. A role of None is everyone."""

    def __init__(self, context: Context) -> None:
        self._messages = context.conversation.messages
        if not self._messages:
            raise Skip("the conversation has no messages")
        self._written: dict[int | None, list[Passage]] = {}
        self._searchable: dict[int | None, list[Passage]] = {}
        self._spoken: dict[tuple[int | None, bool], list[Passage]] = {}

    def written(self, role: int | None) -> list[Passage]:
        """Every message but those that are only a tool call."""
        if role not in self._written:
            self._written[role] = [
                Passage(index, message, normalize("NFC", text))
                for index, message in enumerate(self._messages)
                if role is None or message.role == role
                if (text := message.content) or not message.tool_calls
            ]
        return self._written[role]

    def spoken(self, role: int | None, *, joined: bool) -> list[Passage]:
        """As `written`, less those that are only tags."""
        if (role, joined) not in self._spoken:
            if joined:
                passages = [p for p in self._joined(timed_only=False) if _by(p, role)]
            else:
                passages = [p for p in self.written(role) if is_utterance(p.message)]
            self._spoken[role, joined] = passages
        return self._spoken[role, joined]

    def searchable(self, role: int | None) -> list[Passage]:
        """The runs of timed messages, which may each be one utterance, then all `written`."""
        if role not in self._searchable:
            written = self.written(role)
            timed = any(passage.message.HasField("start_seconds") for passage in written)
            joined = self._joined(timed_only=True) if timed else []
            runs = [run for run in joined if isinstance(run, JoinedPassage) and _by(run, role)]
            self._searchable[role] = [*runs, *written] if runs else written
        return self._searchable[role]

    def _joined(self, *, timed_only: bool) -> list[Passage]:
        def speaker(passage: Passage) -> object:
            role = passage.message.role
            joins = not timed_only or passage.message.HasField("start_seconds")
            return role if joins and role in (ROLE_AGENT, ROLE_USER) else passage

        passages = []
        for _, group in groupby(self.spoken(None, joined=False), speaker):
            run = list(group)
            parts = [part for part in run if part.text.strip()] or run[:1]
            passages.append(JoinedPassage(parts) if len(parts) > 1 else parts[0])
        return passages


def _by(passage: Passage, role: int | None) -> bool:
    return role is None or passage.message.role == role
