"""One call in progress, as the agent's own code sees it."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from talkgauge import contract
from talkgauge.contract.proto_dict import from_plain
from talkgauge.errors import RequestError
from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.limits import MAX_LIVE_BYTES
from talkgauge.live.assembly import whole_call
from talkgauge.live.gathering import Frame, batches
from talkgauge.live.link import LiveLink
from talkgauge.results.evaluation import Evaluation
from talkgauge.transport.endpoint import Endpoint
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.evaluator_pb2 import EvaluateResponse, LiveStart
from talkgauge.v1.live_pb2 import Correction, Finding, LiveUpdate
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, ERROR_CODE_UNAVAILABLE, Error

log = logging.getLogger("talkgauge.live")

_GATHER_SECONDS = 0.1
"""Audio waits this long for more, as gRPC costs more for a message than the analysis does."""
_KEEP_ALIVE_SECONDS = 20
_OUTAGE_AT_FINISH_SECONDS = 30
_MOST_PROBLEMS = 100
_CALLBACK_THREAD = "talkgauge-findings"


class _Call:
    """No method blocks, raises or needs a particular thread. What goes wrong is in `problems`."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        connect: Callable[[], Awaitable[Endpoint]],
        start: LiveStart,
        on_finding: Callable[[Finding], object] | None,
    ) -> None:
        self.problems: list[str] = []
        """Each is logged as a warning too."""
        self._loop = loop
        self._on_finding = on_finding
        self._link = LiveLink(connect, start, self._found, self.note)
        self._updates: deque[LiveUpdate | Frame] = deque()
        self._findings: deque[Finding] = deque()
        self._messages = len(start.conversation.messages)
        self._audio_bytes = 0
        self._flushed_at = time.monotonic()
        self._open = True
        self._lost = ""
        """Why some of the call was left out, if it was."""
        self._scoring: asyncio.Task[Evaluation] | None = None
        self._running = asyncio.run_coroutine_threadsafe(self._run(), loop)

    @property
    def connected(self) -> bool:
        """Whether the call is being watched just now."""
        return self._link.connected

    def add_message(self, message: pb.Message | Mapping[str, Any]) -> int:
        """Something said, or a tool's call or result. Gives its position, for `correct_message`."""
        for each in self._read(_messages, message) or ():
            self._send(LiveUpdate(message=each))
            self._messages += 1
        return self._messages - 1

    def add_tool_call(
        self, name: str, arguments: Any = None, *, id: str = "", start_seconds: float | None = None
    ) -> int:
        call = {"id": id, "name": name, "arguments": arguments}
        message = {"role": "agent", "tool_calls": [call], "start_seconds": start_seconds}
        return self.add_message(message)

    def correct_message(self, index: int, message: pb.Message | Mapping[str, Any]) -> None:
        """Replace a message that was cut off, or was still being said."""
        if not isinstance(index, int) or not 0 <= index < self._messages:
            self._lose(f"there is no message {index} to correct")
        elif read := self._read(_messages, message):
            self._send(LiveUpdate(correction=Correction(message_index=index, message=read[0])))

    def add_event(self, event: pb.Event | Mapping[str, Any]) -> None:
        self._send(self._read(lambda value: LiveUpdate(event=_as(pb.Event, value)), event))

    def add_span(self, span: pb.Span | Mapping[str, Any]) -> None:
        self._send(self._read(lambda value: LiveUpdate(span=_as(pb.Span, value)), span))

    def add_audio(
        self,
        data: bytes,
        *,
        channel: str,
        sample_rate_hz: int,
        encoding: str = "pcm16",
        start_seconds: float | None = None,
    ) -> None:
        """One party's next samples. Give `start_seconds` if silence is left out between frames."""
        if (
            self._open
            and (samples := self._read(lambda x: memoryview(x).tobytes(), data)) is not None
        ):
            self._audio_bytes += len(samples)
            if self._audio_bytes > MAX_LIVE_BYTES:
                self._lose("the call's audio has passed its limit")
            else:
                self._updates.append(
                    Frame((channel, encoding, sample_rate_hz), samples, start_seconds)
                )

    def advance(self, seconds: float) -> None:
        """The call has lasted this long, and every message that began before now has been added."""
        if self._open and (update := self._read(lambda x: LiveUpdate(elapsed_seconds=x), seconds)):
            self._updates.append(update)

    def findings(self) -> list[Finding]:
        """Those that have arrived since the last look. It never waits."""
        return [self._findings.popleft() for _ in range(len(self._findings))]

    def conversation(self) -> pb.Conversation:
        """After `finish`: the whole call, with its audio."""
        link = self._link
        return whole_call(
            link.start.conversation, link.journal, link.finish.conversation, audio=True
        )

    def close(self) -> None:
        """Let go of the call. Unless it was finished, it is not scored."""
        self._open = False
        self._running.cancel()
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._link.journal.close)

    def _finish(self, ending: Mapping[str, Any]) -> Coroutine[Any, Any, Evaluation]:
        if (
            ending
            and self._open
            and (read := self._read(lambda value: _as(pb.Conversation, value), ending))
        ):
            self._link.finish.conversation.CopyFrom(read)
        return self._scored()

    async def _scored(self) -> Evaluation:
        self._scoring = self._scoring or asyncio.create_task(self._score())
        return await asyncio.shield(self._scoring)

    async def _score(self) -> Evaluation:
        self._flush()
        self._open = False
        response, error = EvaluateResponse(), None
        try:
            if self._lost:
                raise RequestError("INVALID_ARGUMENT", f"part of the call was lost: {self._lost}")
            self._link.journal.end()
            response = await self._answer()
        except RequestError as refusal:
            away = refusal.code != "INVALID_ARGUMENT"
            code = ERROR_CODE_UNAVAILABLE if away else ERROR_CODE_INVALID_INPUT
            error = Error(reason=str(refusal), code=code, retryable=away)
            self.note(f"the call was not scored: {refusal}")
        self._running.cancel()
        link, conversation = self._link, self._link.start.conversation
        with suppress(ValueError):
            conversation = await asyncio.to_thread(
                whole_call, conversation, link.journal, link.finish.conversation, audio=False
            )
        return Evaluation(conversation, response, error)

    async def _answer(self) -> EvaluateResponse:
        """It waits for as long as a gateway is at work on it."""
        answer, seen = asyncio.wrap_future(self._running), time.monotonic()
        while not (await asyncio.wait([answer], timeout=1))[0]:
            seen = time.monotonic() if self.connected else seen
            if time.monotonic() - seen > _OUTAGE_AT_FINISH_SECONDS:
                answer.cancel()
                break
        if answer.cancelled():
            raise RequestError("UNAVAILABLE", "talkgauge is out of reach, or the call was closed")
        return answer.result()

    async def _run(self) -> EvaluateResponse:
        self._tick()
        try:
            return await self._link.run()
        except RequestError as error:
            self.note(f"the call is not being watched: {error}")
            raise

    def _tick(self) -> None:
        if self._open:
            self._flush()
            self._loop.call_later(_GATHER_SECONDS, self._tick)

    def _send(self, update: LiveUpdate | None) -> None:
        if self._open and update:
            self._updates.append(update)
            # The loop may have been closed.
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._flush)

    def _flush(self) -> None:
        if not self._open:
            return
        waiting = [self._updates.popleft() for _ in range(len(self._updates))]
        try:
            if waiting or time.monotonic() - self._flushed_at > _KEEP_ALIVE_SECONDS:
                self._flushed_at = time.monotonic()
                for batch in batches(waiting):
                    self._link.journal.append(batch)
        except (ValueError, TypeError, OSError) as error:
            self._lose(str(error))

    def _read(self, convert: Callable[[Any], Any], value: Any) -> Any:
        try:
            return convert(value)
        except (ValueError, TypeError) as error:
            self._lose(str(error))
            return None

    def _lose(self, cause: str) -> None:
        """Results for the rest of a call could be a false pass, so it will not be scored."""
        self._lost = self._lost or cause
        self.note(f"an update was left out: {cause}")

    def note(self, problem: str) -> None:
        """Add to `problems`."""
        if problem not in self.problems and len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(problem)
            log.warning("%s", problem)

    def _found(self, finding: Finding) -> None:
        self._findings.append(finding)
        if self._on_finding:
            self._call_back(finding)

    def _call_back(self, finding: Finding) -> None:
        try:
            if self._on_finding and asyncio.iscoroutine(work := self._on_finding(finding)):
                asyncio.run_coroutine_threadsafe(work, self._loop)
        except Exception:
            log.exception("on_finding raised")


