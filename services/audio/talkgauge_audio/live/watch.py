"""Follows one live call, and measures its last minute whenever something may have been settled."""

import asyncio
import math
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import suppress

import numpy as np

from talkgauge.errors import RequestError
from talkgauge.limits import MAX_AUDIO_SECONDS
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.live_pb2 import Finding, LiveUpdate
from talkgauge.v1.suite_pb2 import Suite
from talkgauge.v1.worker_pb2 import ScoreItem, ScoreRequest, WatchRequest, WatchResponse
from talkgauge_audio.call import CHANNELS, NAMES, Call, Timing
from talkgauge_audio.live.faults import watched
from talkgauge_audio.live.listener import Listener
from talkgauge_audio.recordings import Tracks
from talkgauge_audio.signal.frames import FPS, Runs, lengths
from talkgauge_audio.wording import wording_for
from talkgauge_common.outcomes import Failure, Skip
from talkgauge_common.worker.context import Context

_WINDOW = 40 * FPS
"""How far back from the latest speech the metrics look."""
_EDGE = 5 * FPS
"""What begins this near the start of the window may be cut short, and was seen whole before."""
_ROUTINE = 2 * FPS
_AFTER_OVERLAP = 4 * FPS
_OVERLAP_STEP = FPS // 10
_MOST_MESSAGES = 200


class Watches:
    """Serves Watch."""

    def __init__(self) -> None:
        self._reading: set[asyncio.Timeout] = set()
        self._draining = False

    def drain(self) -> None:
        """A call may last for hours, so the gateway is sent to another replica."""
        self._draining = True
        for reading in self._reading:
            reading.reschedule(0)

    async def watch(
        self, requests: AsyncIterator[WatchRequest], deadline: float
    ) -> AsyncGenerator[WatchResponse, None]:
        call = None
        while (request := await self._next(requests)) is not None:
            if call is None:
                call = _WatchedCall(request.suite)
                yield WatchResponse()
            for update in request.updates:
                if findings := call.add(update):
                    yield WatchResponse(findings=findings)
            # A call that is catching up must not keep the others waiting.
            await asyncio.sleep(0)

    async def _next(self, requests: AsyncIterator[WatchRequest]) -> WatchRequest | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as reading:
                self._reading.add(reading)
                try:
                    if not self._draining:
                        return await anext(requests, None)
                finally:
                    self._reading.remove(reading)
        raise RequestError("UNAVAILABLE", "it is stopping", retry_after=0)


