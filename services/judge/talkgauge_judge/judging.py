"""Takes one conversation's metrics from questions to requests, and from answers to scores."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import TTLCache

from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED, ModelUsage
from talkgauge_common.outcomes import Failure, Score, Skip, timed_out
from talkgauge_common.serving.service import Workers
from talkgauge_common.worker.runner import Task
from talkgauge_judge.agentic.toolbox import Toolbox
from talkgauge_judge.asking import Request
from talkgauge_judge.definition import Definition
from talkgauge_judge.llm.models import CacheWarmup, Model
from talkgauge_judge.llm.prompts import digest, rough_tokens
from talkgauge_judge.llm.spending import Budget, Payer
from talkgauge_judge.metrics.kind import Verdict
from talkgauge_judge.prompting import evidence, knowledge
from talkgauge_judge.prompting.answers import Answer, Question
from talkgauge_judge.prompting.builder import PromptBuilder, PromptMaterial
from talkgauge_judge.response_cache import Response, ResponseCache

_MAX_PACKED = 50
_MAX_QUESTIONS = 5000
# Providers cache no prefix under 512 tokens. Our count is rough, and a needless mark is free.
_CACHEABLE_TOKENS = 300
_PROVIDER_CACHE_SECONDS = 300


@dataclass(eq=False)
class _Case:
    """One metric on this conversation."""

    task: Task[Definition]
    model: Model
    material: PromptMaterial
    questions: list[Question]
    entries: list[str]
    usage: ModelUsage
    places: dict[int, list[tuple[Request, int]]] = field(default_factory=lambda: defaultdict(list))
    """For each question, where each of its samples is asked."""

    @property
    def requests(self) -> list[Request]:
        return [request for samples in self.places.values() for request, _ in samples]


class Judging:
    """What lasts from one conversation to the next."""

    def __init__(self, cache: ResponseCache, peers: Workers) -> None:
        self._cache = cache
        self._peers = peers
        self._backgrounds: TTLCache[int, bool] = TTLCache(1024, _PROVIDER_CACHE_SECONDS)

    async def judge(
        self, tasks: Sequence[Task[Definition]], builder: PromptBuilder, budget: Budget
    ) -> None:
        cases = []
        opened = await asyncio.to_thread(_open_all, tasks, builder)
        for task, case in zip(tasks, opened, strict=True):
            if isinstance(case, _Case):
                cases.append(case)
            else:
                with task:
                    raise case
        requests = self._requests(cases, builder, budget)
        fresh: dict[object, Request] = {}
        for request, reuse in requests.items():
            if not (reuse and request.key in self._cache):
                fresh.setdefault(request.key if reuse else request, request)
        self._share_prefixes(list(fresh.values()))
        running = {r: asyncio.create_task(self._ask(r, reuse)) for r, reuse in requests.items()}
        try:
            await asyncio.gather(*(_close(case, running, builder) for case in cases))
        finally:
            for job in running.values():
                job.cancel()

    def _requests(
        self, cases: Sequence[_Case], builder: PromptBuilder, budget: Budget
    ) -> dict[Request, bool]:
        """Each request, and whether another's reply may stand in for its own."""
        context = builder.context
        groups: dict[tuple[object, ...], list[tuple[_Case, int]]] = defaultdict(list)
        for case in cases:
            spec = case.task.prepared.spec
            for at in range(len(case.questions)):
                alone = None if context.suite.pack_judges and not spec.agentic else (case, at)
                for sample in range(spec.samples):
                    groups[case.material, case.model.name, alone, sample].append((case, at))
        requests = {}
        for group in groups.values():
            for start in range(0, len(group), _MAX_PACKED):
                pack = group[start : start + _MAX_PACKED]
                first = pack[0][0]
                payer = Payer([case.usage for case, _ in pack], budget, context.deadline)
                questions = [case.questions[at] for case, at in pack]
                request = Request(first.model, first.material.prefix, questions, payer)
                if (definition := first.task.prepared).spec.agentic:
                    shown = first.material.shown
                    request.toolbox = Toolbox(definition, builder, shown, self._peers["sql"])
                for position, (case, at) in enumerate(pack):
                    case.places[at].append((request, position))
                sampled = any(case.task.prepared.spec.samples > 1 for case, _ in pack)
                # An investigation depends on what its tools find, which its key does not cover.
                requests[request] = not (
                    sampled or request.toolbox or context.request.options.no_cache
                )
        return requests

    def _share_prefixes(self, requests: Sequence[Request]) -> None:
        """A cache write costs extra, so only a prefix that will be read again is marked."""
        sharers = Counter((request.model.name, request.prefix) for request in requests)
        warmups = {
            key: CacheWarmup()
            for key, count in sharers.items()
            if count > 1 and key[1].tokens >= _CACHEABLE_TOKENS
        }
        seen = {
            key: hash((key[0], key[1].system, key[1].background))
            for key in sharers
            if rough_tokens(key[1].background) >= _CACHEABLE_TOKENS
        }
        for request in requests:
            key = request.model.name, request.prefix
            request.warmup = warmups.get(key)
            request.cache_background = key in seen and seen[key] in self._backgrounds
        self._backgrounds.update(dict.fromkeys(seen.values(), True))

    async def _ask(self, request: Request, reuse: bool) -> Response:
        try:
            return await (self._cache.get(request.key, request.ask) if reuse else request.ask())
        except Failure as failure:
            return Response("", [failure] * len(request.questions))


