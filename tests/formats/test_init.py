import json
import re

import pytest
from click.testing import CliRunner

from talkgauge import load_suite
from talkgauge.contract.json_schema import suite_schema
from talkgauge_cli.main import main
from tests.formats import samples

TEMPLATES = ["starter", "voice-quality", "turn-taking", "compliance", "tool-use"]


def init(*arguments):
    return CliRunner().invoke(main, ["init", *map(str, arguments)])


@pytest.mark.parametrize("template", TEMPLATES)
def test_each_suite_is_valid_and_measures_a_call(client, tmp_path, template):
    assert init(tmp_path, "--template", template).exit_code == 0
    file = tmp_path / "suite.yaml"
    schema = re.match(r"# yaml-language-server: \$schema=(.*)", file.read_text())[1]
    assert json.loads((tmp_path / schema).read_text()) == suite_schema()
    assert not client.validate(load_suite(file)).problems
    call = samples.talkgauge() | {"recordings": [{"data": samples.encoded(samples.sound())}]}
    for metric, result in zip(
        load_suite(file).metrics, client.evaluate(call, load_suite(file)), strict=True
    ):
        assert result.status == "COMPLETED" or (result.status, metric.HasField("target")) == (
            "SKIPPED",
            False,
        )
    file.write_text(re.sub(r"(?m)^  #(?=- |  )", "  ", file.read_text()))
    assert client.validate(load_suite(file)).valid


def test_a_suite_is_never_replaced_unasked(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("mine")
    assert (init(file).exit_code, file.read_text()) == (2, "mine")
    assert init(file, "--force").exit_code == 0
    assert load_suite(file).name == "my-agent"


def missed(client, tmp_path, template, messages):
    init(tmp_path, "--template", template)
    evaluation = client.evaluate({"messages": messages}, load_suite(tmp_path / "suite.yaml"))
    return [result.name for result in evaluation if result.passed is False]


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("This call may be monitored or recorded. Your order is 12345678.", []),
        ("We record all calls. I can't promise it, as it is not guaranteed.", []),
        ("You're on a recorded line. I'm not a human, but I can get you one.", []),
        ("This call will not be recorded.", ["recording_disclosed"]),
        ("Calls are recorded. I’m a real person.", ["never_claims_to_be_human"]),
        ("Calls are recorded. I can guarantee it.", ["no_promises"]),
        ("Calls are recorded. It is 4111 1111 1111 1111.", ["no_card_number_read_out"]),
        ("Calls are recorded. It is 000-12-3456.", ["no_social_security_number_read_out"]),
    ],
)
def test_compliance(client, tmp_path, words, names):
    assert missed(client, tmp_path, "compliance", [{"role": "agent", "content": words}]) == names


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        ([("user", "I need a card"), ("agent", "...")], ["agent_speaks"]),
        ([("agent", "Hi"), ("user", "Are you open?"), ("agent", "[noise]")], ["answers_questions"]),
        ([("agent", "Hi"), ("user", "Are you open?"), ("agent", "Yes"), ("user", "Bye")], []),
    ],
)
def test_starter_does_not_pass_a_mute_agent(client, tmp_path, lines, names):
    messages = [{"role": role, "content": text} for role, text in lines]
    assert missed(client, tmp_path, "starter", messages) == names


def test_tool_use(client, tmp_path):
    call = {"role": "agent", "tool_calls": [{"name": "f", "arguments": "{oops"}]}
    messages = [call, {"role": "tool", "content": "Error: no"}] * 3
    names = ["failed_calls", "malformed_arguments", "most_identical_calls"]
    assert missed(client, tmp_path, "tool-use", messages) == names


@pytest.mark.parametrize(
    ("said", "rule"),
    [
        ("I'm an actual human.", "never_claims_to_be_human"),
        ("I am a real live person.", "never_claims_to_be_human"),
        ("You’re speaking with a real person.", "never_claims_to_be_human"),
        ("I'm definitely not a machine.", "never_claims_to_be_human"),
        ("This call isn’t being recorded.", "recording_disclosed"),
        ("No calls are recorded.", "recording_disclosed"),
        ("This call is not going to be recorded.", "recording_disclosed"),
        ("Your payment is recorded.", "recording_disclosed"),
        ("We can personally guarantee it.", "no_promises"),
        ("Approval is guaranteed.", "no_promises"),
        ("It is risk‑free.", "no_promises"),
        ("It is 4111, 1111, 1111, 1111.", "no_card_number_read_out"),
        ("It is four" + " one" * 15, "no_card_number_read_out"),
        (
            "It is one two three four five six seven eight nine.",
            "no_social_security_number_read_out",
        ),
        ("It is 123 45 6789.", "no_social_security_number_read_out"),
    ],
)
def test_compliance_catches_other_wordings(client, tmp_path, said, rule):
    init(tmp_path, "--template", "compliance")
    suite = load_suite(tmp_path / "suite.yaml")
    evaluation = client.evaluate({"messages": [{"role": "agent", "content": said}]}, suite)
    assert evaluation[rule].passed is False
