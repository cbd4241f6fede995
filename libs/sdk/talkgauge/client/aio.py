"""The client for asyncio programs. The blocking client runs this one on a thread."""

import asyncio
import math
import os
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Self, TypedDict, Unpack

from talkgauge.client import outgoing
from talkgauge.client.feed import Feed
from talkgauge.client.link import Link
from talkgauge.client.session import (
    RESTART_SECONDS,
    ConversationLike,
    Session,
    StreamItem,
    is_passing,
)
from talkgauge.contract import M
from talkgauge.contract.proto_dict import from_plain
from talkgauge.errors import InputError, RequestError, suggest
from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.inputs.suites import suite_from_plain
from talkgauge.limits import MAX_MESSAGE_BYTES
from talkgauge.live.call import AsyncLiveCall
from talkgauge.results.evaluation import Evaluation
from talkgauge.transport import rpcs
from talkgauge.transport.endpoint import Endpoint
from talkgauge.transport.rpcs import Q, R, Unary
from talkgauge.v1 import evaluator_pb2 as pb
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.judge_pb2 import DisputedCase, ImprovePromptRequest, ImprovePromptResponse
from talkgauge.v1.live_pb2 import Finding
from talkgauge.v1.sql_pb2 import GetSqlSchemaRequest, GetSqlSchemaResponse
from talkgauge.v1.suite_pb2 import Suite

SuiteLike = Suite | Mapping[str, Any] | str | None
"""A suite, its form in a file, the name of one that the gateway serves, or None for its default."""

_FIRST_CONTACT_SECONDS = 3
# How many answers may wait for an earlier one before the source is held back.
_MOST_EARLY = 2000


class Options(TypedDict, total=False):
    """The fields of the contract's RunOptions."""

    timeout_seconds: float | None
    no_cache: bool
    token_budget: int | None


