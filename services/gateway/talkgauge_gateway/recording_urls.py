"""Fetches the recordings that a conversation gives by URL, when a step first needs them."""

import asyncio
from collections.abc import Sequence

from talkgauge.limits import MAX_AUDIO_BYTES, MIB
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_common import deadlines
from talkgauge_common.fetcher import Fetcher, parse_url
from talkgauge_common.outcomes import Failure
from talkgauge_common.serving.capacity import Capacity, Claim
from talkgauge_gateway.job import Job
from talkgauge_gateway.settings import Settings

Audio = Sequence[bytes] | Failure


class RecordingUrls:
    """Holds each job's download until the job is released."""

    def __init__(self, settings: Settings) -> None:
        self._fetcher = Fetcher(settings.allowed_hosts)
        # Apart from the requests' own bytes, which a download could otherwise wait on for ever.
        self._capacity = Capacity(settings.max_requests, settings.max_request_mib * MIB)
        self._downloads: dict[Job, tuple[asyncio.Task[Audio], Claim]] = {}

    def refusal(self, text: str) -> str:
        """Why the URL would never be fetched. Empty if it would be."""
        try:
            self._fetcher.allowed_server(parse_url(text))
        except ValueError as error:
            return f"its link {error}"
        except Failure as failure:
            return str(failure).partition(". ")[0]
        return ""

    async def audio(self, job: Job, deadline: float) -> Audio:
        """Each recording's file. However many steps ask, a URL is fetched once."""
        if not any(recording.HasField("url") for recording in job.conversation.recordings):
            return job.audio
        if job not in self._downloads:
            claim = Claim(self._capacity)
            # Sooner, so that steps which only wait for the audio still have time to say so.
            download = self._download(job, claim, deadlines.sooner(deadline))
            self._downloads[job] = asyncio.create_task(download), claim
        return await asyncio.shield(self._downloads[job][0])

    def release(self, jobs: Sequence[Job]) -> None:
        """Call when the jobs are scored or abandoned."""
        for job in jobs if self._downloads else ():
            if download := self._downloads.pop(job, None):
                task, claim = download
                task.cancel()
                claim.release()

    async def close(self) -> None:
        await self._fetcher.close()

    async def _download(self, job: Job, claim: Claim, deadline: float) -> Audio:
        audio = list(job.audio)
        for index, recording in enumerate(job.conversation.recordings):
            if recording.HasField("url"):
                room = MAX_AUDIO_BYTES - sum(map(len, audio))
                try:
                    audio[index] = await self._file(recording.url, room, claim, deadline)
                except Failure as failure:
                    claim.release()
                    cause = str(failure)
                    if failure.code == ERROR_CODE_LIMIT_EXCEEDED:
                        cause = f"the audio is over {MAX_AUDIO_BYTES // MIB} MiB"
                    reason = f"recordings[{index}].url: {cause}"
                    return Failure(failure.code, reason, retryable=failure.retryable)
        return audio

    async def _file(self, text: str, room: int, claim: Claim, deadline: float) -> bytes:
        try:
            url = parse_url(text)
        except ValueError as error:
            raise Failure(ERROR_CODE_INVALID_INPUT, str(error)) from None
        reply = await self._fetcher.fetch(
            url, deadline=deadline, max_bytes=room, make_room=claim.wait
        )
        if reply.status != 200 or not reply.body:
            cause = "an empty file" if reply.status == 200 else reply.status
            raise Failure(ERROR_CODE_INVALID_INPUT, f"{url.host} answered with {cause}")
        return reply.body
