"""The one runner behind every worker: it validates, caches, and turns outcomes to results."""

import hashlib
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Generic, TypeVar

from cachetools import LRUCache
from google.protobuf.message import Message
from opentelemetry.trace import Tracer

from talkgauge import contract
from talkgauge.errors import RequestError
from talkgauge.limits import MAX_MESSAGE_BYTES, MIB
from talkgauge.transport import rpcs
from talkgauge.transport.rpcs import Route
from talkgauge.v1 import worker_pb2 as pb
from talkgauge.v1.result_pb2 import MetricResult
from talkgauge.v1.suite_pb2 import Metric, Suite
from talkgauge.version import __version__
from talkgauge_common import deadlines, telemetry
from talkgauge_common.outcomes import (
    Failure,
    Invalid,
    Outcome,
    Skip,
    fit,
    invalid_definition,
    outcome_unknown,
    timed_out,
)
from talkgauge_common.recordings.chunks import Chunks
from talkgauge_common.serving.capacity import WorkSlots
from talkgauge_common.serving.service import Service
from talkgauge_common.settings import CommonSettings
from talkgauge_common.single_flight import SingleFlight
from talkgauge_common.worker.context import Context

P = TypeVar("P")
"""Whatever a family compiles a metric into."""

SUITE_CACHE_BYTES = 256 * MIB


def cache_cost(suite: bytes) -> int:
    """What a suite counts for in a cache. Even a small one compiles to a fair size."""
    return min(len(suite) + MIB, SUITE_CACHE_BYTES)


def suite_digest(suite: bytes) -> bytes:
    return hashlib.sha256(suite).digest()


class Task(Generic[P]):
    """One metric on one conversation.

    Set `outcome` inside `with task:`, which turns any exception into the outcome instead.
    """

    __slots__ = ("_began", "_ended", "context", "metric", "outcome", "prepared")

    def __init__(self, metric: Metric, prepared: P, context: Context) -> None:
        self.metric = metric
        self.prepared = prepared
        self.context = context
        self.outcome: Outcome | None = None
        self._began = self._ended = 0

    def __enter__(self) -> None:
        if telemetry.tracer:
            self._began = self._began or time.time_ns()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if telemetry.tracer:
            self._ended = time.time_ns()
        if error is None:
            return False
        if isinstance(error, Skip | Failure):
            self.outcome = error.with_traceback(None)
        elif isinstance(error, Exception):
            self.outcome = telemetry.crashed("a metric", error)
        return isinstance(error, Exception)

    def trace(self, tracer: Tracer, batch_began: int) -> None:
        """Record the task's span. One that ran as part of a batch gets the batch's times."""
        span = tracer.start_span(
            f"metric {self.metric.name}", start_time=self._began or batch_began
        )
        span.set_attribute("talkgauge.outcome", type(self.outcome or timed_out()).__name__)
        span.end(self._ended or None)


@dataclass
class _Compiled(Generic[P]):
    suite: Suite
    metrics: list[Metric]
    prepared: list[P | Failure]
    plans: pb.PlanResponse
    cost: int


