import json

import pytest
from ruamel.yaml import YAML

from tests.support.models import StandIn, Turn
from tests.support.processes import run_cli
from tests.support.sql import END, START

QUERY = f"SELECT content::INT AS value, {START}, {END}\nFROM transcript_messages"


@pytest.fixture
def path(tmp_path):
    def chat(name, *contents):
        times = {"start_seconds": 1, "end_seconds": 2.5}
        return {"id": name, "messages": [{"role": "user", "content": c, **times} for c in contents]}

    file = tmp_path / "chats.json"
    file.write_text(json.dumps([chat("good", "3", "5"), chat("bad", "x"), {"id": "empty"}]))
    return file


def test_schema_shows_types_values_and_samples():
    shown = run_cli("schema").stdout
    for part in ("audio_segments", "level_dbfs", "DOUBLE", "overlap", '"My balance?"'):
        assert part in shown
    assert json.loads(run_cli("schema", "spans", "--json").stdout)["name"] == "spans"
    assert "Did you mean 'spans'?" in run_cli("schema", "span").stderr


def test_sql_shows_each_conversation(path):
    file = path.with_name("query.sql")
    file.write_bytes(f"{QUERY};\n".replace("\n", "\r\n").encode("utf-8-sig"))
    run = run_cli("sql", file, path, "--aggregation", "max", "--unit", "seconds")
    lines = [" ".join(line.split()) for line in run.stdout.splitlines()]
    assert lines[:3] == ["good 2 rows, maximum 5 s", "1.00 to 2.50 s 3", "1.00 to 2.50 s 5"]
    assert lines[3].startswith("bad FAILED: the query failed")
    assert lines[4] == "empty SKIPPED: the conversation has no messages"
    assert run.returncode == 3


def test_sql_refuses_a_bad_query(path):
    run = run_cli("sql", QUERY.replace("content", "contnt"), path)
    assert (run.returncode, run.stdout) == (2, "")
    assert "Did you mean 'content'?" in run.stderr


def draft(query):
    return Turn(text={"query": query, "aggregation": "sum", "unit": "count"})


@pytest.mark.slow
def test_a_draft_is_corrected_shown_and_tried(path):
    with StandIn() as model:
        model.script(draft(QUERY.replace("content", "contnt")), draft(QUERY))
        run = run_cli("sql", "--draft", "add the numbers", path, **model.settings())
    assert "Did you mean 'content'?" in model.requests[1].text
    metric, results = run.stdout.split("\n\n", 1)
    assert YAML().load(metric) == {
        "sql": {"query": QUERY + "\n", "aggregation": "sum", "unit": "count"}
    }
    assert "good  2 rows, sum 8" in results


def test_drafting_gives_up():
    with StandIn() as model:
        model.respond = lambda request: draft("SELECT 1")
        run = run_cli("sql", "--draft", "anything", **model.settings())
    assert (run.returncode, len(model.requests)) == (2, 3)
    assert "not valid" in run.stderr


def test_drafting_needs_a_judge():
    run = run_cli("sql", "--draft", "anything")
    assert run.returncode == 2
    assert "TALKGAUGE_JUDGE_MODEL" in run.stderr
