"""The caller's side of EvaluateStream, which outlives the gateway at its other end."""

import asyncio
import itertools
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from talkgauge.client import outgoing
from talkgauge.contract import needs
from talkgauge.errors import InputError, RequestError
from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.limits import MAX_MESSAGE_BYTES, MIB
from talkgauge.results.evaluation import Evaluation
from talkgauge.transport import rpcs
from talkgauge.transport.endpoint import Endpoint
from talkgauge.transport.grouping import grouped, ungrouped
from talkgauge.v1 import evaluator_pb2 as pb
from talkgauge.v1.conversation_pb2 import NEED_WORDS, Conversation, Transcript
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, Error, MetricResult


@dataclass(frozen=True, slots=True)
class Interrupted:
    """A conversation that an earlier run may have begun. Its POSTs are not sent again."""

    conversation: Conversation
    earlier: Sequence[MetricResult] = ()


ConversationLike = Conversation | Mapping[str, Any]
StreamItem = ConversationLike | InputError | Evaluation | Interrupted
"""An Evaluation is scored again, but only where it FAILED or a metric has changed."""
_Answers = AsyncGenerator[pb.EvaluateStreamResponse, None]

RESTART_SECONDS = 60
"""How long a gateway that was there may stay away."""


def is_passing(error: RequestError) -> bool:
    """Whether the gateway is restarting or busy, rather than refusing the request."""
    return error.retry_after is not None or error.code in ("UNAVAILABLE", "CANCELLED")


@dataclass(slots=True)
class Entry:
    """A conversation that has been taken from the caller."""

    position: int
    conversation: Conversation
    error: Error | None = None
    maybe_begun: bool = False
    earlier: Sequence[MetricResult] = ()
    transcript: Transcript | None = None
    """What the `earlier` results were made from, which the gateway does not send again."""


class Session:
    """Sends conversations on a stream, and on a new one whenever that breaks."""

    def __init__(
        self,
        endpoint: Endpoint,
        start: pb.StreamStart,
        source: AsyncIterator[StreamItem],
        needs_audio: bool | None = None,
    ) -> None:
        self._endpoint = endpoint
        self._start = start
        start.group_answers = not endpoint.in_process
        self._source = source
        self._positions = itertools.count()
        self._waiting: list[Entry] = []
        self._needs_audio = needs_audio

    def add(self, conversation: Conversation, *, maybe_begun: bool) -> None:
        """Put a conversation ahead of the source."""
        self._waiting.append(Entry(next(self._positions), conversation, None, maybe_begun))

    async def answers(self) -> AsyncGenerator[tuple[Entry, pb.EvaluateResponse], None]:
        """Each conversation's answer, once. A broken stream's unanswered ones are sent again."""
        give_up = math.inf
        while True:
            sent: dict[int, Entry] = {}
            began = time.monotonic()
            try:
                async with aclosing(self._stream(sent)) as stream:
                    async for answer in stream:
                        give_up = math.inf
                        entry = sent.pop(answer.sequence)
                        if answer.HasField("error"):
                            entry.error = entry.error or answer.error
                        elif entry.transcript and _lacks_its_transcript(answer.response):
                            answer.response.transcript.CopyFrom(entry.transcript)
                        yield entry, pb.EvaluateResponse() if entry.error else answer.response
                return
            except RequestError as error:
                # A stream that was idle or ran for long shows that the last outage had ended.
                if not (sent or self._waiting) or time.monotonic() - began > RESTART_SECONDS:
                    give_up = math.inf
                give_up = min(give_up, time.monotonic() + RESTART_SECONDS)
                if not is_passing(error) or time.monotonic() > give_up:
                    raise
                for sequence, entry in sent.items():
                    entry.maybe_begun |= error.retry_after is None or sequence < error.accepted
                self._waiting[:0] = sent.values()
                await asyncio.sleep(error.retry_after or 0.1)
                await self._endpoint.ready(give_up)

    def _stream(self, sent: dict[int, Entry]) -> _Answers:
        return (
            self._in_groups(sent) if self._start.group_answers else self._call(self._requests(sent))
        )

    async def _in_groups(self, sent: dict[int, Entry]) -> _Answers:
        async with (
            aclosing(grouped(self._requests(sent))) as requests,
            aclosing(self._call(requests)) as messages,
        ):
            async for answer in ungrouped(messages):
                yield answer

    def _call(self, requests: AsyncIterator[pb.EvaluateStreamRequest]) -> _Answers:
        return self._endpoint.stream(rpcs.EVALUATE_STREAM, requests, math.inf)

    async def _requests(self, sent: dict[int, Entry]) -> AsyncIterator[pb.EvaluateStreamRequest]:
        yield pb.EvaluateStreamRequest(start=self._start)
        for sequence in itertools.count():
            try:
                waiting = self._waiting
                entry = waiting.pop(0) if waiting else self._entry(await anext(self._source))
            except StopAsyncIteration:
                return
            sent[sequence] = entry
            # A conversation that cannot be sent still takes its turn, as an empty one.
            conversation = Conversation() if entry.error else entry.conversation
            with_audio = outgoing.has_audio(conversation) and (
                self._may_transcribe(conversation) or await self._wants_audio()
            )
            for request in outgoing.stream_requests(
                conversation, with_audio=with_audio, resent=entry.maybe_begun, earlier=entry.earlier
            ):
                if request.HasField("conversation") and request.ByteSize() > MAX_MESSAGE_BYTES:
                    entry.error = _refusal(
                        f"the conversation is over {MAX_MESSAGE_BYTES // MIB} MiB, audio aside"
                    )
                    request.conversation.Clear()
                yield request

    def _entry(self, item: StreamItem) -> Entry:
        position = next(self._positions)
        if isinstance(item, Conversation):
            return Entry(position, item)
        if isinstance(item, Evaluation):
            transcript = item.proto.transcript if item.proto.HasField("transcript") else None
            return Entry(position, item.conversation, None, False, item.proto.results, transcript)
        if isinstance(item, Interrupted):
            return Entry(position, item.conversation, maybe_begun=True, earlier=item.earlier)
        if isinstance(item, InputError):
            return Entry(position, Conversation(source=item.place), _refusal(item.cause))
        try:
            return Entry(position, conversation_from_plain(item))
        except ValueError as error:
            return Entry(position, Conversation(), _refusal(str(error)))

    def _may_transcribe(self, conversation: Conversation) -> bool:
        settings = self._start.suite.transcription
        return bool(needs.transcribable(conversation, settings) & {NEED_WORDS})

    async def _wants_audio(self) -> bool:
        if self._needs_audio is None:
            suite = self._start.suite
            self._needs_audio = True
            # A named suite may change at any time, so it always gets the audio.
            if suite.metrics and not any(metric.HasField("audio") for metric in suite.metrics):
                with suppress(RequestError):
                    reply = await self._endpoint.call(
                        rpcs.VALIDATE, pb.ValidateRequest(suite=suite), time.monotonic() + 1
                    )
                    self._needs_audio = reply.needs_audio
        return self._needs_audio


def _lacks_its_transcript(response: pb.EvaluateResponse) -> bool:
    return not response.HasField("transcript") and any(r.transcribed_by for r in response.results)


def _refusal(cause: str) -> Error:
    return Error(reason=cause, code=ERROR_CODE_INVALID_INPUT)
