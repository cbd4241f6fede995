"""An Amazon Connect Contact Lens analysis or chat transcript, or Transcribe Call Analytics."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from talkgauge.inputs.formats import parts, transcript, unread
from talkgauge.v1 import conversation_pb2 as pb

STEREO = ()

_FACTS = ("Channel", "LanguageCode", "Categories")
# A flow's or a bot's messages are sent as SYSTEM, and the customer reads them like any other.
_AGENTS = {"SYSTEM": "AGENT", "CUSTOM_BOT": "AGENT", "SUPERVISOR": "AGENT"}


class _Entry(Struct, rename="pascal"):
    participant_id: str = ""
    participant_role: str | None = None
    content: str | None = None
    begin_offset_millis: float | None = None
    end_offset_millis: float | None = None


_ENTRY_KEYS = parts.keys_of(_Entry, "Id", "Sentiment", "LoudnessScore", "LoudnessScores", "Items")


class _Analysis(Struct, rename="pascal"):
    transcript: list[_Entry]
    participants: list[_Entry] | None = None


_TOP_KEYS = parts.keys_of(_Analysis, "Categories", "ConversationCharacteristics")


def recognises(value: Mapping[str, Any]) -> bool:
    return isinstance(value.get("Transcript"), list)


def read(value: Mapping[str, Any]) -> pb.Conversation:
    analysis = parts.typed(value, _Analysis)
    id = parts.at(value, "CustomerMetadata", "ContactId") or parts.first(
        value, ("ContactId", "JobName")
    )
    conversation = parts.new_call(id, None, parts.picked(value, _FACTS))
    roles = {each.participant_id: each.participant_role for each in analysis.participants or ()}
    segments = []
    for entry in analysis.transcript:
        name = entry.participant_role or roles.get(entry.participant_id) or entry.participant_id
        times = map(transcript.seconds, (entry.begin_offset_millis, entry.end_offset_millis))
        segments.append(transcript.Segment(_AGENTS.get(name, name), entry.content or "", *times))  # type: ignore[arg-type]
    transcript.fill(conversation, segments)
    left = unread.beyond(_ENTRY_KEYS, value["Transcript"]) + unread.beyond(_TOP_KEYS, [value])
    unread.note(conversation, left)
    length = parts.at(value, "ConversationCharacteristics", "TotalConversationDurationMillis")
    parts.end_call(conversation, transcript.seconds(parts.number(length)), None)
    return conversation
