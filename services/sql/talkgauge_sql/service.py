"""The sql worker."""

from collections.abc import Sequence
from importlib.util import find_spec

from talkgauge import contract
from talkgauge.transport import rpcs
from talkgauge.transport.rpcs import Route
from talkgauge.v1.conversation_pb2 import NEED_ROLES
from talkgauge.v1.measure_pb2 import Unit
from talkgauge.v1.sql_pb2 import GetSqlSchemaRequest, GetSqlSchemaResponse, Sql
from talkgauge.v1.suite_pb2 import Suite
from talkgauge.v1.worker_pb2 import MetricPlan, QuerySqlRequest, QuerySqlResponse
from talkgauge_common import deadlines
from talkgauge_common.outcomes import Failure, Invalid, timed_out
from talkgauge_common.serving.service import Workers
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.pool import Pool
from talkgauge_common.worker.runner import Task, WorkerService
from talkgauge_sql import schema
from talkgauge_sql.sandbox.messages import BATCH_SIZE, Compile, Compiled, Executed, Explore, Query
from talkgauge_sql.sandbox.process import Killed, Sandbox
from talkgauge_sql.schedule import Scheduler
from talkgauge_sql.settings import Settings
from talkgauge_sql.tables import TABLES

# Only sandboxes import these, and their absence must be told as a missing extra.
for _library in ("duckdb", "pyarrow"):
    if not find_spec(_library):
        raise ModuleNotFoundError(name=_library)

_LEAST_COMPILE_SECONDS = 5
"""A suite's faults are remembered, so a busy moment must not be taken for one."""


class Worker(WorkerService[Query]):
    name = "sql"

    def __init__(self, settings: Settings, peers: Workers) -> None:
        super().__init__(settings)
        self._limit = settings.sql_timeout_seconds
        self._pool = Pool(lambda: Sandbox(settings), settings.sql_processes)
        self._scheduler = Scheduler(self._pool, settings)

    def routes(self) -> list[Route]:
        own = rpcs.GET_SQL_SCHEMA.to(self.get_sql_schema), rpcs.QUERY_SQL.to(self.query_sql)
        return [*super().routes(), *own]

    async def start(self) -> None:
        try:
            async with self._pool.borrow() as sandbox:
                await sandbox.start()
        except Failure as failure:
            raise failure.to_request_error() from None

    async def close(self) -> None:
        self._pool.close()

    async def prepare(self, spec: Sql, suite: Suite, plan: MetricPlan) -> Query:
        unit = contract.enum_names(Unit.DESCRIPTOR).get(spec.unit, "")
        request = Compile(spec.query, spec.aggregation, unit)
        try:
            async with self._pool.borrow() as sandbox:
                seconds = max(self._limit, _LEAST_COMPILE_SECONDS)
                compiled = await sandbox.ask(request, Compiled, seconds)
        except Killed as failure:
            raise Invalid("query", f"while it was being checked, {failure}") from None
        if compiled.query is None:
            raise Invalid("query", compiled.fault)
        for warning in compiled.warnings:
            plan.problems.add(field="query", message=warning, warning=True)
        for table, columns in compiled.query.columns.items():
            plan.needs.extend(TABLES[table].needs)
            plan.needs.extend([NEED_ROLES] if "role" in columns else [])
        plan.batch_size = BATCH_SIZE
        return compiled.query

    async def run(self, tasks: Sequence[Task[Query]], contexts: Sequence[Context]) -> None:
        await self._scheduler.run(tasks)

    async def get_sql_schema(
        self, request: GetSqlSchemaRequest, deadline: float
    ) -> GetSqlSchemaResponse:
        return schema.describe()

    async def query_sql(self, request: QuerySqlRequest, deadline: float) -> QuerySqlResponse:
        try:
            async with deadlines.until(deadline), self._pool.borrow() as sandbox:
                ran = await sandbox.ask(Explore(request.SerializeToString()), Executed, self._limit)
        except Killed as failure:
            return QuerySqlResponse(error=str(failure))
        except TimeoutError:
            raise timed_out() from None
        return QuerySqlResponse.FromString(ran.results[0])
