"""How well a judge agrees with itself, and with labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import fmean, mean

from talkgauge_cli.calibrating.labels import Answer
from talkgauge_cli.calibrating.trials import Case
from talkgauge_cli.comparing.statistics import Interval, wilson


@dataclass
class Dispute:
    """A conversation on which the judge and the label differ."""

    conversation_id: str
    label: Answer
    answer: Answer
    explanation: str


@dataclass
class Agreement:
    """Of the judge's commonest answers with the labels."""

    cases: int
    accuracy: float
    interval: Interval
    single_run_accuracy: float
    kappa: float | None
    """None where judge and labels all give one answer, as chance would then agree too."""
    mean_absolute_error: float | None
    confusion: dict[str, dict[str, int]]
    """Counts by label, then by the judge's answer."""
    disputes: list[Dispute]

    def misses(self, min_kappa: float) -> bool:
        return self.kappa is not None and self.kappa <= min_kappa


@dataclass
class Calibration:
    """What was found of one judge."""

    name: str
    conversations: int
    consistency: float | None
    """How often two runs on one conversation give the same answer."""
    unstable: dict[str, list[Answer]]
    failed: dict[str, int]
    """FAILED results, by reason."""
    skipped: int
    labelled_unanswered: int
    agreement: Agreement | None

    def exit_status(
        self, runs: int, goal: float, min_accuracy: float | None, min_kappa: float
    ) -> int:
        wanted = [(self.consistency, goal)] if runs > 1 else []
        if min_accuracy is not None:
            wanted.append((self.agreement.accuracy if self.agreement else None, min_accuracy))
        statuses = [3 if figure is None else int(figure < least) for figure, least in wanted]
        if self.agreement:
            statuses.append(int(self.agreement.misses(min_kappa)))
        elif self.labelled_unanswered:
            statuses.append(3)
        return 3 if self.failed else max(statuses, default=0)


def calibrate(name: str, cases: Sequence[Case], labels: Mapping[str, Answer]) -> Calibration:
    results = [result for case in cases for result in case.results]
    repeated = [case for case in cases if len(case.answers) > 1]
    labelled = [case for case in cases if case.conversation.id in labels]
    return Calibration(
        name,
        conversations=len(cases),
        consistency=float(mean(_alike(case.answers) for case in repeated)) if repeated else None,
        unstable={c.conversation.id: c.answers for c in repeated if len(set(c.answers)) > 1},
        failed=Counter(result.reason for result in results if result.status == "FAILED"),
        skipped=sum(result.status == "SKIPPED" for result in results),
        labelled_unanswered=sum(not case.answers for case in labelled),
        agreement=_agreement(labelled, labels),
    )


def written(answer: Answer) -> str:
    return answer if isinstance(answer, str) else f"{answer:.10g}"


def _alike(answers: Sequence[Answer]) -> Fraction:
    """The share of pairs that agree. Unlike the majority's share, more runs do not shift it."""
    pairs = len(answers) * (len(answers) - 1)
    return Fraction(sum(count * (count - 1) for count in Counter(answers).values()), pairs)


def _agreement(cases: Sequence[Case], labels: Mapping[str, Answer]) -> Agreement | None:
    rows = [
        (case, labels[case.conversation.id], answer)
        for case in cases
        if (answer := case.answer) is not None
    ]
    if not (count := len(rows)):
        return None
    cells = Counter((label, answer) for _, label, answer in rows)
    theirs, ours = Counter(row[1] for row in rows), Counter(row[2] for row in rows)
    kinds = sorted(theirs | ours)
    hits = sum(cells[kind, kind] for kind in kinds)
    chance = Fraction(sum(theirs[kind] * ours[kind] for kind in kinds), count)
    errors = [abs(a - b) for _, a, b in rows if isinstance(a, float) and isinstance(b, float)]
    return Agreement(
        cases=count,
        accuracy=hits / count,
        interval=wilson(hits, count),
        single_run_accuracy=fmean(c.answers.count(label) / len(c.answers) for c, label, _ in rows),
        kappa=float((hits - chance) / (count - chance)) if len(kinds) > 1 else None,
        mean_absolute_error=fmean(errors) if errors else None,
        confusion={written(a): {written(b): cells[a, b] for b in kinds} for a in kinds},
        disputes=[
            Dispute(case.conversation.id, label, answer, case.explanation)
            for case, label, answer in rows
            if label != answer
        ],
    )
