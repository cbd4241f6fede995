"""Has a prompt rewritten from some labelled cases, and tries it on the others."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from talkgauge import Client, Conversation, Suite, TalkgaugeError
from talkgauge.v1.judge_pb2 import DisputedCase
from talkgauge_cli.calibrating.agreement import written
from talkgauge_cli.calibrating.labels import Answer
from talkgauge_cli.calibrating.trials import Case, Trials, judges_of
from talkgauge_cli.comparing import statistics

_ALPHA = 0.05


@dataclass
class HeldOut:
    """Both prompts on cases that the rewriting model did not see. A FAILED case is wrong."""

    cases: int
    accuracy_before: float
    accuracy_after: float
    interval: statistics.Interval | None
    verdict: str
    fixed: list[str]
    broken: list[str]
    failed_before: int
    failed_after: int


@dataclass
class Improvement:
    """A rewritten prompt, and how it did beside the old one."""

    metric: str
    prompt: str
    changes: list[str]
    shown: list[str]
    """The ids of the disputed cases that the rewriting model saw."""
    held_out: HeldOut | None
    tokens: int


def improve(
    client: Client,
    trials: Trials,
    suite: Suite,
    name: str,
    conversations: Sequence[Conversation],
    labels: Mapping[str, Answer],
    most_cases: int,
) -> Improvement:
    """The conversations are those with labels, if any."""
    if len(conversations) == 1:
        raise TalkgaugeError("it takes two labelled conversations: one to learn from, one to test")
    teaching, testing = _split(conversations, labels)
    disputed: list[DisputedCase] = []
    if teaching:
        disputed = _disputed(trials.run(suite, [name], teaching)[name], labels)[:most_cases]
    reply = client.improve_prompt(suite, name, disputed)

    held_out = None
    if testing:
        rewritten = Suite()
        rewritten.CopyFrom(suite)
        judges_of(rewritten)[name].prompt = reply.prompt
        before, after = (trials.run(each, [name], testing)[name] for each in (suite, rewritten))
        held_out = _held_out(before, after, labels)
    shown = [case.conversation.id for case in disputed]
    tokens = trials.tokens + reply.usage.input_tokens + reply.usage.output_tokens
    return Improvement(name, reply.prompt, list(reply.changes), shown, held_out, tokens)


def _split(
    conversations: Sequence[Conversation], labels: Mapping[str, Answer]
) -> tuple[list[Conversation], list[Conversation]]:
    """Halves with the same mix of labels.

    The judge's answers play no part: cases picked for being wrong would get better by chance.
    """
    ordered = sorted(
        conversations, key=lambda c: (labels[c.id], hashlib.sha256(c.id.encode()).digest())
    )
    return ordered[1::2], ordered[::2]


def _disputed(cases: Sequence[Case], labels: Mapping[str, Answer]) -> list[DisputedCase]:
    """Each label's in turn, so that the first few show every kind of mistake."""
    by_label: dict[Answer, list[DisputedCase]] = {}
    for case in cases:
        label, whole = labels[case.conversation.id], case.conversation
        if case.answer not in (None, label):
            dispute = DisputedCase(
                conversation=Conversation(id=whole.id, messages=whole.messages),
                judge_answer=written(case.answer),
                judge_explanation=case.explanation,
                label=written(label),
            )
            by_label.setdefault(label, []).append(dispute)
    ranked = [item for kind in by_label.values() for item in enumerate(kind)]
    return [dispute for _, dispute in sorted(ranked, key=lambda item: item[0])]


def _held_out(
    before: Sequence[Case], after: Sequence[Case], labels: Mapping[str, Answer]
) -> HeldOut:
    # Where both runs had nothing to judge, neither prompt was put to the test.
    pairs = [
        (old, new)
        for old, new in zip(before, after, strict=True)
        if any(result.status != "SKIPPED" for result in old.results + new.results)
    ]
    if not pairs:
        raise TalkgaugeError("the metric is SKIPPED for every conversation that was held out")
    ids = np.array([old.conversation.id for old, _ in pairs])
    sides = list(zip(*pairs, strict=True))
    was, now = (np.array([c.answer == labels[c.conversation.id] for c in s], float) for s in sides)
    failed = [sum(not case.answers for case in side) for side in sides]
    # An outage during the first run must not pass for a gain.
    fair = np.where([bool(old.answers) for old, _ in pairs], was, now)
    [p_value] = statistics.p_values([(fair, now)], paired=True)
    verdict = "none" if p_value > _ALPHA else "better" if now.sum() > fair.sum() else "worse"
    return HeldOut(
        cases=len(pairs),
        accuracy_before=float(was.mean()),
        accuracy_after=float(now.mean()),
        interval=statistics.interval(was, now, paired=True),
        verdict=verdict,
        fixed=ids[now > fair].tolist(),
        broken=ids[now < fair].tolist(),
        failed_before=failed[0],
        failed_after=failed[1],
    )
