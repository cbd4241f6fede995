"""Puts chunked recordings back together."""

import io
from collections import defaultdict

from talkgauge.limits import MAX_AUDIO_BYTES, MAX_RECORDINGS, MIB
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_common.outcomes import Failure


class Chunks:
    """The audio of one conversation. Past a limit it keeps nothing, and `claim` says why."""

    def __init__(self) -> None:
        self._files: defaultdict[int, io.BytesIO] = defaultdict(io.BytesIO)
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._size or self._files)

    @property
    def refused(self) -> bool:
        return self._size > MAX_AUDIO_BYTES

    def add(self, index: int, data: bytes) -> None:
        self._size += len(data)
        if self.refused:
            self._files.clear()
        else:
            self._files[min(index, MAX_RECORDINGS)].write(data)

    def claim(self, conversation: Conversation) -> list[bytes]:
        """Each recording's bytes. Those given inline are moved out of the conversation."""
        recordings = conversation.recordings
        if len(recordings) > MAX_RECORDINGS:
            raise Failure(ERROR_CODE_LIMIT_EXCEEDED, f"more than {MAX_RECORDINGS} recordings")
        if any(index >= len(recordings) for index in self._files):
            raise Failure(ERROR_CODE_INVALID_INPUT, "a chunk's recording_index has no recording")
        for index, recording in enumerate(recordings):
            if recording.HasField("data"):
                self.add(index, recording.data)
                recording.ClearField("data")
        if self.refused:
            raise Failure(ERROR_CODE_LIMIT_EXCEEDED, f"over {MAX_AUDIO_BYTES // MIB} MiB of audio")
        return [self._files[index].getvalue() for index in range(len(recordings))]
