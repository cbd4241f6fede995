"""What makes the inputs that some metrics need and a conversation does not bring."""

from dataclasses import dataclass

from talkgauge.contract.needs import Needs, transcribable
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.suite_pb2 import Suite


@dataclass(frozen=True, eq=False)
class Producer:
    """Work on a conversation's recordings whose product goes to later steps."""

    service: str
    product: pb.Need.ValueType
    """What its worker is asked to produce."""
    meets: tuple[pb.Need.ValueType, ...]
    needs: tuple[pb.Need.ValueType, ...] = ()
    own_seconds: float = 0
    """If set, it may take this long, and the time is not counted against the metrics."""
    optional: bool = False
    """Where its service is not installed, metrics go on without it instead of failing."""


_LONGEST_TRANSCRIPTION = 8 * 3600

TRANSCRIPT = Producer(
    "transcribe", pb.NEED_WORDS, (pb.NEED_WORDS, pb.NEED_TIMING), (), _LONGEST_TRANSCRIPTION, True
)
"""The only one whose product is laid over the conversation."""

# Each comes after those that meet its own needs.
PRODUCERS = (
    TRANSCRIPT,
    Producer("transcribe", pb.NEED_HEARD_WORDS, (pb.NEED_HEARD_WORDS,), (), _LONGEST_TRANSCRIPTION),
    Producer("audio", pb.NEED_ACTIVITY, (pb.NEED_ACTIVITY,), (pb.NEED_TIMING,)),
)


def to_produce(conversation: pb.Conversation, suite: Suite) -> Needs:
    """The needs that a conversation with recordings leaves to producers."""
    return transcribable(conversation, suite.transcription) | {pb.NEED_ACTIVITY}


def with_transcript(conversation: pb.Conversation, transcript: pb.Transcript) -> None:
    """Lay the transcript over the conversation."""
    del conversation.messages[:]
    conversation.messages.extend(transcript.messages)
    for recording, found in zip(conversation.recordings, transcript.recordings, strict=False):
        recording.channels[:] = found.channels or recording.channels
    if not conversation.HasField("tools_captured") and not conversation.spans:
        # Messages that were only heard do not show that no tool was called.
        conversation.tools_captured = any(message.tool_calls for message in transcript.messages)