def _open_all(tasks: Sequence[Task[Definition]], builder: PromptBuilder) -> list[_Case | Exception]:
    opened: list[_Case | Exception] = []
    room = _MAX_QUESTIONS
    for task in tasks:
        try:
            opened.append(case := _open(task, builder, room))
            room -= len(case.questions) * task.prepared.spec.samples
        except Exception as error:
            opened.append(error)
    return opened


def _open(task: Task[Definition], builder: PromptBuilder, room: int) -> _Case:
    definition = task.prepared
    model = definition.model
    assert isinstance(model, Model)
    material = builder.get(definition.inputs)
    asked = definition.kind.questions(task.context)
    if len(asked) * definition.spec.samples > room:
        reason = f"a conversation is asked at most {_MAX_QUESTIONS:,} questions, samples included"
        raise Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
    passages, questions = list(material.passages), []
    for question in asked:
        further = builder.further_passages(definition.inputs, question.text)
        passages += further
        extracts = knowledge.render(further, "\nFurther extracts of the knowledge base:")
        questions.append(replace(question, text=builder.masker.text(question.text + extracts)))
    entries = [passage.entry for passage in passages]
    return _Case(task, model, material, questions, entries, ModelUsage(model=model.id))


async def _close(
    case: _Case, running: dict[Request, asyncio.Task[Response]], builder: PromptBuilder
) -> None:
    task, usage = case.task, case.usage
    usage.prompt_hash = digest(*dict.fromkeys(request.key for request in case.requests))[:16]
    # If time runs out, what was spent by then is still reported.
    task.outcome = late = timed_out()
    late.usage = usage
    with task:
        outcomes = {request: await running[request] for request in case.requests}
        usage.model = next((o.model for o in outcomes.values() if o.model), usage.model)
        try:
            task.outcome = _score(case, outcomes, builder)
        except Skip as skip:
            raise Skip(str(skip), usage=usage) from None
        except Failure as failure:
            # A copy, as other metrics may share the failure.
            code, retryable = failure.code, failure.retryable
            raise Failure(code, str(failure), retryable=retryable, usage=usage) from None


def _score(case: _Case, outcomes: dict[Request, Response], builder: PromptBuilder) -> Score:
    verdicts = []
    shown = set(case.material.shown)
    for at, question in enumerate(case.questions):
        samples: list[Answer] = []
        for request, position in case.places[at]:
            # A verdict that is missing is never left out of the vote or the total.
            if isinstance(answer := outcomes[request].answers[position], Failure):
                where = f"criterion {at + 1}: " if question.subject else ""
                raise Failure(answer.code, f"{where}{answer}", retryable=answer.retryable)
            samples.append(answer)
        values = [sample.value for sample in samples]
        value = question.choices.settle(values)
        tied = Answer(value, "The samples were evenly split.", ())
        spokesman = samples[values.index(value)] if value in values else tied
        held, unverified = evidence.check(spokesman.quotes, builder.conversation.messages, shown)
        for item in held:
            item.label = builder.remarks.text(item.label)
        details: dict[str, Any] = {"verified_quotes": len(held), "unverified_quotes": unverified}
        if not all(outcomes[request].schema_enforced for request, _ in case.places[at]):
            details["schema_enforced"] = False
        if len(values) > 1:
            details |= {"samples": values, "agreement": values.count(value) / len(values)}
        if toolbox := case.places[at][values.index(value) if value in values else 0][0].toolbox:
            details["steps"] = toolbox.steps
            case.entries += toolbox.entries
        explanation = builder.remarks.text(spokesman.explanation)
        verdicts.append(Verdict(question, value, explanation, held, details))
    score = case.task.prepared.kind.score(verdicts)
    score.usage = case.usage
    if case.task.prepared.inputs.knowledge:
        score.details = {
            **(score.details or {}),
            "knowledge_base": list(dict.fromkeys(case.entries)),
        }
    return score