class AsyncClient:
    """It connects at the first call on each event loop, and again after `close`."""

    def __init__(self, open_endpoint: Callable[[], Endpoint]) -> None:
        self._open_endpoint = open_endpoint
        self._links: dict[asyncio.AbstractEventLoop, Link] = {}
        self._patience = _FIRST_CONTACT_SECONDS
        self._validated = b"", True
        """The last suite that was validated and whether it needs audio, to save asking again."""

    async def evaluate(
        self, conversation: ConversationLike, suite: SuiteLike = None, **options: Unpack[Options]
    ) -> Evaluation:
        """Score one conversation. Raises RequestError if it or the suite is wrong as a whole."""
        if not isinstance(conversation, Conversation):
            conversation = _parse("conversation", conversation_from_plain, conversation)
        settings: dict[str, Any] = {**_choice(suite), "options": pb.RunOptions(**options)}
        endpoint = await self._connect()
        maybe_begun = False
        if not outgoing.has_audio(conversation):
            request = pb.EvaluateRequest(conversation=conversation, **settings)
            try:
                if request.ByteSize() <= MAX_MESSAGE_BYTES:
                    response = await endpoint.call(rpcs.EVALUATE, request, math.inf)
                    return Evaluation(conversation, response)
            except RequestError as error:
                if not is_passing(error):
                    raise
                maybe_begun = error.retry_after is None
                await asyncio.sleep(error.retry_after or 0)
                await self._connect()
        # A stream carries audio of any size, and waits out a gateway that is away or busy.
        session = Session(endpoint, pb.StreamStart(**settings), Feed(()))
        session.add(conversation, maybe_begun=maybe_begun)
        [(entry, response)] = [answer async for answer in session.answers()]
        if entry.error:
            raise RequestError("INVALID_ARGUMENT", entry.error.reason)
        return Evaluation(conversation, response)

    async def evaluate_many(
        self,
        conversations: Iterable[StreamItem] | AsyncIterable[StreamItem],
        suite: SuiteLike = None,
        *,
        ordered: bool = True,
        **options: Unpack[Options],
    ) -> AsyncGenerator[Evaluation, None]:
        """Score conversations on one stream, in the order given or else as they finish.

        One that cannot be scored at all comes back with `error` set, and the rest go on.
        """
        if isinstance(conversations, str | Mapping):
            raise InputError(
                "conversations", "expected an iterable of them, such as load_conversations gives"
            )
        start = pb.StreamStart(**_choice(suite), options=pb.RunOptions(**options))
        endpoint = await self._connect()
        known, needs_audio = self._validated
        same = known and known == start.suite.SerializeToString()
        early: dict[int, Evaluation] = {}
        due = 0
        async with (
            aclosing(Feed(conversations)) as feed,
            aclosing(
                Session(endpoint, start, feed, needs_audio if same else None).answers()
            ) as answers,
        ):
            async for entry, response in answers:
                evaluation = Evaluation(entry.conversation, response, entry.error)
                early[entry.position if ordered else due] = evaluation
                if len(early) > _MOST_EARLY:
                    feed.wanted.clear()
                while due in early:
                    yield early.pop(due)
                    due += 1
                    feed.wanted.set()
        if feed.error:
            raise feed.error

    def live(
        self,
        suite: SuiteLike = None,
        *,
        on_finding: Callable[[Finding], object] | None = None,
        **known: Any,
    ) -> AsyncLiveCall:
        """Begin to score a call as it happens. It returns at once, even if the gateway is down.

        Keywords are the options of `evaluate`, and fields of the conversation such as `id`.
        A `conversation` gives several at once.
        """
        loop = asyncio.get_running_loop()
        return AsyncLiveCall(loop, self._connect, live_start(suite, known), on_finding)

    async def validate(self, suite: SuiteLike = None) -> pb.ValidateResponse:
        """Find a suite's faults without scoring anything."""
        request = pb.ValidateRequest(**_choice(suite))
        report = await self.call(rpcs.VALIDATE, request)
        if report.valid:
            self._validated = request.suite.SerializeToString(), report.needs_audio
        return report

    async def list_suites(self) -> list[pb.NamedSuite]:
        """The suites that can be used by name."""
        return list((await self.call(rpcs.LIST_SUITES, pb.ListSuitesRequest())).suites)

    async def get_sql_schema(self) -> GetSqlSchemaResponse:
        """The tables that SQL metrics can read."""
        return await self.call(rpcs.GET_SQL_SCHEMA, GetSqlSchemaRequest())

    async def improve_prompt(
        self,
        suite: Suite | Mapping[str, Any],
        metric: str,
        disputed: Iterable[DisputedCase] = (),
    ) -> ImprovePromptResponse:
        """Have a model rewrite the prompt of one of the suite's judges, and say what it changed."""
        whole: Suite = _choice(suite)["suite"]
        judges = {each.name: each.judge for each in whole.metrics if each.HasField("judge")}
        if metric not in judges:
            raise InputError("suite", f"no judge metric '{metric}'. {suggest(metric, judges)}")
        shared = ImprovePromptRequest.DESCRIPTOR.fields_by_name
        fields = {f.name: value for f, value in judges[metric].ListFields() if f.name in shared}
        request = ImprovePromptRequest(
            **fields, disputed=disputed, agent_context=whole.agent.context
        )
        return await self.call(rpcs.IMPROVE_PROMPT, request)

    async def call(self, rpc: Unary[Q, R], request: Q) -> R:
        """Call any unary method of EvaluatorService."""
        return await (await self._connect()).call(rpc, request, math.inf)

    async def close(self) -> None:
        """End this event loop's connection. Calls that are still running raise RequestError."""
        if link := self._links.pop(asyncio.get_running_loop(), None):
            await link.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _connect(self) -> Endpoint:
        """This event loop's connection, once a request can be sent on it."""
        loop = asyncio.get_running_loop()
        if (endpoint := self._links.get(loop)) is None:
            for ended in [other for other in list(self._links) if other.is_closed()]:
                self._links.pop(ended, None)
            endpoint = self._links[loop] = Link(self._open_endpoint())
            await endpoint.open()
        await endpoint.ready(time.monotonic() + self._patience)
        self._patience = RESTART_SECONDS
        return endpoint


def live_start(suite: SuiteLike, known: dict[str, Any]) -> pb.LiveStart:
    options = {name: known.pop(name) for name in known.keys() & Options.__annotations__}
    conversation = Conversation()
    conversation.CopyFrom(known.pop("conversation", conversation))
    _parse("conversation", lambda value: from_plain(value, conversation), known)
    return pb.LiveStart(
        **_choice(suite), options=pb.RunOptions(**options), conversation=conversation
    )


def _choice(suite: SuiteLike) -> dict[str, Any]:
    if isinstance(suite, os.PathLike) or (
        isinstance(suite, str) and suite.endswith((".yaml", ".yml", ".json"))
    ):
        raise InputError("suite", f"'{suite}' looks like a file: read it with talkgauge.load_suite")
    if isinstance(suite, str):
        return {"suite_name": suite}
    if suite is None or isinstance(suite, Suite):
        return {"suite": suite}
    return {"suite": _parse("suite", suite_from_plain, suite)}


def _parse(what: str, read: Callable[[Any], M], value: Any) -> M:
    try:
        return read(value)
    except ValueError as error:
        raise InputError(what, str(error)) from None
