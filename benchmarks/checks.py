"""Five substring and five regex checks on tau-bench's chats, beside pydantic-evals."""

import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, Evaluator, EvaluatorContext

import talkgauge
from benchmarks.measure import best_cpu, heading, row
from tests.support.data import DATA
from tests.support.processes import split_services

CHATS = DATA / "chats/airline.jsonl"
COPIES = 20
SUBSTRINGS = ["reservation", "refund", "travel insurance", "human agent", "guarantee"]
PATTERNS = [
    r"\$\d+(\.\d\d)?",
    r"\b[A-Z]{3}\d{3}\b",
    r"(?i)\b(sorry|apologi[sz]e)\b",
    r"\d{4}-\d{2}-\d{2}",
    r"(?i)anything else.*\?",
]
PLUGIN = """
import talkgauge

@talkgauge.metric
def count(conversation):
    return len(conversation.messages)
"""
SUITE = {
    "metrics": [
        {"name": f"m{at}", "check": {"regex": {"pattern": pattern, "role": "agent"}}}
        for at, pattern in enumerate(SUBSTRINGS + PATTERNS)
    ]
}


@dataclass
class Matches(Evaluator[object, str]):
    pattern: str

    def evaluate(self, ctx: EvaluatorContext[object, str]) -> bool:
        return bool(re.search(self.pattern, ctx.output))


def peer(chats: list[dict]) -> list[list[bool]]:
    async def agent_text(messages: list[dict]) -> str:
        return "\n".join(m["content"] or "" for m in messages if m["role"] == "assistant")

    dataset = Dataset(
        name="chats",
        cases=[Case(name=str(at), inputs=chat["messages"]) for at, chat in enumerate(chats)],
        evaluators=[*map(Contains, SUBSTRINGS), *map(Matches, PATTERNS)],
    )
    report = dataset.evaluate_sync(agent_text, progress=False)
    return [[result.value for result in case.assertions.values()] for case in report.cases]


def ours(client: talkgauge.Client, conversations: list) -> list[list[bool]]:
    scored = client.evaluate_many(conversations, SUITE)
    return [[result.number == 1 for result in evaluation] for evaluation in scored]


def python_metric(conversations: list) -> None:
    """A trivial function beside a trivial built-in check, child processes included."""
    checks = {"python": {"function": "mine:count"}, "regex": {"pattern": "refund"}}
    many, costs = conversations * COPIES, {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mine.py").write_text(PLUGIN)
        with (
            split_services("checks", plugins_dir=folder) as servers,
            talkgauge.connect(servers["gateway"].address) as client,
        ):
            for name, spec in checks.items():
                suite = {"metrics": [{"name": name, "check": {name: spec}}]}
                assert client.evaluate(many[0], suite)[name].status == "COMPLETED"
                seconds = best_cpu(lambda suite=suite: list(client.evaluate_many(many, suite)))
                costs[name] = seconds / len(many) * 1000
    heading("A Python metric on a stream, in CPU time per conversation, beside one `regex`")
    row("Counting the messages", costs["python"], costs["regex"], unit="ms", goal="0.5")


def main() -> None:
    chats = [json.loads(line) for line in CHATS.read_text().splitlines()]
    conversations = talkgauge.load_conversations(CHATS)
    verdicts = peer(chats)
    theirs = best_cpu(lambda: peer(chats * 3)) / (3 * len(chats)) * 1000

    def cost(client: talkgauge.Client) -> float:
        assert ours(client, conversations) == verdicts, "the verdicts differ from the peer's"
        many = conversations * COPIES
        return best_cpu(lambda: ours(client, many)) / len(many) * 1000

    heading("Ten text checks, in CPU time per conversation, beside pydantic-evals")
    with talkgauge.local() as client:
        row("`talkgauge.local()`", cost(client), theirs, unit="ms", goal="4")
    with (
        split_services("checks") as servers,
        talkgauge.connect(servers["gateway"].address) as client,
    ):
        row("`EvaluateStream`, three processes", cost(client), theirs, unit="ms", goal="3")
    python_metric(conversations)


if __name__ == "__main__":
    main()
