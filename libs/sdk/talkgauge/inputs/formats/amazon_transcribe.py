"""The output of an Amazon Transcribe job."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from talkgauge.inputs.formats import parts, transcript
from talkgauge.v1 import conversation_pb2 as pb

STEREO = ()


class _Guess(Struct):
    content: str


class _Item(Struct):
    alternatives: list[_Guess] = []
    type: str = ""
    start_time: float | None = None
    end_time: float | None = None
    speaker_label: str | None = None


class _Part(Struct):
    """A channel, or a speaker's segment."""

    items: list[_Item] = []
    channel_label: str | None = None


class _Labels(Struct):
    channels: list[_Part] = []
    segments: list[_Part] = []


class _Text(Struct):
    transcript: str


class _Results(Struct):
    transcripts: list[_Text]
    items: list[_Item] = []
    speaker_labels: _Labels | None = None
    channel_labels: _Labels | None = None


def recognises(value: Mapping[str, Any]) -> bool:
    return isinstance(parts.at(value, "results", "transcripts"), list)


def read(value: Mapping[str, Any]) -> pb.Conversation:
    results = parts.typed(value.get("results") or {}, _Results, "results")
    # Older jobs name the speakers only here.
    labelled = results.speaker_labels.segments if results.speaker_labels else ()
    by_start = {item.start_time: item.speaker_label for part in labelled for item in part.items}
    channels = results.channel_labels.channels if results.channel_labels else ()
    segments = transcript.by_time(
        transcript.from_words(_words(part, by_start)) for part in channels or [_Part(results.items)]
    ) or [transcript.Segment("", text.transcript, None, None) for text in results.transcripts]
    return transcript.fill(parts.new_call(value.get("jobName"), None), segments)


def _words(
    part: _Part, by_start: Mapping[float | None, str | None]
) -> list[tuple[str, transcript.Word]]:
    words: list[tuple[str, transcript.Word]] = []
    for item in part.items:
        text = item.alternatives[0].content if item.alternatives else ""
        if item.type == "punctuation" and words:
            speaker, (before, start, end) = words.pop()
            words.append((speaker, (before + text, start, end)))
        else:
            speaker = (
                part.channel_label or item.speaker_label or by_start.get(item.start_time) or ""
            )
            words.append((speaker, (text, item.start_time, item.end_time)))
    return words
