"""`talkgauge eval` with its outputs, `talkgauge report`, and the page in a browser.

The peer is pydantic-evals, which checks the same fields, prints its table and saves its results.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile
import soxr
from playwright.sync_api import expect, sync_playwright

from benchmarks.measure import heading, row
from tests.support.browsers import OFFLINE
from tests.support.metrics import field
from tests.support.processes import COMMAND, environment

METRICS = 10
PAGE_SIZE = 5000
PEER_SIZE = 2000
WORDS = "my card was lost on friday and i would like you to send another one to this address"
EXAMPLE = Path(__file__).parents[1] / "examples/call.json"

PEER = """
import json, sys
from dataclasses import dataclass
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator
from pydantic_evals.reporting import EvaluationReportAdapter

@dataclass
class AtMost(Evaluator):
    key: str
    def evaluate(self, ctx):
        return {self.key: ctx.metadata[self.key], self.key + "_met": ctx.metadata[self.key] <= 3}

calls = map(json.loads, open(sys.argv[1]))
cases = [Case(name=c["id"], inputs=None, metadata=c["metadata"]) for c in calls]
checks = [AtMost(f"m{n}") for n in range(int(sys.argv[2]))]
async def task(inputs): pass
report = Dataset(name="d", cases=cases, evaluators=checks).evaluate_sync(task, progress=False)
print(report.averages())
open("peer.json", "wb").write(EvaluationReportAdapter.dump_json(report))
"""


def write_calls(path: Path, count: int, messages: int) -> str:
    chance, words = random.Random(count), WORDS.split()
    with path.open("w") as file:
        for n in range(count):
            said = [
                {"role": ("agent", "user")[k % 2], "content": " ".join(chance.choices(words, k=25))}
                for k in range(messages)
            ]
            metadata = {f"m{k}": round(chance.gauss(2, 0.5), 3) for k in range(METRICS)}
            print(json.dumps({"id": f"c{n}", "messages": said, "metadata": metadata}), file=file)
    return path.name


def cost(folder: Path, *command: object) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a whole process."""
    arguments = list(map(str, command))
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(arguments, cwd=folder, env=environment(), stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode > 1:
        raise RuntimeError(f"{arguments[-4:]} ended with {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def scoring(folder: Path) -> None:
    heading(f"eval: {METRICS} metadata checks with targets, a summary and a results file")
    run = [*COMMAND, "eval", "suite.json"]
    calls = write_calls(folder / "small.jsonl", PEER_SIZE, 4)
    cpu, memory = cost(folder, *run, calls, "--output", "r.jsonl")
    peer_cpu, peer_memory = cost(folder, sys.executable, "-c", PEER, calls, METRICS)
    if not (folder / "peer.json").exists():
        raise RuntimeError("the peer did not finish")
    row(f"{PEER_SIZE:,} conversations, CPU with start-up", cpu, peer_cpu, unit="s", goal="2")
    row(f"{PEER_SIZE:,} conversations, peak memory", memory, peer_memory, unit="MB")
    for count in (10_000, 100_000):
        calls = write_calls(folder / "large.jsonl", count, 4)
        cpu, memory = cost(folder, *run, calls, "--output", f"{count}.jsonl")
        row(f"{count:,} conversations, CPU for each", cpu / count * 1000, unit="ms")
        row(f"{count:,} conversations, peak memory", memory, unit="MB")


def page(folder: Path) -> None:
    heading(f"The report of {PAGE_SIZE:,} conversations, each of 30 messages")
    calls = write_calls(folder / "page.jsonl", PAGE_SIZE, 30)
    run = [*COMMAND, "eval", "suite.json", calls, "--output", "r.jsonl"]
    row("eval, CPU", cost(folder, *run)[0], unit="s")
    row("eval --report, CPU", cost(folder, *run, "--report", "r.html")[0], unit="s")
    row("eval --resume with nothing left, CPU", cost(folder, *run, "--resume")[0], unit="s")
    row("report from saved results, CPU", cost(folder, *COMMAND, "report", "r.jsonl")[0], unit="s")
    row("Size of the page", (folder / "r.html").stat().st_size / 1e6, unit="MB")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        tab = browser.new_page(offline=True)
        table = tab.locator("#conversations")
        steps = {
            "Open it": (lambda: tab.goto((folder / "r.html").as_uri()), table.locator("tbody a")),
            "Sort by a metric": (
                lambda: table.get_by_role("button", name="m3").dispatch_event("click"),
                table.locator("[aria-sort=descending]"),
            ),
            "Search every transcript at once": (
                lambda: table.get_by_label("Search").fill("lost card on friday"),
                table.locator("mark", has_text="friday"),
            ),
            "Search once the page has unpacked its text": (
                lambda: table.get_by_label("Search").fill("send my address"),
                table.locator("mark", has_text="address"),
            ),
            "Open a conversation": (
                lambda: table.locator("tbody a").first.dispatch_event("click"),
                tab.locator(".message"),
            ),
        }
        for name, (act, outcome) in steps.items():
            start = time.perf_counter()
            act()
            expect(outcome.first).to_be_visible(timeout=60_000)
            row(f"{name}, wall clock in Chromium", (time.perf_counter() - start) * 1000, unit="ms")
        browser.close()


def audio(folder: Path) -> None:
    heading("Adding audio to a report, up to its 20 MB")
    call = json.loads(EXAMPLE.read_text()) | {"metadata": {f"m{k}": 1 for k in range(METRICS)}}
    opus = EXAMPLE.parent / call["recordings"][0]["path"]
    samples, rate = soundfile.read(opus)
    soundfile.write(wav := folder / "call.wav", soxr.resample(samples, rate, 8000), 8000)
    for kind, path in (("Opus, which goes in as it is", opus), ("WAV at 8 kHz", wav)):
        call["recordings"][0]["path"] = str(path)
        calls = [call | {"id": f"v{n}"} for n in range(200)]
        (folder / "voice.json").write_text(json.dumps(calls))
        run = [*COMMAND, "eval", "suite.json", "voice.json", "--report", "v.html"]
        without, _ = cost(folder, *run, "--audio-mb", 0)
        cpu, memory = cost(folder, *run)
        held = (folder / "v.html").read_text().count('id="audio-') * len(samples) / rate
        row(f"{kind}, CPU for {held / 60:.0f} minutes", cpu - without, unit="s")
        row(f"{kind}, peak memory", memory, unit="MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        metrics = [field(f"m{n}", target={"lte": 3}) for n in range(METRICS)]
        (folder / "suite.json").write_text(json.dumps({"metrics": metrics}))
        scoring(folder)
        page(folder)
        audio(folder)


if __name__ == "__main__":
    main()
