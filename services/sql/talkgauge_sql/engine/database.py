"""A locked-down DuckDB whose tables are views of Arrow data that can be swapped."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import duckdb
import pyarrow as pa

from talkgauge_sql.tables import TABLES

KEY = "talkgauge_conversation"
"""In a batch's tables, the column that tells the conversations apart."""
BATCH = f"{KEY}s"
"""The table that lists a batch's conversations."""

SLOTS = 8
"""How many conversations can have tables of their own in one statement."""
AS_TEXT = "talkgauge_text"
"""A macro that takes the quotes off a JSON string, and leaves other values as they are."""

Cells = Mapping[str, Sequence[Any]]
"""A table's columns, by name."""

_TYPES = {
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "VARCHAR": pa.string(),
    "JSON": pa.json_(),
}
_COLUMN_TYPES = {
    name: {KEY: pa.int64()} | {column.name: _TYPES[column.type] for column in table.columns}
    for name, table in TABLES.items()
}

_AS_TEXT = f"""
CREATE MACRO {AS_TEXT}
    (x JSON) AS if(starts_with(x::VARCHAR, '"'), x ->> '$', x::VARCHAR),
    (x VARCHAR) AS x, (x BIGINT) AS x, (x DOUBLE) AS x, (x BOOLEAN) AS x
"""

# The order matters: each of the last two forbids changing some of those before it.
_SETTINGS = """
SET TimeZone = 'UTC';
SET errors_as_json = true;
-- The first loses columns of some LATERAL subqueries, which DuckDB 2.0 reports as an internal
-- error. The second turns only some averages into a sum over a count, which rounds differently.
SET disabled_optimizers = 'projection_pullup,aggregate_function_rewriter';
-- DuckDB takes a view of Arrow data for one row, and would choose joins that are quadratic.
SET asof_loop_join_threshold = 0;
SET nested_loop_join_threshold = 0;
SET merge_join_threshold = 0;
SET enable_progress_bar = false;
SET python_enable_replacements = false;
SET autoinstall_known_extensions = false;
SET autoload_known_extensions = false;
SET allow_community_extensions = false;
SET temp_directory = '';
SET allowed_configs = ['max_execution_time', 'nested_loop_join_threshold'];
SET enable_external_access = false;
SET lock_configuration = true;
"""


def batch_table(name: str) -> str:
    return f"{KEY}_{name}"


def slot_table(name: str, slot: int) -> str:
    return f"{KEY}_{slot}_{name}"


def to_arrow(table: str, cells: Cells) -> Any:
    types = _COLUMN_TYPES[table]
    arrays = [pa.array(values, types[name]) for name, values in cells.items()]
    return pa.RecordBatch.from_arrays(arrays, list(cells))


def conversation_list(positions: Sequence[int]) -> Any:
    return pa.RecordBatch.from_arrays([pa.array(positions, pa.int64())], [KEY])


class _View:
    """DuckDB asks for the data anew in each query, so swapping it costs no statement."""

    def __init__(self) -> None:
        self.data: Any = None

    def __arrow_c_schema__(self) -> Any:
        return self.data.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self.data.__arrow_c_stream__()


class Database:
    """The one connection of a sandbox process."""

    def __init__(self, memory_mib: int) -> None:
        # DuckDB's own limit is the lower, as it gives a tidier error than the system's.
        config: dict[str, Any] = {
            "threads": 1,
            "async_threads": 0,
            "memory_limit": f"{memory_mib // 2}MiB",
        }
        self._connection = duckdb.connect(config=config)
        self._empty = {BATCH: conversation_list([])}
        for name, table in TABLES.items():
            cells: Cells = {column.name: [] for column in table.columns}
            self._empty[name] = to_arrow(name, cells)
            self._empty |= {slot_table(name, slot): self._empty[name] for slot in range(SLOTS)}
            self._empty[batch_table(name)] = to_arrow(name, {**cells, KEY: []})
        self._views = {name: _View() for name in self._empty}
        self._shown: set[str] = set()
        for name, view in self._views.items():
            view.data = self._empty[name]
            self._connection.register(name, view)
        self._connection.execute(_AS_TEXT)
        self._connection.execute(_SETTINGS)
        self._settings = {"max_execution_time": 0, "nested_loop_join_threshold": 0}
        self._parsed = lru_cache(256)(self._connection.extract_statements)

    def clear(self) -> None:
        """Give every table all of its columns and no rows."""
        while self._shown:
            name = self._shown.pop()
            self._views[name].data = self._empty[name]

    def show(self, name: str, data: Any) -> None:
        self._shown.add(name)
        self._views[name].data = data

    def rows(self, statement: str, patience: float = 0) -> list[tuple[Any, ...]]:
        """Raises duckdb.InterruptException after `patience` seconds, unless that is 0."""
        self._set("max_execution_time", round(patience * 1000))
        # DuckDB 2.0's merge join, the other choice, crashes on EXISTS in a recursion's step.
        self._set("nested_loop_join_threshold", 2**62 if "recursive" in statement.lower() else 0)
        # The tree of a long statement takes megabytes.
        parse = self._parsed if len(statement) < 8000 else self._connection.extract_statements
        [parsed] = parse(statement)
        return self._connection.execute(parsed).fetchall()

    def call(self, expression: str, argument: str) -> Any:
        self._set("max_execution_time", 0)
        return self._connection.execute(f"SELECT {expression}", [argument]).fetchall()[0][0]

    def describe(self, query: str) -> list[tuple[str, str]]:
        """The names and types of a query's columns. It is not run."""
        self._set("max_execution_time", 0)
        [parsed] = self._connection.extract_statements(f"DESCRIBE {query}")
        return [row[:2] for row in self._connection.execute(parsed).fetchall()]

    def _set(self, name: str, value: int) -> None:
        if value != self._settings[name]:
            self._connection.execute(f"SET {name} = {value}")
            self._settings[name] = value