class LiveCall(_Call):
    """A call in progress, for blocking code. `on_finding` runs on a thread of the call's own."""

    @cached_property
    def _callbacks(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, _CALLBACK_THREAD)

    def _call_back(self, finding: Finding) -> None:
        # It may block, or finish the call, and the loop serves every blocking client.
        self._callbacks.submit(super()._call_back, finding)

    def finish(self, **ending: Any) -> Evaluation:
        """Hang up, and score the whole call. If that cannot be done, `error` is set.

        Keywords are further fields of the conversation, such as `end_seconds` or `metadata`.
        """
        evaluation = asyncio.run_coroutine_threadsafe(self._finish(ending), self._loop).result()
        if self._on_finding and not threading.current_thread().name.startswith(_CALLBACK_THREAD):
            # Every finding is handed over before the evaluation is.
            self._callbacks.submit(lambda: None).result()
        return evaluation

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncLiveCall(_Call):
    """A call in progress, for asyncio. Only `finish` is awaited."""

    async def finish(self, **ending: Any) -> Evaluation:
        """As LiveCall's."""
        return await self._finish(ending)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


def _as(kind: type[contract.M], value: Any) -> contract.M:
    return value if isinstance(value, kind) else from_plain(value, kind())


def _messages(message: Any) -> list[pb.Message]:
    """A dict may be in a model provider's form, which can hold several of ours."""
    if isinstance(message, pb.Message):
        return [message]
    conversation = conversation_from_plain({"messages": [message]})
    if conversation.gaps:
        raise ValueError(conversation.gaps[0].cause)
    return list(conversation.messages)
