"""Which of a metric's needs a conversation leaves unmet. The client and the gateway both ask."""

from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.suite_pb2 import Transcription

Needs = frozenset[pb.Need.ValueType]

SPEAKERS = (pb.ROLE_AGENT, pb.ROLE_USER, pb.ROLE_UNKNOWN)
_PARTIES = {pb.CHANNEL_AGENT, pb.CHANNEL_USER}


def transcribable(conversation: pb.Conversation, settings: Transcription) -> Needs:
    """The needs that only a speech model can meet for a conversation with recordings."""
    if settings.HasField("enabled") and not settings.enabled:
        return frozenset()
    spoken = [m for m in conversation.messages if m.role in SPEAKERS and m.content]
    timed = 2 * sum(m.HasField("start_seconds") and m.end_seconds > 0 for m in spoken) > len(spoken)
    separate = any(
        _PARTIES.intersection(recording.channels or recording.platform_channels)
        for recording in conversation.recordings
    )
    unmet = {
        pb.NEED_WORDS: not spoken or (settings.align and not timed),
        pb.NEED_TIMING: not (timed or separate),
        pb.NEED_HEARD_WORDS: bool(spoken),
    }
    return frozenset(need for need, holds in unmet.items() if holds)
