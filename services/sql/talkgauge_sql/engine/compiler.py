"""Checks a query before any conversation is sent, and writes the statements that run it."""

import re
from dataclasses import dataclass

import duckdb

from talkgauge_common.conversation.text import plain
from talkgauge_sql.engine import access, batching, enums, errors, output, syntax, text_operands
from talkgauge_sql.engine.database import Database
from talkgauge_sql.engine.probes import Probes
from talkgauge_sql.engine.syntax import Node, Refused
from talkgauge_sql.sandbox.messages import Compile, Compiled, Query
from talkgauge_sql.schema import MAX_ROWS
from talkgauge_sql.tables import TABLES

# Only our own variables: a query may well look for a placeholder that the agent left unfilled.
_TEMPLATE = re.compile(r"\{\{\s*(agent|test_case|(customer_)?metadata|expected_output)\.\w")
_TAG = re.compile(r"</?([\w:-]+)")
_BEYOND_ASCII = r"[^\W\x00-\x7f]"
_ON_AN_EDGE = re.compile(rf"(\\b|[(|:]){_BEYOND_ASCII}|{_BEYOND_ASCII}(\\b|[)|])")


@dataclass
class Checked:
    """A query that only reads the conversation's tables, and names things that exist."""

    text: str
    tree: Node
    reads: dict[str, list[str]]
    gives: list[tuple[str, str]]
    """The name and type of each of its columns."""


def check(database: Database, text: str) -> Checked:
    """Raises Refused."""
    if "\0" in text:
        raise Refused("holds a NUL character")
    tree = syntax.parse(database, text)
    reads = access.columns_read(tree)
    text = syntax.bare(text)
    database.clear()
    try:
        gives = database.describe(text)
    except duckdb.Error as error:
        known = [column.name for name in reads for column in TABLES[name].columns]
        raise Refused(errors.in_full(error, text, len("DESCRIBE "), known)) from None
    return Checked(_as_meant(database, text, reads), tree, reads, gives)


def _as_meant(database: Database, text: str, reads: dict[str, list[str]]) -> str:
    """The query with its comparisons of text made to work as their author expects."""
    tree = syntax.parse(database, text)
    speech = "content" in reads.get("transcript_messages", ()) or "transcript_words" in reads
    if not text_operands.rewrite(tree, Probes(database), reads_speech=speech):
        return text
    try:
        database.describe(rewritten := syntax.unparse(database, tree))
    except duckdb.Error:
        return text
    return rewritten if syntax.survives_unparsing(database, text) else text


def compile_metric(database: Database, request: Compile) -> Compiled:
    try:
        if not syntax.first_word(request.text).lower().startswith(("select", "with")):
            raise Refused("must begin with SELECT or WITH")
        checked = check(database, request.text)
        columns = output.select_list(checked.gives)
        _refuse_mistakes(checked)
        warnings = enums.check(database, checked.tree, checked.reads)
    except Refused as refusal:
        return Compiled(fault=str(refusal))
    batch = batching.plan(database, checked.text, checked.reads, columns)
    alone = f"SELECT 0, {columns} FROM (\n{(batch or checked).text}\n) LIMIT {MAX_ROWS + 1}"
    query = Query(alone, checked.reads, request.aggregation, request.unit)
    if batch:
        query.batched, query.checks = batch.statement, batch.checks
    else:
        query.copies = batching.in_slots(checked.text, checked.reads, columns)
    return Compiled(query, warnings=warnings)


def _refuse_mistakes(checked: Checked) -> None:
    """Refuse texts that could never match, and so would count 0."""
    columns = checked.reads.get("transcript_messages", ())
    without_ssml = "content" in columns and "raw_content" not in checked.text.lower()
    for node, _, _ in syntax.walk(checked.tree):
        text = node.get("literal", {}).get("text", "")
        if _TEMPLATE.search(text):
            raise Refused("is not a template. Read values from the metadata or test_case table")
        if without_ssml and any(not plain(f"<{tag}>") for tag in _TAG.findall(text)):
            raise Refused("looks for SSML, which content does not have. Use raw_content")
        if r"\b" in text and _ON_AN_EDGE.search(text):
            advice = r"Write (^|\PL) before the word and (\PL|$) after it"
            raise Refused(rf"in DuckDB, \b finds no edge beside a letter such as é. {advice}")
