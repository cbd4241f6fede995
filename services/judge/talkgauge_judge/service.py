"""The judge worker."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cachetools import TTLCache

from talkgauge.transport import rpcs
from talkgauge.transport.rpcs import Route
from talkgauge.v1 import judge_pb2 as pb
from talkgauge.v1.suite_pb2 import Suite
from talkgauge.v1.worker_pb2 import MetricPlan, ScoreRequest
from talkgauge_common.outcomes import Failure
from talkgauge_common.serving.service import Workers
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.runner import Task, WorkerService
from talkgauge_judge import drafting
from talkgauge_judge.definition import Definition, define
from talkgauge_judge.judging import Judging
from talkgauge_judge.llm.models import Models
from talkgauge_judge.llm.spending import Budget
from talkgauge_judge.prompting import redaction
from talkgauge_judge.prompting.builder import PromptBuilder
from talkgauge_judge.prompting.redaction import Masker
from talkgauge_judge.response_cache import response_cache
from talkgauge_judge.settings import Settings

_MAX_RUNS = 10_000
_IDLE_RUN_SECONDS = 3600


class Worker(WorkerService[Definition]):
    """Scores judge metrics, and has the model draft prompts and SQL."""

    name = "judge"

    def __init__(self, settings: Settings, peers: Workers) -> None:
        super().__init__(settings)
        self._peers = peers
        self._models = Models(settings)
        self._judging = Judging(response_cache(settings.judge_cache_mib), peers)
        self._patterns = redaction.patterns(settings)
        self._budgets: TTLCache[str, Budget] = TTLCache(_MAX_RUNS, _IDLE_RUN_SECONDS)

    def routes(self) -> list[Route]:
        own = rpcs.IMPROVE_PROMPT.to(self.improve_prompt), rpcs.DRAFT_SQL.to(self.draft_sql)
        return [*super().routes(), *own]

    async def start(self) -> None:
        with suppress(Failure):
            await self._models.get()

    async def close(self) -> None:
        await self._models.close()

    async def prepare(self, spec: Any, suite: Suite, plan: MetricPlan) -> Definition:
        if spec.listen and self._patterns:
            advice = "redaction masks only text, so the recording is sent as it is"
            plan.problems.add(field="listen", message=advice, warning=True)
        return await define(spec, suite, plan, self._models)

    async def run(self, tasks: Sequence[Task[Definition]], contexts: Sequence[Context]) -> None:
        grouped: dict[Context, list[Task[Definition]]] = {}
        for task in tasks:
            if isinstance(task.prepared.model, Failure):
                task.outcome = task.prepared.model
            else:
                grouped.setdefault(task.context, []).append(task)
        async with asyncio.TaskGroup() as group:
            for context, own in grouped.items():
                builder = PromptBuilder(context, Masker(self._patterns))
                group.create_task(self._judging.judge(own, builder, self._budget(context.request)))

    async def improve_prompt(
        self, request: pb.ImprovePromptRequest, deadline: float
    ) -> pb.ImprovePromptResponse:
        return await drafting.improve_prompt(
            request, self._models, Masker(self._patterns), deadline
        )

    async def draft_sql(self, request: pb.DraftSqlRequest, deadline: float) -> pb.DraftSqlResponse:
        masker = Masker(self._patterns)
        return await drafting.draft_sql(request, self._models, self._peers["sql"], masker, deadline)

    def _budget(self, request: ScoreRequest) -> Budget:
        if not request.options.HasField("token_budget"):
            return Budget()
        budget = self._budgets.get(request.run_id) or Budget(request.options.token_budget)
        if request.run_id:
            self._budgets[request.run_id] = budget
        # The gateway's count takes in what other replicas have spent.
        budget.spent = max(budget.spent, request.tokens_spent)
        return budget