class WorkerService(Service, Generic[P]):
    """The base of every worker.

    One with metrics says how to `prepare` a metric and how to `run` a batch of tasks. One that
    produces for other steps gives each context, in `run`, what its item asks it to `produce`.
    """

    name: ClassVar[str]
    connected = True
    setup = ""
    """What decides its products, such as a speech model."""
    slots: WorkSlots | None = None
    """Set where the work is heavy. A call's audio is not read until it has a slot."""

    def __init__(self, settings: CommonSettings) -> None:
        super().__init__(settings)
        self._suites: SingleFlight[bytes, _Compiled[P]] = SingleFlight(
            LRUCache(SUITE_CACHE_BYTES, getsizeof=lambda compiled: compiled.cost)
        )

    def routes(self) -> list[Route]:
        return [
            rpcs.PLAN.to(self.plan),
            rpcs.SCORE.to(self.score),
            rpcs.SCORE_AUDIO.to(self.score_audio),
        ]

    async def prepare(self, spec: Any, suite: Suite, plan: pb.MetricPlan) -> P:
        """Compile a metric's parameters, once for any number of conversations.

        `spec` is the innermost arm, with defaults filled in and ranges checked. Fill in `plan`,
        and raise Invalid if the definition is wrong.
        """
        raise NotImplementedError

    async def run(self, tasks: Sequence[Task[P]], contexts: Sequence[Context]) -> None:
        """Give each task its outcome. It is cancelled at the deadline, or if the caller goes."""
        raise NotImplementedError

    async def plan(self, request: pb.PlanRequest, deadline: float) -> pb.PlanResponse:
        return (await self._compiled(request.suite)).plans

    async def score(
        self,
        request: pb.ScoreRequest,
        deadline: float,
        audio: Sequence[bytes] = (),
        *,
        has_effects: bool = False,
    ) -> pb.ScoreResponse:
        async with self._slot(deadline):
            return await self._score(request, deadline, audio)

    async def score_audio(
        self, requests: AsyncIterator[pb.ScoreAudioRequest], deadline: float
    ) -> pb.ScoreResponse:
        async with self._slot(deadline):
            chunks = Chunks()
            while (message := await anext(requests, None)) and message.HasField("chunk"):
                chunks.add(message.chunk.recording_index, message.chunk.data)
            if not message:
                raise RequestError("INVALID_ARGUMENT", "the chunks were not followed by a request")
            audio = chunks.claim(message.request.items[0].conversation)
            return await self._score(message.request, deadline, audio)

    def _slot(self, deadline: float) -> AbstractAsyncContextManager[None]:
        return self.slots.take(deadline) if self.slots else nullcontext()

    async def _score(
        self, request: pb.ScoreRequest, deadline: float, audio: Sequence[bytes]
    ) -> pb.ScoreResponse:
        deadline = deadlines.sooner(deadline)
        compiled = await self._compiled(request.suite, request.suite_digest)
        contexts = [Context(i, request, compiled.suite, audio, deadline) for i in request.items]
        metrics, prepared = compiled.metrics, compiled.prepared
        rows: list[list[Task[Any]]] = [
            [Task(metrics[i], prepared[i], context) for i in context.item.metrics[:]]
            for context in contexts
        ]
        tasks = []
        for task in chain.from_iterable(rows):
            if isinstance(task.prepared, Failure):
                task.outcome = task.prepared
            else:
                tasks.append(task)
        unfinished = await self._run_until(deadline, tasks, contexts)

        response = pb.ScoreResponse()
        for context, row in zip(contexts, rows, strict=True):
            scored = response.items.add()
            for need in context.item.produce or ():
                missing = pb.Product(need=need, error=unfinished.to_error())
                scored.products.append(context.produced.get(need, missing))
            add_result = scored.results.add
            for at, task in enumerate(row):
                if (outcome := task.outcome) is None:
                    has_effects = compiled.plans.metrics[context.item.metrics[at]].has_effects
                    outcome = outcome_unknown() if has_effects else unfinished
                _write(outcome, add_result())
            context.release()
        if response.ByteSize() > MAX_MESSAGE_BYTES:
            for item in response.items:
                fit(item.results)
        telemetry.count_results(self.name, (r for item in response.items for r in item.results))
        return response

    async def _run_until(
        self, deadline: float, tasks: list[Task[P]], contexts: list[Context]
    ) -> Failure:
        """Run the tasks, and return the outcome for any that are left without one."""
        in_flight = telemetry.IN_FLIGHT.labels(self.name)
        in_flight.inc(len(tasks))
        began = time.time_ns()
        try:
            async with deadlines.until(deadline):
                await self.run(tasks, contexts)
        except TimeoutError:
            pass
        except Failure as failure:
            return failure
        except Exception as error:
            return telemetry.crashed(self.name, error)
        finally:
            in_flight.dec(len(tasks))
            if tracer := telemetry.tracer:
                for task in tasks:
                    task.trace(tracer, began)
        return timed_out()

    async def _compiled(self, data: bytes, digest: bytes = b"") -> _Compiled[P]:
        async def compile_suite() -> _Compiled[P]:
            if digest:
                raise RequestError("NOT_FOUND", "this replica does not hold the suite")
            suite, plans = Suite.FromString(data), pb.PlanResponse(setup=self.setup)
            metrics = list(suite.metrics)
            try:
                prepared = [await self._prepare(m, suite, plans.metrics.add()) for m in metrics]
            except Failure as failure:
                raise failure.to_request_error() from None
            return _Compiled(suite, metrics, prepared, plans, cache_cost(data))

        return await self._suites.get(digest or suite_digest(data), compile_suite)

    async def _prepare(self, metric: Metric, suite: Suite, plan: pb.MetricPlan) -> P | Failure:
        path, spec = _spec(metric)
        prepared, plan.setup = None, __version__
        if arms := spec.DESCRIPTOR.oneofs_by_name.get("metric"):
            names = ", ".join(field.name for field in arms.fields)
            plan.problems.add(message=f"names no metric that this version knows: {names}")
        else:
            spec = contract.with_defaults(spec)
            plan.problems.extend(contract.violations(spec))
        if not plan.problems:
            try:
                prepared = await self.prepare(spec, suite, plan)
            except Invalid as error:
                plan.problems.add(field=error.field, message=str(error))
            except (Failure, RequestError, OSError, MemoryError):
                raise  # These pass, and so must not be remembered as the metric's fault.
            except Exception as error:
                plan.problems.add(message=telemetry.log_crash("compiling a metric", error))
        for problem in plan.problems:
            problem.field = f"{path}.{problem.field}".rstrip(".")
        return invalid_definition(plan.problems) or prepared  # type: ignore[return-value]


def _write(outcome: Outcome, result: MetricResult) -> None:
    try:
        outcome.write(result)
    except Exception as error:
        result.Clear()
        telemetry.crashed("writing a result", error).write(result)


def _spec(metric: Metric) -> tuple[str, Message]:
    """The innermost arm that is set, and its path."""
    family = metric.WhichOneof("family") or ""
    outer = getattr(metric, family)
    arm = "metric" in outer.DESCRIPTOR.oneofs_by_name and outer.WhichOneof("metric")
    return (f"{family}.{arm}", getattr(outer, arm)) if arm else (family, outer)
