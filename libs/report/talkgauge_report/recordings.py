"""Gets the files of a conversation's recordings, for the report to play."""

import asyncio
import os
import time
from collections.abc import Sequence
from pathlib import Path

from talkgauge import Evaluation
from talkgauge.errors import MissingExtra
from talkgauge.limits import MAX_AUDIO_BYTES
from talkgauge.v1.conversation_pb2 import Conversation, Recording
from talkgauge.v1.result_pb2 import ERROR_CODE_TIMEOUT
from talkgauge_common.fetcher import Fetcher, parse_url
from talkgauge_common.outcomes import Failure

_DOWNLOAD_SECONDS = 60


class Unplayable(Exception):
    """The message says why, for the page's reader."""


class TooLong(Exception):
    """It would take more of the page than is left."""


def audible(evaluation: Evaluation) -> Conversation:
    """What `sound.clip` needs: the recordings, and whatever tells who is on which channel."""
    kept = Conversation(recordings=evaluation.conversation.recordings, messages=evaluation.messages)
    for recording, worked_out in zip(
        kept.recordings, evaluation.proto.transcript.recordings, strict=False
    ):
        recording.channels[:] = recording.channels or worked_out.channels
    return kept


class Files:
    """Reads recordings from disk, or downloads them from the hosts that the user allows."""

    def __init__(self, allowed_hosts: Sequence[str]) -> None:
        from_environment = os.environ.get("TALKGAUGE_ALLOWED_HOSTS", "").split(",")
        self._allowed_hosts = [*allowed_hosts, *filter(None, from_environment)]
        self._down: dict[str, str] = {}

    def read(self, recording: Recording) -> bytes:
        if recording.HasField("url"):
            try:
                return asyncio.run(self._download(recording.url))
            except ModuleNotFoundError as error:
                raise Unplayable(f"No audio: {MissingExtra('report', error)}") from None
        if recording.HasField("unreadable"):
            raise Unplayable(f"No audio: {recording.unreadable}.")
        if not recording.HasField("path"):
            return recording.data
        path = Path(recording.path)
        try:
            if path.stat().st_size > MAX_AUDIO_BYTES:
                raise TooLong
            return path.read_bytes()
        except OSError as error:
            raise Unplayable(f"No audio: {path.name}: {error.strerror}.") from None

    async def _download(self, text: str) -> bytes:
        fetcher = Fetcher(self._allowed_hosts)
        try:
            url = parse_url(text)
            server = fetcher.allowed_server(url)
        except ValueError as error:
            raise Unplayable(f"No audio: the recording's link {error}.") from None
        except Failure:
            raise Unplayable(
                f"No audio: the recording is at {url.host}, which was not allowed. To include it,"
                f" run: talkgauge report RESULTS --allow-host {url.host}"
            ) from None
        if server in self._down:
            raise Unplayable(self._down[server])
        try:
            deadline = time.monotonic() + _DOWNLOAD_SECONDS
            reply = await fetcher.fetch(url, deadline=deadline, max_bytes=MAX_AUDIO_BYTES)
        except Failure as failure:
            reason = f"No audio: {failure}."
            if failure.code == ERROR_CODE_TIMEOUT:
                # Waiting for each of its other recordings too could take hours.
                self._down[server] = reason
            raise Unplayable(reason) from None
        finally:
            await fetcher.close()
        if reply.status != 200:
            raise Unplayable(f"No audio: {server} answered {reply.status}. Has the link expired?")
        return reply.body
