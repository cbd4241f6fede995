"""EvaluatorService."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from talkgauge.errors import RequestError
from talkgauge.limits import MIB
from talkgauge.transport import rpcs
from talkgauge.transport.grouping import grouped, ungrouped
from talkgauge.transport.rpcs import Q, R, Route, Unary
from talkgauge.v1 import evaluator_pb2 as pb
from talkgauge.v1.suite_pb2 import Problem
from talkgauge.v1.worker_pb2 import PlanRequest
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.chunks import Chunks
from talkgauge_common.serving.capacity import Capacity
from talkgauge_common.serving.service import Service, Workers
from talkgauge_gateway.intake import BadConversation, admit
from talkgauge_gateway.live.call import LiveCall
from talkgauge_gateway.named_suites import NamedSuites
from talkgauge_gateway.planner import Planner, packed
from talkgauge_gateway.recording_urls import RecordingUrls
from talkgauge_gateway.scoring import Scorer
from talkgauge_gateway.settings import Settings
from talkgauge_gateway.stream import Stream

SuiteChoice = pb.EvaluateRequest | pb.StreamStart | pb.LiveStart | pb.ValidateRequest


class Gateway(Service):
    """Plans each suite, and has the workers score conversations with it."""

    def __init__(self, settings: Settings, workers: Workers, *, embedded: bool = False) -> None:
        """An `embedded` gateway runs in its caller's process, so the caller is the operator."""
        super().__init__(settings)
        self._settings = settings
        self._workers = workers
        self._urls = RecordingUrls(settings)
        self._disk = Capacity(settings.max_requests, settings.live_disk_mib * MIB)
        self._embedded = embedded
        self._planner = Planner(workers)
        self._named = NamedSuites(settings, self._planner)
        self._streams: set[Stream | LiveCall] = set()

    def routes(self) -> list[Route]:
        return [
            rpcs.EVALUATE.to(self.evaluate),
            rpcs.EVALUATE_STREAM.to(self.evaluate_stream),
            rpcs.EVALUATE_LIVE.to(self.evaluate_live),
            rpcs.VALIDATE.to(self.validate),
            rpcs.LIST_SUITES.to(self.list_suites),
            self._forward(rpcs.GET_SQL_SCHEMA, "sql"),
            self._forward(rpcs.IMPROVE_PROMPT, "judge"),
            self._forward(rpcs.DRAFT_SQL, "judge"),
        ]

    async def start(self) -> None:
        await self._named.start()

    def drain(self) -> None:
        for stream in self._streams:
            stream.drain()

    async def close(self) -> None:
        await self._urls.close()
        await self._named.close()
        await asyncio.gather(*(worker.close() for worker in self._workers.values()))

    async def evaluate(self, request: pb.EvaluateRequest, deadline: float) -> pb.EvaluateResponse:
        scorer = await self._scorer(request, deadline)
        if not request.HasField("conversation"):
            raise RequestError.invalid(Problem(field="conversation", message="is required"))
        try:
            job = await admit(request.conversation, Chunks(), self._urls)
        except BadConversation as error:
            problem = Problem(field=f"conversation.{error.field}", message=error.cause)
            raise RequestError.invalid(problem) from None
        [response] = await scorer.score(await scorer.plan(), [job])
        return response

    async def evaluate_stream(
        self, requests: AsyncIterator[pb.EvaluateStreamRequest], deadline: float
    ) -> AsyncGenerator[pb.EvaluateStreamResponse, None]:
        requests = ungrouped(requests)
        if (first := await anext(requests, None)) is None:
            return
        if not first.HasField("start"):
            raise RequestError.invalid(Problem(field="start", message="must come first"))
        scorer = await self._scorer(first.start, deadline)
        stream = Stream(scorer, self.capacity, self._settings.stream_window)
        self._streams.add(stream)
        try:
            async with (
                aclosing(stream.answers(requests)) as answers,
                aclosing(grouped(answers) if first.start.group_answers else answers) as messages,
            ):
                async for message in messages:
                    yield message
        finally:
            self._streams.discard(stream)

    async def evaluate_live(
        self, requests: AsyncIterator[pb.EvaluateLiveRequest], deadline: float
    ) -> AsyncGenerator[pb.EvaluateLiveResponse, None]:
        idle = self._settings.live_idle_seconds
        try:
            first = await asyncio.wait_for(anext(requests, None), idle)
        except TimeoutError:
            first = None
        if first is None or not first.HasField("start"):
            raise RequestError.invalid(Problem(field="start", message="must come first"))
        scorer = await self._scorer(first.start, deadline)
        audio = self._workers["audio"]
        call = LiveCall(first.start, scorer, self._planner, audio, self.capacity, self._disk, idle)
        self._streams.add(call)
        try:
            async with aclosing(call.answers(first, requests)) as answers:
                async for answer in answers:
                    yield answer
        finally:
            self._streams.discard(call)

    async def validate(self, request: pb.ValidateRequest, deadline: float) -> pb.ValidateResponse:
        _, suite = await self._suite(request)
        try:
            plan = await self._planner.planning(suite).plan(deadline)
        except RequestError as error:
            return pb.ValidateResponse(problems=error.problems)
        response = pb.ValidateResponse(
            valid=all(problem.warning for problem in plan.problems),
            problems=plan.problems,
            needs_audio=plan.needs_audio or not plan.complete,
            definition_hashes=[metric.identity.definition_hash for metric in plan.metrics],
            metrics_with_effects=[m.name for m in plan.metrics if m.identity.has_effects],
            metrics=[metric.identity for metric in plan.metrics],
        )
        if request.ask_transcriber:
            try:
                answer = await self._workers["transcribe"].call(rpcs.PLAN, PlanRequest(), deadline)
                response.speech_model = answer.setup
            except RequestError as error:
                failure = Failure.from_request_error("transcribe", error)
                response.transcriber_error.CopyFrom(failure.to_error())
        return response

    async def list_suites(
        self, request: pb.ListSuitesRequest, deadline: float
    ) -> pb.ListSuitesResponse:
        return pb.ListSuitesResponse(suites=await self._named.listing())

    def _forward(self, rpc: Unary[Q, R], service: str) -> Route:
        return rpc.to(lambda request, deadline: self._workers[service].call(rpc, request, deadline))

    async def _scorer(
        self, request: pb.EvaluateRequest | pb.StreamStart | pb.LiveStart, deadline: float
    ) -> Scorer:
        name, suite = await self._suite(request)
        return Scorer(
            self._planner.planning(suite),
            self._workers,
            self._urls,
            request.options,
            deadline,
            suite_name=name,
            operator_suite=self._embedded or not request.HasField("suite"),
        )

    async def _suite(self, request: SuiteChoice) -> tuple[str, bytes]:
        """Its name, and the suite as it is packed."""
        if request.HasField("suite"):
            return request.suite.name, packed(request.suite)
        return await self._named.get(request.suite_name)
