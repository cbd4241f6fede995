"""Asks about a part of a query, by adding a column to the SELECT that the part belongs to."""

import duckdb

from talkgauge_sql.engine import syntax
from talkgauge_sql.engine.database import KEY, Database
from talkgauge_sql.engine.syntax import Node, Scope

FLAG = f"{KEY}_flag"


class Unsafe(Exception):
    """It cannot be shown that a batch gives the same rows."""


class Probes:
    """Turns parts of a query's tree into SQL, and back."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._blank = syntax.parse(database, "SELECT 0")

    def sql(self, expression: Node) -> str:
        unnamed = {key: value for key, value in expression.items() if key != "alias"}
        select = syntax.unparse(self._database, self._blank | {"select_list": [unnamed]})
        return select.removeprefix("SELECT ")

    def expression(self, sql: str) -> Node:
        expression: Node = syntax.parse(self._database, f"SELECT {sql}")["select_list"][0]
        return expression

    def rows_of(self, source: Node) -> Node:
        """A query that reads just this table reference."""
        return self._blank | {"from_table": source}

    def flagging(self, sql: str, scope: Scope, query: Node, *, having: bool) -> str:
        """The query on its own, with one more column, and with none of its last filters."""
        own = query["cte_map"].get("map", [])
        ctes = [*(cte for cte in scope if not any(cte is mine for mine in own)), *own]
        if query["type"] != "SELECT_NODE" or len({c["key"].lower() for c in ctes}) < len(ctes):
            raise Unsafe
        dropped = ("modifiers", "qualify") if having else ("modifiers", "qualify", "having")
        probe = {key: value for key, value in query.items() if key not in dropped}
        probe["cte_map"] = {"map": ctes}
        probe["select_list"] = [*query["select_list"], self.expression(f"{sql} AS {FLAG}")]
        return syntax.unparse(self._database, probe)

    def type_of(self, sql: str, scope: Scope, query: Node) -> str:
        """Empty where the query cannot stand alone, as a correlated subquery cannot."""
        try:
            return self._database.describe(self.flagging(sql, scope, query, having=True))[-1][1]
        except (Unsafe, duckdb.Error):
            return ""
