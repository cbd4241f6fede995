"""Orders a suite's metrics into steps. Steps run side by side unless one needs another."""

from bisect import insort
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import permutations
from typing import Any

from talkgauge import contract
from talkgauge.contract.needs import Needs
from talkgauge.errors import RequestError
from talkgauge.v1.conversation_pb2 import Need
from talkgauge.v1.suite_pb2 import Metric, Problem, Suite
from talkgauge.v1.worker_pb2 import PlanResponse
from talkgauge_common.outcomes import Failure
from talkgauge_common.worker.runner import suite_digest
from talkgauge_gateway.compiled_metric import CompiledMetric
from talkgauge_gateway.hashes import Hashes
from talkgauge_gateway.producers import PRODUCERS, Producer

_LARGE_SHARE_BYTES = 64 * 1024


@dataclass(eq=False)
class Step:
    """One call to one worker."""

    service: str
    needs_audio: bool
    has_effects: bool
    reads: frozenset[Producer]
    """Whose products it is given."""
    after: frozenset["Step"]
    metrics: list[CompiledMetric] = field(default_factory=list)
    producer: Producer | None = None
    speculative: list[CompiledMetric] = field(default_factory=list)
    """Metrics of later steps that it measures too, before their `when` is known."""

    @cached_property
    def is_conditional(self) -> bool:
        return any(metric.conditions or metric.sample_rate < 1 for metric in self.metrics)


def split(suite: Suite) -> dict[str, bytes]:
    """Each family's share of the suite. Raises RequestError if the suite is wrong as a whole."""
    if problems := contract.violations(suite, deep=False) or _suite_problems(suite):
        raise RequestError.invalid(*problems)
    shares = {}
    for arm, family in contract.FAMILIES.items():
        share = Suite(agent=suite.agent, pack_judges=suite.pack_judges)
        if family != "judge":
            share.agent.ClearField("knowledge_base")
        share.metrics.extend(
            Metric(name=metric.name, **{arm: getattr(metric, arm)})
            for metric in suite.metrics
            if metric.WhichOneof("family") == arm
        )
        if share.metrics:
            shares[family] = share.SerializeToString(deterministic=True)
    return shares


class Plan:
    """A suite, compiled with what its workers said of it."""

    def __init__(
        self,
        suite: Suite,
        shares: Mapping[str, bytes],
        answers: Mapping[str, PlanResponse | Failure],
    ) -> None:
        self.suite = suite
        transcription = Suite(transcription=suite.transcription).SerializeToString()
        self.shares = {**shares, "transcribe": transcription}
        self.digests = {
            service: suite_digest(share)
            for service, share in self.shares.items()
            if len(share) > _LARGE_SHARE_BYTES
        }
        """Sent in place of large shares, such as one with a knowledge base."""
        self.complete = not any(isinstance(answer, Failure) for answer in answers.values())
        self.metrics: list[CompiledMetric] = []
        self.positions: list[int] = []
        """Each metric's position in its family's share."""
        counts, hashes = Counter[str](), Hashes(suite)
        for index, spec in enumerate(suite.metrics):
            family = contract.family(spec)
            whole = answers.get(family)
            answer = whole.metrics[counts[family]] if isinstance(whole, PlanResponse) else whole
            self.metrics.append(CompiledMetric(index, spec, hashes, answer))
            self.positions.append(counts[family])
            counts[family] += 1
        by_name = {metric.name: metric for metric in self.metrics}
        for metric in self.metrics:
            metric.link(by_name, suite.agent)
        self._working = [metric for metric in self._in_order() if not metric.failure]
        self.needs: Needs = frozenset().union(*(metric.needs for metric in self._working))
        self.needs_audio = any(metric.reads_recordings for metric in self._working)
        """Whether it reads the recordings even of a conversation that has a transcript."""
        self.batch_size = min((m.plan.batch_size or 1 for m in self._working), default=64)
        self.steps = cache(self._steps)

    @property
    def problems(self) -> list[Problem]:
        return [
            Problem(
                field=f"metrics[{metric.index}].{problem.field}".rstrip("."),
                message=problem.message,
                warning=problem.warning,
            )
            for metric in self.metrics
            for problem in metric.problems
        ]

    def _in_order(self) -> list[CompiledMetric]:
        """Each metric comes after those that it depends on."""
        try:
            order = TopologicalSorter({metric.index: metric.after for metric in self.metrics})
            return [self.metrics[index] for index in order.static_order()]
        except CycleError as error:
            cycle = error.args[1]
            names = " -> ".join(self.metrics[index].name for index in reversed(cycle))
            problem = Problem(field=f"metrics[{cycle[0]}]", message=f"depends on itself: {names}")
            raise RequestError.invalid(problem, *self.problems) from None

    def _steps(self, to_produce: Needs) -> list[Step]:
        """For conversations that leave these needs to producers. Each follows those it awaits."""
        steps: dict[object, Step] = {}
        step_of: dict[int | Producer, Step] = {}

        def place(
            service: str, needs: Iterable[Need.ValueType], after: Iterable[int], *kind: Any
        ) -> Step:
            """The step that work of this kind shares. `kind` is (needs_audio, has_effects, ...)."""
            reads = frozenset(p for p in PRODUCERS if to_produce & {*needs} & {*p.meets})
            for producer in PRODUCERS:
                if producer in reads and producer not in step_of:
                    own = producer if producer.own_seconds else None
                    step = place(producer.service, producer.needs, (), True, False, own)
                    step_of[producer], step.producer = step, producer
            awaited = frozenset(step_of[each] for each in (*after, *reads) if each in step_of)
            # Whatever the audio service can do at the same moment shares one analysis.
            key = (service, reads, awaited, *kind[: 2 if service == "audio" else None])
            return steps.setdefault(key, Step(service, kind[0], kind[1], reads, awaited))

        for metric in self._working:
            plan = metric.plan
            # A dependent waits for a whole step, so a slow metric is grouped by its dependents.
            dependents = frozenset(m.index for m in self._working if metric.index in m.after)
            pace = plan.batch_size, bool(dependents) if plan.batch_size > 1 else dependents
            kind = plan.needs_audio, plan.has_effects, pace
            step_of[metric.index] = step = place(metric.family, metric.needs, metric.after, *kind)
            insort(step.metrics, metric, key=lambda each: each.index)
        audio = [step for step in steps.values() if step.service == "audio"]
        for first, later in permutations(audio, 2):
            # Measuring early costs less than analysing the recording again.
            if first.reads == later.reads and len(first.after) == len(first.reads) < len(
                later.after
            ):
                first.speculative += later.metrics
                later.after |= {first}
        return list(TopologicalSorter({s: s.after for s in steps.values()}).static_order())


def _suite_problems(suite: Suite) -> list[Problem]:
    problems = [
        Problem(field=f"agent.{problem.field}", message=problem.message)
        for problem in contract.violations(suite.agent)
    ]
    seen = set()
    for index, metric in enumerate(suite.metrics):
        if not metric.name or metric.name in seen:
            message = f"'{metric.name}' is used twice" if metric.name else "is required"
            problems.append(Problem(field=f"metrics[{index}].name", message=message))
        seen.add(metric.name)
    return problems
