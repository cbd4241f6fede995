"""A conversation as checks read it: lists of passages, and quotes that are safe to show."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import groupby

from talkgauge.v1.check_pb2 import Regex
from talkgauge.v1.conversation_pb2 import (
    ROLE_AGENT,
    ROLE_SYSTEM,
    ROLE_UNKNOWN,
    ROLE_USER,
    Message,
    Role,
)
from talkgauge_checks.kinds import Budget
from talkgauge_checks.passages import JoinedPassage, Passage
from talkgauge_common.conversation import sensitive
from talkgauge_common.conversation.sensitive import SensitiveNumber
from talkgauge_common.conversation.spoken_numbers import has_number
from talkgauge_common.conversation.transcript import cut_sentences, is_utterance
from talkgauge_common.outcomes import Skip
from talkgauge_common.worker.context import Context

SPEAKERS = -1
"""Stands for a role: anyone who speaks."""

_LABEL_CHARACTERS = 200

_SENTENCE_ENDS = (".", "?", "!", ":")
_NUMBER_CHARACTERS = 500
_EDGE_CHARACTERS = 24
_SPEAKING = (ROLE_AGENT, ROLE_USER, ROLE_UNKNOWN)
_EVERY_ROLE = frozenset(Role.values())
_GROUPS = {
    Regex.ROLE_ALL: _EVERY_ROLE,
    Regex.ROLE_CONVERSATION: _EVERY_ROLE - {ROLE_SYSTEM},
    SPEAKERS: frozenset(_SPEAKING),
}


class Transcript:
    """A conversation's passages, each list worked out once.

    A `role` is one role, SPEAKERS, or Regex's ROLE_ALL or ROLE_CONVERSATION.
    """

    _keep_markup = False

    def __init__(self, context: Context) -> None:
        self._messages = context.conversation.messages[:]
        if not self._messages:
            raise Skip("the conversation has no messages")
        self._written: dict[int, list[Passage]] = {}
        self._searchable: dict[int, list[Passage]] = {}
        self._spoken: dict[tuple[int, bool], list[Passage]] = {}
        self._across_replies: dict[int, list[Passage]] = {}
        self._sensitive: dict[int, list[SensitiveNumber]] = {}

    def written(self, role: int) -> list[Passage]:
        """Every message but those that are only a tool call. A cut sentence is one passage."""
        if role not in self._written:
            roles, keep_markup = _GROUPS.get(role) or (role,), self._keep_markup
            passages = [
                Passage(index, message, text, keep_markup)
                for index, message in enumerate(self._messages)
                if message.role in roles
                if (text := message.content) or not message.tool_calls
            ]
            self._written[role] = self._mended(passages)
        return self._written[role]

    def spoken(self, role: int, *, joined: bool) -> list[Passage]:
        """As `written`, less those that are not speech. `joined` makes each run one passage."""
        if (role, joined) not in self._spoken:
            passages = [p for p in self.written(role) if is_utterance(p.message)]
            self._spoken[role, joined] = self._runs(passages) if joined else passages
        return self._spoken[role, joined]

    def searchable(self, role: int) -> list[Passage]:
        """The runs of timed messages, which may each be one utterance, then all `written`."""
        if role not in self._searchable:
            written = self.written(role)
            timed = [passage for passage in written if passage.message.HasField("start_seconds")]
            if timed:
                runs, alone = self._runs([p for p in timed if is_utterance(p.message)]), set(timed)
                written = [run for run in runs if run not in alone] + written
            self._searchable[role] = written
        return self._searchable[role]

    def across_replies(self, role: int) -> list[Passage]:
        """A role's messages, joined wherever a number may go on after what others said between."""
        if role not in self._across_replies:
            groups: list[list[Passage]] = []
            before = ""
            for passage in self.spoken(role, joined=False):
                if text := passage.text.strip():
                    if not (has_number(text[:_EDGE_CHARACTERS]) and has_number(before)):
                        groups.append([])
                    groups[-1].append(passage)
                    before = text[-_EDGE_CHARACTERS:]
            self._across_replies[role] = list(map(_joined, groups))
        return self._across_replies[role]

    def sensitive_numbers(self, part: Passage, budget: Budget) -> list[SensitiveNumber]:
        """Those in one message. The later pieces of a number have no `masked` text."""
        if part.index not in self._sensitive:
            groups = self.across_replies(part.message.role)
            at = bisect_right(groups, part.index, key=lambda group: group.index) - 1
            parts = [piece for piece, _, _ in groups[at].pieces()] if at >= 0 else []
            joins = len(parts) > 1 and part.index in {piece.index for piece in parts}
            # Each is read alone too, since the next message may begin with another number.
            self._find_sensitive([groups[at], *parts] if joins else [part], budget)
        return self._sensitive[part.index]

    def quote(
        self, passage: Passage, start: int, end: int, budget: Budget, *, masked: bool = True
    ) -> str:
        """`passage.text[start:end]` as it was written, cut short, and masked where it must be."""
        if end - start > 2 * _LABEL_CHARACTERS:
            end = start + 2 * _LABEL_CHARACTERS
        masked = masked and sensitive.may_be_part(passage.text, start, end)
        if not masked and type(passage) is Passage:
            return passage.as_written(start, end)[:_LABEL_CHARACTERS]
        quotes: list[str] = []
        for part, first, last in passage.pieces(start, end):
            text = ""
            numbers = self.sensitive_numbers(part, budget) if masked else []
            low = bisect_right(numbers, first, key=lambda number: number.end)
            for number in numbers[low : bisect_left(numbers, last, key=lambda n: n.start)]:
                text += part.as_written(first, max(first, number.start))
                text += number.masked or ("" if quotes else "[masked]")
                first = min(number.end, last)
            quotes.append(text + part.as_written(first, last))
        return " ".join(filter(None, quotes))[:_LABEL_CHARACTERS]

    def _find_sensitive(self, passages: list[Passage], budget: Budget) -> None:
        """Where two numbers overlap, the first that was found stands."""
        found: dict[int, list[SensitiveNumber]] = {passage.index: [] for passage in passages}
        for passage in passages:
            for offset, text in passage.windows(budget, overlap=_NUMBER_CHARACTERS):
                for number in sensitive.sensitive_numbers(text, asked_for_ssn=self._ssn):
                    masked = number.masked
                    for part, start, end in passage.pieces(
                        offset + number.start, offset + number.end
                    ):
                        known = found[part.index]
                        at = bisect_right(known, start, key=lambda each: each.end)
                        if at == len(known) or end <= known[at].start:
                            known.insert(at, replace(number, start=start, end=end, masked=masked))
                        masked = ""
        self._sensitive |= found

    @cached_property
    def _ssn(self) -> bool:
        return any(sensitive.mentions_ssn(m.content) for m in self._messages if m.role in _SPEAKING)

    @cached_property
    def _cuts(self) -> dict[int, int]:
        return cut_sentences(self._messages)

    def _mended(self, passages: list[Passage]) -> list[Passage]:
        # Looking at how they end is much quicker than finding the cuts.
        if all(p.text.endswith(_SENTENCE_ENDS) for p in passages[:-1]) or not self._cuts:
            return passages
        sentences: list[list[Passage]] = []
        holding: dict[int, list[Passage]] = {}
        for passage in passages:
            if (parts := holding.get(self._cuts.get(passage.index, -1))) is None:
                sentences.append(parts := [])
            parts.append(passage)
            holding[passage.index] = parts
        return [JoinedPassage(parts) if len(parts) > 1 else parts[0] for parts in sentences]

    def _runs(self, passages: list[Passage]) -> list[Passage]:
        """Those with nobody else's speech between them become one. Tool entries part nothing."""
        if len(passages) < 2:
            return passages
        run_of = self._run_numbers
        groups: dict[int, list[Passage]] = defaultdict(list)
        for passage in passages:
            groups[run_of.get(passage.index, -1 - passage.index)].append(passage)
        return list(map(_joined, groups.values()))

    @cached_property
    def _run_numbers(self) -> dict[int, int]:
        def speech() -> Iterator[tuple[int, Message]]:
            for index, message in enumerate(self._messages):
                if message.role in _SPEAKING and is_utterance(message):
                    yield index, message

        runs = groupby(speech(), lambda pair: (pair[1].role, pair[1].speaker))
        return {index: number for number, (_, run) in enumerate(runs) for index, _ in run}


class TranscriptWithMarkup(Transcript):
    """For a pattern that looks for SSML or invisible characters themselves."""

    _keep_markup = True


def _joined(run: list[Passage]) -> Passage:
    parts = [part for part in run if part.text.strip()] or run[:1]
    return JoinedPassage(parts) if len(parts) > 1 else parts[0]
