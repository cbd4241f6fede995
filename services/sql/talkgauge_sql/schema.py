"""Describes the tables to authors, with the rows that a made-up call gives."""

import math
from typing import Any

import msgspec

from talkgauge import jsontext
from talkgauge.v1.conversation_pb2 import (
    NEED_ACTIVITY,
    ROLE_AGENT,
    ROLE_TOOL,
    ROLE_USER,
    Conversation,
    Span,
    TestCase,
)
from talkgauge.v1.sql_pb2 import GetSqlSchemaResponse
from talkgauge.v1.suite_pb2 import Suite
from talkgauge.v1.worker_pb2 import Activity, Product, ScoreItem, ScoreRequest
from talkgauge_common.worker.context import Context
from talkgauge_sql.columns import END, START
from talkgauge_sql.tables import TABLES

MAX_ROWS = 1000
TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "json_each")

_START_UNIX_SECONDS = 1_800_000_000
_RULES = (
    "A metric's query is one read-only DuckDB statement that begins with SELECT or WITH."
    " It sees one conversation's rows."
    f" It returns the numeric columns value and {START}, optionally {END}, message_index"
    " and a text label that lead the reader to the finding, and no others."
    f" An offset may be NULL. It may return up to {MAX_ROWS:,} rows, and the metric aggregates"
    " their values that are not NULL. If it reads a table that is unavailable, the metric is"
    f" SKIPPED. The only table functions are {', '.join(TABLE_FUNCTIONS)}."
)


def _at(start: float, end: float, **fields: object) -> Any:
    return {"start_seconds": start, "end_seconds": end, **fields}


def _span(
    id: str, name: str, start: float, end: float, attributes: object, parent: str = ""
) -> Span:
    return Span(
        span_id=id,
        parent_span_id=parent,
        name=name,
        start_time_unix_nano=_START_UNIX_SECONDS * 10**9 + round(start * 1e9),
        end_time_unix_nano=_START_UNIX_SECONDS * 10**9 + round(end * 1e9),
        attributes_json=jsontext.dumps(attributes),
    )


_CALL = {"id": "c1", "name": "get_balance", "arguments_json": '{"account":7}'}
_WORDS = [_at(0.4, 0.9, text="My"), _at(1.0, 1.9, text="balance?")]

SAMPLE = ScoreItem(
    conversation=Conversation(
        id="call-17",
        start_unix_seconds=_START_UNIX_SECONDS,
        end_seconds=5.2,
        test_case=TestCase(attributes_json='{"account":7}', expected_output_json='{"balance":120}'),
        messages=[
            _at(0.4, 1.9, role=ROLE_USER, content="My balance?", words=_WORDS),
            _at(2.3, 2.3, role=ROLE_AGENT, tool_calls=[_CALL]),
            _at(3.1, 3.1, role=ROLE_TOOL, tool_call_id="c1", content='{"balance":120}'),
            _at(3.5, 5.0, role=ROLE_AGENT, content="You have $120."),
        ],
        events=[
            _at(0.1, 0.2, name="dtmf", attributes_json='{"digit":"1"}'),
            _at(5.2, 5.2, name="call_ended", attributes_json='{"by":"user"}'),
        ],
        spans=[
            _span("a1", "turn", 0, 5, {"turn.number": 1}),
            _span("b2", "stt", 0.4, 2.0, {"transcript": "My balance?", "metrics.ttfb": 0.1}, "a1"),
            _span("c3", "llm", 2.2, 3.2, {"gen_ai.usage.output_tokens": 18}, "a1"),
            _span("d4", "tts", 3.2, 4.0, {"text": "You have $120.", "metrics.ttfb": 0.3}, "a1"),
        ],
        metadata_json='{"csat":4,"plan":"gold"}',
    ),
    products=[
        Product(
            need=NEED_ACTIVITY,
            activity=Activity(
                speech=[_at(0.4, 1.9, role=ROLE_USER), _at(3.5, 5.0, role=ROLE_AGENT)],
                segments=[
                    _at(0, 0.4, kind="silence"),
                    _at(0.4, 1.9, kind="user", level_dbfs=-24.5),
                    _at(1.9, 3.5, kind="silence", level_dbfs=-61),
                    _at(3.5, 5.0, kind="agent", level_dbfs=-19.2),
                ],
            ),
        )
    ],
)


def context_of(item: ScoreItem) -> Context:
    return Context(item, ScoreRequest(), Suite(), (), math.inf)


def describe() -> GetSqlSchemaResponse:
    response = GetSqlSchemaResponse(rules=_RULES)
    for table in TABLES.values():
        described = response.tables.add(name=table.name, description=table.description)
        items = table.items(context_of(SAMPLE))
        rows: list[dict[str, object]] = [{} for _ in items]
        for column in table.columns:
            described.columns.add(
                name=column.name,
                type=column.type,
                description=column.description,
                enum_values=column.enum_values,
            )
            for row, cell in zip(rows, column.cells(items), strict=True):
                row[column.name] = msgspec.Raw(cell) if column.type == "JSON" else cell
        described.sample_rows_json.extend(map(jsontext.dumps, rows))
    return response
