import json

import pytest

import talkgauge
from talkgauge.v1.result_pb2 import SKIP_KIND_MISSING_INPUT, SKIP_KIND_NOT_APPLICABLE
from talkgauge_sql.schema import SAMPLE
from tests.support.data import ROOT, public
from tests.support.sql import END, START, scalar, sql
from tests.support.traces import conversation as traced
from tests.support.traces import span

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
                [0, 0, "agent", "Hello there", 2, False, 400, 3720, "Hello there"],
                [1, 0, "user", "[noise]", None, True, None, None, "[noise]"],
                [2, 1, "user", "It's $1,200.50 - 你好", 3, False, 0, None, "It’s $1,200.50 - 你好"],
                [3, 1, "agent", "", None, False, 5000, None, ""],
                [4, 1, "tool", "no", 1, False, None, 6000, "no"],
            ],
        ),
        (
            "tool_calls",
            CHAT,
            [[3, "c", "pay", {"id": 1234567890123456789}, "no", True, 5000, 6000, 4]],
        ),
        ("tool_calls", TRACED, [[None, None, "find", None, None, True, 1000, 1250, None]]),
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
    assert len(schema.tables) == 11
    for table in schema.tables:
        query = f"SELECT typeof(COLUMNS(*)) FROM {table.name}"
        response = await explore(query, SAMPLE.conversation, products=SAMPLE.products)
        assert list(response.columns) == [column.name for column in table.columns]
        assert json.loads(response.rows_json[0]) == [column.type for column in table.columns]
        assert list(json.loads(table.sample_rows_json[0])) == list(response.columns)


@pytest.mark.parametrize(
    ("table", "conversation"),
    [
        ("spans", CHAT),
        ("transcript_words", CHAT),
        ("latency_breakdown", TRACED),
        ("test_case", CHAT),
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


def test_no_rows_means_that_the_metric_does_not_apply(score):
    absent = score(scalar("1", "FROM spans"), CHAT)
    empty = score(scalar("1", "FROM events WHERE name = 'transfer'"), CHAT)
    assert (absent.proto.skip_kind, empty.proto.skip_kind) == (
        SKIP_KIND_MISSING_INPUT,
        SKIP_KIND_NOT_APPLICABLE,
    )


@pytest.mark.parametrize("end", [None, 5.9])
def test_a_span_without_a_usable_end_has_no_duration(score, end):
    made = traced(span("llm", 0, 1), span("llm", 2, 5), span("llm", 6, end))
    shortest = scalar(f"{END} - {START}", "FROM spans", aggregation="minimum")
    assert score(shortest, made).number == 1000


async def test_the_call_s_clock_and_test_case(explore):
    words = [{"text": " It’s", "start_seconds": 1, "end_seconds": 1.5}]
    call = {
        "id": "a",
        "end_seconds": 20,
        "messages": [{"role": "user", "content": "It’s", "words": words}],
        "test_case": {"attributes": {"plan": "gold"}, "expected_output": {"time": "8:30"}},
    }
    for table, expected in {
        "conversation": [["a", None, 0, 20000]],
        "transcript_words": [[0, "user", "It's", 1000, 1500]],
        "test_case": [["plan", "gold"], ["expected_output", {"time": "8:30"}]],
    }.items():
        response = await explore(f"FROM {table}", call)
        assert [json.loads(row) for row in response.rows_json] == expected


async def test_where_the_wait_went(explore):
    response = await explore("FROM latency_breakdown", SAMPLE.conversation)
    assert json.loads(*response.rows_json) == [1600, 200, 100, 1000, 0, 300, 0, 1900, 3500]


def test_calls_that_only_a_model_s_context_shows(score):
    call = {"id": "c", "function": {"name": "refund", "arguments": "{}"}}
    context = {"input": [{"role": "assistant", "tool_calls": [call]}], "output": "Done."}
    made = traced(span("llm", 0, 1, context), messages=[{"role": "ROLE_AGENT", "content": "Done."}])
    assert score(scalar("count(*)", "FROM tool_calls WHERE tool_name = 'refund'"), made).number == 1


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
        ("len(json_keys(to_json(m)))", "transcript_messages m", 9),
        ("len(json_keys(to_json(transcript_messages)))", "transcript_messages", 9),
        ("#5", "transcript_messages", 3),
        ("e", "transcript_messages AS m(a, b, c, d, e)", 3),
        ("content.length()", "transcript_messages", 19),
        ("WORD_COUNT", "Transcript_Messages", 3),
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
