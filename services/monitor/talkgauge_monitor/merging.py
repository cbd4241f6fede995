"""Makes one conversation of the parts that were delivered under its id."""

from collections.abc import Sequence

from talkgauge.inputs.formats import otlp
from talkgauge.inputs.formats.overlay import overlay
from talkgauge.v1.conversation_pb2 import CHANNEL_MIXED, Conversation, Recording, Span
from talkgauge_monitor.store.reading import Stored
from talkgauge_monitor.store.recordings import Recordings
from talkgauge_monitor.store.schema import unpack


def merged(id: str, stored: Stored) -> Conversation:
    """A stored recording's `path` is its name in the store. Raises ValueError."""
    whole = Conversation()
    spans: list[Span] = []
    for body in stored.parts:
        part = unpack(body, Conversation)
        if part.id and not whole.id:
            whole = part
            continue
        spans += part.spans
        # What OTLP delivered has no id, and nothing but spans.
        if part.id:
            _lay_over(whole, part)
    whole.id = id
    if spans:
        otlp.add_spans(whole, spans)
    for recording in whole.recordings:
        if link := stored.links.get(recording.url):
            if link.recording:
                recording.path = link.recording
            else:
                recording.unreadable = link.problem or "the recording has not been fetched yet"
            # Its host is allowed, so the operator counts on it.
            recording.from_export = False
    return whole


def has_files(conversation: Conversation) -> bool:
    return any(recording.HasField("path") for recording in conversation.recordings)


async def load_audio(conversation: Conversation, files: Recordings) -> None:
    """Put each stored recording's bytes in place of its name."""
    for recording in conversation.recordings:
        if recording.HasField("path"):
            if data := await files.get(recording.path):
                recording.data = data
            else:
                recording.unreadable = "the recording is missing from the monitor's storage"


def _lay_over(whole: Conversation, part: Conversation) -> None:
    """The later part wins, and the earlier supplies what it leaves out."""
    recordings = _recordings(whole.recordings, part.recordings)
    part = Conversation.FromString(part.SerializeToString())
    part.ClearField("spans")
    part.ClearField("recordings")
    part.recordings.extend(recordings)
    if part.events:
        whole.ClearField("events")
    if part.messages:
        whole.ClearField("gaps")
        whole.ClearField("tools_captured")
    elif whole.messages:
        part.ClearField("gaps")
        part.ClearField("tools_captured")
    overlay(whole, part)


def _recordings(earlier: Sequence[Recording], later: Sequence[Recording]) -> list[Recording]:
    """Another party's track is added. Anything else replaces what was there."""
    if all(each.from_export for each in later) and not all(each.from_export for each in earlier):
        return list(earlier)
    voices = {channel for each in later for channel in each.channels or [CHANNEL_MIXED]}
    kept = [
        each
        for each in earlier
        if CHANNEL_MIXED not in voices
        and voices.union([CHANNEL_MIXED]).isdisjoint(each.channels or [CHANNEL_MIXED])
    ]
    return [*kept, *later]
