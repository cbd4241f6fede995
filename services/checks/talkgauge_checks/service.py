"""The checks worker."""

import asyncio
from collections.abc import Sequence
from typing import Any

from talkgauge.v1.suite_pb2 import Suite
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.backends import Backends
from talkgauge_checks.kinds import Check, Remote
from talkgauge_checks.metrics import METRICS
from talkgauge_checks.schedule import Scheduler
from talkgauge_checks.settings import Settings
from talkgauge_common.serving.service import Workers
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.runner import Task, WorkerService


class Worker(WorkerService[Check]):
    name = "checks"

    def __init__(self, settings: Settings, peers: Workers) -> None:
        super().__init__(settings)
        self._scheduler = Scheduler()
        self._backends = Backends(settings)

    async def prepare(self, spec: Any, suite: Suite, plan: MetricPlan) -> Check:
        plan.batch_size = 64
        # A long pattern takes a while to compile.
        return await asyncio.to_thread(METRICS[type(spec)], spec, plan)

    async def run(self, tasks: Sequence[Task[Check]], contexts: Sequence[Context]) -> None:
        if remote := [task for task in tasks if isinstance(task.prepared, Remote)]:
            here = [task for task in tasks if not isinstance(task.prepared, Remote)]
            await asyncio.gather(self._scheduler.run(here), *map(self._ask, remote))
        else:
            await self._scheduler.run(tasks)

    async def _ask(self, task: Task[Any]) -> None:
        with task:
            task.outcome = await task.prepared.score(task.context, self._backends)

    async def close(self) -> None:
        self._scheduler.close()
        await self._backends.close()
