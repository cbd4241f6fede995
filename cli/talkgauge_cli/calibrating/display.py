"""Calibrations and improvements on the terminal."""

from collections import Counter

from rich.console import Console

from talkgauge_cli import tables
from talkgauge_cli.calibrating.agreement import Agreement, Calibration, written
from talkgauge_cli.calibrating.improvement import HeldOut, Improvement

_VERDICTS = {
    "better": "The new prompt is significantly better.",
    "worse": "The new prompt is significantly worse. Keep the old one.",
    "none": "Chance could explain the difference. More labels would settle it.",
}


def show_calibration(
    console: Console, judge: Calibration, goal: float, min_kappa: float, most: int
) -> None:
    console.print(tables.text(judge.name, "bold"))
    if judge.consistency is None:
        console.print("Consistency: not measured, as no conversation was answered twice.")
    else:
        met = judge.consistency >= goal
        console.print(
            f"Consistency: {judge.consistency:.1%}, which {'meets' if met else 'misses'} the goal"
            f" of {goal * 100:g}%. The answer varied on {len(judge.unstable):,} of"
            f" {judge.conversations:,} conversations.",
            style="green" if met else "red",
        )
    for reason, count in Counter(judge.failed).most_common(3):
        console.print(tables.text(f"FAILED {count:,} times: {reason}", "red"))
    if judge.failed or judge.skipped:
        failed = sum(judge.failed.values())
        console.print(f"Left out of every figure: {failed:,} FAILED, {judge.skipped:,} SKIPPED.")
    if unstable := list(judge.unstable.items())[:most]:
        rows = [(name, ", ".join(map(written, answers))) for name, answers in unstable]
        tables.show(console, ("conversation", "answers"), rows)
    if judge.labelled_unanswered:
        console.print(
            f"Labelled but never answered: {judge.labelled_unanswered:,}.", style="yellow"
        )
    if judge.agreement:
        _show_agreement(console, judge.agreement, min_kappa, most)
    console.print()


def _show_agreement(console: Console, agreement: Agreement, min_kappa: float, most: int) -> None:
    low, high = agreement.interval
    console.print(
        f"Accuracy: {agreement.accuracy:.1%} of {agreement.cases:,} labelled conversations"
        f" (95% interval {low:.1%} to {high:.1%}), by the commonest answer."
        f" A single run: {agreement.single_run_accuracy:.1%}."
    )
    if agreement.kappa is None:
        console.print("Cohen's kappa: undefined, as every label and answer is the same.")
    elif agreement.misses(min_kappa):
        fault = "no better than chance" if agreement.kappa <= 0 else f"not above {min_kappa:g}"
        console.print(f"Cohen's kappa: {agreement.kappa:.2f}, which is {fault}.", style="red")
        if sum(any(row.values()) for row in agreement.confusion.values()) == 1:
            console.print("All your labels are the same. Add cases that have another answer.")
    else:
        console.print(f"Cohen's kappa: {agreement.kappa:.2f}.")
    if agreement.mean_absolute_error is not None:
        console.print(f"Mean absolute error: {agreement.mean_absolute_error:.2f}.")
    headings = "your label", *(f">judge {kind}" for kind in agreement.confusion)
    rows = [[label, *map(str, row.values())] for label, row in agreement.confusion.items()]
    tables.show(console, headings, rows)
    console.print(f"In dispute: {len(agreement.disputes):,}")
    if rows := [
        [each.conversation_id, written(each.label), written(each.answer), each.explanation]
        for each in agreement.disputes[:most]
    ]:
        tables.show(console, ("conversation", "your label", "judge", "the judge's reason"), rows)


def show_improvement(console: Console, improvement: Improvement) -> None:
    source = f", from {len(improvement.shown)} disputed cases" if improvement.held_out else ""
    console.print(tables.text(f"A new prompt for {improvement.metric}{source}:", "bold"))
    console.print()
    for line in improvement.prompt.splitlines():
        indent = len(line) - len(line.lstrip(" "))
        console.print(" " * (indent + 2), tables.text(line[indent:]), sep="")
    console.print("\nWhat changed:", style="bold")
    for change in improvement.changes:
        console.print(tables.text(f"- {change}"))
    console.print()
    if improvement.held_out:
        _show_held_out(console, improvement.held_out)
    else:
        console.print("It has not been tried. With conversations and --labels, it would be.")
    console.print(f"Tokens spent: {improvement.tokens:,}. The suite file is unchanged.")


def _show_held_out(console: Console, held_out: HeldOut) -> None:
    span = " to ".join(f"{end:+.1%}" for end in held_out.interval or ())
    console.print(
        f"Accuracy on {held_out.cases:,} cases that the rewriting model did not see:"
        f" {held_out.accuracy_before:.1%} before, {held_out.accuracy_after:.1%} after"
        f" (95% interval of the change: {span})."
    )
    for what, ids in (("Fixed", held_out.fixed), ("Broken", held_out.broken)):
        names = f" ({', '.join(ids[:5])}{', ...' * (len(ids) > 5)})" if ids else ""
        console.print(tables.text(f"{what}: {len(ids):,}{names}"))
    if held_out.failed_before or held_out.failed_after:
        counts = f"{held_out.failed_before:,} before, {held_out.failed_after:,} after"
        console.print(f"FAILED, and counted as wrong: {counts}.", style="red")
    console.print(_VERDICTS[held_out.verdict], style="bold")
