"""Deepgram's transcript of a recording."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from talkgauge.inputs.formats import parts, transcript
from talkgauge.inputs.formats.transcript import Segment, label
from talkgauge.v1 import conversation_pb2 as pb

STEREO = ()


class _Word(Struct):
    word: str
    punctuated_word: str | None = None
    start: float | None = None
    end: float | None = None
    speaker: int | None = None

    def timed(self) -> transcript.Word:
        return self.punctuated_word or self.word, self.start, self.end


class _Speech(Struct):
    """An utterance, or all that one channel holds."""

    transcript: str
    words: list[_Word] | None = None
    start: float | None = None
    end: float | None = None
    speaker: int | None = None
    channel: int | None = None


class _Channel(Struct):
    alternatives: list[_Speech]


def recognises(value: Mapping[str, Any]) -> bool:
    return isinstance(parts.at(value, "results", "channels"), list)


def read(value: Mapping[str, Any]) -> pb.Conversation:
    channels = parts.typed(parts.at(value, "results", "channels"), list[Any], "results.channels")
    is_split = len(channels) > 1
    if utterances := parts.at(value, "results", "utterances"):
        segments = [
            Segment(
                label(each.speaker, each.channel if is_split else None),
                each.transcript,
                each.start,
                each.end,
                [word.timed() for word in each.words or ()],
            )
            for each in parts.typed(utterances, list[_Speech], "results.utterances")
        ]
        segments = transcript.rejoined(transcript.by_time([segments]))
    else:
        segments = transcript.by_time(
            _segments(channel.alternatives[0], index if is_split else None)
            for index, channel in enumerate(
                parts.typed(channels, list[_Channel], "results.channels")
            )
            if channel.alternatives
        )
    facts = parts.inner(value, "metadata")
    conversation = parts.new_call(
        None, None, parts.picked(facts, ("request_id", "tags")), facts.get("extra")
    )
    parts.end_call(conversation, parts.number(facts.get("duration")), None)
    return transcript.fill(conversation, segments)


def _segments(speech: _Speech, channel: int | None) -> list[Segment]:
    words = ((label(word.speaker, channel), word.timed()) for word in speech.words or ())
    return transcript.from_words(words) or [
        Segment(label(None, channel), speech.transcript, None, None)
    ]
