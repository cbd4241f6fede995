"""Setting the judge up, and what it does when a provider says no."""

import json
import subprocess
import sys

import pytest

import talkgauge
from talkgauge_judge.llm.models import Models
from talkgauge_judge.settings import Settings
from tests.support.judges import BINARY, CHAT, LONG_CHAT, ask, questions, suite
from tests.support.model_apis import KEY
from tests.support.models import StandIn, Turn
from tests.support.ports import reserved_address
from tests.support.processes import environment, run_cli, split_services


def test_an_unconfigured_judge_validates_then_fails_without_loading_an_sdk(model):
    script = f"""
import json, sys, talkgauge
with talkgauge.local() as client:
    report = client.validate({suite(BINARY)})
    result = client.evaluate({CHAT}, {suite(BINARY)})["m0"]
loaded = sorted({{"anthropic", "openai", "numpy", "tantivy"}} & set(sys.modules))
print(json.dumps([report.valid, report.problems[0].message, result.code, result.reason, loaded]))
"""
    ambient = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment() | ambient)
    valid, warning, code, reason, loaded = json.loads(output)
    assert (valid, code, loaded, model.requests) == (True, "NOT_CONFIGURED", [], [])
    assert warning == reason and "TALKGAUGE_JUDGE_MODEL" in reason


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_the_providers_own_variables_are_never_sent(open_client, model, monkeypatch, provider):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{provider.upper()}_{name}", "ambient")
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "x-secret: ambient")
    assert ask(open_client(provider, judge_api_key=None)).code == "NOT_ALLOWED"
    assert "ambient" not in str(model.requests[0].headers)


async def test_a_model_with_neither_key_nor_url_is_not_configured():
    with pytest.raises(Exception, match="TALKGAUGE_JUDGE_API_KEY"):
        await Models(Settings(judge_model="anthropic:m")).get()


