"""One conversation on its way through a plan, and what is decided for it without a worker."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from talkgauge.contract.needs import Needs
from talkgauge.results import reuse
from talkgauge.v1.conversation_pb2 import Conversation, Need, Transcript
from talkgauge.v1.result_pb2 import STATUS_COMPLETED, MetricResult
from talkgauge.v1.worker_pb2 import Product
from talkgauge_common.outcomes import Failure, NotApplicable, Skip, outcome_unknown
from talkgauge_gateway.compiled_metric import CompiledMetric
from talkgauge_gateway.conditions import sample_point
from talkgauge_gateway.plan import Plan, Step
from talkgauge_gateway.producers import PRODUCERS, TRANSCRIPT, Producer, to_produce


@dataclass(eq=False)
class Job:
    """A conversation that has passed intake, with its results so far."""

    conversation: Conversation
    audio: list[bytes]
    metadata: dict[str, Any]
    no_recording: str = ""
    """Why a recording that its export pointed to was left out."""
    resent: bool = False
    earlier: dict[str, MetricResult] = field(default_factory=dict)
    speech_model: str | None = None
    """The one that would transcribe it now, where that matters to `earlier` and is known."""
    to_produce: Needs = frozenset()
    products: dict[Producer, Product] = field(default_factory=dict)
    measured_early: Sequence[CompiledMetric] = ()
    results: list[Any] = field(default_factory=list)

    def goes_alone(self, plan: Plan) -> bool:
        """Whether its recordings will be read, which rules out a batch."""
        if self.audio:
            self.to_produce = to_produce(self.conversation, plan.suite)
        return bool(self.audio) and (plan.needs_audio or bool(self.to_produce & plan.needs))

    def transcript(self, step: Step) -> Transcript | None:
        """What stands in for its messages in this step."""
        product = self.products.get(TRANSCRIPT) if TRANSCRIPT in step.reads else None
        return product.transcript if product and product.HasField("transcript") else None

    def may_settle(self, step: Step) -> bool:
        """False in the usual case, where every metric of the step simply goes to its worker."""
        special = self.earlier or self.resent or self.measured_early or self._has_gaps
        return bool(special or step.reads or step.is_conditional)

    def settle(self, metric: CompiledMetric, step: Step) -> MetricResult | None:
        """The metric's result, if no worker has to be asked for it."""
        earlier = self.earlier.get(metric.name) if self.earlier else None
        if earlier and reuse.must_stand(earlier, metric.identity):
            return metric.reuse(earlier)
        if (metric.conditions or metric.sample_rate < 1) and (outcome := self.held_back(metric)):
            return metric.unmeasured(outcome)
        if earlier and self._can_reuse(metric):
            return metric.reuse(earlier)
        if self.resent and step.has_effects:
            return metric.unmeasured(outcome_unknown())
        if (step.reads or self._has_gaps) and (outcome := self.unmet(metric.plan.needs, step)):
            return metric.unmeasured(outcome)
        return self.results[metric.index] if metric in self.measured_early else None

    def without_worker(self, metric: CompiledMetric, failure: Failure) -> MetricResult:
        """The metric's result when it cannot be run. What was paid for, or sent, is not lost."""
        earlier = self.earlier.get(metric.name)
        if earlier and reuse.still_holds(earlier, metric.identity):
            return metric.reuse(earlier)
        unknown = self.resent and metric.identity.has_effects
        return metric.unmeasured(outcome_unknown() if unknown else failure)

    def unmet(self, needs: Sequence[Need.ValueType], step: Step) -> Skip | Failure | None:
        """Why work with these needs cannot be done in this step."""
        for producer in step.reads:
            product = self.products.get(producer)
            if product and product.HasField("error") and {*needs} & {*producer.meets}:
                return Failure.from_error(product.error)
        transcript = self.transcript(step)
        gaps = [*self.conversation.gaps, *(transcript.gaps if transcript else ())]
        return next((Skip(gap.cause) for gap in gaps if gap.need in needs), None)

    def wants(self, producer: Producer, plan: Plan) -> bool:
        """Whether a metric that is still to be measured may read its product."""
        meets = self.to_produce & {*producer.meets}
        return any(
            metric.after or not (self.held_back(metric) or self._can_reuse(metric))
            for metric in plan.metrics
            if metric.needs & meets and not metric.failure
        ) or any(self.wants(other, plan) for other in PRODUCERS if meets & {*other.needs})

    def annotate(self, result: MetricResult, metric: CompiledMetric) -> None:
        """Say what a worker's result rests on, and why an input was missing."""
        missing = result.skip_kind == Skip.kind
        if self.no_recording and (metric.reads_recordings or not self.conversation.messages):
            result.reason += f"; {self.no_recording}" * missing
            # Once the recording can be had, a result that a model was not paid for is redone.
            result.setup += " without the recording" * (not metric.plan.model)
        for producer in PRODUCERS:
            if (product := self.products.get(producer)) and self._rests_on(metric, producer):
                result.transcribed_by = product.transcript.model or result.transcribed_by
                if missing and producer.optional and product.unavailable:
                    result.reason += f"; {product.unavailable}"

    def _rests_on(self, metric: CompiledMetric, producer: Producer) -> bool:
        """Whether the metric reads its product, directly or through another's."""
        direct = metric.needs & self.to_produce
        needs = direct.union(*(p.needs for p in PRODUCERS if direct & {*p.meets}))
        return bool(needs & self.to_produce & {*producer.meets})

    def _can_reuse(self, metric: CompiledMetric) -> bool:
        earlier = self.earlier.get(metric.name)
        if not earlier or not reuse.still_holds(earlier, metric.identity):
            return False
        transcribed = any(self._rests_on(metric, p) for p in PRODUCERS if p.service == "transcribe")
        if transcribed and self.speech_model not in (None, earlier.transcribed_by):
            return False
        inputs = (self.results[index] for index in metric.inputs)
        # A skip that cost nothing is worked out again, as its cause may have gone.
        return (earlier.status == STATUS_COMPLETED or earlier.usage.input_tokens > 0) and all(
            _value(now) == _value(self.earlier.get(now.name, MetricResult())) for now in inputs
        )

    def held_back(self, metric: CompiledMetric) -> Skip | Failure | None:
        """Why its sample rate or its `when` rules the metric out."""
        if metric.sample_rate < 1 and self._sample_point >= metric.sample_rate:
            rate = f"sample_rate {metric.sample_rate:g}"
            return NotApplicable(f"not among the sampled conversations ({rate})")
        unmet = [
            o
            for c in metric.conditions
            if (o := c.unmet(self.conversation, self.metadata, self.results))
        ]
        # One condition that does not hold settles it, even if another cannot be told.
        return min(unmet, key=_least_certain, default=None)

    @property
    def _has_gaps(self) -> bool:
        return bool(self.conversation.gaps)

    @cached_property
    def _sample_point(self) -> float:
        if self.conversation.id:
            return sample_point(self.conversation.id.encode())
        sounds = b"".join(zlib.crc32(data).to_bytes(4) for data in self.audio)
        return sample_point(self.conversation.SerializeToString(deterministic=True) + sounds)


def _least_certain(outcome: Skip | Failure) -> tuple[bool, bool]:
    return isinstance(outcome, Failure), not isinstance(outcome, NotApplicable)


def _value(result: MetricResult) -> tuple[object, ...]:
    passed = result.passed if result.HasField("passed") else None
    return result.status, result.number, result.label, passed
