"""Whether a stored line is about a conversation, even if the first release wrote it."""

import hashlib
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

from talkgauge import jsontext
from talkgauge.inputs.formats.parts import is_secret
from talkgauge.results.conversation_hash import call_of, conversation_hash
from talkgauge.results.evaluation import Evaluation
from talkgauge.v1.conversation_pb2 import Conversation

_FIRST_RELEASE = "0.1.0"
_SAMPLE_BYTES = 1 << 18


class Match(IntEnum):
    """How like the conversation that was scored another one is."""

    NONE = 0
    SAME_CALL = 1
    """Only its recordings differ."""
    SAME = 2


def is_about(saved: Evaluation, conversation: Conversation) -> bool:
    """Whether the conversation is as it was when it was scored."""
    return match(saved, conversation, conversation_hash(conversation)) == Match.SAME


def match(saved: Evaluation, conversation: Conversation, digest: str) -> Match:
    """`digest` is the conversation's hash."""
    digests = [digest]
    if digest != saved.conversation_hash and saved.proto.version == _FIRST_RELEASE:
        digests += (
            conversation_hash(each, _sample) for each in _as_first_read(conversation, saved)
        )
    if saved.conversation_hash in digests:
        return Match.SAME
    same_call = call_of(saved.conversation_hash) in map(call_of, digests)
    return Match.SAME_CALL if same_call else Match.NONE


def _as_first_read(conversation: Conversation, saved: Evaluation) -> Iterator[Conversation]:
    """What the first release, whose readers took less from a file, may have made of this one."""
    old = Conversation()
    old.CopyFrom(conversation)
    old.ClearField("end_seconds")
    old.ClearField("gaps")
    for message in old.messages:
        for name in ("words", "spoken_seconds", "speaker"):
            message.ClearField(name)
    for recording in old.recordings:
        recording.ClearField("from_export")
    for span in old.spans:
        span.ClearField("trace_id")
    then, now = saved.metadata, Evaluation(conversation, saved.proto).metadata
    # Readers now add keys to an export's metadata, and drop those named like secrets.
    kept = {key: value for key, value in then.items() if key in now or not is_secret(key)}
    if then != now and kept.items() <= now.items():
        old.metadata_json = jsontext.dumps(then) if then else ""
    yield old
    old.ClearField("start_unix_seconds")
    yield old


def _sample(recording: Path) -> str:
    """The first release hashed only a recording's size and its middle."""
    size = recording.stat().st_size
    with recording.open("rb") as file:
        file.seek(max(size - _SAMPLE_BYTES, 0) // 2)
        return f"{size} {hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest()}"
