"""The parts of a metric that every family shares, checked and compiled."""

from collections.abc import Mapping
from contextlib import suppress

from talkgauge import contract, jsontext
from talkgauge.contract.proto_dict import to_plain
from talkgauge.errors import suggest
from talkgauge.results.bounds import bounds_in
from talkgauge.v1.check_pb2 import ApiState
from talkgauge.v1.conversation_pb2 import NEED_ACTIVITY, NEED_HEARD_WORDS
from talkgauge.v1.evaluator_pb2 import MetricIdentity
from talkgauge.v1.result_pb2 import STATUS_COMPLETED, MetricResult
from talkgauge.v1.suite_pb2 import Agent, Gate, Metric, Problem, Target
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_common.outcomes import Failure, Invalid, Skip, invalid_definition
from talkgauge_gateway.conditions import FieldCondition, MetricCondition, ResultTest
from talkgauge_gateway.hashes import Hashes, without

_FROM_RECORDINGS = {NEED_ACTIVITY, NEED_HEARD_WORDS}


class CompiledMetric:
    """What the gateway does around one metric. A `failure` is always its result."""

    def __init__(
        self, index: int, metric: Metric, hashes: Hashes, answer: MetricPlan | Failure | None
    ) -> None:
        """`answer` is the worker's, or None if the metric names no family."""
        self.index = index
        self.spec = metric
        self.name = metric.name
        self.family = contract.family(metric)
        self.sample_rate = metric.sample_rate if metric.HasField("sample_rate") else 1
        self.plan = answer if isinstance(answer, MetricPlan) else MetricPlan()
        self.needs = frozenset([*self.plan.needs, *self.plan.uses])
        self.reads_recordings = self.plan.needs_audio or bool(self.needs & _FROM_RECORDINGS)
        self.identity = MetricIdentity(
            name=metric.name,
            definition_hash=hashes.definition(metric),
            measure_hash=hashes.measure(metric),
            setup=self.plan.setup and self.plan.setup + hashes.transcription * bool(self.needs),
            # A POST must be known as one even while its service is away.
            has_effects=self.plan.has_effects
            or metric.check.api_state.method == ApiState.METHOD_POST,
            model=self.plan.model,
        )
        self._stamp = MetricResult(
            name=metric.name,
            definition_hash=self.identity.definition_hash,
            measure_hash=self.identity.measure_hash,
            setup=self.identity.setup,
            has_effects=self.identity.has_effects,
            target_json=_as_in_files(metric.target),
            gate_json=_as_in_files(metric.gate),
        )
        self.problems = [*self.plan.problems, *contract.violations(without(metric, "family"))]
        if answer is None:
            self.problems.append(Problem(message=f"needs one of: {', '.join(contract.FAMILIES)}"))
        self.failure = invalid_definition(self.problems)
        if isinstance(answer, Failure):
            self.problems.append(Problem(message=f"could not be checked: {answer}"))
            self.failure = self.failure or answer
        self.target: ResultTest | None = None
        self.conditions: list[MetricCondition | FieldCondition] = []
        self.inputs: list[int] = []
        """The metrics whose results its worker reads."""
        self.after: set[int] = set()
        """Those, and the ones that its conditions read."""

    def link(self, metrics: Mapping[str, "CompiledMetric"], agent: Agent) -> None:
        """Compile what refers to other metrics, or to what this one gives."""
        try:
            self._compile_conditions(metrics, agent)
            self.inputs = [self._depend(name, metrics, "").index for name in self.plan.depends_on]
            if not self.failure:
                self._compile_target()
        except Invalid as error:
            problem = Problem(field=error.field, message=str(error))
            self.problems.append(problem)
            self.failure = self.failure or invalid_definition([problem])

    def finish(self, result: MetricResult) -> MetricResult:
        """Name a worker's result, and apply the target."""
        result.MergeFrom(self._stamp)
        if self.target and result.status == STATUS_COMPLETED:
            result.passed = self.target.holds(result)
        return result

    def unmeasured(self, outcome: Skip | Failure) -> MetricResult:
        outcome.write(result := MetricResult())
        return self.finish(result)

    def reuse(self, earlier: MetricResult) -> MetricResult:
        """An earlier result, under the target and gate as they are now."""
        for field in ("passed", "target_json", "gate_json"):
            earlier.ClearField(field)
        return self.finish(earlier)

    def _compile_conditions(self, metrics: Mapping[str, "CompiledMetric"], agent: Agent) -> None:
        for position, when in enumerate(self.spec.when):
            field = f"when[{position}]"
            if when.metadata or when.variable:
                self.conditions.append(FieldCondition(when, agent, field))
                continue
            if not when.metric:
                raise Invalid(
                    field, "needs `metric` or `metadata` (or `variable`), to say what is tested"
                )
            other = self._depend(when.metric, metrics, f"{field}.metric")
            if when.HasField("passed") and not other.spec.HasField("target"):
                raise Invalid(f"{field}.passed", f"'{other.name}' has no target to pass")
            plan = None if other.failure else other.plan
            self.conditions.append(MetricCondition(when, other.index, plan, field))

    def _compile_target(self) -> None:
        target, gate = self.spec.target, self.spec.gate
        if self.spec.HasField("target"):
            if not target.ListFields():
                raise Invalid("target", "is empty, so every result would pass")
            self.target = ResultTest(target, self.plan, "target")
        elif gate.HasField("min_pass_rate"):
            raise Invalid("gate.min_pass_rate", "needs a target")
        if self.spec.each_turn and (self.identity.has_effects or not self.target):
            cause = "is not for a POST" if self.identity.has_effects else "needs a target"
            raise Invalid("each_turn", cause)
        if gate.HasField("findings") and not bounds_in(to_plain(gate.findings)):
            raise Invalid("gate.findings", "needs a bound: gt, gte, lt or lte")
        for field, _ in gate.ListFields():
            if field.message_type and self.plan.gives_label:
                raise Invalid(f"gate.{field.name}", "does not apply, as the metric gives a label")

    def _depend(
        self, name: str, metrics: Mapping[str, "CompiledMetric"], field: str
    ) -> "CompiledMetric":
        if name not in metrics:
            raise Invalid(field, f"no metric is named '{name}'. {suggest(name, metrics)}")
        self.after.add(metrics[name].index)
        return metrics[name]


def _as_in_files(part: Target | Gate) -> str:
    # A bound that is not finite is reported as a problem, and has no form in JSON.
    with suppress(ValueError):
        return jsontext.dumps(to_plain(part)) if part.ListFields() else ""
    return ""
