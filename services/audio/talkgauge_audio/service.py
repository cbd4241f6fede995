"""The audio worker. Importing it compiles or loads every kernel, so no request waits for one."""

from collections.abc import Sequence
from typing import Any

from talkgauge.transport import rpcs
from talkgauge.transport.rpcs import Route
from talkgauge.v1.conversation_pb2 import NEED_WORDS
from talkgauge.v1.suite_pb2 import Suite
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_audio.live.watch import Watches
from talkgauge_audio.metrics import METRICS, check
from talkgauge_audio.pool import AnalysisPool
from talkgauge_audio.settings import Settings, default_threads
from talkgauge_common.serving.capacity import WorkSlots
from talkgauge_common.serving.service import Workers
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.runner import Task, WorkerService


class Worker(WorkerService[Any]):
    """A prepared metric is just its parameters."""

    name = "audio"

    def __init__(self, settings: Settings, peers: Workers) -> None:
        super().__init__(settings)
        size = settings.audio_threads or default_threads()
        self._watches = Watches()
        self._pool = AnalysisPool(size)
        # Each thread's next recording arrives while it works on the last.
        self.slots = WorkSlots(2 * size)

    def routes(self) -> list[Route]:
        return [*super().routes(), rpcs.WATCH.to(self._watches.watch)]

    def drain(self) -> None:
        self._watches.drain()

    async def prepare(self, spec: Any, suite: Suite, plan: MetricPlan) -> Any:
        check(spec)
        plan.needs_audio = True
        plan.needs.extend(METRICS[type(spec)].needs)
        plan.needs.extend([NEED_WORDS] if getattr(spec, "to_answer", False) else [])
        # For those that have only timed messages. One with a recording always comes alone.
        plan.batch_size = 64
        return spec

    async def run(self, tasks: Sequence[Task[Any]], contexts: Sequence[Context]) -> None:
        for context in contexts:
            await self._pool.score([task for task in tasks if task.context is context], context)

    async def close(self) -> None:
        self._pool.close()
