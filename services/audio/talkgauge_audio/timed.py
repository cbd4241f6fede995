"""The transcript's spoken messages, placed on the frame grid."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from talkgauge.limits import MAX_AUDIO_SECONDS
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_MUSIC, ROLE_USER
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge_audio.signal.frames import FPS, Mask, Runs, cover, join, lengths, runs, totals
from talkgauge_audio.wording import is_noise
from talkgauge_common.conversation.transcript import times, words
from talkgauge_common.outcomes import Failure

Role: TypeAlias = pb.Role.ValueType

_ROLES = (ROLE_AGENT, ROLE_USER, ROLE_MUSIC)
_LATEST_SECONDS = 6 * MAX_AUDIO_SECONDS
_SHORTEST_GAP_SECONDS = 0.5
"""A shorter gap between two words is part of speech."""


@dataclass(slots=True)
class Phrase:
    """A message or, where word times show a gap in it, a part of one. Times are in frames."""

    start: int
    end: int
    text: str
    message_index: int
    silent: int = 0
    """Silence that lies somewhere inside it, by the message's `spoken_seconds`."""


class TimedMessages:
    """When each party speaks, as far as the messages say."""

    def __init__(self, conversation: pb.Conversation, origin: float) -> None:
        self.word_counts = dict.fromkeys(_ROLES, 0)
        self.last_text = dict.fromkeys(_ROLES, "")
        self.phrases: dict[Role, list[Phrase]] = {role: [] for role in _ROLES}
        self._origin = origin
        self._untimed: set[Role] = set()
        self._exact: set[Role] = set()
        self._endless: Counter[Role] = Counter()
        self._noises: defaultdict[Role, list[tuple[float, float]]] = defaultdict(list)
        self._far = False
        for index, message in enumerate(conversation.messages):
            if message.role in _ROLES:
                self._add(index, message.role, message)
            elif message.role == pb.ROLE_UNKNOWN:
                # Only metrics that ask whether anyone speaks are run on such a conversation.
                self._add(index, ROLE_USER, message)
        for phrases in self.phrases.values():
            phrases.sort(key=lambda phrase: phrase.start)
        for role, other in ((ROLE_AGENT, ROLE_USER), (ROLE_USER, ROLE_AGENT)):
            if any(phrase.silent for phrase in self.phrases[role]):
                others = self.spans(other)
                self.phrases[role] = [x for p in self.phrases[role] for x in _around(p, others)]

    def covers(self, role: Role, *, ends: bool = True) -> bool:
        """Whether the messages say when this party speaks, even if that is never."""
        if self._far:
            reason = "a message is timed over a day from the start: count seconds from the start"
            raise Failure(ERROR_CODE_INVALID_INPUT, reason)
        count = len(self.phrases[role])
        # Starts that come without ends and in whole seconds are too rough to measure by.
        allowed = 0 if ends else count if role in self._exact else count // 2
        any_timed = bool(self.phrases[ROLE_AGENT] or self.phrases[ROLE_USER])
        return any_timed and role not in self._untimed and self._endless[role] <= allowed

    def spans(self, role: Role) -> Runs:
        """When this party speaks, in order, with messages that touch made one."""
        rows = np.array([(p.start, p.end) for p in self.phrases[role]], np.int64).reshape(-1, 2)
        rows = rows[np.argsort(rows[:, 0])]
        rows[:, 1] = np.maximum.accumulate(rows[:, 1])
        return join(rows, 1)

    def noises(self, role: Role, speech: Mask) -> Mask:
        """The stretches of apparent speech that the transcript has only as a tag like [noise]."""
        if not self._noises[role] or role in self._untimed or self._endless[role]:
            return np.zeros(len(speech), np.bool_)
        tags = (np.array(self._noises[role]) * FPS).clip(0, len(speech)).astype(np.int64)
        stretches, worded = runs(speech), cover(self.spans(role), len(speech))
        tagged = 2 * totals(cover(tags, len(speech)), stretches) > lengths(stretches)
        return cover(stretches[tagged & (totals(worded, stretches) == 0)], len(speech))

    def said(self, role: Role, start: int, end: int) -> str:
        """The messages that lie mostly between two frames, give or take a recogniser's slack."""
        shared = [(min(p.end, end + 30) - max(p.start, start - 30), p) for p in self.phrases[role]]
        matches = [(frames, p) for frames, p in shared if 2 * frames >= p.end - p.start]
        # Words that account for only part of the sound would misjudge the rest.
        if 2 * sum(frames for frames, _ in matches) < end - start:
            return ""
        return " ".join(phrase.text for _, phrase in matches)

    def _add(self, index: int, role: Role, message: pb.Message) -> None:
        count, (start, end) = len(words(message.content)), times(message)
        # A timed message with no text, or one of these tags, marks speech that was not transcribed.
        text = message.content.strip().lower()
        blank = text in ("", "[unintelligible]", "[inaudible]") and not message.tool_calls
        if not (count or blank or role == ROLE_MUSIC):
            if start is not None and end is not None and is_noise(message.content):
                self._noises[role].append((start - self._origin, end - self._origin))
            return
        self.word_counts[role] += count
        self.last_text[role] = message.content if count else self.last_text[role]
        if parts := _by_words(message):
            for part in parts:
                self._place(role, index, *part)
        elif start is not None and end is not None:
            spoken = message.spoken_seconds or end - start
            self._place(role, index, start, end, message.content, end - start - spoken)
        elif count and start is not None:
            self._endless[role] += 1
            self._exact.update([role] if start % 1 else [])
            self._place(role, index, start, start + 1 / FPS, message.content)
        elif count:
            self._untimed.add(role)

    def _place(
        self, role: Role, index: int, start: float, end: float, text: str, silent: float = 0
    ) -> None:
        if not abs(start - self._origin) + abs(end - start) < _LATEST_SECONDS:
            self._far = True
        elif (last := round((end - self._origin) * FPS)) > 0 and end >= start:
            first = max(0, round((start - self._origin) * FPS))
            hidden = round(min(silent, end - start) * FPS) if silent >= _SHORTEST_GAP_SECONDS else 0
            self.phrases[role].append(Phrase(first, max(last, first + 1), text, index, hidden))


def _by_words(message: pb.Message) -> list[tuple[float, float, str]]:
    """The message cut at the gaps between its words. Empty if it has no gap, and times itself."""
    parts: list[tuple[float, float, str]] = []
    for word in message.words or ():
        if not 0 <= word.start_seconds <= word.end_seconds:
            return []
        if parts and word.start_seconds - parts[-1][1] < _SHORTEST_GAP_SECONDS:
            start, end, text = parts[-1]
            parts[-1] = start, max(end, word.end_seconds), f"{text} {word.text}"
        else:
            parts.append((word.start_seconds, word.end_seconds, word.text))
    return parts if len(parts) > 1 or None in times(message) else []


def _around(phrase: Phrase, others: Runs) -> list[Phrase]:
    """Where the other party's speech fits in a phrase's silence, that is where the silence was."""
    parts = []
    for start, end in others.tolist() if phrase.silent else ():
        if phrase.start < start and end < phrase.end and end - start <= phrase.silent:
            parts.append(replace(phrase, end=start, silent=0))
            phrase = replace(phrase, start=end, silent=phrase.silent - (end - start))
    return [*parts, phrase]
