"""The caller's side of EvaluateLive, which outlives the gateway at its other end."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing

from talkgauge.errors import RequestError
from talkgauge.live.journal import Journal
from talkgauge.transport import rpcs
from talkgauge.transport.endpoint import Endpoint
from talkgauge.v1 import evaluator_pb2 as pb
from talkgauge.v1.live_pb2 import Finding

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 2.0
_PASSING = ("UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED")


class LiveLink:
    """Sends a journal to the gateway, and to another from its start whenever the stream breaks."""

    def __init__(
        self,
        connect: Callable[[], Awaitable[Endpoint]],
        start: pb.LiveStart,
        on_finding: Callable[[Finding], None],
        on_problem: Callable[[str], None],
    ) -> None:
        self.start = start
        self.finish = pb.LiveFinish()
        self.journal = Journal()
        self.connected = False
        self._connect = connect
        self._on_finding = on_finding
        self._on_problem = on_problem
        self._finish_sent = False

    async def run(self) -> pb.EvaluateResponse:
        """Until the journal has ended and is scored. Raises RequestError if the call is refused."""
        delay = _FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                return await self._attempt()
            except RequestError as error:
                if error.retry_after is None and error.code not in _PASSING:
                    raise
                self._on_problem(f"the call is not being watched until talkgauge is back: {error}")
                self.finish.resent |= self._finish_sent and error.retry_after is None
                lasted = time.monotonic() - began > _LONGEST_RETRY_SECONDS
                delay = _FIRST_RETRY_SECONDS if lasted else min(2 * delay, _LONGEST_RETRY_SECONDS)
            finally:
                self.connected = self._finish_sent = False
            await asyncio.sleep(delay)

    async def _attempt(self) -> pb.EvaluateResponse:
        endpoint = await self._connect()
        stream = endpoint.stream(rpcs.EVALUATE_LIVE, self._requests(), math.inf)
        async with aclosing(stream):
            async for response in stream:
                self.connected = True
                for finding in response.findings:
                    self.start.reported.append(finding)
                    self._on_finding(finding)
                if response.warning:
                    self._on_problem(response.warning)
                if response.HasField("evaluation"):
                    return response.evaluation
        raise RequestError("UNAVAILABLE", "the stream ended early")

    async def _requests(self) -> AsyncIterator[pb.EvaluateLiveRequest]:
        yield pb.EvaluateLiveRequest(start=self.start)
        async for updates in self.journal.follow():
            yield pb.EvaluateLiveRequest(updates=updates)
        self._finish_sent = True
        yield pb.EvaluateLiveRequest(finish=self.finish)
