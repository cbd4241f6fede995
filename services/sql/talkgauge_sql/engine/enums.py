"""Refuses a condition such as `lower(role) = 'assistant'`, which would count 0 in error.

DuckDB evaluates each condition that depends only on `role` or `kind`, once for each of the column's
real values and once for each word in the condition. A word that the condition singles out, and
that is not a real value, is a mistake. Reading the literals instead would miss LIKE, patterns and
aliases, and would refuse conditions that are right.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from copy import deepcopy
from difflib import get_close_matches
from itertools import islice

import duckdb

from talkgauge import contract
from talkgauge.errors import suggest
from talkgauge.v1.conversation_pb2 import Role
from talkgauge_sql.engine import errors
from talkgauge_sql.engine.database import Database
from talkgauge_sql.engine.probes import Probes
from talkgauge_sql.engine.syntax import Node, Refused, arguments, children, function_name, walk
from talkgauge_sql.tables import TABLES

_MOST_TRIALS = 200
_MOST_PARTS = 200
_PATIENCE_SECONDS = 0.5
_UNRELATED = "?"
"""A value that no condition looks for, which shows what it gives for all others."""
_WORD = re.compile(r"[^\W\d]\w+")
_MEANT = {
    spelling: contract.enum_names(Role.DESCRIPTOR)[number]
    for spelling, number in contract.enum_spellings(Role.DESCRIPTOR).items()
}
_PARTY_WORDS = ("assistant", "bot", "ai", "persona", "caller", "customer", "human")
# They give a value of their first argument as it is, or else NULL.
_PASS_ON = re.compile(
    "lower|lcase|trim|lag|lead|(first|last|nth|any)_value|first|last|min|max|mode"
    "|arg_?(min|max)|(min|max)_by"
)


def check(database: Database, tree: Node, tables: Collection[str]) -> list[str]:
    """Raises Refused for a likely mistake. Gives a warning for any other unknown value."""
    values: dict[str, list[str]] = defaultdict(list)
    for column in (column for name in tables for column in TABLES[name].columns):
        values[column.name] += [v for v in column.enum_values if v not in values[column.name]]
    if not any(values.values()):
        return []
    nodes = [node for node, _, _ in walk(tree)]
    # A UNION can put other values in the column, so there only known misspellings are refused.
    closed = not any("setop_type" in node or "cte_name" in node for node in nodes)
    origins, probes = _Origins(nodes, values), Probes(database)
    pending, trials, warnings = [tree], 0, list[str]()
    while pending and trials < _MOST_TRIALS:
        node = pending.pop()
        if (words := _words(node)) and (name := origins.only_input(node)):
            trials += 1
            test = probes.sql(origins.renamed(node, name))
            if outcomes := _outcomes(database, test, name, [*values[name], *words]):
                warnings += _judge(name, values[name], words, outcomes, closed=closed)
                continue
        pending += children(node)
    return list(dict.fromkeys(warnings))


def _judge(
    name: str, real: list[str], words: list[str], outcomes: dict[str | None, bool], *, closed: bool
) -> Iterator[str]:
    """Raises Refused, or gives warnings, for the words that are not real values."""
    picked = [value for value, outcome in outcomes.items() if outcome != outcomes.get(_UNRELATED)]
    found = [value for value in picked if value in real]
    for word in words:
        meant = _MEANT.get(word.lower(), word.lower())
        # With NULL picked, the word may be one that `coalesce` puts in its place.
        if any(meant in value for value in found) or (None in picked and meant not in real):
            continue
        if meant in real and word != meant and (word in picked or not found):
            raise Refused(f"{name} is never '{word}'. In the tables it is '{meant}'")
        if closed and word in real and not found:
            raise Refused(f"the condition on '{word}' gives the same for every {name}")
        if closed and (word in picked or not found):
            message = f"{name} is never '{word}'. {suggest(word, real)}"
            if get_close_matches(word.lower(), [*real, *_PARTY_WORDS], cutoff=0.75):
                raise Refused(message)
            yield message


def _words(node: Node) -> list[str]:
    """The words in an expression's literals. None for a large one, which is then split up."""
    parts = [each for each, _, _ in islice(walk(node), _MOST_PARTS)] if "class" in node else []
    if len(parts) == _MOST_PARTS:
        return []
    literals = [each["literal"] for each in parts if "literal" in each]
    texts = [each.get("text", "") for each in reversed(literals) if each["kind"] == "STRING"]
    words = (word for text in texts for word in _WORD.findall(re.sub(r"\\\w", " ", text)))
    return list(dict.fromkeys(words))


