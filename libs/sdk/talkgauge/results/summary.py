"""A run's results added up, in eight bytes or so for each number."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from talkgauge.errors import InputError, suggest
from talkgauge.results import gates
from talkgauge.results.evaluation import Evaluation, Result
from talkgauge.results.gates import Shortfall, Verdict
from talkgauge.results.phrases import count_text, printable
from talkgauge.results.tally import Tally
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.evaluator_pb2 import EvaluateResponse
from talkgauge.v1.result_pb2 import STATUS_FAILED

_WORST = 5

Badness = tuple[int, int, float]
"""Targets missed, metrics FAILED, and how far past their bounds the misses lie."""


class Summary:
    """A run's totals and its verdict. Index it by a metric's name."""

    def __init__(self) -> None:
        self.metrics: dict[str, Tally] = {}
        self.conversations = 0
        """Those that were scored."""
        self.with_misses = self.with_failures = self.with_either = 0
        self.unreadable = 0
        """Inputs that could not be read, and conversations that could not be scored at all."""
        self.repeated_ids = 0
        self.tokens: dict[str, Counter[str]] = defaultdict(Counter)
        """For each model: input, cached and output."""
        self._worst: list[tuple[Badness, int, Evaluation]] = []

    def add(self, evaluation: Evaluation | InputError) -> None:
        if isinstance(evaluation, InputError) or evaluation.error:
            self.unreadable += 1
            return
        self.conversations += 1
        for result in evaluation.proto.results:
            if (tally := self.metrics.get(result.name)) is None:
                tally = self.metrics[result.name] = Tally(Result(result))
            tally.add(result)
            if result.HasField("usage") and (usage := result.usage).input_tokens:
                self.tokens[usage.model].update(
                    input=usage.input_tokens, cached=usage.cached_tokens, output=usage.output_tokens
                )
        missed, failed, _ = badness = self.badness(evaluation)
        if missed or failed:
            self.with_misses += bool(missed)
            self.with_failures += bool(failed)
            self.with_either += 1
            if len(self._worst) < _WORST or badness > self._worst[0][0]:
                keep = heapq.heappush if len(self._worst) < _WORST else heapq.heappushpop
                keep(self._worst, (badness, -self.conversations, _light(evaluation)))

    def badness(self, evaluation: Evaluation) -> Badness:
        """Of an evaluation that has been added."""
        missed, failed, excess = 0, 0, 0.0
        for result in evaluation.proto.results:
            if result.passed:
                continue
            if result.HasField("passed"):
                missed += 1
                for bound in self.metrics[result.name].target.values():
                    if isinstance(bound, int | float) and result.HasField("number"):
                        excess += abs(result.number - bound) / (abs(bound) or 1)
            elif result.status == STATUS_FAILED:
                failed += 1
        return missed, failed, excess

    def __iter__(self) -> Iterator[Tally]:
        return iter(self.metrics.values())

    def __contains__(self, name: object) -> bool:
        return name in self.metrics

    def __getitem__(self, name: str) -> Tally:
        if name not in self.metrics:
            raise KeyError(f"no metric named '{name}'. {suggest(name, self.metrics)}")
        return self.metrics[name]

    @property
    def worst(self) -> list[Evaluation]:
        """A few of those that missed the most targets, the worst first."""
        return [evaluation for *_, evaluation in sorted(self._worst, reverse=True)]

    @property
    def shortfalls(self) -> list[Shortfall]:
        """Every reason why the run did not pass."""
        faults = []
        if self.unreadable:
            faults.append(f"{count_text(self.unreadable, 'input')} could not be read or scored")
        if self.repeated_ids:
            faults.append(f"{count_text(self.repeated_ids, 'conversation')} repeated an id")
        if not self.conversations and not self.unreadable:
            faults.append("no conversations were found")
        return [
            *(Shortfall(Verdict.BAD_INPUT, "", text) for text in faults),
            *(s for t in self.metrics.values() for s in gates.shortfalls(t, self.conversations)),
        ]

    @property
    def passed(self) -> bool:
        """Whether `talkgauge eval` would exit with 0."""
        return not self.shortfalls

    def assert_passed(self) -> None:
        """Raise an AssertionError that explains each target or gate that was not met."""
        __tracebackhide__ = True
        if shortfalls := self.shortfalls:
            lines = [f"the run of {count_text(self.conversations, 'conversation')} did not pass:"]
            lines += [f"  {printable(str(shortfall))}" for shortfall in shortfalls]
            for evaluation in self.worst:
                lines.append(f"{printable(evaluation.conversation_id)}:")
                lines += [f"  {result}" for result in evaluation.problems(allow_skipped=True)]
            raise AssertionError("\n".join(lines))

    def __repr__(self) -> str:
        verdict = "; ".join(map(str, self.shortfalls)) or "passed"
        return printable(
            f"<Summary of {count_text(self.conversations, 'conversation')}: {verdict}>"
        )


def summarize(evaluations: Iterable[Evaluation | InputError]) -> Summary:
    """Add up a run, and judge it by its targets and gates as `talkgauge eval` does."""
    summary = Summary()
    for evaluation in evaluations:
        summary.add(evaluation)
    return summary


def verdict(shortfalls: Iterable[Shortfall]) -> Verdict:
    return max((shortfall.verdict for shortfall in shortfalls), default=Verdict.PASSED)


def _light(evaluation: Evaluation) -> Evaluation:
    """A copy, as the original keeps its recordings and its whole batch in memory."""
    conversation = Conversation(
        id=evaluation.conversation_id, source=evaluation.conversation.source
    )
    return Evaluation(conversation, EvaluateResponse(results=evaluation.proto.results))
