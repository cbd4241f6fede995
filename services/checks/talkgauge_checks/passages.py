"""The text that checks read: single messages, and runs of one speaker's messages."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from unicodedata import normalize

from talkgauge.v1.conversation_pb2 import (
    ROLE_SYSTEM,
    ROLE_TOOL,
    Message,
)
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge_checks.kinds import Budget
from talkgauge_common.conversation.text import Edited, edited, is_plain, is_unspaced
from talkgauge_common.conversation.transcript import point_at, words

_WINDOW_CHARACTERS = 5000


class Passage:
    """One message, with its text in the plain form."""

    __slots__ = ("_edited", "_written", "index", "message", "text")

    def __init__(self, index: int, message: Message, text: str, keep_markup: bool = False) -> None:
        self.index = index
        self.message = message
        self.text = self._written = text
        self._edited: Edited | None = None
        if not is_plain(text):
            self._written = normalize("NFC", text)
            keep_markup = keep_markup or message.role in (ROLE_TOOL, ROLE_SYSTEM)
            self._edited = edited(self._written, keep_markup=keep_markup)
            self.text = self._edited.text

    def pieces(self, start: int = 0, end: int | None = None) -> list[tuple["Passage", int, int]]:
        """Each message that holds some of `text[start:end]`, with the span in its own text."""
        return [(self, start, len(self.text) if end is None else end)]

    def place(self, offset: int) -> tuple[int, int]:
        """The message that holds this character, and where in that message it is."""
        return self.index, offset

    def windows(self, budget: Budget, overlap: int = 0) -> Iterator[tuple[int, str]]:
        """The text in pieces, each with its start, so that a huge message can be given up on.

        Each goes on for `overlap` characters into the next.
        """
        text, start = self.text, 0
        while start < len(text):
            budget.check()
            end = start + _WINDOW_CHARACTERS
            if end < len(text):
                gaps = (text.rfind(gap, (start + end) // 2, end) for gap in (". ", "。", "\n", " "))
                end = next((at + 1 for at in gaps if at >= 0), end)
            yield start, text[start : end + overlap]
            start = end

    def words(self, budget: Budget) -> list[str]:
        return [word for _, text in self.windows(budget) for word in words(text)]

    def as_written(self, start: int, end: int) -> str:
        """The original characters behind `text[start:end]`."""
        if self._edited:
            start, end = self._edited.source_span(start, end)
        return self._written[start:end]

    def finding(
        self, start: int = 0, end: int | None = None, label: str = "", number: float | None = None
    ) -> TimelineItem:
        """A timeline item for `text[start:end]`."""
        item = TimelineItem(label=label, number=number)
        self.point_at(start, end, item)
        return item

    def point_at(self, start: int, end: int | None, item: TimelineItem) -> None:
        """Give the item the place, role and times of the messages that hold `text[start:end]`."""
        point_at(self.index, self.message, item)


class JoinedPassage(Passage):
    """Several of one speaker's messages, with a space between each two if their script has any."""

    __slots__ = ("_parts", "_starts")

    def __init__(self, parts: Sequence[Passage]) -> None:
        self._parts = [piece for part in parts for piece, _, _ in part.pieces()]
        self._starts = []
        texts: list[str] = []
        length = 0
        for part in self._parts:
            text = part.text.strip()
            touches = not texts or (is_unspaced(texts[-1][-1:]) and is_unspaced(text[:1]))
            texts.append(text if touches else f" {text}")
            length += len(texts[-1])
            self._starts.append(length - len(text))
        self.index, self.message, self.text = parts[0].index, parts[0].message, "".join(texts)

    def pieces(self, start: int = 0, end: int | None = None) -> list[tuple[Passage, int, int]]:
        end = len(self.text) if end is None else end
        first = bisect_right(self._starts, start) - 1
        pieces = []
        for at in range(first, bisect_right(self._starts, max(start, end - 1))):
            part = self._parts[at]
            indent = len(part.text) - len(part.text.lstrip())
            shift = indent - self._starts[at]
            pieces.append((part, max(start + shift, indent), min(end + shift, len(part.text))))
        return pieces

    def place(self, offset: int) -> tuple[int, int]:
        part, start, _ = self.pieces(offset, offset)[0]
        return part.index, start

    def point_at(self, start: int, end: int | None, item: TimelineItem) -> None:
        parts = [part for part, _, _ in self.pieces(start, end)]
        point_at(parts[0].index, parts[0].message, item)
        if end_seconds := max(part.message.end_seconds for part in parts):
            item.end_seconds = end_seconds
