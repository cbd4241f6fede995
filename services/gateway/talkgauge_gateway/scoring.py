"""Takes a batch of conversations through a plan."""

import asyncio
import time
import uuid
from collections.abc import Sequence

from talkgauge import contract
from talkgauge.errors import RequestError
from talkgauge.limits import MAX_MESSAGE_BYTES
from talkgauge.transport import rpcs
from talkgauge.v1.evaluator_pb2 import EvaluateResponse, RunOptions
from talkgauge.v1.result_pb2 import (
    ERROR_CODE_LIMIT_EXCEEDED,
    ERROR_CODE_NOT_CONFIGURED,
)
from talkgauge.v1.suite_pb2 import Problem
from talkgauge.v1.worker_pb2 import PlanRequest, Product, ScoredItem, ScoreRequest, ScoreResponse
from talkgauge.version import __version__
from talkgauge_common import deadlines, telemetry
from talkgauge_common.outcomes import Failure, fit, outcome_unknown, timed_out
from talkgauge_common.serving.service import Workers
from talkgauge_gateway.compiled_metric import CompiledMetric
from talkgauge_gateway.job import Job
from talkgauge_gateway.plan import Plan, Step
from talkgauge_gateway.planner import Planning
from talkgauge_gateway.producers import TRANSCRIPT, with_transcript
from talkgauge_gateway.recording_urls import RecordingUrls

_DEFAULT_OPTIONS = contract.with_defaults(RunOptions())
_IN_FLIGHT = telemetry.IN_FLIGHT.labels("gateway")


class Scorer:
    """Serves one call or stream: a suite, the caller's options, and what has been spent."""

    def __init__(
        self,
        planning: Planning,
        workers: Workers,
        urls: RecordingUrls,
        options: RunOptions,
        deadline: float,
        *,
        suite_name: str,
        operator_suite: bool,
    ) -> None:
        self._timeout_given = options.HasField("timeout_seconds")
        if not options.ByteSize():
            options = _DEFAULT_OPTIONS
        elif problems := contract.violations(options := contract.with_defaults(options)):
            raise RequestError.invalid(
                *(Problem(field=f"options.{p.field}", message=p.message) for p in problems)
            )
        self.urls = urls
        self._planning = planning
        self._workers = workers
        self._options = options
        self._deadline = deadlines.sooner(deadline)
        self._suite_name = suite_name
        self._operator_suite = operator_suite
        self._id = uuid.uuid4().hex if options.HasField("token_budget") else ""
        self._tokens_spent = 0

    def deadline(self) -> float:
        """For a conversation whose time begins now."""
        return min(self._deadline, time.monotonic() + self._options.timeout_seconds)

    def has_tokens_to_spare(self, cost: int) -> bool:
        """Whether spending this much more would leave half of any budget."""
        return not self._id or self._tokens_spent + cost <= self._options.token_budget / 2

    async def plan(self) -> Plan:
        # By default a worker may take its time to start, as when it first compiles its kernels.
        return await self._planning.plan(self.deadline() if self._timeout_given else self._deadline)

    async def score(self, plan: Plan, jobs: Sequence[Job]) -> list[EvaluateResponse]:
        """A job that `goes_alone` must be the only one."""
        first, deadline = jobs[0], self.deadline()
        steps = plan.steps(first.to_produce if first.goes_alone(plan) else frozenset())
        failed = [metric.failure and metric.unmeasured(metric.failure) for metric in plan.metrics]
        for job in jobs:
            job.results = failed.copy()
            for metric in plan.metrics if job.earlier or job.resent else ():
                if metric.failure:
                    job.results[metric.index] = job.without_worker(metric, metric.failure)
        if first.earlier and any(step.service == "transcribe" for step in steps):
            first.speech_model = await self._speech_model(deadline)
        _IN_FLIGHT.inc(len(jobs))
        try:
            await self._run_steps(plan, steps, jobs, deadline)
        finally:
            _IN_FLIGHT.dec(len(jobs))
            self.urls.release(jobs)
        return [self.response(job) for job in jobs]

    def response(self, job: Job) -> EvaluateResponse:
        response = EvaluateResponse(
            conversation_id=job.conversation.id, version=__version__, suite_name=self._suite_name
        )
        # A constructor or `extend` would write each one out and parse it again.
        add_result = response.results.add
        for result in job.results:
            add_result().CopyFrom(result)
        if job.conversation.HasField("start_unix_seconds"):
            response.start_unix_seconds = job.conversation.start_unix_seconds
        if (product := job.products.get(TRANSCRIPT)) and product.HasField("transcript"):
            response.transcript.CopyFrom(product.transcript)
        if response.ByteSize() > MAX_MESSAGE_BYTES:
            fit(response.results)
        telemetry.count_results("gateway", response.results)
        return response

    async def _speech_model(self, deadline: float) -> str | None:
        try:
            return (
                await self._workers["transcribe"].call(rpcs.PLAN, PlanRequest(), deadline)
            ).setup
        except RequestError:
            return None

    async def _run_steps(
        self, plan: Plan, steps: Sequence[Step], jobs: Sequence[Job], deadline: float
    ) -> None:
        if len(steps) == 1:
            await self._run_step(plan, steps[0], jobs, deadline)
            return
        running: dict[Step, asyncio.Task[float]] = {}

        async def run(step: Step) -> float:
            """Gives the deadline for the steps after it."""
            due = max([deadline, *[await running[earlier] for earlier in step.after]])
            if not step.producer or not step.producer.own_seconds or self._timeout_given:
                await self._run_step(plan, step, jobs, due)
                return due
            began = time.monotonic()
            if jobs[0].wants(step.producer, plan):
                # A download gets no more than the usual time.
                await self.urls.audio(jobs[0], due)
            own = min(self._deadline, began + step.producer.own_seconds)
            await self._run_step(plan, step, jobs, own)
            return min(self._deadline, due + time.monotonic() - began)

        async with asyncio.TaskGroup() as group:
            for step in steps:
                running[step] = group.create_task(run(step))

    async def _run_step(self, plan: Plan, step: Step, jobs: Sequence[Job], deadline: float) -> None:
        digest = plan.digests.get(step.service, b"")
        request = ScoreRequest(
            suite=b"" if digest else plan.shares.get(step.service, b""),
            suite_digest=digest,
            options=self._options,
            operator_suite=self._operator_suite,
            run_id=self._id,
            tokens_spent=self._tokens_spent,
        )
        asked = [(job, m) for job in jobs if (m := _ask(plan, step, job, request)) is not None]
        if not asked:
            return
        audio = await self.urls.audio(asked[0][0], deadline) if step.needs_audio else ()
        if isinstance(audio, Failure):
            reply: ScoreResponse | Failure = audio
        else:
            reply = await self._call(plan, step, request, audio, deadline)
        too_large = isinstance(reply, Failure) and reply.code == ERROR_CODE_LIMIT_EXCEEDED
        if too_large and len(jobs) > 1 and not step.has_effects:
            for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]):
                await self._run_step(plan, step, half, deadline)
            return
        for position, (job, metrics) in enumerate(asked):
            if isinstance(reply, Failure):
                _fail(step, job, metrics, reply)
            else:
                self._record(step, job, metrics, reply.items[position])

    def _record(
        self, step: Step, job: Job, metrics: Sequence[CompiledMetric], scored: ScoredItem
    ) -> None:
        if step.producer and scored.products:
            job.products[step.producer] = scored.products[0]
        for metric, result in zip(metrics, scored.results[:], strict=True):
            job.results[metric.index] = metric.finish(result)
            if job.products or job.no_recording:
                job.annotate(result, metric)
            if self._id:
                self._tokens_spent += result.usage.input_tokens + result.usage.output_tokens

    async def _call(
        self, plan: Plan, step: Step, request: ScoreRequest, audio: Sequence[bytes], deadline: float
    ) -> ScoreResponse | Failure:
        if deadlines.remaining(deadline) <= 0:
            return timed_out()
        worker = self._workers[step.service]
        try:
            return await worker.score(request, deadline, audio, has_effects=step.has_effects)
        except RequestError as error:
            if request.suite_digest and error.code == "NOT_FOUND":
                request.suite, request.suite_digest = plan.shares[step.service], b""
                return await self._call(plan, step, request, audio, deadline)
            if step.has_effects and error.code in ("ABORTED", "DEADLINE_EXCEEDED"):
                return outcome_unknown()
            return Failure.from_request_error(step.service, error)


