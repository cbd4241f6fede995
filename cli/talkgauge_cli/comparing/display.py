"""A comparison on the terminal."""

from collections.abc import Mapping

from rich.console import Console

from talkgauge.results.phrases import count_text, number_text
from talkgauge_cli import tables
from talkgauge_cli.comparing.comparison import Change, Comparison, MetricComparison
from talkgauge_cli.comparing.measures import MEAN

_STYLES = {"worse": "bold red", "better": "green", "changed": "yellow", "unclear": "yellow"}
_PASSED = {True: "passed", False: "missed"}
_FEWEST_THAT_CAN_SHOW = 6


def show(console: Console, comparison: Comparison, most_flips: int) -> None:
    console.print(_pairing(comparison))
    rows = [
        [metric.name if index == 0 else "", *_cells(metric, change)]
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
                f" Left out: {first - matched:,} only in the first run, and {second - matched:,}"
                " only in the second. --unpaired uses them all."
            )
    if comparison.repeated_ids:
        line += f" Ids repeat {comparison.repeated_ids:,} times, and are matched in file order."
    return line


def _cells(metric: MetricComparison, change: Change) -> list[str]:
    def figure(value: float | None, sign: str = "") -> str:
        if value is None:
            return "-"
        return _number(value, sign) if change.measure == MEAN else f"{value:{sign}.1%}"

    return [
        f"mean {metric.unit}".strip() if change.measure == MEAN else change.measure,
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
    if not (worse or lost):
        console.print("No significant regression.")
        count = comparison.matched if comparison.paired else min(comparison.conversations)
        if count < _FEWEST_THAT_CAN_SHOW:
            console.print("With so few conversations, even a large one would not show.")
