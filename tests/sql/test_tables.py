import json

import pytest

import talkgauge
from talkgauge.v1.worker_pb2 import Activity
from tests.support.data import ROOT, public
from tests.support.sql import END, START, scalar, sql

CALL = talkgauge.load_conversations(ROOT / "examples/call.json")[0]
CHAT = {
    "messages": [
        {"role": "agent", "content": "Hello there", "start_seconds": 0.4, "end_seconds": 3.72},
        {"role": "user", "content": "[noise]", "interrupted": True},
        {"role": "user", "content": "It’s $1,200.50 - 你好", "start_seconds": 0},
        {
            "role": "agent",
            "tool_calls": [{"id": "c", "name": "pay", "arguments": {"id": 1234567890123456789}}],
            "start_seconds": 5,
        },
        {"role": "tool", "tool_call_id": "c", "content": "no", "is_error": True, "end_seconds": 6},
    ],
    "events": [{"name": "dtmf", "start_seconds": 1, "attributes": {"digit": "1"}}],
    "metadata": {"id": 1234567890123456789, "plan": "gold", "more": {"a": [1.5, None]}},
}
TRACED = talkgauge.Conversation(
    spans=[
        {
            "span_id": "b",
            "parent_span_id": "a",
            "name": "tool",
            "start_time_unix_nano": 1_700_000_001_000_000_000,
            "end_time_unix_nano": 1_700_000_001_250_000_000,
            "is_error": True,
            "attributes_json": '{"a.b": 2}',
            "tool_call": {"name": "find"},
        },
        {
            "span_id": "a",
            "name": "turn",
            "start_time_unix_nano": 1_700_000_000_000_000_000,
            "end_time_unix_nano": 1_700_000_002_000_000_000,
        },
    ]
)


@pytest.mark.parametrize(
    ("table", "conversation", "expected"),
    [
        (
            "transcript_messages",
            CHAT,
            [
                [0, 0, "agent", "Hello there", 2, False, 400, 3720],
                [1, 0, "user", "[noise]", None, True, None, None],
                [2, 1, "user", "It’s $1,200.50 - 你好", 4, False, 0, None],
                [3, 1, "agent", "", None, False, 5000, None],
                [4, 1, "tool", "no", 1, False, None, 6000],
            ],
        ),
        (
            "tool_calls",
            CHAT,
            [[3, "c", "pay", {"id": 1234567890123456789}, "no", True, 5000, 6000]],
        ),
        ("tool_calls", TRACED, [[None, None, "find", None, None, True, 1000, 1250]]),
        ("events", CHAT, [["dtmf", {"digit": "1"}, 1000, None]]),
        (
            "spans",
            TRACED,
            [
                ["a", None, "turn", False, {}, 0, 2000],
                ["b", "a", "tool", True, {"a.b": 2}, 1000, 1250],
            ],
        ),
        ("metadata", CHAT, [list(pair) for pair in CHAT["metadata"].items()]),
    ],
)
async def test_rows(explore, table, conversation, expected):
    response = await explore(f"FROM {table}", conversation)
    assert [json.loads(row) for row in response.rows_json] == expected


async def test_the_schema_describes_what_queries_see(client, explore):
    schema = client.get_sql_schema()
    assert len(schema.tables) == 7
    activity = Activity(speech=[{"role": "ROLE_USER"}], segments=[{"kind": "silence"}])
    conversation = talkgauge.Conversation(
        messages=[{"role": "ROLE_AGENT", "tool_calls": [{"name": "a"}]}],
        events=[{"name": "a"}],
        spans=TRACED.spans,
        metadata_json='{"a": 1}',
    )
    for table in schema.tables:
        query = f"SELECT typeof(COLUMNS(*)) FROM {table.name}"
        response = await explore(
            query, conversation, products=[{"need": "NEED_ACTIVITY", "activity": activity}]
        )
        assert list(response.columns) == [column.name for column in table.columns]
        assert json.loads(response.rows_json[0]) == [column.type for column in table.columns]
        assert list(json.loads(table.sample_rows_json[0])) == list(response.columns)


