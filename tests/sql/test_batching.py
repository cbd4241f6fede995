"""However it is batched, a result equals the lone one."""

import os
import random

import duckdb
import pytest

from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.v1.measure_pb2 import AGGREGATION_SUM
from talkgauge.v1.result_pb2 import STATUS_COMPLETED, MetricResult
from talkgauge.v1.worker_pb2 import ScoreItem
from talkgauge_sql.engine.session import Session
from talkgauge_sql.sandbox.messages import Compile, Execute, Load
from tests.support.sql import START, Queries, arrow_tables, conversation, scalar, sql, suite_of

SEEDS = int(os.environ.get("SQL_SEEDS", "150"))


@pytest.fixture(scope="module")
def session():
    return Session(1024)


def batch(session, text, conversations):
    """The query, and the results that one statement settles."""
    compiled = session.answer(Compile(text, AGGREGATION_SUM, ""))
    assert compiled.query, compiled.fault
    items = [ScoreItem(conversation=each).SerializeToString() for each in conversations]
    session.answer(Load(items, compiled.query.columns))
    if not compiled.query.batched:
        return compiled.query, {}
    ran = session.answer(Execute(compiled.query, list(range(len(items)))))
    return compiled.query, ran.results


def test_generated_queries_give_the_same_rows_batched_alone_and_in_plain_duckdb(session):
    plain = duckdb.connect(config={"threads": 1})
    compared = 0
    for seed in range(SEEDS):
        rng = random.Random(seed)
        text = Queries(rng).query()
        conversations = [conversation_from_plain(conversation(rng)) for _ in range(6)]
        query, results = batch(session, text, conversations)
        for position, batched in results.items():
            item = ScoreItem(conversation=conversations[position])
            session.answer(Load([item.SerializeToString()], query.columns))
            assert session.answer(Execute(query, [0])).results[0] == batched, (seed, text)
            compared += 1

        for position, batched in list(results.items())[:1]:
            result = MetricResult.FromString(batched)
            for name, table in arrow_tables(conversations[position], query.columns).items():
                plain.register(name, table)
            try:
                rows = plain.execute(text).fetchall()
            except (duckdb.InvalidInputException, duckdb.InternalException):
                continue
            if result.status == STATUS_COMPLETED:
                expected = sorted(float(row[0]) for row in rows if row[0] is not None)
                values = sorted(item.number for item in result.timeline)
                assert values == pytest.approx(expected), (seed, text)
    assert compared > SEEDS * 3


def test_a_stream_equals_lone_calls(client):
    rng = random.Random(0)
    suite = suite_of(*(sql(Queries(rng).query(), aggregation="sum") for _ in range(25)))
    conversations = [{"id": str(n), **conversation(rng)} for n in range(30)]
    streamed = [each.proto for each in client.evaluate_many(conversations, suite)]
    assert streamed == [client.evaluate(each, suite).proto for each in conversations]


def timed(*starts):
    messages = [{"role": "user", "content": "a", "start_seconds": start} for start in starts]
    return conversation_from_plain({"messages": messages})


@pytest.mark.parametrize(
    ("value", "rest", "settled"),
    [
        ("sum(word_count / 3)", "", [0, 1, 2]),
        (f"rank() OVER (ORDER BY {START})", "", [0, 1, 2]),
        ("lag(word_count) OVER (ORDER BY message_index)", "", [0, 1, 2]),
        (f"lag(message_index) OVER (ORDER BY {START})", "", [0]),
        (f"arg_max(message_index, {START})", "", [0]),
        ("message_index", f"ORDER BY m.{START} LIMIT 1", [0, 2]),
        ("message_index", "LIMIT 1", []),
        ("first(message_index)", "", []),
        ("any_value(message_index)", f"GROUP BY m.{START}", [0]),
        ("random()", "", []),
    ],
)
def test_only_what_is_free_of_row_order_is_batched(session, value, rest, settled):
    text = scalar(value, f"FROM transcript_messages m {rest}")["sql"]["query"]
    _, results = batch(session, text, [timed(1, 2, 3), timed(1, 1, 3), timed(1, 3, 3)])
    assert sorted(results) == settled