class _WatchedCall:
    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._metrics = list(filter(None, map(watched, suite.metrics)))
        self._limits = [
            math.floor(m.limit_seconds * FPS) + 1 for m in self._metrics if m.limit_seconds
        ]
        self._listener: Listener | None = None
        self._messages: dict[int, pb.Message] = {}
        self._count = 0
        self._elapsed = self._told_until = 0.0
        """Until when the caller has said that time has passed, and the messages are complete."""
        self._origin = self._measured_at = 0
        self._last_ends = [0]
        self._reported: set[tuple[str, float]] = set()

    def add(self, update: LiveUpdate) -> list[Finding]:
        kind = update.WhichOneof("kind")
        if kind == "audio" and update.audio.channel in CHANNELS.values():
            self._listener = self._listener or Listener(update.audio)
            self._listener.add(update.audio)
        elif kind == "message":
            self._count += 1
            self._add_message(self._count - 1, update.message)
        elif kind == "correction":
            self._add_message(update.correction.message_index, update.correction.message)
        self._elapsed = min(max(self._elapsed, update.elapsed_seconds), MAX_AUDIO_SECONDS)
        if self._listener:
            self._listener.listen(self._elapsed)
        now = self._now()
        if now > self._origin and (kind in ("message", "correction") or self._is_due(now)):
            return list(self._measure(now))
        return []

    def _add_message(self, index: int, message: pb.Message) -> None:
        self._messages[index] = message
        if len(self._messages) > _MOST_MESSAGES:
            del self._messages[min(self._messages)]
        # A message arrives once it is said, so the user's may overtake a longer one of the agent's.
        assent = wording_for(self._suite.agent.vocabulary).takes_floor(message.content) is False
        if message.role == pb.ROLE_AGENT and message.content and not assent:
            until = max(message.start_seconds, message.end_seconds)
            self._told_until = min(max(self._told_until, until), MAX_AUDIO_SECONDS)

    def _now(self) -> int:
        """The frame up to which it is known when both parties speak."""
        told = round(max(self._elapsed, self._told_until) * FPS)
        if not self._listener:
            return told
        heard = self._listener.frames
        return heard if all(map(self._listener.hears, NAMES)) else min(heard, told)

    def _is_due(self, now: int) -> bool:
        since, ends, overlapping = self._measured_at, self._last_ends, False
        if self._listener:
            latest = [stretches[-1] for stretches in self._listener.speech.values() if stretches]
            ends = [*ends, *(end for _, end in latest)]
            overlapping = any(
                theirs[0] < mine[1] and mine[0] < theirs[1] and now - mine[1] < _AFTER_OVERLAP
                for mine in self._listener.speech[pb.ROLE_AGENT][-3:]
                for theirs in self._listener.speech[pb.ROLE_USER][-3:]
            )
        if now - since >= (_OVERLAP_STEP if overlapping or not self._listener else _ROUTINE):
            return True
        return any(since < end + limit <= now for end in ends for limit in self._limits)

    def _measure(self, now: int) -> Iterator[Finding]:
        self._measured_at = now
        with suppress(Failure):
            call = self._call_so_far(now)
            for metric in self._metrics:
                with suppress(Skip):
                    for item in metric.find(call):
                        cut = self._origin and item.start_seconds * FPS < self._origin + _EDGE
                        if cut or (metric.name, item.start_seconds) in self._reported:
                            continue
                        self._reported.add((metric.name, item.start_seconds))
                        yield Finding(
                            name=metric.name,
                            explanation=metric.explanation,
                            ongoing=bool(metric.limit_seconds) and item.end_seconds * FPS > now - 1,
                            **{field.name: value for field, value in item.ListFields()},
                        )
            self._slide(call)

    def _call_so_far(self, now: int) -> Call:
        conversation = pb.Conversation(messages=[m for _, m in sorted(self._messages.items())])
        for message in conversation.messages:
            if message.HasField("start_seconds") and not message.HasField("end_seconds"):
                message.end_seconds = max(now / FPS, message.start_seconds)
        item = ScoreItem(conversation=conversation)
        context = Context(item, ScoreRequest(), self._suite, (), math.inf)
        call = Call(context, {}, threading.Event(), Tracks({}, self._origin / FPS, 0))
        call.length, call.heard, call.is_known_silent = now - self._origin, {}, True
        call.timings = dict.fromkeys(NAMES)
        for role in NAMES:
            if self._listener and self._listener.hears(role):
                heard = np.array(self._listener.speech[role], np.int64).reshape(-1, 2)
                call.timings[role] = Timing(_within(heard - self._origin, call.length), "audio")
            elif call.timed.covers(role) or not any(call.timed.word_counts.values()):
                spans = call.timed.spans(role)
                # One party's audio alone proves nobody else silent.
                if len(spans) or not self._listener:
                    call.timings[role] = Timing(_within(spans, call.length), "messages")
        return call

    def _slide(self, call: Call) -> None:
        spoken = [
            timing.speech for timing in call.timings.values() if timing and len(timing.speech)
        ]
        self._last_ends = [self._origin + int(speech[-1, 1]) for speech in spoken] or [0]
        self._origin = max(self._origin, max(self._last_ends) - _WINDOW)
        if self._listener:
            self._listener.forget_before(self._origin)
        for index, message in list(self._messages.items()):
            if 0 < message.end_seconds * FPS < self._origin:
                del self._messages[index]


def _within(stretches: Runs, length: int) -> Runs:
    clipped = stretches.clip(0, length)
    return clipped[lengths(clipped) > 0]