@pytest.mark.parametrize(
    ("table", "conversation"),
    [
        ("spans", CHAT),
        ("voice_activity", CHAT),
        ("audio_segments", CHAT),
        ("transcript_messages", TRACED),
        ("tool_calls", {"messages": CHAT["messages"][:1], "tools_captured": False}),
        ("events", {"metadata": {"a": 1}}),
    ],
)
def test_a_table_that_was_not_captured_skips_even_a_count(score, table, conversation):
    result = score(scalar("1", f"FROM {table}", aggregation="count"), conversation)
    assert result.status == "SKIPPED"


@pytest.mark.parametrize("table", ["tool_calls", "events", "metadata"])
def test_an_empty_table_counts_zero(score, table):
    chat = {"messages": CHAT["messages"][:1]}
    assert score(scalar("1", f"FROM {table}", aggregation="count"), chat).number == 0


def test_a_cte_may_take_a_table_s_name(score):
    def count(cte):
        return score(sql(f"WITH spans AS ({cte}) SELECT 1 AS value, 0 AS {START} FROM spans"), CHAT)

    assert count("SELECT 1").number == 1
    assert count("SELECT * FROM spans").status == "SKIPPED"


@pytest.mark.parametrize(
    ("expression", "source", "expected"),
    [
        ("len(json_keys(to_json(m)))", "transcript_messages m", 8),
        ("len(json_keys(to_json(transcript_messages)))", "transcript_messages", 8),
        ("#5", "transcript_messages", 4),
        ("e", "transcript_messages AS m(a, b, c, d, e)", 4),
        ("content.length()", "transcript_messages", 19),
        ("WORD_COUNT", "Transcript_Messages", 4),
        ("count(*)", "transcript_messages JOIN (SELECT 'user' AS role) USING (role)", 2),
        ("count(*)", "transcript_messages NATURAL JOIN (SELECT 'user' AS role)", 2),
    ],
)
def test_columns_are_there_however_they_are_reached(score, expression, source, expected):
    metric = scalar(expression, f"FROM {source}", aggregation="maximum")
    assert score(metric, CHAT).number == expected


def test_a_time_too_large_fails_only_the_queries_that_read_it(score):
    chat = {"messages": [{"role": "user", "content": "hi", "end_seconds": 1e300}]}
    assert score(scalar(END, "FROM transcript_messages"), chat).code == "INVALID_INPUT"
    assert score(scalar("word_count", "FROM transcript_messages"), chat).number == 1


def test_audio_travels_only_for_the_audio_tables(client):
    def needs_audio(table):
        metric = {"name": "m", **scalar("1", f"FROM {table}")}
        return client.validate({"metrics": [metric]}).needs_audio

    assert [table.name for table in client.get_sql_schema().tables if needs_audio(table.name)] == [
        "voice_activity",
        "audio_segments",
    ]


def test_audio_segments_cover_the_recording(score):
    gaps = scalar(f"{START} - lag({END}, 1, 0) OVER (ORDER BY {START})", "FROM audio_segments")
    result = score(gaps, CALL)
    assert len(result.timeline) > 10
    assert {item.number for item in result.timeline} == {0}


def test_tool_calls_of_real_chats_match_the_file(client):
    path = public("chats") / "airline.jsonl"
    expected = [
        sum(len(message.get("tool_calls") or ()) for message in json.loads(line)["messages"])
        for line in path.read_text().splitlines()
    ]
    metric = scalar("1", "FROM tool_calls WHERE result IS NOT NULL", aggregation="count")
    suite = {"metrics": [{"name": "m", **metric}]}
    evaluations = client.evaluate_many(talkgauge.load_conversations(path), suite)
    assert [evaluation["m"].number for evaluation in evaluations] == expected
