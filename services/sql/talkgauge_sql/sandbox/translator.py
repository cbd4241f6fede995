"""The process that translates other dialects into DuckDB's, under the same limits as a sandbox.

It is apart from the sandboxes, and started on first use, as importing sqlglot takes long.
"""

import sys
from contextlib import suppress

import msgspec
import sqlglot
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify

from talkgauge.v1.sql_pb2 import Sql
from talkgauge_common.worker.child_process import serve_parent
from talkgauge_sql.sandbox import clickhouse
from talkgauge_sql.sandbox.confinement import confine, import_all
from talkgauge_sql.sandbox.messages import Translate, Translated
from talkgauge_sql.tables import TABLES

_DIALECTS: dict[int, str] = {
    Sql.DIALECT_CLICKHOUSE: "clickhouse",
    Sql.DIALECT_POSTGRESQL: "postgres",
    Sql.DIALECT_BIGQUERY: "bigquery",
    Sql.DIALECT_SNOWFLAKE: "snowflake",
}
_SCHEMA: dict[str, object] = {
    name: {column.name: column.type for column in table.columns} for name, table in TABLES.items()
}


def translate(request: Translate) -> Translated:
    dialect = _DIALECTS[request.dialect]
    try:
        trees = sqlglot.parse(request.text, dialect)
        trees = [tree for tree in trees if tree and not isinstance(tree, sqlglot.exp.Semicolon)]
        if len(trees) != 1 or (tree := trees[0]) is None:
            return Translated(fault=f"must be one statement, not {len(trees)}")
        if dialect == "clickhouse":
            clickhouse.adapt(tree)
        # Where 7 / 2 is 3, the translation depends on the types of the columns.
        if any(division.args.get("typed") for division in tree.find_all(sqlglot.exp.Div)):
            tree = qualify(tree, dialect=dialect, schema=_SCHEMA, quote_identifiers=False)
            tree = annotate_types(tree, schema=_SCHEMA, dialect=dialect)
        return Translated(tree.sql("duckdb", unsupported_level=ErrorLevel.RAISE, comments=False))
    except ParseError as error:
        cause = str(error)
        with suppress(IndexError):
            first = error.errors[0]
            cause = f"{first['description']} (line {first['line']} of the query)"
        return Translated(fault=f"is not valid in its dialect: {cause:.400}")
    except (SqlglotError, RecursionError) as error:
        return Translated(fault=f"cannot be translated to DuckDB's SQL: {error!s:.400}")


def main(memory_mib: int) -> None:
    # sqlglot imports its parts on first use, and no file can be opened later.
    import_all("sqlglot.optimizer")
    for dialect in _DIALECTS:
        translate(Translate("SELECT word_count / 2 FROM transcript_messages", dialect))

    def answer(data: bytes) -> bytes:
        return msgspec.msgpack.encode(translate(msgspec.msgpack.decode(data, type=Translate)))

    serve_parent(answer, confine=lambda: confine(memory_mib))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
