"""Any read-only query on one conversation, for a judge that investigates."""

from typing import Any

import duckdb

from talkgauge import contract, jsontext
from talkgauge.v1.sql_pb2 import Sql
from talkgauge.v1.worker_pb2 import QuerySqlRequest, QuerySqlResponse, ScoreItem
from talkgauge_sql.engine import errors
from talkgauge_sql.engine.compiler import check
from talkgauge_sql.engine.database import Database
from talkgauge_sql.engine.loaded import Loaded
from talkgauge_sql.engine.syntax import Refused
from talkgauge_sql.schema import MAX_ROWS

_DEFAULT_ROWS = 50
_CELL_CHARACTERS = 2000
_REPLY_CHARACTERS = 100_000


def explore(database: Database, request: QuerySqlRequest) -> QuerySqlResponse:
    try:
        for problem in contract.violations(Sql(query=request.query)):
            raise Refused(problem.message)
        checked = check(database, request.query)
    except Refused as refusal:
        return QuerySqlResponse(error=f"query: {refusal}")
    loaded = Loaded(
        [ScoreItem(conversation=request.conversation, products=request.products)], checked.reads
    )
    if obstacle := loaded.obstacle(0, checked.reads):
        return QuerySqlResponse(error=f"a table is unavailable: {obstacle}")
    loaded.show_one(database, 0, checked.reads)

    most = min(request.max_rows or _DEFAULT_ROWS, MAX_ROWS)
    start = f"SELECT left(to_json(COLUMNS(*)), {_CELL_CHARACTERS + 1}) FROM ("
    try:
        rows = database.rows(f"{start}{checked.text}\n) LIMIT {most + 1}")
    except duckdb.Error as error:
        if errors.is_fatal(error):
            raise
        return QuerySqlResponse(error=errors.in_full(error, checked.text, len(start), []))
    response = QuerySqlResponse(columns=[name[:_CELL_CHARACTERS] for name, _ in checked.gives])
    size = 0
    for row in rows[:most]:
        line = jsontext.dumps([_cell(text) for text in row])
        if (size := size + len(line)) > _REPLY_CHARACTERS:
            break
        response.rows_json.append(line)
    response.truncated = len(response.rows_json) < len(rows)
    return response


def _cell(text: str | None) -> Any:
    if text is None:
        return None
    if len(text) > _CELL_CHARACTERS:
        return text[:_CELL_CHARACTERS].removeprefix('"') + "[cut]"
    try:
        return jsontext.loads_shallow(text)
    except ValueError:
        # DuckDB writes NaN and Infinity, which JSON lacks.
        return text
