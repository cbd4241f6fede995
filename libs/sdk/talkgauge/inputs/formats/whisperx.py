"""The segments that WhisperX, Whisper and OpenAI's transcription API write."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from talkgauge.inputs.formats import parts, transcript, unread
from talkgauge.inputs.formats.content import text_of
from talkgauge.v1 import conversation_pb2 as pb

STEREO = ()


class _Word(Struct):
    word: str
    start: float | None = None
    end: float | None = None


class _Segment(Struct):
    text: str
    start: float | None = None
    end: float | None = None
    speaker: str | int | None = None
    role: str | None = None
    words: list[_Word] | None = None


_ENTRY_KEYS = parts.keys_of(_Segment, "id", "seek", "tokens", "avg_logprob", "chars")


class _Output(Struct):
    segments: list[_Segment]


_TOP_KEYS = parts.keys_of(_Output, "word_segments", "words")


def recognises(value: Mapping[str, Any]) -> bool:
    segments = value.get("segments")
    is_silent = segments == [] and bool(value.keys() & {"language", "word_segments"})
    return "messages" not in value and (is_silent or parts.has_key(segments, "text"))


def read(value: Mapping[str, Any]) -> pb.Conversation:
    segments = [
        transcript.Segment(
            each.role or transcript.label(each.speaker),
            each.text,
            each.start,
            each.end,
            [(word.word, word.start, word.end) for word in each.words or ()],
        )
        for each in parts.typed(value, _Output).segments
    ] or [transcript.Segment("", text_of(value.get("text")), None, None)]
    conversation = parts.new_call(value.get("id"), None, parts.picked(value, ("language",)))
    transcript.fill(conversation, transcript.rejoined(segments))
    left = unread.beyond(_ENTRY_KEYS, value["segments"]) + unread.beyond(_TOP_KEYS, [value])
    unread.note(conversation, left)
    parts.end_call(conversation, parts.number(value.get("duration")), None)
    return conversation
