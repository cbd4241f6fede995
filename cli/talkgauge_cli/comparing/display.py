"""A comparison on the terminal."""

from collections.abc import Mapping

from rich.console import Console

from talkgauge.results.phrases import count_text, number_text
from talkgauge_cli import tables
from talkgauge_cli.comparing.comparison import Comparison, MetricComparison
from talkgauge_cli.comparing.measures import MEAN
from talkgauge_cli.comparing.verdicts import Change

_STYLES = {"worse": "bold red", "better": "green"} | dict.fromkeys(
    ("inconclusive", "changed", "unclear"), "yellow"
)
_PASSED = {True: "passed", False: "missed"}
_FEWEST_THAT_CAN_SHOW = 6


def show(console: Console, comparison: Comparison, most_flips: int) -> None:
    console.print(_pairing(comparison))
    rows = [
        [metric.name if index == 0 else "", *_cells(metric, change, comparison.paired)]
        for metric in comparison.metrics
        for index, change in enumerate(metric.changes)
    ]
    headings = "metric", "measure", ">n", ">before", ">after", ">change", ">95% interval", "verdict"
    tables.show(console, headings, rows, _STYLES)
    for metric in comparison.metrics:
        for note in metric.notes:
            console.print(tables.text(f"{metric.name}: {note}.", "yellow"))
    if any(metric.notes for metric in comparison.metrics):
        console.print()

    if flipped := [metric for metric in comparison.metrics if metric.flips]:
        console.print(f"Flipped: {sum(len(metric.flips) for metric in flipped):,}")
        rows = []
        for metric in flipped:
            for flip in metric.flips[:most_flips]:
                sides = _outcome(flip.before), _outcome(flip.after)
                rows.append([metric.name, flip.conversation_id, *sides, flip.verdict])
            if more := len(metric.flips[most_flips:]):
                rows.append([metric.name, f"and {more:,} more", "", "", ""])
        tables.show(console, ("metric", "conversation", "before", "after", ""), rows, _STYLES)
    _conclude(console, comparison)


def _pairing(comparison: Comparison) -> str:
    (first, second), matched = comparison.conversations, comparison.matched
    if not comparison.paired:
        line = f"Not paired: {first:,} conversations against {second:,}."
    else:
        line = f"Paired by id: {count_text(matched, 'conversation')}."
        if first != matched or second != matched:
            line += (
                f" Without a pair: {first - matched:,} only in the first run, and"
                f" {second - matched:,} only in the second."
            )
        if second != matched:
            line += " So the whole runs are compared too."
    if comparison.repeated_ids:
        line += f" Ids repeat {comparison.repeated_ids:,} times, and are matched in file order."
    return line


def _cells(metric: MetricComparison, change: Change, paired: bool) -> list[str]:
    def figure(value: float | None, sign: str = "") -> str:
        if value is None:
            return "-"
        return _number(value, sign) if change.measure == MEAN else f"{value:{sign}.1%}"

    name = f"mean {metric.unit}".strip() if change.measure == MEAN else change.measure
    return [
        name if change.paired == paired else f"{name}, whole runs",
        "/".join(dict.fromkeys(f"{count:,}" for count in change.counts)),
        figure(change.before),
        figure(change.after),
        figure(change.change, "+"),
        " to ".join(figure(end, "+") for end in change.interval or [None]),
        "" if change.verdict == "none" else change.verdict,
    ]


def _outcome(outcome: Mapping[str, object]) -> str:
    if (value := outcome["value"]) is None:
        return str(outcome["status"])
    shown = number_text(value) if isinstance(value, float) else str(value)
    return shown if outcome["passed"] is None else f"{shown} ({_PASSED[bool(outcome['passed'])]})"


def _number(value: float, sign: str) -> str:
    return sign * (value >= 0) + number_text(value)


def _conclude(console: Console, comparison: Comparison) -> None:
    if worse := [metric.name for metric in comparison.metrics if metric.has("worse")]:
        console.print(tables.text(f"Significant regression: {', '.join(worse)}.", "bold red"))
    if lost := [metric.name for metric in comparison.metrics if metric.lost]:
        console.print(tables.text(f"No longer measured: {', '.join(lost)}.", "bold red"))
    if unsure := [
        m.name for m in comparison.metrics if m.has("inconclusive") and m.name not in worse
    ]:
        line = f"Inconclusive: {', '.join(unsure)} got much worse, on too few conversations to rule"
        console.print(tables.text(f"{line} out chance. Compare more of them.", "bold yellow"))
    if slight := [m.name for m in comparison.metrics if m.has("slight") and m.name not in worse]:
        console.print(tables.text(f"Worse, but within the tolerance: {', '.join(slight)}."))
    if not (worse or lost or unsure):
        console.print("No regression that matters." if slight else "No significant regression.")
        count = comparison.matched if comparison.paired else min(comparison.conversations)
        if count < _FEWEST_THAT_CAN_SHOW:
            console.print("With so few conversations, only a very large one would show.")
