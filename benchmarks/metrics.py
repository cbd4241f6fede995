"""Every metric alone, through every interface, on a three-minute call and on one of thirty."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc

import talkgauge
from benchmarks import load
from benchmarks.measure import cpu_seconds
from talkgauge.contract.proto_dict import to_plain
from talkgauge.v1.evaluator_pb2 import EvaluateRequest
from talkgauge.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from talkgauge_cli.reference import catalogue
from tests.support.metrics import suite
from tests.support.models import StandInProcess
from tests.support.processes import run_cli, split_services
from tests.support.web import WebServer

SECONDS = (180, 1800)


def metrics(api_url: str) -> dict[str, dict[str, Any]]:
    """One of each. Those not named here have their defaults."""
    parameters = {
        "check.metadata_field": {"key": "csat", "type": "float"},
        "check.regex": {"pattern": r"(?i)\b(promise|guarantee)\b"},
        "check.words_per_message": {"operator": "lte", "threshold": 12},
        "check.api_state": {"url": api_url, "expected": {}},
        "check.observation_match": {"observation": "after", "expected": {"cards": 1}},
        "check.tool_calls": {"expected": ["replace_card"], "order": "in_order"},
        "sql": load.SQL[0]["sql"],
        "judge": load.JUDGES[0]["judge"],
    }
    found = {}
    for key, _ in catalogue():
        family, _, arm = key.partition(".")
        spec = parameters.get(key, {})
        found[key] = {"name": "m", family: {arm: spec} if arm else spec}
    return found


def call_of(seconds: int) -> talkgauge.Conversation:
    call = load.long_call(seconds, 8000)
    call.observations_json = '{"after": {"cards": 1}}'
    for second in range(1, seconds + 1):
        times = {
            "start_time_unix_nano": second * 10**9,
            "end_time_unix_nano": second * 10**9 + 10**8,
        }
        call.spans.add(name="llm", span_id=f"{second:x}", **times)
    return call


def each_ms(work: Callable[[int], object], least_seconds: float = 0.3) -> float:
    """CPU time for one, from as many as fill the time. `work(n)` does n of them."""
    began = time.monotonic()
    work(2)
    count = min(max(int(2 * least_seconds / (time.monotonic() - began)), 2), 2000)
    before = cpu_seconds()
    work(count)
    return (cpu_seconds() - before) / count * 1000


def save(call: talkgauge.Conversation, folder: Path) -> Path:
    plain = to_plain(call)
    (folder / f"{len(call.spans)}.wav").write_bytes(plain["recordings"][0].pop("data"))
    plain["recordings"][0]["path"] = f"{len(call.spans)}.wav"
    file = folder / f"{len(call.spans)}.json"
    file.write_text(json.dumps(plain))
    return file


def main(stack: ExitStack) -> None:
    api, model = stack.enter_context(WebServer()), stack.enter_context(StandInProcess())
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    settings = model.settings(allowed_hosts=api.host)
    address = stack.enter_context(split_services(**settings))["gateway"].address
    local = stack.enter_context(talkgauge.local(**settings))
    remote = stack.enter_context(talkgauge.connect(address))
    stub = EvaluatorServiceStub(stack.enter_context(grpc.insecure_channel(address)))
    calls = [call_of(seconds) for seconds in SECONDS]
    files = [save(call, folder) for call in calls]

    def costs(key: str, metric: dict[str, Any], call: talkgauge.Conversation, file: Path) -> list:
        one = suite(metric)
        request = EvaluateRequest(suite=one, conversation=call, options={"no_cache": True})
        if not key.startswith("audio"):
            request.conversation.ClearField("recordings")
        sent = request.conversation
        (folder / "suite.json").write_text(json.dumps({"metrics": [metric]}))
        for client in (local, remote):
            result = client.evaluate(sent, one)["m"]
            assert result.status != "FAILED", result.reason
        before = cpu_seconds()
        assert run_cli("eval", folder / "suite.json", file, **settings).returncode == 0
        command = (cpu_seconds() - before) * 1000
        return [
            each_ms(lambda n: list(local.evaluate_many([sent] * n, one, no_cache=True))),
            each_ms(lambda n: [stub.Evaluate(request) for _ in range(n)]),
            each_ms(lambda n: list(remote.evaluate_many([sent] * n, one, no_cache=True))),
            command,
        ]

    print("\n## CPU ms for one metric on a 3-minute / 30-minute call at 8 kHz\n")
    print("| Metric | `local()` | `Evaluate` | `EvaluateStream` | `talkgauge eval` |")
    print("| --- " * 5 + "|")
    for key, metric in metrics(api.url).items():
        if any(word in key for word in sys.argv[1:] or [""]):
            small, large = (costs(key, metric, *each) for each in zip(calls, files, strict=True))
            cells = (f"{_figure(a)} / {_figure(b)}" for a, b in zip(small, large, strict=True))
            print(f"| `{key}` | {' | '.join(cells)} |", flush=True)


def _figure(ms: float) -> str:
    return f"{ms:.0f}" if ms >= 10 else f"{ms:.2g}"


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources)
