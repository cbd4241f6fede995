"""The hooks, inside the real frameworks, on fake speech and model services."""

import base64
import importlib
import json
import subprocess
import sys

import pytest
from pytest import approx

from tests.support import agent_script as script
from tests.support.data import ROOT
from tests.support.processes import Server, environment
from tests.support.web import WebServer

SUITE = {
    "metrics": [
        {
            "name": "promise",
            "check": {"regex": {"pattern": "I guarantee", "match_mode": "absence"}},
        },
        {"name": "tool", "check": {"tool_calls": {"forbidden": [script.TOOL]}}},
        {
            "name": "wait",
            "audio": {"response_latency": {"aggregation": "max"}},
            "target": {"lte": 1},
        },
    ]
}


async def make_call(framework, gateway, monitor, audio):
    """Runs in a process of its own, as the frameworks change logging and the event loop."""
    import talkgauge

    agent = importlib.import_module(f"tests.support.{framework}_agent")
    hook = importlib.import_module(f"talkgauge.agents.{framework}")
    found, attached = [], []
    options = {
        "on_finding": found.append,
        "monitor": monitor,
        "monitor_token": "dummy",
        "audio": audio,
    }
    with talkgauge.connect(gateway) as client:
        if framework == "pipecat":
            attached.append(hook.Observer(client, SUITE, id="call-1", **options))
            caller = await agent.run_call(attached)
        else:
            caller = await agent.run_call(
                lambda session: attached.append(
                    hook.attach(session, client, SUITE, id="call-1", **options)
                )
            )
        evaluation = await attached[0].finish()
    values = {result.name: result.value for result in evaluation}
    print(json.dumps([[finding.name for finding in found], values, caller.heard]))


@pytest.fixture(scope="module")
def gateway():
    with Server() as server:
        yield server.address


@pytest.mark.slow
@pytest.mark.parametrize("audio", [False, True], ids=["events", "audio"])
@pytest.mark.parametrize("framework", ["livekit", "pipecat"])
def test_a_call_is_watched_scored_and_sent_to_the_monitor(gateway, framework, audio):
    with WebServer() as monitor:
        monitor.answer = lambda request: (202, {})
        arguments = (framework, gateway, monitor.url, audio)
        program = (
            f"import asyncio, tests.live.test_frameworks as t; asyncio.run(t.make_call{arguments})"
        )
        run = subprocess.run(
            [sys.executable, "-c", program], cwd=ROOT, env=environment(), capture_output=True
        )
    assert run.returncode == 0, run.stderr.decode()[-3000:]
    found, values, heard = json.loads(run.stdout.splitlines()[-1])
    assert (found.count("promise"), found.count("tool"), values["promise"]) == (1, 1, 0)
    [request] = monitor.requests
    sent = json.loads(request.body)
    said = [m["content"] for m in sent["messages"] if m["role"] != "tool" and "content" in m]
    assert said[:4] == [script.GREETING, script.QUESTION, script.ANSWER, script.FOLLOW_UP]
    # The fakes' tones are not speech, so only the frameworks' own events can time the replies.
    if not audio:
        assert "wait" in found
        assert values["wait"] == approx(heard[2][1] - heard[1][2], abs=0.5)
        return
    for recording in sent["recordings"]:
        samples = memoryview(base64.b64decode(recording["data"])).cast("h").tolist()
        first = next(index for index, sample in enumerate(samples) if abs(sample) > 1000)
        truth = next(start for role, start, _ in heard if [role] == recording["channels"])
        began = sent["start_unix_seconds"] + first / recording["sample_rate_hz"]
        assert began == approx(truth, abs=0.5)
    assert len(sent["recordings"]) == 2