def _outcomes(database: Database, test: str, name: str, texts: list[str]) -> dict[str | None, bool]:
    """What the condition gives for each value. Empty if the expression is not a condition."""
    cells = ", ".join(f"'{text}'" for text in (*texts, _UNRELATED))
    source = f"unnest([NULL, {cells}]) t({name})"
    try:
        statement = f"SELECT {name}, {test} FROM {source} WHERE ({test}) IS NOT NULL"
        rows = database.rows(statement, _PATIENCE_SECONDS)
    except (*errors.ORDINARY, duckdb.InterruptException):
        return {}
    return {value: outcome for value, outcome in rows if isinstance(outcome, bool)}


class _Origins:
    """Follows such columns through aliases, and through functions such as `lag`."""

    def __init__(self, nodes: list[Node], values: dict[str, list[str]]) -> None:
        self._values = values
        self._defined: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if "class" in node and "alias" in node:
                self._defined[node["alias"].lower()].append(node)
            renamed = [each["value"] for each in node.get("rename_list", ())]
            replaced = [each["key"] for each in node.get("replace_list", ())]
            listed = (*node.get("aliases", ()), *node.get("column_name_alias", ()))
            for name in (*renamed, *replaced, *listed):
                self._defined[name.lower()].append({})
        self._known: dict[str, str | None] = {}

    def only_input(self, node: Node) -> str | None:
        """The column, if the expression depends on nothing but one value of it."""
        first = None
        for each in self._inputs(node):
            first = first or each
            if not self._of(each) or (each is not first and _path(each) != (_path(first) or None)):
                return None
        return self._of(first) if first else None

    def renamed(self, node: Node, name: str) -> Node:
        node = deepcopy(node)
        for each in list(self._inputs(node)):
            each.clear()
            each |= {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": [name]}
        return node

    def _inputs(self, node: Node) -> Iterator[Node]:
        if _path(node) or node.get("type") == "BASE_TABLE" or self._of(node):
            yield node
        else:
            for child in children(node):
                yield from self._inputs(child)

    def _of(self, node: Node) -> str | None:
        if "class" not in node:
            return None
        if _PASS_ON.fullmatch(function_name(node)):
            # The third argument of `lag` is a value of the query's own.
            if "schema" not in node and 0 < len(arguments(node)) < 3:
                return self._of(arguments(node)[0])
        elif node["class"] != "COLUMN_REF":
            return None
        if not (path := _path(node)):
            return None
        # `attributes.role` is a JSON key.
        if any(part in self._values or part in self._defined for part in path[:-1]):
            return None
        return self._named(path[-1])

    def _named(self, name: str) -> str | None:
        if name not in self._known:
            # For a definition such as `lower(role) AS role`.
            self._known[name] = own = name if self._values.get(name) else None
            sources = set(map(self._of, self._defined.get(name, ())))
            sources |= {own} if name in self._values else set()
            self._known[name] = sources.pop() if len(sources) == 1 else None
        return self._known[name]


def _path(node: Node) -> list[str]:
    """The column that the node names, as `m.role` and `m.role.lower()` do."""
    called = node["qualified_name"]["path"][:-1] if function_name(node) else []
    return [part.lower() for part in node.get("column_names", called)]