@pytest.mark.parametrize(
    ("step", "batched"),
    [
        ("SELECT n + 1 FROM r JOIN transcript_messages ON message_index = n", True),
        ("SELECT n + 1 FROM r LEFT JOIN transcript_messages ON true WHERE n < 2", True),
        # These give rows even after a conversation's recursion has ended.
        ("SELECT count(*) FROM r", False),
        ("SELECT message_index FROM r RIGHT JOIN transcript_messages ON false", False),
        ("SELECT message_index FROM transcript_messages ANTI JOIN r ON true", False),
    ],
)
def test_recursion_is_batched_if_it_ends_with_its_rows(session, step, batched):
    recursion = f"FROM (WITH RECURSIVE r(n) AS (SELECT 0 UNION {step}) FROM r)"
    text = scalar("n", recursion)["sql"]["query"]
    query, results = batch(session, text, [timed(1), timed(1, 2, 3)])
    assert bool(query.batched) == batched
    assert results == {at: session.answer(Execute(query, [at])).results[at] for at in results}
    assert len(results) == 2 * batched


@pytest.mark.parametrize("cell", ["word_count * 0.1", f"{START} * 987654321987"])
def test_an_average_of_exact_numbers_is_rounded_alike(session, cell):
    rng = random.Random(1)
    calls = [conversation_from_plain(conversation(rng)) for _ in range(60)]
    text = scalar(f"avg({cell})", "FROM transcript_messages")["sql"]["query"]
    query, results = batch(session, text, calls)
    assert results == {at: session.answer(Execute(query, [at])).results[at] for at in range(60)}


def test_an_error_costs_only_its_part_of_a_batch(session):
    text = scalar("value::INT", "FROM metadata")["sql"]["query"]
    chats = [conversation_from_plain({"metadata": {"n": n or "x"}}) for n in range(40)]
    _, results = batch(session, text, chats)
    numbers = {n: MetricResult.FromString(result).number for n, result in results.items()}
    assert numbers == {n: n for n in range(16, 40)}


def test_a_bad_cell_that_no_output_needs_is_treated_alike(session):
    text = scalar(
        "1",
        "FROM metadata a WHERE 1 NOT IN (SELECT content::INT FROM transcript_messages b"
        " WHERE b.message_index > a.value::INT)",
    )["sql"]["query"]
    chat = {"messages": [{"role": "user", "content": "x"}], "metadata": {"n": 5}}
    query, results = batch(session, text, [conversation_from_plain(chat)] * 2)
    assert session.answer(Execute(query, [0])).results[0] == results[0]


def test_one_conversation_s_fault_touches_no_other(client):
    suite = suite_of(scalar("i", "FROM metadata, range(value::INT) r(i)", aggregation="count"))
    for bad in ("x", 1001):
        sizes = [1, 2, bad, 0, 5, 6]
        results = client.evaluate_many([{"metadata": {"n": n}} for n in sizes], suite)
        assert [e["m0"].code or e["m0"].number for e in results] == [1, 2, "QUERY_FAILED", 0, 5, 6]


@pytest.mark.parametrize(
    ("value", "rest"),
    [
        ("word_count", "FROM transcript_messages LIMIT 2"),
        ("first(word_count)", "FROM transcript_messages GROUP BY role LIMIT 1"),
        ("word_count", "FROM (SELECT DISTINCT ON (role) * FROM transcript_messages)"),
        ("count(*)", "FROM transcript_messages, tool_calls GROUP BY ROLLUP (role, tool_name)"),
        ("range", "FROM range(2000) LIMIT 1500"),
    ],
)
def test_what_cannot_be_batched_runs_side_by_side_with_the_same_results(session, value, rest):
    rng = random.Random(2)
    calls = [conversation_from_plain(conversation(rng)) for _ in range(11)]
    query, _ = batch(session, scalar(value, rest)["sql"]["query"], calls)
    assert query.copies and not query.batched
    together = session.answer(Execute(query, list(range(11)))).results
    assert together == {at: session.answer(Execute(query, [at])).results[at] for at in range(11)}
