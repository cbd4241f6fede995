"""Conversations as Arrow tables. Only the columns that queries read are worked out."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from talkgauge.v1.worker_pb2 import ScoreItem
from talkgauge_common.outcomes import Failure, Skip
from talkgauge_sql.engine.database import (
    BATCH,
    KEY,
    Database,
    batch_table,
    conversation_list,
    slot_table,
    to_arrow,
)
from talkgauge_sql.schema import context_of
from talkgauge_sql.tables import TABLES


class Loaded:
    """The tables of the conversations that a sandbox was last sent."""

    def __init__(self, items: Sequence[ScoreItem], columns: Mapping[str, Collection[str]]) -> None:
        self._tables = {name: _Table(name, names, items) for name, names in columns.items()}

    def obstacle(
        self, conversation: int, reads: Mapping[str, Sequence[str]]
    ) -> Skip | Failure | None:
        """Why a query that reads these columns cannot be run on this conversation."""
        for name, columns in reads.items():
            if obstacles := self._tables[name].obstacles.get(conversation):
                for column in ("", *columns):
                    if column in obstacles:
                        return obstacles[column]
        return None

    def show_one(self, database: Database, conversation: int, tables: Collection[str]) -> None:
        database.clear()
        for name in tables:
            database.show(name, self._tables[name].rows_of(conversation))

    def show_in_slots(
        self, database: Database, conversations: Sequence[int], tables: Collection[str]
    ) -> None:
        database.clear()
        for slot, conversation in enumerate(conversations):
            for name in tables:
                database.show(slot_table(name, slot), self._tables[name].rows_of(conversation))

    def show_many(
        self, database: Database, conversations: Sequence[int], tables: Collection[str]
    ) -> None:
        database.clear()
        database.show(BATCH, conversation_list(conversations))
        for name in tables:
            database.show(batch_table(name), self._tables[name].keyed_rows_of(conversations))


class _Table:
    def __init__(self, name: str, names: Collection[str], items: Sequence[ScoreItem]) -> None:
        table = TABLES[name]
        # A table needs some column for its rows to be counted.
        columns = [c for c in table.columns if c.name in names] or table.columns[:1]
        cells: dict[str, list[Any]] = {column.name: [] for column in columns}
        keys: list[int] = []
        self.obstacles: dict[int, dict[str, Skip | Failure]] = {}
        """By conversation and column, what could not be made. No column means the whole table."""
        self._bounds = [0]
        for position, item in enumerate(items):
            try:
                rows = table.items(context_of(item))
            except (Skip, Failure) as obstacle:
                rows, self.obstacles[position] = (), {"": obstacle}
            for column in columns if rows else ():
                try:
                    cells[column.name] += column.cells(rows)
                except Failure as obstacle:
                    cells[column.name] += [None] * len(rows)
                    self.obstacles.setdefault(position, {})[column.name] = obstacle
            keys += [position] * len(rows)
            self._bounds.append(len(keys))
        self._keyed = to_arrow(name, cells | {KEY: keys})
        self._plain = self._keyed.remove_column(len(cells))

    def rows_of(self, conversation: int) -> Any:
        return self._plain[self._bounds[conversation] : self._bounds[conversation + 1]]

    def keyed_rows_of(self, conversations: Sequence[int]) -> Any:
        """From the first of them to the last. Any between them are filtered out by the query."""
        return self._keyed[self._bounds[min(conversations)] : self._bounds[max(conversations) + 1]]
