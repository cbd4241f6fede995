"""The checks worker."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from talkgauge.v1.suite_pb2 import Suite
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.backends import Backends
from talkgauge_checks.kinds import Check, FromPlugins, Remote
from talkgauge_checks.masking import masked
from talkgauge_checks.metrics import METRICS
from talkgauge_checks.plugins.calling import PluginCall
from talkgauge_checks.plugins.folder import Plugins
from talkgauge_checks.schedule import Scheduler
from talkgauge_checks.settings import Settings
from talkgauge_common.outcomes import Invalid
from talkgauge_common.serving.service import Workers
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.runner import Task, WorkerService


class Worker(WorkerService[Check | PluginCall]):
    """Scores the metrics under `check:`."""

    name = "checks"

    def __init__(self, settings: Settings, peers: Workers) -> None:
        super().__init__(settings)
        self._scheduler = Scheduler()
        self._backends = Backends(settings)
        self._plugins_dir = settings.plugins_dir
        self._plugins: Plugins | None = None

    async def prepare(self, spec: Any, suite: Suite, plan: MetricPlan) -> Check | PluginCall:
        plan.batch_size = 64
        # A long pattern takes a while to compile.
        check = await asyncio.to_thread(METRICS[type(spec)], spec, plan)
        return await check.load(self._read_plugins()) if isinstance(check, FromPlugins) else check

    async def run(self, tasks: Sequence[Task[Any]], contexts: Sequence[Context]) -> None:
        here, remote, by_function = [], [], defaultdict(list)
        for task in tasks:
            if isinstance(task.prepared, Remote):
                remote.append(task)
            elif isinstance(task.prepared, PluginCall):
                by_function[task.prepared].append(task)
            else:
                here.append(task)
        elsewhere = [*map(self._ask, remote), *(f.run(own) for f, own in by_function.items())]
        if elsewhere:
            await asyncio.gather(self._scheduler.run(here), *elsewhere)
        else:
            await self._scheduler.run(here)

    async def close(self) -> None:
        self._scheduler.close()
        if self._plugins:
            self._plugins.close()
        await self._backends.close()

    async def _ask(self, task: Task[Any]) -> None:
        with task:
            task.outcome = masked(await task.prepared.score(task.context, self._backends))

    def _read_plugins(self) -> Plugins:
        if not self._plugins_dir:
            raise Invalid("function", "no Python metrics are installed. Set TALKGAUGE_PLUGINS_DIR")
        try:
            self._plugins = self._plugins or Plugins(self._plugins_dir)
        except OSError as error:
            reason = f"the folder in TALKGAUGE_PLUGINS_DIR cannot be read: {error.strerror}"
            raise Invalid("function", reason) from None
        return self._plugins
