"""Answers the service's requests."""

import math
import time
from contextlib import suppress

import duckdb

from talkgauge.v1.measure_pb2 import AGGREGATION_SUM
from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge.v1.worker_pb2 import QuerySqlRequest, QuerySqlResponse, ScoreItem
from talkgauge_common.conversation import sensitive, transcript
from talkgauge_common.outcomes import Failure
from talkgauge_sql.columns import START
from talkgauge_sql.engine import errors, output
from talkgauge_sql.engine.compiler import compile_metric
from talkgauge_sql.engine.database import Database
from talkgauge_sql.engine.explore import explore
from talkgauge_sql.engine.loaded import Loaded
from talkgauge_sql.sandbox.messages import (
    BATCH_SIZE,
    Compile,
    Execute,
    Executed,
    Explore,
    Load,
    Query,
    Request,
)
from talkgauge_sql.schema import MAX_ROWS, SAMPLE

_PART_SIZE = 16


class Session:
    """A sandbox process's database, and the conversations loaded into it."""

    def __init__(self, memory_mib: int) -> None:
        self._memory_mib = memory_mib
        self._database = Database(memory_mib)
        # Whatever is imported on first use must be by now, as no file can be opened later.
        sensitive.mask("four 4111 1111 1111 1111")
        transcript.words("你好 こんにちは สวัสดี ສະບາຍດີ မင်္ဂလာပါ សួស្តី")
        text = f"SELECT word_count AS value, {START} FROM transcript_messages"
        query = compile_metric(self._database, Compile(text, AGGREGATION_SUM, "")).query
        assert query
        self._loaded = Loaded([SAMPLE], query.columns)
        self._run(Execute(query, [0]))

    def answer(self, request: Request) -> object:
        match request:
            case Compile():
                return compile_metric(self._database, request)
            case Load():
                items = [ScoreItem.FromString(item) for item in request.items]
                self._loaded = Loaded(items, request.columns)
                return None
            case Execute():
                return self._run(request)
            case Explore():
                return self._explore(QuerySqlRequest.FromString(request.request))

    def _run(self, request: Execute) -> Executed:
        query, patience = request.query, request.patience_seconds
        results: dict[int, bytes] = {}
        for conversation in request.conversations:
            if obstacle := self._loaded.obstacle(conversation, query.columns):
                results[conversation] = output.written(obstacle)
        waiting = [each for each in request.conversations if each not in results]
        spent = False
        try:
            if len(waiting) == 1:
                results[waiting[0]] = self._alone(query, waiting[0], patience)
            elif query.copies:
                self._side_by_side(query, waiting, patience, results)
            elif waiting:
                results |= self._around_errors(query, waiting, patience)
        except duckdb.InterruptException:
            pass
        except (duckdb.Error, MemoryError) as error:
            spent = isinstance(error, MemoryError) or errors.is_fatal(error)
            # A batch's error may be any conversation's, so it is told to none.
            if len(waiting) == 1:
                results[waiting[0]] = output.written(self._failure(error, query.alone))
        return Executed(results, spent)

    def _alone(self, query: Query, conversation: int, patience: float) -> bytes:
        self._loaded.show_one(self._database, conversation, query.columns)
        try:
            return output.result(self._database.rows(query.alone, patience), query)
        except errors.ORDINARY:
            if not query.batched:
                raise
            # The batch's plan may never compute the cell at fault, if no output depends on it.
            # It then gives a result, and so must this.
            with suppress(*errors.ORDINARY):
                for result in self._together(query, [conversation], patience).values():
                    return result
            raise

    def _side_by_side(
        self, query: Query, waiting: list[int], patience: float, results: dict[int, bytes]
    ) -> None:
        """Add to the results until `patience` is used up. An error leaves a few to run alone."""
        deadline = time.monotonic() + (patience or math.inf)
        for start in range(0, len(waiting), len(query.copies)):
            if time.monotonic() > deadline:
                return
            part = waiting[start : start + len(query.copies)]
            self._loaded.show_in_slots(self._database, part, query.columns)
            with suppress(*errors.ORDINARY):
                rows = self._database.rows(" UNION ALL ".join(query.copies[: len(part)]), patience)
                for slot, position in enumerate(part):
                    results[position] = output.result([r for r in rows if r[0] == slot], query)

    def _around_errors(self, query: Query, waiting: list[int], patience: float) -> dict[int, bytes]:
        """One conversation's error fails its statement, so then the batch is tried in parts."""
        with suppress(*errors.ORDINARY):
            return self._together(query, waiting, patience)
        results: dict[int, bytes] = {}
        if len(waiting) > _PART_SIZE:
            for start in range(0, len(waiting), _PART_SIZE):
                with suppress(*errors.ORDINARY):
                    results |= self._together(query, waiting[start : start + _PART_SIZE], patience)
        return results

    def _together(self, query: Query, waiting: list[int], patience: float) -> dict[int, bytes]:
        """The results of the conversations for which one statement is safe."""
        for check in query.checks:
            self._loaded.show_many(self._database, waiting, query.columns)
            tied = self._database.rows(f"SELECT DISTINCT * FROM ({check})", patience)
            if not (waiting := sorted(set(waiting).difference(row[0] for row in tied))):
                return {}
        self._loaded.show_many(self._database, waiting, query.columns)
        most = BATCH_SIZE * MAX_ROWS
        rows = self._database.rows(f"{query.batched} LIMIT {most}", patience)
        if len(rows) == most:
            return {}
        groups: dict[int, list[output.Row]] = {conversation: [] for conversation in waiting}
        for row in rows:
            groups[row[0]].append(row)
        return {position: output.result(own, query) for position, own in groups.items()}

    def _explore(self, request: QuerySqlRequest) -> Executed:
        try:
            return Executed({0: explore(self._database, request).SerializeToString()})
        except (duckdb.Error, MemoryError) as error:
            response = QuerySqlResponse(error=str(self._failure(error, "")))
            return Executed({0: response.SerializeToString()}, spent=True)

    def _failure(self, error: duckdb.Error | MemoryError, statement: str) -> Failure:
        if isinstance(error, MemoryError | duckdb.OutOfMemoryException):
            reason = f"the query ran out of memory: its process may use {self._memory_mib:,} MiB"
            return Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
        return errors.without_data(error, statement)
