"""What every check shares: a made-up conversation, a way to score it, and a finding."""

import io
import math
import struct
import wave
from dataclasses import dataclass
from typing import Any, Literal

from talkgauge import Client, Conversation, Evaluation
from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.v1.conversation_pb2 import CHANNEL_AGENT

CHAT = {
    "messages": [
        {"role": "user", "content": "I lost my card."},
        {"role": "agent", "content": "I have blocked your card."},
    ]
}
_RATE = 16_000


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    check: str
    status: Literal["ok", "off", "warning", "failed"]
    detail: str


@dataclass(frozen=True)
class Trial:
    """Scores conversations afresh, each within the timeout."""

    client: Client
    timeout: float

    def score(self, conversation: Any, *metrics: dict[str, Any]) -> Evaluation:
        options: dict[str, Any] = {"timeout_seconds": self.timeout, "no_cache": True}
        return self.client.evaluate(conversation, suite_of(*metrics), **options)


def suite_of(*metrics: dict[str, Any]) -> dict[str, Any]:
    """It transcribes nothing, as that could download a speech model."""
    named = [{"name": f"m{number}", **metric} for number, metric in enumerate(metrics)]
    return {"metrics": named, "transcription": {"enabled": False}}


def three_beeps() -> Conversation:
    """The chat, with a recording of three half-second beeps on the agent's channel."""
    beep = b"".join(
        struct.pack("<h", round(8000 * math.sin(2 * math.pi * 440 * at / _RATE)))
        for at in range(_RATE // 2)
    )
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, _RATE, 0, "NONE", ""))
        writer.writeframes((bytes(len(beep)) + beep) * 3 + bytes(len(beep)))
    conversation = conversation_from_plain(CHAT)
    conversation.recordings.add(data=file.getvalue(), channels=[CHANNEL_AGENT])
    return conversation
