import json

import pytest
from click.testing import CliRunner

import talkgauge
from talkgauge_cli.main import main
from tests.checks.chats import chat, check, suite

CODE = '''
import os, time
import talkgauge

@talkgauge.metric
def longer_than(conversation, size: int):
    """Counts long messages."""
    return sum(len(message.content) > size for message in conversation.messages)

@talkgauge.metric
def obey(conversation):
    print("noise")
    return eval(conversation.messages[0].content)

@talkgauge.metric
async def agent_lines(conversation):
    lines = [m for m in conversation.messages if m.role == "assistant"]
    found = [talkgauge.Finding(m.content, m.index) for m in lines]
    return talkgauge.Score(len(found), "Counted.", found)

def unmarked(conversation):
    return 1

def throw(error):
    raise error

def spin():
    while True:
        pass
'''


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    (folder / "mine.py").write_text(CODE)
    (folder / "broken.py").write_text("import nowhere_to_be_found")
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with talkgauge.local(plugins_dir=folder) as local:
        yield local


def call(name, **more):
    return check("python", function=f"mine:{name}", **more)


def obeyed(client, *expressions, target=None, **more):
    metric = call("obey", **more) | ({"target": target} if target else {})
    metrics = suite(m=metric, other=check("regex", pattern="."))
    scored = list(client.evaluate_many([chat(f"user: {e}") for e in expressions], metrics))
    assert all(each["other"].number == 1 for each in scored)
    return [each["m"] for each in scored]


def test_arguments_may_be_templates(client):
    metrics = suite(m=call("longer_than", arguments={"size": "{{metadata.size}}"}))
    conversation = chat("user: Hi", "agent: Hello", metadata={"size": 2})
    assert client.evaluate(conversation, metrics)["m"].number == 1


def test_numbers_booleans_and_labels(client):
    results = obeyed(client, "2.5", "True", "'good'", target={"eq": "good"})
    assert [(r.number or r.label, r.passed) for r in results] == [
        (2.5, False),
        (1, False),
        ("good", True),
    ]


def test_a_score_has_a_timeline_and_is_masked(client):
    conversation = chat("user: Hi", "agent: 4111 1111 1111 1111", timed=True)
    [item] = client.evaluate(conversation, suite(m=call("agent_lines")))["m"].timeline
    assert (item.label, item.message_index, item.start_seconds) == ("[card ending 1111]", 1, 10)


def test_what_is_no_result_fails_or_skips_without_quoting_the_conversation(client):
    *failed, skipped = obeyed(
        client,
        *("None", "float('nan')", "[1]", "throw(ValueError('private'))", "throw(SystemExit)"),
        "throw(talkgauge.Skip('no order'))",
    )
    assert {result.status for result in failed} == {"FAILED"}
    assert "ValueError at mine.py, line" in failed[3].reason
    assert "private" not in failed[3].reason
    assert (skipped.status, skipped.reason) == ("SKIPPED", "no order")


def test_a_crash_or_an_endless_loop_costs_one_result(client):
    results = obeyed(client, "1", "os._exit(1)", "2", "spin()", "3", timeout_seconds=2)
    assert [r.code or r.number for r in results] == [1, "INVALID_REPLY", 2, "TIMEOUT", 3]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("mine:unmarked", {}, "marked"),
        ("os:getcwd", {}, "no module 'os'"),
        ("broken:f", {}, "nowhere_to_be_found"),
        ("mine:longer_than", {}, "is required"),
        ("mine:longer_than", {"size": 1, "sise": 1}, "no such argument"),
        ("mine:longer_than", {"size": "big"}, "whole number"),
    ],
)
def test_validation(client, function, arguments, message):
    [problem] = client.validate(
        suite(m=check("python", function=function, arguments=arguments))
    ).problems
    assert message in problem.message


def test_nothing_runs_unless_the_operator_names_a_folder():
    with talkgauge.local() as bare:
        assert "TALKGAUGE_PLUGINS_DIR" in bare.validate(suite(m=call("obey"))).problems[0].message


def test_a_named_suite_may_hold_one(folder, tmp_path):
    metric = call("longer_than", arguments={"size": 2}) | {"target": {"lte": 1}}
    (tmp_path / "brevity.json").write_text(json.dumps(suite(long=metric)))
    conversations = [chat("user: Hi", "agent: Hello"), chat("user: Hello", "agent: Hello")]
    with talkgauge.local(plugins_dir=folder, suites_dir=tmp_path) as named:
        results = [each["long"] for each in named.evaluate_many(conversations, "brevity")]
    assert [(result.number, result.passed) for result in results] == [(1, True), (2, False)]


def test_a_result_names_the_code_that_made_it(client, folder):
    metrics, conversation = suite(m=call("longer_than", arguments={"size": 0})), chat("user: Hi")
    before = client.evaluate(conversation, metrics)
    (folder / "mine.py").write_text(CODE.replace("> size", "< size"))
    try:
        obeyed(client, "os._exit(1)")
        assert client.evaluate(conversation, metrics)["m"].number == 1
        with talkgauge.local(plugins_dir=folder) as restarted:
            after = restarted.evaluate(conversation, metrics)
    finally:
        (folder / "mine.py").write_text(CODE)
    assert after["m"].number == 0
    assert after.to_record().results[0].setup != before.to_record().results[0].setup


def test_the_command_line_lists_them(folder):
    output = (
        CliRunner().invoke(main, ["metrics"], env={"TALKGAUGE_PLUGINS_DIR": str(folder)}).output
    )
    assert "mine:longer_than(size)  Counts long messages." in output
    assert "unmarked" not in output
