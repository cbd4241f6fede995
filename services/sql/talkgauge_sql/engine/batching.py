"""Turns a query into one statement for many conversations, where that cannot change a result.

The query becomes a LATERAL subquery in which each table is shadowed by one conversation's rows.
Rows then reach each operator in another order than they do alone, so nothing may depend on that
order. What is not known to be free of it runs alone. What depends on it only where sort keys
tie gets a check (see ties.py), and the conversations that have such ties run alone.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import duckdb

from talkgauge_sql.engine import syntax, ties
from talkgauge_sql.engine.database import (
    AS_TEXT,
    BATCH,
    KEY,
    SLOTS,
    Database,
    batch_table,
    slot_table,
)
from talkgauge_sql.engine.probes import FLAG, Probes, Unsafe
from talkgauge_sql.engine.syntax import Node, Refused, arguments, function_name
from talkgauge_sql.schema import MAX_ROWS

_MOST_CHARACTERS = 5000
_MOST_CHECKS = 6

_EXPRESSIONS = re.compile(
    "BETWEEN|CASE|CAST|COLUMN_REF|COMPARISON|CONJUNCTION|CONSTANT|FUNCTION|LAMBDA|OPERATOR|STAR"
    "|SUBQUERY|TYPE|WINDOW"
)
_SCALARS = re.compile(
    "abs|ceil|ceiling|floor|round|trunc|sign|sqrt|exp|ln|log|log2|log10|pow|power|mod|greatest"
    "|least|nullif|if|isnan|isinf|isfinite|len|length|char_length|strlen|lower|upper|lcase|ucase"
    "|[lr]?trim|left|right|substr|substring|replace|translate|reverse|concat|concat_ws|contains"
    "|starts_with|ends_with|prefix|suffix|strpos|instr|position|split|split_part|strip_accents"
    "|str(ing)?_split(_regex)?|string_to_array|levenshtein|jaccard|jaro(_winkler)?_similarity"
    "|(not_)?i?like_escape|regexp_(matches|full_match|replace|extract|extract_all|split_to_array)"
    "|json(_extract(_string)?|_value|_valid|_type|_keys|_exists|_contains|_array_length|_each)?"
    "|(list|array)_(value|extract|contains|has_any|has_all|position|slice|filter|transform|sort)"
    "|(list|array)_(sum|avg|min|max|unique|concat|append)|to_json|json_extract_path(_text)?|md5"
    "|array_length|array_to_string|range|generate_series|unnest|row|struct_pack|struct_extract"
    f"|{AS_TEXT}"
)
_ORDER_FREE = re.compile(
    "count(_star|_?if)?|min|max|bool_and|bool_or|median|quantile(_cont|_disc)?"
)
_SUMS = ("sum", "avg", "mean")
_SPREADS = re.compile("stddev(_pop|_samp)?|var(iance|_pop|_samp)")
_RANKS = ("rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist")
_EXACT = re.compile(r"U?((TINY|SMALL|BIG|HUGE)INT|INTEGER)|BOOLEAN|DECIMAL\(\d+,\d+\)")


@dataclass
class Batching:
    """The statements that run a query on many conversations."""

    text: str
    """The query as it must be run alone too."""
    statement: str
    checks: list[str]


def plan(database: Database, text: str, tables: Collection[str], columns: str) -> Batching | None:
    """`columns` is the select list of the statement, whose rows begin with the conversation."""
    if len(text) > _MOST_CHARACTERS or KEY in text.lower():
        return None
    try:
        tree = syntax.parse(database, text)
        if not all(_is_known(node) for node, _, _ in syntax.walk(tree)):
            return None
        if not syntax.survives_unparsing(database, text):
            return None
        probes = Probes(database)
        if _fix_rounding(tree, probes):
            text = syntax.unparse(database, tree)
        checks = [_for_each(tables, "", f"FROM ({p}) WHERE {FLAG}") for p in _ties(tree, probes)]
        statement = _for_each(tables, f", {columns}", text)
        for each in (statement, *checks):
            database.describe(each)
    # A missing key means a shape of tree that nothing here was written for.
    except (Unsafe, Refused, KeyError, duckdb.Error):
        return None
    return Batching(text, statement, checks)


def in_slots(text: str, tables: Collection[str], columns: str) -> list[str]:
    """For a query that cannot be batched, a copy that reads each slot's tables.

    The copies run as one UNION ALL, which halves the cost of a statement for each.
    """
    if len(text) > _MOST_CHARACTERS or KEY in text.lower():
        return []
    copies = []
    for slot in range(SLOTS):
        own = (f"{name} AS NOT MATERIALIZED (FROM {slot_table(name, slot)})" for name in tables)
        select = f"SELECT {slot}, {columns} FROM (\n{text}\n) LIMIT {MAX_ROWS + 1}"
        copies.append(f"({'WITH' if tables else ''} {', '.join(own)} {select})")
    return copies


def _for_each(tables: Collection[str], columns: str, text: str) -> str:
    shadows = ", ".join(
        f"{name} AS NOT MATERIALIZED"
        f" (SELECT * EXCLUDE ({KEY}) FROM {batch_table(name)} WHERE {KEY} = {KEY}_each.{KEY}_id)"
        for name in tables
    )
    return (
        f"SELECT {KEY}_id{columns} FROM {BATCH} AS {KEY}_each({KEY}_id),"
        f" LATERAL ({'WITH' if shadows else ''} {shadows} SELECT * FROM (\n{text}\n))"
    )


def _is_known(node: Node) -> bool:
    """Whether this node's result is free of the order of rows, or else can be checked for ties."""
    name = function_name(node)
    match node:
        case (
            {"sample": _} | {"distinct_on_targets": _} | {"arg_orders": _} | {"export_state": True}
        ):
            return False
        case {"type": "RECURSIVE_CTE_NODE"}:
            return "key_targets" not in node and _ends_with_its_rows(node)
        case {"type": "PIVOT"} | {"group_sets": [_, _, *_] | [[]]}:
            return False
        case {"with_ordinality": "WITH_ORDINALITY"}:
            return False
        case {"type": "JOIN"}:
            return node["ref_type"] in ("REGULAR", "CROSS", "NATURAL", "ASOF")
        case {"class": "STAR"}:
            return not (node["columns"] or "replace_list" in node or "rename_list" in node)
        case {"class": "WINDOW"}:
            return bool(name in (*_RANKS, *_SUMS, *ties.BY_POSITION) or _ORDER_FREE.fullmatch(name))
        case {"class": "FUNCTION"}:
            return bool(
                node["is_operator"]
                or name in (*_SUMS, *ties.IN_ORDER, *ties.BY_KEY)
                or any(names.fullmatch(name) for names in (_SCALARS, _ORDER_FREE, _SPREADS))
            )
        case {"class": kind}:
            return bool(_EXPRESSIONS.fullmatch(kind))
    return True


