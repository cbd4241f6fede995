"""Paces the requests to one server: a cap on those in flight, and one pause for all."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from talkgauge.v1.result_pb2 import ERROR_CODE_UNAVAILABLE
from talkgauge_judge.llm.providers.errors import Refusal

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 8
_LONGEST_PAUSE_SECONDS = 120
# After this many pauses with no reply between them, requests go one at a time.
_PROBE_AFTER = 2


class Throttle:
    """Decides when each request to one server may go."""

    def __init__(self, concurrency: int, attempts: int) -> None:
        self.pauses = 0
        """How many there have been. A request notes this when it begins."""
        self._attempts = attempts
        self._slots = asyncio.Semaphore(concurrency)
        self._probe = asyncio.Lock()
        self._pauses_at_last_reply = 0
        self._resume_at = 0.0
        self._cause = ""

    @asynccontextmanager
    async def turn(self, deadline: float, since: int) -> AsyncIterator[None]:
        """Make one attempt in here. `since` is what `pauses` was when the request began."""
        async with self._slots:
            await self._wait(deadline, since)
            if self._refusing():
                async with self._probe:
                    await self._wait(deadline, since)
                    if self._refusing():
                        async with self._watching():
                            yield
                        return
            async with self._watching():
                yield

    def _refusing(self) -> bool:
        return self.pauses - self._pauses_at_last_reply >= _PROBE_AFTER

    async def _wait(self, deadline: float, since: int) -> None:
        while True:
            # Those that only waited give up with those that tried, as they would fare no better.
            if self.pauses - max(since, self._pauses_at_last_reply) >= self._attempts:
                raise gave_up(self._cause, f"still so after {self._attempts} attempts")
            if (seconds := self._resume_at - time.monotonic()) <= 0:
                return
            if self._resume_at >= deadline:
                raise gave_up(self._cause, "there is no time left to wait for it")
            await asyncio.sleep(seconds)

    @asynccontextmanager
    async def _watching(self) -> AsyncIterator[None]:
        sent_after = self.pauses
        try:
            yield
        except Refusal as refusal:
            if refusal.kind == "busy":
                self._pause(refusal, is_news=sent_after == self.pauses)
            raise
        self._pauses_at_last_reply = self.pauses

    def _pause(self, refusal: Refusal, *, is_news: bool) -> None:
        """Requests that were sent together are refused together, and count as one pause."""
        seconds = refusal.retry_after or 0
        if seconds > _LONGEST_PAUSE_SECONDS:
            raise gave_up(str(refusal), f"it asks for a wait of {seconds:,.0f} s")
        if is_news:
            in_a_row = min(self.pauses - self._pauses_at_last_reply, 10)
            backoff = min(_FIRST_PAUSE_SECONDS * 2**in_a_row, _LONGEST_BACKOFF_SECONDS)
            # Jitter keeps replicas from coming back in step.
            seconds = seconds or backoff * random.uniform(0.75, 1)
            self.pauses += 1
        self._cause = str(refusal)
        self._resume_at = max(self._resume_at, time.monotonic() + seconds)


def gave_up(cause: str, why: str) -> Refusal:
    refusal = Refusal(ERROR_CODE_UNAVAILABLE, f"{cause}, and {why}")
    refusal.retryable = True
    return refusal
