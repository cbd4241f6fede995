"""The judge against llama.cpp. `make test-model` runs this file, and `make test` does not.

The model is far too small to judge well, so these tests are of the protocol alone.
"""

import json
import re
import subprocess
import time

import pytest

import talkgauge
from tests.support.data import ROOT
from tests.support.judges import BINARY, CHAT, ask, questions, suite
from tests.support.processes import environment, run_cli

TOOLS = ROOT / ".tools/model"
KEY = "dummy-key"
LONGER_CHAT = {"messages": CHAT["messages"] * 3}
"""Long enough for the first request to be streamed."""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    log = tmp_path_factory.mktemp("llama") / "log"
    command = [TOOLS / "llama/bin/llama-server", "--model", TOOLS / "smollm2.gguf"]
    command += ["--host", "127.0.0.1", "--port", "0", "--api-key", KEY, "--offline"]
    command += ["--ctx-size", "2048", "--parallel", "1", "--threads", "1", "--seed", "1"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment()) as server,
    ):
        try:
            for _ in range(1200):
                assert server.poll() is None, log.read_text()
                if found := re.search(r"listening on (http://127.0.0.1:\d+)", log.read_text()):
                    break
                time.sleep(0.1)
            yield found[1]
        finally:
            server.kill()


@pytest.fixture
def connect(url):
    settings = {"judge_base_url": url, "judge_api_key": KEY, "judge_max_output_tokens": 350}
    return lambda provider="openai", **more: talkgauge.local(
        judge_model=f"{provider}:smollm2", **settings | more
    )


@pytest.mark.parametrize(
    ("judge", "allowed"),
    [
        (BINARY, ("YES", "NO", "UNKNOWN")),
        ({"prompt": "Rate the agent's politeness.", "numerical": {"min": 1, "max": 3}}, (1, 2, 3)),
        (
            {"prompt": "The topic?", "categorical": {"categories": ["card", "loan"]}},
            ("card", "loan"),
        ),
    ],
    ids=["binary", "numerical", "categorical"],
)
def test_a_question_gets_an_allowed_answer(connect, judge, allowed):
    # The model sometimes rambles until it is cut off. Then it gets another chat.
    with connect() as client:
        for count in range(7, 0, -1):
            chat = {"messages": CHAT["messages"][:count]}
            result = client.evaluate(chat, suite(judge), timeout_seconds=500)["m0"]
            if result.status == "COMPLETED":
                break
            assert result.code == "INVALID_REPLY", result.reason
    assert result.value in allowed
    assert result.proto.usage.output_tokens > 0


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_stream_is_read_the_prefix_is_cached_and_a_cut_reply_fails(connect, provider):
    with connect(provider, judge_max_output_tokens=16) as client:
        results = client.evaluate(LONGER_CHAT, questions(2), timeout_seconds=500).results
    for result in results:
        assert result.code == "INVALID_REPLY", result.reason
        assert result.proto.usage.input_tokens > 300 and result.proto.usage.output_tokens > 0
    assert results[1].proto.usage.cached_tokens > 300


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_transcript_past_the_context_fails(connect, provider):
    with connect(provider) as client:
        result = ask(client, BINARY, {"messages": CHAT["messages"] * 60})
    assert (result.status, result.code) == ("FAILED", "LIMIT_EXCEEDED")
    assert "scope" in result.reason


def test_doctor(url):
    settings = {"judge_base_url": url, "judge_api_key": KEY, "judge_max_output_tokens": 200}
    run = run_cli("doctor", "--json", "--timeout", 500, judge_model="openai:smollm2", **settings)
    print(run.stdout)
    found = {finding["check"]: finding for finding in json.loads(run.stdout)}
    for check in ("gateway", "checks", "sql", "audio", "judge", "prompt cache"):
        assert found[check]["status"] == "ok", found[check]
    # The server's context is 2,048 tokens.
    assert "about 1,000 tokens get through whole. At 2,000" in found["prompt length"]["detail"]
    assert found["listening"]["status"] == "off"
    for check in ("model", "tools"):
        assert found[check]["status"] == "ok" or "TALKGAUGE_JUDGE_" in found[check]["detail"]


def test_a_wrong_key_is_refused(connect):
    with connect(judge_api_key="wrong") as client:
        assert ask(client).code == "NOT_ALLOWED"
