"""Who holds the floor, from when each of two parties speaks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from talkgauge_audio.signal.frames import Mask, Runs, between, lengths, split_at

UTTERANCE_GAP = 50
"""Frames of silence that end an utterance."""
LONGEST_BACKCHANNEL = 100
_LONGEST_MURMUR = 40
CARRIES_ON_WITHIN = 70
_LEAST_OVERLAP = 15
"""People often start this early at the end of a turn, and nobody minds."""

Verdict = Callable[[int, int], bool | None]
"""Whether the words said between two frames bid for the floor, or None if they don't tell."""


@dataclass
class Overlap:
    """An utterance begun while the other party was speaking."""

    start: int
    end: int
    other_end: int
    """When the other party's utterance ended."""
    is_backchannel: bool

    @property
    def other_stopped(self) -> bool:
        return self.other_end <= self.end + UTTERANCE_GAP


@dataclass
class Side:
    """One party's part in the exchange."""

    overlaps: list[Overlap]
    turns: Runs
    pauses: Runs
    """The silences inside those turns."""

    @property
    def interruptions(self) -> list[Overlap]:
        return [overlap for overlap in self.overlaps if not overlap.is_backchannel]


def take_turns(speech: tuple[Runs, Runs], verdicts: tuple[Verdict, Verdict]) -> list[Side]:
    overlaps = [_overlaps(speech[i], speech[1 - i], verdicts[i]) for i in (0, 1)]
    floors = [_without_backchannels(speech[i], overlaps[i]) for i in (0, 1)]
    sides = []
    for own, other, found in zip(floors, floors[::-1], overlaps, strict=True):
        gaps = between(own)
        # Speech that merely trails into a short gap does not end the turn.
        ceded = _overlapping(gaps, other) & (
            (lengths(gaps) >= UTTERANCE_GAP) | _holds_a_start(gaps, other)
        )
        sides.append(Side(found, split_at(own, ceded), gaps[~ceded]))
    return sides


def _utterances(own: Runs, other: Runs) -> Runs:
    """Stretches joined over short gaps, except a false start that the other party talks past."""
    gaps = between(own)
    apart = lengths(gaps) >= UTTERANCE_GAP
    opening = np.concatenate([[True], apart])[: len(gaps)]
    talked_past = _holds_a_start(gaps - np.array([_LEAST_OVERLAP, 0]), other)
    false_start = opening & (lengths(own)[:-1] <= _LONGEST_MURMUR) & talked_past
    return split_at(own, apart | false_start)


def _overlaps(own: Runs, other: Runs, verdict: Verdict) -> list[Overlap]:
    mine, theirs = _utterances(own, other), _utterances(other, own)
    current = np.searchsorted(theirs[:, 0], mine[:, 0]) - 1
    found: list[Overlap] = []
    doubtful = False
    for (start, end), index in zip(mine.tolist(), current.tolist(), strict=True):
        if index < 0 or (other_end := int(theirs[index, 1])) < start + _LEAST_OVERLAP:
            continue
        if (bids := (worded := verdict(start, end))) is None:
            resumes = index + 1 < len(theirs) and theirs[index + 1, 0] < end + CARRIES_ON_WITHIN
            talks_on = other_end > end + UTTERANCE_GAP or resumes
            bids = end - start > (LONGEST_BACKCHANNEL if talks_on else _LONGEST_MURMUR)
        # A murmur just before a bid was the first try at it.
        if bids and doubtful and start - found[-1].end < LONGEST_BACKCHANNEL:
            start = found.pop().start
        found.append(Overlap(start, end, other_end, is_backchannel=not bids))
        doubtful = worded is None and not bids
    return found


def _without_backchannels(speech: Runs, overlaps: list[Overlap]) -> Runs:
    """A "yes" that outlasts the question is an early answer, so it keeps its turn."""
    murmurs = [(o.start, o.end) for o in overlaps if o.is_backchannel and o.other_end > o.end]
    return speech[~_overlapping(speech, np.array(murmurs, np.int64).reshape(-1, 2))]


def _overlapping(stretches: Runs, others: Runs) -> Mask:
    begun = np.searchsorted(others[:, 0], stretches[:, 1])
    return np.asarray(begun > np.searchsorted(others[:, 1], stretches[:, 0], "right"))


def _holds_a_start(stretches: Runs, others: Runs) -> Mask:
    before, after = np.searchsorted(others[:, 0], stretches).T
    return np.asarray(after > before)
