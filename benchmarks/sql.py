"""SQL metrics through real servers, beside DuckDB called directly.

The peer is given its Arrow tables ready made, and only fetches rows. Our side includes the
client, the gateway, the worker and its sandbox, building the tables, and every timeline.
"""

import math
import random
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import duckdb

import talkgauge
from benchmarks.measure import best_cpu, heading, row
from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.inputs.suites import suite_from_plain
from talkgauge_sql.tables import TABLES
from tests.support.data import DATA
from tests.support.processes import split_services
from tests.support.sql import END, START, arrow_tables, sql, suite_of

M = "transcript_messages"
QUERIES = [
    f"SELECT word_count AS value, {START}, {END} FROM {M} WHERE role = 'agent'",
    f"SELECT count(DISTINCT turn_index) AS value, min({START}) AS {START} FROM {M}",
    f"SELECT sum(word_count) AS value, min({START}) AS {START} FROM {M} GROUP BY turn_index",
    f"SELECT sum(word_count) FILTER (role = 'agent') / sum(word_count) AS value, 0 AS {START}"
    f" FROM {M}",
    f"SELECT 1 AS value, {START} FROM {M} WHERE regexp_matches(content, '(?i)sorry|refund')",
    f"SELECT word_count - lag(word_count) OVER (ORDER BY message_index) AS value, {START} FROM {M}"
    " WHERE role = 'user'",
    f"SELECT word_count AS value, {START} FROM {M} ORDER BY word_count DESC, message_index LIMIT 3",
    f"SELECT b.word_count AS value, b.{START} FROM {M} a JOIN {M} b"
    " ON b.message_index = a.message_index + 1 WHERE a.role = 'user' AND b.role = 'agent'",
    f"SELECT word_count AS value, {START} FROM {M}"
    f" WHERE word_count > (SELECT avg(word_count) FROM {M})",
    f"SELECT m.message_index - t.message_index AS value, t.{START} FROM tool_calls t ASOF JOIN"
    f" (FROM {M} WHERE role = 'agent') m ON t.message_index < m.message_index",
]
RECURSIVE = (
    f"WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r WHERE n < 3)"
    f" SELECT word_count AS value, {START} FROM {M} JOIN r ON n = message_index"
)
UNORDERED = f"SELECT word_count AS value, {START} FROM {M} WHERE role = 'agent' LIMIT 3"
WORDS = ["yes", "the", "card", "balance", "sorry", "please", "account", "today", "refund", "I"]


def call(rng: random.Random, count: int) -> talkgauge.Conversation:
    messages: list[dict[str, Any]] = []
    for index in range(count):
        message: dict[str, Any] = {"start_seconds": index * 3.0, "end_seconds": index * 3 + 2.5}
        if index % 10 == 3:
            message |= {"role": "agent", "tool_calls": [{"id": "c", "name": "find"}]}
        elif index % 10 == 4:
            message |= {"role": "tool", "tool_call_id": "c", "content": '{"found": true}'}
        else:
            content = " ".join(rng.choices(WORDS, k=rng.randint(1, 25)))
            message |= {"role": "agent" if index % 2 else "user", "content": content}
        messages.append(message)
    return conversation_from_plain({"messages": messages})


def ask(database: Any, tables: dict[str, Any], queries: Sequence[str]) -> list[Any]:
    for name, table in tables.items():
        database.register(name, table)
    return [database.execute(query).fetchall() for query in queries]


def stream(
    client: talkgauge.Client,
    work: str,
    conversations: Sequence[talkgauge.Conversation],
    queries: Sequence[str],
    goal: str = "",
) -> None:
    suite = suite_from_plain(suite_of(*(sql(query, aggregation="sum") for query in queries)))
    names = [name for name in TABLES if any(name in query for query in queries)]
    # The peer's cost for each conversation does not depend on how many there are.
    tables = [arrow_tables(conversation, names) for conversation in conversations[:200]]
    database = duckdb.connect(config={"threads": 1})

    for evaluation, own in zip(
        client.evaluate_many(conversations[:50], suite), tables, strict=False
    ):
        for result, rows in zip(evaluation, ask(database, own, queries), strict=True):
            values = [each[0] for each in rows if each[0] is not None]
            assert math.isclose(result.number or 0, sum(values), abs_tol=1e-9), result.reason

    ours = best_cpu(lambda: sum(1 for _ in client.evaluate_many(conversations, suite)))
    peer = best_cpu(lambda: [ask(database, own, queries) for own in tables], repeats=2)
    row(work, ours / len(conversations) * 1e3, peer / len(tables) * 1e3, unit="ms", goal=goal)


def single(client: talkgauge.Client, work: str, calls: Sequence[Any], goal: str = "") -> None:
    suite = suite_from_plain(suite_of(sql(QUERIES[0])))
    tables = [arrow_tables(conversation, [M]) for conversation in calls[:30]]
    assert client.evaluate(calls[0], suite)["m0"].status == "COMPLETED"

    def afresh() -> None:
        for own in tables:
            with duckdb.connect(config={"threads": 1}) as database:
                ask(database, own, QUERIES[:1])

    ours = best_cpu(lambda: [client.evaluate(conversation, suite) for conversation in calls])
    peer = best_cpu(afresh)
    row(work, ours / len(calls) * 1e3, peer / len(tables) * 1e3, unit="ms", goal=goal)


def main() -> None:
    rng = random.Random(0)
    calls = [call(rng, 40) for _ in range(1000)]
    with (
        split_services("sql") as servers,
        talkgauge.connect(servers["gateway"].address) as client,
    ):
        heading("SQL on a stream, CPU for each conversation, beside a warm DuckDB loop")
        stream(client, "10 queries, 1,000 calls of 40 messages, gRPC", calls, QUERIES, "5")
        long = [call(rng, 400) for _ in range(200)]
        stream(client, "10 queries, 200 calls of 400 messages, gRPC", long, QUERIES)
        if (DATA / "chats").exists():
            chats = list(islice(cycle(talkgauge.load_conversations(DATA / "chats")), 1000))
            stream(client, "10 queries, 1,000 tau-bench chats, gRPC", chats, QUERIES)
        stream(client, "1 recursive query, gRPC", calls, [RECURSIVE])
        stream(client, "1 query that cannot be batched, gRPC", calls, [UNORDERED])
        with talkgauge.local() as local:
            stream(local, "10 queries, 1,000 calls of 40 messages, in process", calls, QUERIES)
            heading("One query on one conversation, CPU, beside a new DuckDB database")
            single(client, "40 messages, gRPC", calls[:300], "4")
            single(local, "40 messages, in process", calls[:300])


if __name__ == "__main__":
    main()
