"""The sql worker."""

from collections.abc import Sequence
from importlib.util import find_spec

from talkgauge import contract
from talkgauge.transport import rpcs
from talkgauge.transport.rpcs import Route
from talkgauge.v1.conversation_pb2 import NEED_OVERLAPS, NEED_ROLES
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
from talkgauge_sql.sandbox.messages import (
    BATCH_SIZE,
    Compile,
    Compiled,
    Executed,
    Explore,
    Query,
    Translate,
    Translated,
)
from talkgauge_sql.sandbox.process import Killed, Sandbox
from talkgauge_sql.schedule import Scheduler
from talkgauge_sql.settings import Settings
from talkgauge_sql.tables import TABLES

# Only sandboxes import these, and their absence must be told as a missing extra.
for _library in ("duckdb", "pyarrow", "sqlglot"):
    if not find_spec(_library):
        raise ModuleNotFoundError(name=_library)

_LEAST_COMPILE_SECONDS = 5
"""Validation's result is cached, so a query must not be refused because the machine was busy."""


class Worker(WorkerService[Query]):
    """Checks and runs SQL metrics, in sandbox processes."""

    name = "sql"

    def __init__(self, settings: Settings, peers: Workers) -> None:
        super().__init__(settings)
        self._limit = settings.sql_timeout_seconds
        self._pool = Pool(lambda: Sandbox(settings), settings.sql_processes)
        self._translators = Pool(lambda: Sandbox(settings, "translator"), 1)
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
        self._translators.close()

    async def prepare(self, spec: Sql, suite: Suite, plan: MetricPlan) -> Query:
        unit = contract.enum_names(Unit.DESCRIPTOR).get(spec.unit, "")
        text, seconds = spec.query, max(self._limit, _LEAST_COMPILE_SECONDS)
        try:
            if foreign := spec.dialect > Sql.DIALECT_DUCKDB:
                text = await self._translate(spec, seconds)
            async with self._pool.borrow() as sandbox:
                request = Compile(text, spec.aggregation, unit)
                compiled = await sandbox.ask(request, Compiled, seconds)
        except Killed as failure:
            raise Invalid("query", f"while it was being checked, {failure}") from None
        if compiled.query is None:
            raise Invalid("query", "in DuckDB's SQL, " * foreign + compiled.fault)
        for warning in compiled.warnings:
            plan.problems.add(field="query", message=warning, warning=True)
        for table, columns in compiled.query.columns.items():
            plan.needs.extend(TABLES[table].needs)
            if "role" in columns or "turn_index" in columns:
                plan.needs.append(NEED_ROLES)
            if table == "audio_segments" and "overlap" in text.lower():
                plan.needs.append(NEED_OVERLAPS)
        plan.batch_size = BATCH_SIZE
        return compiled.query

    async def _translate(self, spec: Sql, seconds: float) -> str:
        async with self._translators.borrow() as translator:
            answer = await translator.ask(Translate(spec.query, spec.dialect), Translated, seconds)
        if answer.fault:
            raise Invalid("query", answer.fault)
        return answer.text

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
