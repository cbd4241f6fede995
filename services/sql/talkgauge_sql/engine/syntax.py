"""Queries as trees. DuckDB's own parser makes them, so what is checked is what will run."""

import re
from collections.abc import Iterator
from typing import Any

import duckdb

from talkgauge import jsontext
from talkgauge_sql.engine.database import Database

Node = dict[str, Any]
"""A query, a table reference or an expression. Empty fields are absent."""

Scope = tuple[Node, ...]
"""The CTEs that a node can see, outermost first. Each has a `key` and a `value`."""

_LOCATION = re.compile(r'"query_location(_length)?":\d+')


class Refused(Exception):
    """A query is wrong whatever the conversation."""


def bare(text: str) -> str:
    """Without the comments and semicolons at its end, so that it can stand in brackets."""
    data = text.encode()
    for position, kind in reversed(duckdb.tokenize(text)):
        if kind != duckdb.token_type.comment and not data.startswith(b";", position):
            break
        data = data[:position]
    return data.decode().rstrip()


def first_word(text: str) -> str:
    data = text.encode()
    for position, kind in duckdb.tokenize(text):
        if kind != duckdb.token_type.comment and not data.startswith(b"(", position):
            return data[position:].decode()
    return ""


def parse(database: Database, text: str) -> Node:
    reply = database.call("json_serialize_sql(?, skip_null := true, skip_empty := true)", text)
    try:
        parsed = jsontext.loads(reply)
    except ValueError:
        raise Refused("is nested too deeply") from None
    if parsed["error"] and parsed["error_type"] == "not implemented":
        raise Refused("must be one SELECT statement. A PIVOT must list its values with IN")
    if parsed["error"]:
        raise Refused(parsed["error_message"] + place(text, parsed.get("position")))
    if len(statements := parsed.get("statements", [])) != 1:
        raise Refused(f"must be one statement, not {len(statements)}")
    node: Node = statements[0]["node"]
    return node


def unparse(database: Database, node: Node) -> str:
    tree = jsontext.dumps({"error": False, "statements": [{"node": node}]})
    return str(database.call("json_deserialize_sql(?)", tree))


def survives_unparsing(database: Database, text: str) -> bool:
    """Whether the query's tree, written out, is the same query down to the empty fields."""
    before, after = (
        _LOCATION.sub("", database.call("json_serialize_sql(?)", each))
        for each in (text, unparse(database, parse(database, text)))
    )
    return before == after


def place(text: str, position: str | None) -> str:
    if position is None or int(position) < 0:
        return ""
    line = text.encode()[: int(position)].count(b"\n") + 1
    return f" (line {line} of the query)"


def children(node: Node) -> Iterator[Node]:
    pending = list(node.values())
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
        elif isinstance(value, list):
            pending += value


def walk(root: Node) -> Iterator[tuple[Node, Scope, Node]]:
    """Every node, with the CTEs that it can see and the innermost query that it is part of."""
    pending: list[tuple[Node, Scope, Node]] = [(root, (), root)]
    while pending:
        node, scope, query = pending.pop()
        query = node if is_query(node) else query
        yield node, scope, query
        ctes = node.get("cte_map", {})
        for cte in ctes.get("map", ()):
            pending.append((cte["value"], scope, query))
            scope = (*scope, cte)
        for child in children(node):
            if node.get("type") == "RECURSIVE_CTE_NODE" and child is node["right"]:
                pending.append((child, (*scope, {"key": node["cte_name"]}), query))
            elif child is not ctes:
                pending.append((child, scope, query))


def is_query(node: Node) -> bool:
    return isinstance(kind := node.get("type"), str) and kind.endswith("_NODE")


def is_table(node: Node) -> bool:
    return "query_location" in node and "class" not in node and not is_query(node)


def function_name(node: Node) -> str:
    return str(node.get("function_name", "")).lower()


def arguments(node: Node) -> list[Node]:
    return [argument["expression"] for argument in node.get("arguments", ())]
