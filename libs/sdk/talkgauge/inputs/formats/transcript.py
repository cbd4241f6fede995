"""What the readers of speech-to-text output and subtitles share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from talkgauge.inputs.formats import parts, speakers
from talkgauge.v1 import conversation_pb2 as pb

Word = tuple[str, float | None, float | None]
"""Its text, start and end."""

_NEW_TURN_SECONDS = 1.5
_RUNS_ON_SECONDS = 0.5
_SENTENCE_ENDS = tuple(".!?…。！？।")


class Segment(NamedTuple):
    """A stretch of one speaker's speech."""

    speaker: str
    text: str
    start: float | None
    end: float | None
    words: Sequence[Word] = ()


def fill(conversation: pb.Conversation, segments: Iterable[Segment]) -> pb.Conversation:
    """Add a message for each segment. A transcript of speech cannot show tool calls."""
    for speaker, text, start, end, words in segments:
        if text := text.strip():
            message = parts.add_speech(conversation, speakers.role_of(speaker), text, start, end)
            message.speaker = speaker
            if words:
                parts.add_words(message, words)
    conversation.tools_captured = False
    return conversation


def from_words(words: Iterable[tuple[str, Word]]) -> list[Segment]:
    """One channel's words, each with its speaker, as a segment up to each change or long pause."""
    turns: list[tuple[str, list[Word]]] = []
    current, reached = None, None
    for speaker, word in words:
        _, start, end = word
        if speaker != current or (start and reached and start - reached > _NEW_TURN_SECONDS):
            turns.append((current := speaker, []))
        turns[-1][1].append(word)
        reached = end
    return [
        Segment(speaker, " ".join([word[0] for word in own]), own[0][1], own[-1][2], own)
        for speaker, own in turns
    ]


def by_time(channels: Iterable[list[Segment]]) -> list[Segment]:
    return sorted((each for channel in channels for each in channel), key=lambda s: s.start or 0)


def rejoined(segments: Iterable[Segment]) -> list[Segment]:
    """Join the pieces of a sentence that was cut to fit a screen, or a model's window."""
    groups: list[list[Segment]] = []
    for segment in segments:
        if groups and _runs_on(groups[-1][-1], segment):
            groups[-1].append(segment)
        else:
            groups.append([segment])
    return [group[0] if len(group) == 1 else _joined(group) for group in groups]


def _runs_on(last: Segment, segment: Segment) -> bool:
    if last.speaker != segment.speaker or last.end is None or segment.start is None:
        return False
    is_close = abs(segment.start - last.end) <= _RUNS_ON_SECONDS
    return is_close and not last.text.rstrip().endswith(_SENTENCE_ENDS)


def _joined(group: list[Segment]) -> Segment:
    timed = all(segment.words for segment in group)
    words = [word for segment in group for word in segment.words] if timed else []
    text = " ".join(segment.text.strip() for segment in group)
    return Segment(group[0].speaker, text, group[0].start, group[-1].end, words)


def label(speaker: str | int | None, channel: str | int | None = None) -> str:
    """A speaker's name in messages. A channel's is `ch_0`, as in Amazon Transcribe."""
    return f"ch_{channel}" if channel is not None else "" if speaker is None else str(speaker)


def seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000
