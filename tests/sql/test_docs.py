"""Each query in docs/sql.md, on a conversation whose answer is known."""

import re

import pytest
from ruamel.yaml import YAML

from talkgauge import load_conversations
from tests.support.data import ROOT
from tests.support.sql import sql

PAGE = (ROOT / "docs/sql.md").read_text()
QUERIES = {
    title: sql(query, aggregation=aggregation)
    for title, aggregation, query in re.findall(
        r"### (.*?)\n.*?`aggregation: (\w+)`.*?```sql\n(.*?)```", PAGE, re.DOTALL
    )
}


def exchange(start, seconds, number, result):
    call = {"id": "c", "name": "find", "arguments": {"order": number}}
    return [
        {"role": "agent", "tool_calls": [call], "start_seconds": start},
        {"role": "tool", "tool_call_id": "c", "content": result, "start_seconds": start + seconds},
    ]


CHAT = {
    "messages": [
        {"role": "agent", "content": "Hello, how can I help?"},
        {"role": "user", "content": "Find my order."},
        *exchange(4, 1, 7, "Error: busy"),
        *exchange(6, 2, 7, "{}"),
        {"role": "user", "content": "And the other."},
        *exchange(10, 2, 8, "{}"),
    ],
    "test_case": {"expected_output": {"order": 7}},
}
ON_CHAT = {"Tool latency": 2000, "Lookups of the wrong order": 1}
[CALL] = load_conversations(ROOT / "examples/call.json")


def test_every_query_is_tested():
    assert QUERIES.keys() == {*ON_CHAT, "Silence after a tool call"}
    assert PAGE.count("```sql") == len(QUERIES)


@pytest.mark.parametrize("title", ON_CHAT)
def test_on_a_chat(score, title):
    assert score(QUERIES[title], CHAT).number == pytest.approx(ON_CHAT[title])


def test_silence_after_a_tool_call_matches_the_transcript(score):
    messages = list(CALL.messages)
    position = next(i for i, message in enumerate(messages) if message.tool_call_id)
    result, reply = messages[position : position + 2]
    expected = reply.start_seconds - max(result.start_seconds, result.end_seconds)
    assert expected > 0.2
    silence = score(QUERIES["Silence after a tool call"], CALL).number
    assert silence == pytest.approx(expected, abs=0.15)


def test_the_suite_runs(client):
    suite = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    result = client.evaluate(CHAT, suite)["longest_monologue"]
    assert (result.number, result.passed) == (5, True)


def test_the_page_names_every_column(client):
    for table in client.get_sql_schema().tables:
        [line] = [line for line in PAGE.splitlines() if line.startswith(f"| `{table.name}` |")]
        columns = [column.name for column in table.columns if "offset" not in column.name]
        assert re.findall(r"`(\w+)`", line)[1:] == columns
