"""AssemblyAI's transcript of a recording."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from talkgauge.contract.proto_dict import FieldError
from talkgauge.inputs.formats import parts, transcript, unread
from talkgauge.inputs.formats.content import text_of
from talkgauge.inputs.formats.transcript import Segment, label, seconds
from talkgauge.v1 import conversation_pb2 as pb

STEREO = ()


class _Speech(Struct):
    """An utterance or a word. Times are in milliseconds, and channels count from 1."""

    text: str
    start: float | None = None
    end: float | None = None
    speaker: str | int | None = None
    channel: int | None = None
    words: "list[_Speech] | None" = None

    def who(self) -> str:
        return label(self.speaker, self.channel and self.channel - 1)

    def timed(self) -> transcript.Word:
        return self.text, seconds(self.start), seconds(self.end)


_ENTRY_KEYS = parts.keys_of(_Speech, "confidence", "translated_texts")


def recognises(value: Mapping[str, Any]) -> bool:
    return "status" in value and "text" in value and bool(value.keys() & {"utterances", "words"})


def read(value: Mapping[str, Any]) -> pb.Conversation:
    if value.get("status") != "completed":
        raise FieldError("status", "is missing or is not 'completed', so there is no transcript")
    if utterances := value.get("utterances"):
        segments = [
            Segment(each.who(), *each.timed(), [word.timed() for word in each.words or ()])
            for each in parts.typed(utterances, list[_Speech], "utterances")
        ]
    else:
        words = parts.typed(value.get("words") or [], list[_Speech], "words")
        segments = transcript.by_time(
            transcript.from_words((w.who(), w.timed()) for w in words if w.channel == channel)
            for channel in dict.fromkeys(word.channel for word in words)
        ) or [Segment("", text_of(value.get("text")), None, None)]
    conversation = parts.new_call(value.get("id"), None, parts.picked(value, ("language_code",)))
    transcript.fill(conversation, segments)
    unread.note(conversation, unread.beyond(_ENTRY_KEYS, utterances or ()))
    parts.end_call(conversation, parts.number(value.get("audio_duration")), None)
    return conversation
