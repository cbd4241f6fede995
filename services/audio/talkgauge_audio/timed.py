"""The transcript's spoken messages, placed on the frame grid."""

from collections.abc import Iterable

import numpy as np

from talkgauge.limits import MAX_AUDIO_SECONDS
from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_MUSIC, ROLE_USER, Message, Role
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge_audio.signal.frames import FPS, Mask, Runs, cover, join, lengths, runs, totals
from talkgauge_audio.wording import is_noise
from talkgauge_common.conversation.transcript import times, words
from talkgauge_common.outcomes import Failure

_ROLES = (ROLE_AGENT, ROLE_USER, ROLE_MUSIC)
_LATEST_SECONDS = 6 * MAX_AUDIO_SECONDS


class TimedMessages:
    def __init__(self, messages: Iterable[Message], origin: float) -> None:
        self.word_counts = dict.fromkeys(_ROLES, 0)
        self._texts: dict[Role.ValueType, list[str]] = {role: [] for role in _ROLES}
        self._untimed: set[Role.ValueType] = set()
        self._noises: dict[Role.ValueType, list[tuple[float, float]]] = {r: [] for r in _ROLES}
        self._far = False
        self.last_text = dict.fromkeys(_ROLES, "")
        rows: dict[Role.ValueType, list[tuple[int, int]]] = {role: [] for role in _ROLES}
        for message in messages:
            if (role := message.role) not in _ROLES:
                continue
            count, (start, end) = len(words(message.content)), times(message)
            # A timed message with no text marks speech that was not transcribed.
            blank = not (message.content.strip() or message.tool_calls)
            if not (count or blank or role == ROLE_MUSIC):
                if start is not None and end is not None and is_noise(message.content):
                    self._noises[role].append((start - origin, end - origin))
                continue
            self.word_counts[role] += count
            self.last_text[role] = message.content if count else self.last_text[role]
            if start is None or end is None:
                if count:
                    self._untimed.add(role)
            elif not abs(start - origin) + abs(end - start) < _LATEST_SECONDS:
                self._far = True
            elif (last := round((end - origin) * FPS)) > 0 and end >= start:
                first = max(0, round((start - origin) * FPS))
                rows[role].append((first, max(last, first + 1)))
                self._texts[role].append(message.content)
        self._rows = {role: np.array(rows[role], np.int64).reshape(-1, 2) for role in _ROLES}

    def covers(self, role: Role.ValueType) -> bool:
        """Whether the messages say when this party speaks, even if that is never."""
        if self._far:
            reason = "a message is timed over a day from the start: count seconds from the start"
            raise Failure(ERROR_CODE_INVALID_INPUT, reason)
        any_timed = len(self._rows[ROLE_AGENT]) + len(self._rows[ROLE_USER]) > 0
        return any_timed and role not in self._untimed

    def spans(self, role: Role.ValueType) -> Runs:
        """When this party speaks, in order, with messages that touch made one."""
        rows = self._rows[role][np.argsort(self._rows[role][:, 0])]
        rows[:, 1] = np.maximum.accumulate(rows[:, 1])
        return join(rows, 1)

    def noises(self, role: Role.ValueType, speech: Mask) -> Mask:
        """The stretches of apparent speech that the transcript has only as a tag like [noise]."""
        if not self._noises[role] or role in self._untimed:
            return np.zeros(len(speech), np.bool_)
        tags = (np.array(self._noises[role]) * FPS).clip(0, len(speech)).astype(np.int64)
        stretches, worded = runs(speech), cover(self.spans(role), len(speech))
        tagged = 2 * totals(cover(tags, len(speech)), stretches) > lengths(stretches)
        return cover(stretches[tagged & (totals(worded, stretches) == 0)], len(speech))

    def said(self, role: Role.ValueType, start: int, end: int) -> str:
        """The messages that lie mostly between two frames, give or take a recogniser's slack."""
        rows = self._rows[role]
        shared = np.minimum(rows[:, 1], end + 30) - np.maximum(rows[:, 0], start - 30)
        matches = np.flatnonzero(2 * shared >= rows[:, 1] - rows[:, 0])
        # Words that account for only part of the sound would misjudge the rest.
        if 2 * shared[matches].sum() < end - start:
            return ""
        return " ".join(self._texts[role][index] for index in matches)