def _ask(plan: Plan, step: Step, job: Job, request: ScoreRequest) -> list[CompiledMetric] | None:
    """Add the job to the request, unless the step has nothing to do for it."""
    metrics = [] if (doubtful := job.may_settle(step)) else list(step.metrics)
    for metric in step.metrics if doubtful else ():
        if result := job.settle(metric, step):
            job.results[metric.index] = result
        else:
            metrics.append(metric)
    produce = []
    if (producer := step.producer) and job.wants(producer, plan):
        if isinstance(failure := job.unmet(producer.needs, step), Failure):
            _fail(step, job, (), failure)
        else:
            produce = [producer.product]
    if not metrics and not produce:
        return None
    if step.speculative:
        job.measured_early = [m for m in step.speculative if m.name not in job.earlier]
        metrics += job.measured_early
    item = request.items.add(metrics=[plan.positions[m.index] for m in metrics], produce=produce)
    item.conversation.CopyFrom(job.conversation)
    if step.reads:
        item.products.extend(p for by, p in job.products.items() if by in step.reads - {TRANSCRIPT})
        if transcript := job.transcript(step):
            with_transcript(item.conversation, transcript)
    if inputs := {index for metric in metrics for index in metric.inputs}:
        item.inputs.extend(job.results[index] for index in sorted(inputs))
    return metrics


def _fail(step: Step, job: Job, metrics: Sequence[CompiledMetric], failure: Failure) -> None:
    for metric in metrics:
        job.results[metric.index] = metric.unmeasured(failure)
    if producer := step.producer:
        job.products[producer] = product = Product(need=producer.product)
        if producer.optional and failure.code == ERROR_CODE_NOT_CONFIGURED:
            product.unavailable = str(failure)
        else:
            product.error.CopyFrom(failure.to_error())