async def test_one_providers_key_is_not_used_for_anothers_audio():
    settings = Settings(judge_model="anthropic:m", judge_api_key=KEY, judge_audio_model="openai:a")
    with pytest.raises(Exception, match="TALKGAUGE_JUDGE_AUDIO_API_KEY"):
        await Models(settings).get(listening=True)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"judge_model": "claude"}, "anthropic:<id>"),
        ({"judge_audio_model": "anthropic:claude"}, "audio"),
        ({"judge_base_url": "localhost:8080"}, "http://"),
        ({"judge_model": "anthropic:a", "judge_allowed_models": "openai:b"}, "own provider"),
        ({"judge_model": "anthropic:a", "judge_platform": "bedrock"}, "REGION"),
        ({"judge_model": "openai:a", "judge_platform": "azure"}, "BASE_URL"),
        ({"judge_model": "anthropic:a", "judge_tier": "flex"}, "only Bedrock"),
        ({"judge_redact": "emails"}, "card, email, phone"),
        ({"judge_redact_patterns": "a\n("}, "pattern 2"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(talkgauge.TalkgaugeError, match=named):
        talkgauge.local(**settings)


@pytest.mark.parametrize(("provider", "path"), [("anthropic", "/v1/"), ("openai", "")])
def test_a_base_url_may_be_written_with_or_without_its_version(open_client, model, provider, path):
    assert ask(open_client(provider, judge_base_url=model.url + path)).label == "YES"


@pytest.mark.parametrize(
    ("platform", "path"),
    [
        ("bedrock", "/model/stand-in/invoke"),
        ("vertex", "/projects/p/locations/r-1/publishers/anthropic/models/stand-in:rawPredict"),
    ],
)
def test_claude_on_a_cloud(open_client, model, platform, path):
    client = open_client(judge_platform=platform, judge_region="r-1", judge_project="p")
    assert [result.label for result in client.evaluate(LONG_CHAT, questions(2))] == ["YES"] * 2
    assert (model.requests[1].path, model.requests[1].cache_read > 0) == (path, True)


def test_a_metric_may_name_only_an_allowed_model(open_client, model):
    client = open_client(judge_allowed_models="anthropic:small", judge_effort="low")
    assert ask(client, BINARY | {"model": "small"}).proto.usage.model == "small"
    assert model.requests[0].body["output_config"]["effort"] == "low"
    assert ask(client, BINARY | {"model": "anthropic:large"}).code == "INVALID_DEFINITION"
    assert len(model.requests) == 1


@pytest.mark.parametrize("unsupported", [["response_format"], ["response_format", "tools"]])
def test_a_server_that_takes_no_schema_is_asked_another_way(open_client, model, unsupported):
    model.unsupported = unsupported
    client = open_client("openai")
    assert [result.label for result in client.evaluate(LONG_CHAT, questions(3))] == ["YES"] * 3
    before = len(model.requests)
    assert (ask(client).label, len(model.requests)) == ("YES", before + 1)


@pytest.mark.parametrize(
    ("turn", "code", "requests", "retryable"),
    [
        (Turn(status=401), "NOT_ALLOWED", 1, False),
        (Turn(status=404), "NOT_CONFIGURED", 1, False),
        (Turn(status=307), "NOT_CONFIGURED", 1, False),
        (Turn(status=400, message="bad: I lost my card. dummy-key"), "NOT_CONFIGURED", 1, False),
        (Turn(status=413), "LIMIT_EXCEEDED", 1, False),
        (Turn(status=429, message="insufficient_quota"), "NOT_ALLOWED", 1, False),
        (Turn(status=429, retry_after=3600), "UNAVAILABLE", 1, True),
        (Turn(status=500), "UNAVAILABLE", 3, True),
    ],
)
def test_errors_are_told_apart_and_quote_nothing(either, model, turn, code, requests, retryable):
    model.respond = lambda _: turn
    result = ask(either)
    # A compatible server that gives no cause is asked once more, without the cache's fields.
    requests += turn.status == 400 and model.requests[0].path == "/v1/chat/completions"
    assert (result.code, len(model.requests), result.retryable) == (code, requests, retryable)
    assert "lost" not in result.reason and KEY not in result.reason


@pytest.mark.parametrize(
    "turn", [Turn(status=529), Turn(cut=True), Turn(stream_error="overloaded_error")]
)
@pytest.mark.parametrize("position", [0, 1])
def test_a_passing_fault_is_retried(either, model, turn, position):
    model.script(*[Turn()] * position, turn)
    assert [result.label for result in either.evaluate(LONG_CHAT, questions(2))] == ["YES"] * 2


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_server_that_is_down_fails(open_client, provider):
    result = ask(open_client(provider, judge_base_url=f"http://{reserved_address()}"))
    assert (result.code, result.retryable) == ("UNAVAILABLE", True)


def test_too_long_a_transcript_fails_and_is_never_cut(either, model):
    model.context_tokens = 1000
    result = ask(either, BINARY, LONG_CHAT)
    assert result.code == "LIMIT_EXCEEDED" and "`scope`" in result.reason
    assert ask(either, BINARY | {"scope": {"last_turns": 2}}, LONG_CHAT).label == "YES"


async def test_the_setup_follows_what_decides_an_answer():
    async def setup(**changes):
        given = {"judge_model": "openai:a", "judge_base_url": "http://127.0.0.1:1"} | changes
        models = Models(Settings(**given))
        model = await models.get()
        await models.close()
        return model.setup(listening=False)

    same = [{}, {"judge_api_key": KEY}, {"judge_base_url": "http://localhost:2"}]
    same += [{"judge_tier": "flex", "judge_concurrency": 1}]
    assert {await setup(**changes) for changes in same} == {"openai:a"}
    different = [{}, {"judge_model": "openai:b"}, {"judge_effort": "low"}, {"judge_redact": "card"}]
    different += [{"judge_redact_patterns": "x"}, {"judge_base_url": "https://models.example"}]
    assert len({await setup(**changes) for changes in different}) == len(different)


def test_the_operators_limit_refuses_without_asking(open_client, model):
    assert ask(open_client(judge_max_input_tokens=1000), BINARY, LONG_CHAT).code == "LIMIT_EXCEEDED"
    assert not model.requests


@pytest.mark.slow
def test_separate_services_give_the_same_results_and_log_no_text(tmp_path):
    (tmp_path / "suite.json").write_text(json.dumps(questions(3)))
    (tmp_path / "chat.json").write_text(json.dumps(CHAT))

    def results(*arguments, **settings):
        command = ["eval", "suite.json", "chat.json", "--output", "out.jsonl", *arguments]
        assert run_cli(*command, cwd=tmp_path, **settings).returncode == 0
        return json.loads((tmp_path / "out.jsonl").read_text())["results"]

    with (
        StandIn() as model,
        split_services("judge", log_level="DEBUG", **model.settings()) as servers,
    ):
        remote = results("--server", servers["gateway"].address)
        assert remote == results(**model.settings())
        assert [result["label"] for result in remote] == ["YES"] * 3
        assert "lost my card" not in servers["judge"].log and KEY not in servers["judge"].log
