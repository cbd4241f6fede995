"""Asks a suite's judges the same questions several times."""

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import click

from talkgauge import Client, Conversation, Evaluation, InputError, Result, Suite, TalkgaugeError
from talkgauge.errors import suggest
from talkgauge.inputs.conversations import Conversations
from talkgauge.results.phrases import printable
from talkgauge.v1.evaluator_pb2 import EvaluateResponse
from talkgauge.v1.judge_pb2 import Judge
from talkgauge_cli.calibrating.labels import Answer, as_answer


@dataclass
class Case:
    """What one judge made of one conversation in each run."""

    conversation: Conversation
    results: list[Result]

    @property
    def answers(self) -> list[Answer]:
        return [as_answer(each.value) for each in self.results if each.value is not None]

    @property
    def answer(self) -> Answer | None:
        """The commonest. A tie goes to the earliest, which favours no answer."""
        return next((answer for answer, _ in Counter(self.answers).most_common(1)), None)

    @property
    def explanation(self) -> str:
        """That of the first run to give the commonest answer."""
        given = [each.explanation for each in self.results if each.value is not None]
        return given[self.answers.index(self.answer)] if self.answer is not None else ""


def judges_of(suite: Suite) -> dict[str, Judge]:
    if judges := {each.name: each.judge for each in suite.metrics if each.HasField("judge")}:
        return judges
    raise TalkgaugeError("the suite has no judge metric")


def choose(judges: Collection[str], names: Sequence[str]) -> list[str]:
    for name in set(names).difference(judges):
        raise TalkgaugeError(f"the suite has no judge metric '{name}'. {suggest(name, judges)}")
    return [name for name in judges if name in names or not names]


def gather(conversations: Conversations) -> list[Conversation]:
    """All of them, or an error before anything is spent."""
    found: dict[str, Conversation] = {}
    for each in conversations:
        if isinstance(each, InputError):
            raise each
        if (twin := found.setdefault(each.id, each)) is not each:
            raise InputError(each.source, f"the id '{each.id}' is also that of {twin.source}")
    if conversations.unread:
        click.echo(printable(f"Warning: {conversations.unread}"), err=True)
    if not found:
        raise TalkgaugeError("no conversations were found")
    return list(found.values())


def narrow(suite: Suite, names: Collection[str]) -> Suite:
    """Just these metrics and what bears on their answers, for every conversation."""
    # Packed questions share a request, so each can sway the others.
    wanted = set(judges_of(suite) if suite.pack_judges else names)
    while True:
        kept = [metric for metric in suite.metrics if metric.name in wanted]
        needs = {n for m in kept for n in (*m.judge.depends_on, *(w.metric for w in m.when))}
        needs |= {part.name for m in kept for part in m.check.scorecard.parts}
        if needs <= wanted:
            break
        wanted |= needs
    narrowed = Suite(agent=suite.agent, metrics=kept, pack_judges=suite.pack_judges)
    if suite.HasField("transcription"):
        narrowed.transcription.CopyFrom(suite.transcription)
    for metric in narrowed.metrics:
        metric.ClearField("sample_rate")
    return narrowed


class Trials:
    """Counts what is spent, and holds all of it to one budget."""

    def __init__(self, client: Client, runs: int, timeout: float | None, budget: int | None):
        self._client, self._timeout, self._budget = client, timeout, budget
        self.runs = runs
        self.tokens = 0
        self._settled: dict[str, EvaluateResponse] = {}
        """By id, the results of the metrics that are no judges. One of them may be a POST."""

    def run(
        self, suite: Suite, names: Sequence[str], conversations: Sequence[Conversation]
    ) -> dict[str, list[Case]]:
        suite = narrow(suite, names)
        kept = [metric.name for metric in suite.metrics]
        for problem in self._client.validate(suite).problems:
            if not problem.warning:
                # Its position is no longer that in the file.
                field = re.sub(r"^metrics\[(\d+)]", lambda m: kept[int(m[1])], problem.field)
                raise TalkgaugeError(f"the suite cannot be run: {field}: {problem.message}")
        cases = {name: [Case(each, []) for each in conversations] for name in names}
        total, hidden = self.runs * len(conversations), not sys.stderr.isatty()
        with click.progressbar(
            length=total, label="Judging", file=sys.stderr, hidden=hidden
        ) as bar:
            for _ in range(self.runs):
                for index, results in enumerate(self._once(suite, conversations)):
                    for name in names:
                        cases[name][index].results.append(results[name])
                    bar.update(1)
        return cases

    def _once(
        self, suite: Suite, conversations: Sequence[Conversation]
    ) -> Iterable[dict[str, Result]]:
        judges = judges_of(suite)
        for evaluation in self._client.evaluate_many(
            [Evaluation(c, self._settled.get(c.id, EvaluateResponse())) for c in conversations],
            suite,
            no_cache=True,
            timeout_seconds=self._timeout,
            token_budget=self._budget and max(self._budget - self.tokens, 0),
        ):
            if evaluation.error:
                raise InputError(evaluation.conversation.source, evaluation.error.reason)
            others = [result.proto for result in evaluation if result.name not in judges]
            self._settled[evaluation.conversation.id] = EvaluateResponse(results=others)
            for result in evaluation:
                if result.code == "NOT_CONFIGURED":
                    raise TalkgaugeError(f"{result.name}: {result.reason}")
                self.tokens += result.proto.usage.input_tokens + result.proto.usage.output_tokens
            yield {result.name: result for result in evaluation}
