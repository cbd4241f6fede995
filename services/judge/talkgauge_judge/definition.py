"""A judge metric, checked and compiled once for any number of conversations."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

from talkgauge.v1.conversation_pb2 import NEED_ACTIVITY, NEED_ROLES, NEED_WORDS
from talkgauge.v1.judge_pb2 import Judge
from talkgauge.v1.suite_pb2 import Suite
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_common.outcomes import Failure, Invalid
from talkgauge_judge.llm.models import Model, Models
from talkgauge_judge.metrics import METRICS
from talkgauge_judge.metrics.kind import Kind
from talkgauge_judge.prompting.inputs import PromptInputs
from talkgauge_judge.prompting.knowledge import Knowledge, choose

_LONG_PROMPT_CHARACTERS = 2000

# Metrics that choose the same entries share one index, for as long as any of them is kept.
_bases: WeakValueDictionary[tuple[int, tuple[int, ...]], Knowledge] = WeakValueDictionary()


@dataclass(frozen=True)
class Definition:
    """A judge metric, ready to be asked of any conversation."""

    spec: Judge
    kind: Kind
    inputs: PromptInputs
    model: Model | Failure
    """A Failure if the operator has not set one up."""


def compile_kind(spec: Judge, plan: MetricPlan) -> Kind:
    if not (arm := spec.WhichOneof("answer_type")):
        raise Invalid("", "needs an answer type: binary, categorical, numerical or composite")
    return METRICS[type(getattr(spec, arm))](spec, plan)


async def define(spec: Judge, suite: Suite, plan: MetricPlan, models: Models) -> Definition:
    kind = compile_kind(spec, plan)
    _check_options(spec)
    if len(spec.prompt) > _LONG_PROMPT_CHARACTERS:
        advice = "is over 2,000 characters. Models judge one short question better: split it up"
        plan.problems.add(field="prompt", message=advice, warning=True)
    inputs = PromptInputs(
        spec.scope.SerializeToString(deterministic=True),
        transcript=spec.include_transcript or not spec.listen,
        traces=spec.include_traces,
        sound=spec.listen,
        tools=spec.agentic,
        knowledge=_knowledge(spec, suite),
    )
    plan.depends_on.extend(spec.depends_on)
    try:
        model = await models.get(spec.model, listening=spec.listen)
    except Invalid:
        raise
    except Failure as failure:
        plan.problems.add(message=str(failure), warning=True)
        plan.batch_size, plan.setup = 64, ""
        return Definition(spec, kind, inputs, failure)
    plan.needs_audio = spec.listen
    plan.needs.extend([NEED_WORDS, NEED_ROLES] if inputs.transcript else [])
    plan.uses.extend([NEED_ACTIVITY] if spec.agentic else [])
    plan.setup, plan.model = model.setup(listening=spec.listen), model.id
    return Definition(spec, kind, inputs, model)


def _check_options(spec: Judge) -> None:
    for option in ("listen", "agentic"):
        if getattr(spec, option) and spec.HasField("composite"):
            raise Invalid(option, "is not for a composite")
    if spec.listen and spec.agentic:
        raise Invalid("agentic", "cannot be used with `listen`")
    if spec.depends_on and not spec.agentic:
        raise Invalid("depends_on", "needs `agentic: true`. To run only after a result, use `when`")


def _knowledge(spec: Judge, suite: Suite) -> Knowledge | None:
    entries = suite.agent.knowledge_base
    choice = spec.knowledge_base_json
    # An investigator may search the base unless it is told not to.
    if spec.agentic and not choice and entries:
        choice = "true"
    if not (chosen := choose(entries, choice)):
        return None
    key = id(suite), chosen
    return _bases.get(key) or _bases.setdefault(key, Knowledge(suite, chosen))
