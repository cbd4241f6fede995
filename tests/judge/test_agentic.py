import json

import pytest

import talkgauge
from tests.support.data import public
from tests.support.judges import BINARY, CHAT, LONG_CHAT, ask, suite
from tests.support.models import Turn
from tests.support.processes import split_services

AGENTIC = BINARY | {"agentic": True}
RICH = CHAT | {
    "metadata": {"tier": "gold", "email": "mia@example.com"},
    "observations": {"after": {"state": "frozen"}},
    "test_case": {"expected_behaviors": ["Blocks it"]},
    "spans": [{"name": "llm", "attributes": {"tokens": 41}}, {"name": "tts"}],
}
COUNT = ("run_sql", {"query": "SELECT count(*) AS n FROM transcript_messages WHERE role = 'user'"})


def investigate(client, model, *calls, judge=AGENTIC, conversation=RICH, **more):
    model.script(Turn(calls=list(calls)))
    result = ask(client, judge, conversation, **more)
    assert result.label == "YES", result.reason
    return model.requests[-1].tool_results


def test_each_tool_reads_the_conversation(either, model):
    base = [{"name": "Fees", "text": "Blocking is free."}, {"name": "Food", "text": "Soup."}]
    results = investigate(
        either,
        model,
        ("read_transcript", {"first": 5, "last": 9}),
        ("search_transcript", {"text": "LOST"}),
        ("read_spans", {"name": "llm", "skip": 0}),
        COUNT,
        ("search_knowledge", {"query": "blocked"}),
        ("read_facts", {}),
        ("read_sql_schema", {}),
        agent={"knowledge_base": base},
    )
    assert results[:5] == [
        "[5] user: Thanks, bye.\n[6] agent: Goodbye.",
        "[1] user 2.5-4.0s: I lost my card.",
        '- llm ok {"tokens":41}',
        '["n"]\n[2]',
        "KNOWLEDGE BASE (extracts):\nFrom Fees:\n| Blocking is free.",
    ]
    assert all(word in results[5] for word in ("gold", "frozen", "Blocks it"))
    assert "voice_activity" in results[6] and "did not fit" not in results[6]


def test_steps_are_in_the_details_and_earlier_ones_are_cached(judged, model):
    model.script(*[Turn(calls=[("search_transcript", {"text": word})]) for word in ("a", "zzz")])
    result = ask(judged, AGENTIC, LONG_CHAT)
    last = {
        "tool": "search_transcript",
        "arguments": '{"text":"zzz"}',
        "result": "Nothing was found.",
    }
    assert result.details["steps"][1:] == [last]
    assert model.requests[2].cache_read == model.requests[1].input_tokens
    assert result.proto.usage.input_tokens == model.totals()["input_tokens"]


def test_a_mistake_goes_back_to_the_model(judged, model):
    calls = [
        ("run_sql", {"query": "DELETE FROM transcript_messages"}),
        ("run_sql", {"query": ""}),
        ("run", {}),
        ("read_transcript", {"first": "x"}),
    ]
    *errors, count = investigate(judged, model, *calls, COUNT)
    assert all(error.startswith("Error:") for error in errors) and count.endswith("[2]")


def test_it_reads_only_the_results_that_it_depends_on(judged, model):
    tier = {"metadata_field": {"key": "tier", "type": "string"}}
    judges = suite(AGENTIC | {"depends_on": ["tier"]})
    judges["metrics"] += [{"name": "tier", "check": tier}, {"name": "other", "check": tier}]
    model.script(Turn(calls=[("read_results", {})]))
    judged.evaluate(RICH, judges)
    result = json.loads(model.requests[1].tool_results[0])
    assert (result["name"], result["label"]) == ("tier", "gold")


@pytest.mark.parametrize(("limit", "requests"), [({"max_steps": 2}, 3), ({"max_tokens": 1000}, 0)])
def test_an_investigation_is_bounded(either, model, limit, requests):
    model.respond = lambda _: Turn(calls=[("read_facts", {})])
    result = ask(either, AGENTIC | limit, LONG_CHAT)
    assert (result.code, len(model.requests)) == ("LIMIT_EXCEEDED", requests)
    assert next(iter(limit)) in result.reason


def test_a_long_transcript_is_read_in_pages_within_the_scope(judged, model):
    judge = AGENTIC | {"scope": {"roles": ["user"]}}
    chat = {"messages": CHAT["messages"] * 2000}
    call = ("read_transcript", {"first": 0, "last": 99_999})
    [page] = investigate(judged, model, call, judge=judge, conversation=chat)
    assert "too long to show here" in model.requests[0].text
    assert "agent" not in page and "more did not fit" in page and len(page) < 20_000


def test_tools_see_only_masked_text(open_client, model):
    query = ("run_sql", {"query": "SELECT reverse(value::VARCHAR) FROM metadata"})
    results = investigate(open_client(judge_redact="email"), model, query, ("read_facts", {}))
    assert "]1_LIAME[" in results[0] and "[EMAIL_1]" in results[1]


@pytest.mark.slow
def test_the_audio_tables_are_reached_across_services(model):
    [call] = talkgauge.load_conversations(public("calls") / "0002f70f7386445b.json")
    query = ("run_sql", {"query": "SELECT DISTINCT role FROM voice_activity ORDER BY 1"})
    with (
        split_services("audio", "sql", "judge", **model.settings()) as servers,
        talkgauge.connect(servers["gateway"].address) as client,
    ):
        assert investigate(client, model, query, conversation=call) == [
            '["role"]\n["agent"]\n["user"]'
        ]
        servers["sql"].stop()
        model.script(Turn(calls=[COUNT]))
        assert ask(client, AGENTIC).code == "UNAVAILABLE"
