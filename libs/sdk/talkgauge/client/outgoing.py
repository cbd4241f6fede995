"""Turns a conversation into what is sent: recordings are read here, and only here."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, TypeVar

from talkgauge.limits import CHUNK_BYTES, MAX_AUDIO_BYTES, MIB
from talkgauge.v1.conversation_pb2 import Conversation, Recording
from talkgauge.v1.evaluator_pb2 import EvaluateStreamRequest
from talkgauge.v1.result_pb2 import MetricResult
from talkgauge.v1.worker_pb2 import ScoreAudioRequest

R = TypeVar("R", EvaluateStreamRequest, ScoreAudioRequest)


def has_audio(conversation: Conversation) -> bool:
    """Whether sending it may mean sending audio."""
    return any(r.WhichOneof("audio") in ("path", "data") for r in conversation.recordings[:])


def with_chunk(request: R, index: int, data: bytes) -> R:
    # In place, as a message that is passed to a constructor is copied.
    request.chunk.recording_index, request.chunk.data = index, data
    return request


def stream_requests(
    conversation: Conversation, *, with_audio: bool, resent: bool, earlier: Sequence[MetricResult]
) -> Iterator[EvaluateStreamRequest]:
    """The chunks of the conversation's recordings, then the conversation."""
    last = EvaluateStreamRequest(resent=resent, earlier=earlier or None)
    # A constructor would write the message out and parse it again.
    last.conversation.CopyFrom(conversation)
    room = MAX_AUDIO_BYTES
    for index, recording in enumerate(last.conversation.recordings[:]):
        if recording.WhichOneof("audio") not in ("path", "data"):
            continue
        if not with_audio:
            recording.unreadable = "the recording was not sent, as the suite did not need it"
            continue
        try:
            with _open(recording) as file:
                room -= file.seek(0, io.SEEK_END)
                if room < 0:
                    raise OSError(None, f"the audio is over {MAX_AUDIO_BYTES // MIB} MiB")
                if not file.tell():
                    raise OSError(None, "the file is empty")
                file.seek(0)
                while data := file.read(CHUNK_BYTES):
                    yield with_chunk(EvaluateStreamRequest(), index, data)
            recording.ClearField("audio")
        except OSError as error:
            # A file that is there but cannot be read is a fault, whoever named it.
            recording.from_export &= isinstance(error, FileNotFoundError | NotADirectoryError)
            name = recording.path or f"recordings[{index}]"
            recording.unreadable = f"cannot read {name}: {error.strerror}"
    yield last


def _open(recording: Recording) -> BinaryIO:
    if "\0" in recording.path:
        raise OSError(None, "no file can have that name")
    if recording.HasField("path"):
        return Path(recording.path).open("rb")
    return io.BytesIO(recording.data)