def _ends_with_its_rows(recursion: Node) -> bool:
    """Whether a step on no rows gives none. A batch goes on until its last conversation ends."""
    step = recursion["right"]
    if step["type"] != "SELECT_NODE" or step["cte_map"] or "having" in step:
        return False
    for node, _, query in syntax.walk(step):
        name = function_name(node)
        if query is step and name and not (node.get("is_operator") or _SCALARS.fullmatch(name)):
            return False
        # DuckDB 2.0 has internal errors on some of these in a batch.
        if node.get("class") == "SUBQUERY":
            return False

    def needs_a_row(source: Node) -> bool:
        if source["type"] != "JOIN":
            return bool(source.get("table_name") == recursion["cte_name"])
        sides = {"INNER": ("left", "right"), "LEFT": ("left",)}.get(source["join_type"], ())
        return any(needs_a_row(source[side]) for side in sides)

    return needs_a_row(step["from_table"])


def _ties(tree: Node, probes: Probes) -> list[str]:
    found = dict.fromkeys(
        probe for place in syntax.walk(tree) if (probe := ties.probe(*place, probes))
    )
    if len(found) > _MOST_CHECKS:
        raise Unsafe
    return list(found)


def _fix_rounding(tree: Node, probes: Probes) -> bool:
    """Have floating-point sums add in ascending order. Returns whether there were any."""
    changed = False
    # Innermost first, as a rewritten node holds copies of its arguments.
    for node, scope, query in reversed(list(syntax.walk(tree))):
        name = function_name(node)
        if name not in _SUMS and not _SPREADS.fullmatch(name):
            continue
        if len(arguments(node)) != 1 or "schema" in node:
            raise Unsafe
        in_window = node["class"] == "WINDOW"
        least = f"min({probes.sql(arguments(node)[0])}){' OVER ()' * in_window}"
        if name in _SUMS and _EXACT.fullmatch(probes.type_of(least, scope, query)):
            continue
        if in_window:
            raise Unsafe
        sorted_sum = probes.expression(f"list_aggregate(list_sort(list(0)), '{name}')")
        gather = arguments(arguments(sorted_sum)[0])[0]
        gather |= {key: node[key] for key in ("arguments", "distinct", "filter") if key in node}
        sorted_sum |= {key: node[key] for key in ("alias",) if key in node}
        gather[ties.SORTED_AFTER] = True
        node.clear()
        node |= sorted_sum
        changed = True
    return changed
