"""The hash by which a stored line is matched with its conversation."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from talkgauge.v1.conversation_pb2 import Conversation


def _whole_file(recording: Path) -> str:
    # A device or a pipe has no end, or would lose what is read.
    if not recording.is_file():
        raise FileNotFoundError(recording)
    with recording.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def conversation_hash(
    conversation: Conversation, hash_file: Callable[[Path], str] = _whole_file
) -> str:
    """Changes with what the conversation holds, but not with where its files are kept."""
    content = Conversation()
    content.CopyFrom(conversation)
    content.ClearField("source")
    if not content.recordings:
        return _digest(content)
    for recording in content.recordings:
        if recording.HasField("path"):
            try:
                recording.path = hash_file(Path(recording.path))
            except (OSError, ValueError):
                recording.path = "unreadable"
    whole = _digest(content)
    if content.messages:
        content.ClearField("recordings")
    # Without a transcript, only the audio tells one call from the next.
    for recording in content.recordings:
        for name in ("channels", "encoding", "sample_rate_hz"):
            recording.ClearField(name)
    return f"{_digest(content)}-{whole}"


def call_of(digest: str) -> str:
    """The part of a conversation's hash that outlasts a correction to its recordings."""
    return digest.partition("-")[0]


def _digest(content: Conversation) -> str:
    return hashlib.sha256(content.SerializeToString(deterministic=True)).hexdigest()[:16]
