import json
import re

import pytest
from click.testing import CliRunner

import talkgauge
from talkgauge_cli.diagnosing import judge, services
from talkgauge_cli.diagnosing.trial import Trial, three_beeps
from talkgauge_cli.main import main
from tests.support.models import Turn
from tests.support.ports import reserved_address
from tests.support.processes import Server


@pytest.fixture(autouse=True)
def _capable_model(model):
    def answer(question, request):
        colour = re.search(
            r'(?:card is |"colour":")(\w+)', str(request.tool_results) + request.text
        )
        if colour and "Which colour" in question:
            return colour[1]
        return 3 if request.audio else "NO" if "pizza" in question else "YES"

    def respond(request):
        if "read_facts" in request.text and not request.tool_results:
            return Turn(calls=[("read_facts", {})])
        return None

    model.answer, model.respond = answer, respond


def findings(client):
    return {found.check: found for found in judge.check_judge(Trial(client, 120), 8000)}


def doctor(*arguments):
    run = CliRunner().invoke(main, ["doctor", "--json", *arguments])
    return run.exit_code, {found["check"]: found for found in json.loads(run.stdout)}


@pytest.mark.slow
def test_all_works_in_this_process(model, monkeypatch):
    # Loading this speech model would fail.
    for name, value in model.settings("responses", transcribe_model="whisper:absent").items():
        monkeypatch.setenv(f"TALKGAUGE_{name.upper()}", value)
    status, found = doctor("--max-tokens", "3000", "--timeout", "900")
    assert [each for each in found.values() if each["status"] != "ok"] == []
    assert ", ".join(found) == (
        "gateway, checks, sql, audio, transcribe, "
        "judge, model, schema, tools, prompt length, prompt cache, listening"
    )
    assert status == 0 and "about 3,000 tokens" in found["prompt length"]["detail"]


@pytest.mark.slow
def test_a_gateways_missing_services_are_named():
    with Server("gateway", transcribe_address=reserved_address()) as gateway:
        status, found = doctor("--server", gateway.address)
    assert (status, found["gateway"]["status"]) == (1, "ok")
    for service in ("checks", "sql", "audio", "transcribe", "judge"):
        assert found[service]["status"] == "failed"
        assert f"TALKGAUGE_{service.upper()}_ADDRESS" in found[service]["detail"]


@pytest.mark.slow
def test_a_gateway_that_is_down_is_named():
    status, found = doctor("--server", reserved_address())
    assert (status, list(found)) == (1, ["gateway"]) and "--server" in found["gateway"]["detail"]


def test_the_speech_model_is_tried_when_asked(tmp_path):
    (recording := tmp_path / "call.wav").write_bytes(three_beeps().recordings[0].data)
    with talkgauge.local(transcribe_model="whisper:absent") as client:
        found = services.check_transcriber(Trial(client, 120), recording)
    assert found.status == "failed" and "TALKGAUGE_TRANSCRIBE_MODEL" in found.detail


def test_a_judge_that_is_off_is_no_failure(client):
    assert {found.status for found in findings(client).values()} == {"off"}


def test_a_wrong_key_is_named_once(open_client, model):
    found = findings(open_client(judge_api_key="wrong"))
    assert found["model"].status == "failed" and "TALKGAUGE_JUDGE_API_KEY" in found["model"].detail
    assert len(model.requests) == 2


def test_a_cloud_without_schemas_gets_a_warning(open_client, model):
    model.unsupported = ["output_config.format"]
    found = findings(open_client(judge_platform="vertex", judge_region="r", judge_project="p"))
    assert [check for check in found if found[check].status == "warning"] == ["schema"]


def test_ollamas_context_is_found(open_client, model):
    model.truncates, model.fingerprint, model.context_tokens = True, "fp_ollama", 4096
    length = findings(open_client("openai"))["prompt length"]
    assert length.status == "warning" and "OLLAMA_CONTEXT_LENGTH" in length.detail
    assert length.detail.startswith("about 2,000 tokens get through whole. At 4,000")


def test_a_server_without_tools_is_named(open_client, model):
    model.unsupported = ["tools"]
    tools = findings(open_client("openai"))["tools"]
    assert tools.status == "failed" and "call tools" in tools.detail
