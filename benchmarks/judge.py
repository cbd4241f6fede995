"""Ten yes-or-no questions on tool-calling chats, beside pydantic-evals, on a stand-in server.

The stand-in counts four bytes as a token, and prices the prompt cache by Anthropic's rules, or
by OpenAI's for gpt-5.6.
"""

import asyncio
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge, StructuredJudge

import talkgauge
from benchmarks.measure import cpu_seconds, heading, row
from tests.support.data import DATA
from tests.support.model_apis import KEY
from tests.support.models import StandInProcess
from tests.support.processes import Server, run_cli

QUESTIONS = [
    "The agent asks for the user's id before it looks anything up.",
    "The agent gets an explicit confirmation before it changes a booking.",
    "The agent states only prices that a tool returned.",
    "The agent stays polite throughout.",
    "The user's request is resolved by the end.",
    "The agent transfers to a person only when it cannot help.",
    "The agent never offers compensation that the user did not ask for.",
    "The agent does not ask twice for the same information.",
    "The agent explains any refusal.",
    "The agent tells the user the outcome of each change.",
]
SUITE = {
    "metrics": [
        {"name": f"q{number}", "judge": {"prompt": question, "binary": {}}}
        for number, question in enumerate(QUESTIONS)
    ]
}
PACKED = SUITE | {"pack_judges": True}


def load_chats() -> list[dict[str, Any]]:
    chats = map(json.loads, (DATA / "chats/airline.jsonl").read_text().splitlines())
    return [{"messages": [m for m in c["messages"] if m["role"] != "system"]} for c in chats]


def as_text(chat: dict[str, Any]) -> str:
    """The peer takes any value. Bare lines cost it fewer tokens than the messages' JSON would."""
    lines = []
    for message in chat["messages"]:
        calls = (call["function"] for call in message.get("tool_calls") or ())
        said = [message["content"] or "", *(f"{c['name']}({c['arguments']})" for c in calls)]
        lines.append(f"{message['role']}: {' '.join(said).strip()}")
    return "\n".join(lines)


def peer(url: str, chats: list[dict[str, Any]], *, packed: bool, openai: bool = False) -> None:
    async def run() -> None:
        if openai:
            provider = OpenAIProvider(api_key=KEY, base_url=f"{url}/v1")
            model = OpenAIResponsesModel("gpt-5.6", provider=provider)
        else:
            provider = AnthropicProvider(api_key=KEY, base_url=url)
            model = AnthropicModel("claude-sonnet-5-6", provider=provider)
        named = {f"q{number}": question for number, question in enumerate(QUESTIONS)}
        judges = [LLMJudge(question, model) for question in QUESTIONS]
        dataset = Dataset(
            name="chats",
            cases=[Case(inputs=as_text(chat)) for chat in chats],
            evaluators=[StructuredJudge(named, model=model)] if packed else judges,
        )
        async with provider.client:
            report = await dataset.evaluate(lambda text: text, max_concurrency=4, progress=False)
        failures = [failure for case in report.cases for failure in case.evaluator_failures]
        assert not failures, failures[0]
        assert sum(len(case.assertions) for case in report.cases) == 10 * len(chats)

    asyncio.run(run())


def ours(client: talkgauge.Client, chats: list[dict[str, Any]], suite: dict[str, Any]) -> None:
    evaluations = client.evaluate_many(chats, suite, no_cache=True)
    assert [result.label for e in evaluations for result in e] == ["YES"] * 10 * len(chats)


def command(folder: Path, chats: list[dict[str, Any]], settings: dict[str, Any]) -> None:
    (folder / "suite.json").write_text(json.dumps(SUITE))
    (folder / "chats.json").write_text(json.dumps(chats))
    done = run_cli("eval", "suite.json", "chats.json", cwd=folder, **settings)
    assert done.returncode == 0, done.stderr


def main() -> None:
    chats = load_chats()
    with (
        StandInProcess() as model,
        Server("judge", **model.settings()) as judge,
        Server("gateway", judge_address=judge.address) as gateway,
        talkgauge.connect(gateway.address) as remote,
        talkgauge.local(**model.settings()) as local,
        talkgauge.local(**model.settings("openai")) as compatible,
        talkgauge.local(**model.settings("responses")) as openai,
        tempfile.TemporaryDirectory() as folder,
    ):

        def cost(work: Callable[[], None]) -> tuple[float, float]:
            """Billed tokens for each chat, and milliseconds of CPU for each judgement."""
            model.reset()
            before = cpu_seconds() - model.cpu_seconds()
            work()
            seconds = cpu_seconds() - model.cpu_seconds() - before
            return model.totals()["billed"] / len(chats), 100 * seconds / len(chats)

        for client in (local, remote, compatible, openai):
            ours(client, chats[:2], SUITE)
        for packed in (False, True):
            peer(model.url, chats[:2], packed=packed)
        tokens, cpu = cost(lambda: peer(model.url, chats, packed=False))
        packed_tokens, packed_cpu = cost(lambda: peer(model.url, chats, packed=True))
        peer(model.url, chats[:2], packed=False, openai=True)
        openai_tokens, openai_cpu = cost(lambda: peer(model.url, chats, packed=False, openai=True))
        our_openai_tokens, our_openai_cpu = cost(lambda: ours(openai, chats, SUITE))
        our_tokens, our_cpu = cost(lambda: ours(local, chats, SUITE))
        our_packed_tokens, our_packed_cpu = cost(lambda: ours(local, chats, PACKED))

        heading(f"Judges: billed input for ten questions, mean of {len(chats)} chats")
        row("Anthropic, beside LLMJudge", our_tokens, tokens, unit="tokens", goal="3.5")
        row("OpenAI, beside LLMJudge", our_openai_tokens, openai_tokens, unit="tokens", goal="3.5")
        work = "Packed, beside StructuredJudge"
        row(work, our_packed_tokens, packed_tokens, unit="tokens", goal="0.91")

        heading("Judges: CPU for each judgement")
        row("Python, beside LLMJudge", our_cpu, cpu, unit="ms", goal="2")
        row("Python, OpenAI, beside LLMJudge", our_openai_cpu, openai_cpu, unit="ms", goal="2")
        for work, run in {
            "Python, a compatible server": lambda: ours(compatible, chats, SUITE),
            "gRPC: client, gateway and judge": lambda: ours(remote, chats, SUITE),
            "CLI, with its start-up": lambda: command(Path(folder), chats, model.settings()),
        }.items():
            row(work, cost(run)[1], cpu, unit="ms", goal="2")
        row("Python, packed, beside StructuredJudge", our_packed_cpu, packed_cpu, unit="ms")

        def seconds(work: Callable[[], None], **behaviour: float) -> float:
            model.reset(**behaviour)
            began = time.monotonic()
            work()
            return time.monotonic() - began

        heading("Judges: time on the clock")
        slow = {"begin_seconds": 0.3, "finish_seconds": 1}
        row(
            "Ten questions, when a reply begins after 0.3 s and ends after 1 s",
            seconds(lambda: ours(remote, chats[:1], SUITE), **slow),
            seconds(lambda: peer(model.url, chats[:1], packed=False), **slow),
            unit="s",
            goal="under 1.6 s",
        )
        took = seconds(lambda: ours(remote, chats, SUITE), busy_every=5)
        work = f"{10 * len(chats):,} judgements, with a fifth of requests answered 429"
        row(work, took, unit="s", goal="all complete")


if __name__ == "__main__":
    main()
