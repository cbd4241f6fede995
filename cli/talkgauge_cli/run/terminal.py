"""Progress and the summary, in a terminal. All that users wrote goes through `text`."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from talkgauge import Evaluation, Result, Summary
from talkgauge.results.gates import findings_text, too_few_passed
from talkgauge.results.phrases import count_text, percent_text, printable, target_text, value_text
from talkgauge.results.summary import verdict
from talkgauge.results.tally import Tally
from talkgauge_cli import tables
from talkgauge_cli.run.chosen_suite import Told
from talkgauge_cli.tables import text
from talkgauge_report.run_summary import FEW, VERDICTS, RunSummary, figures

_ROOMY = 110
_LEAST_NEEDED = (">Max", "Target", ">Measured")
_REASONS_SHOWN = 3


def say(line: str) -> None:
    """One line on standard error, above any progress display."""
    print(line, file=sys.stderr)


@contextmanager
def progress(summary: Summary) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.live import Live
    from rich.spinner import Spinner

    spinner, start = Spinner("dots", style="cyan"), time.monotonic()

    def status() -> RenderableType:
        seconds = time.monotonic() - start
        spinner.text = Text(
            f"{summary.conversations:,} scored, {summary.with_misses:,} missed a target,"
            f" {summary.with_failures:,} had a metric fail"
            f" ({seconds:.0f} s, {summary.conversations / max(seconds, 1):,.1f} a second)"
        )
        return spinner

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Live(get_renderable=status, console=console, transient=True, redirect_stdout=False):
        yield


def show(record: RunSummary, told: Told | None = None) -> None:
    console = tables.console()
    for part in _parts(record, told or Told(), roomy=console.width >= _ROOMY):
        console.print(part, soft_wrap=isinstance(part, Text))


def _parts(record: RunSummary, told: Told, *, roomy: bool) -> Iterator[RenderableType]:
    summary = record.summary
    if summary.conversations <= FEW:
        for evaluation in record.first:
            yield _heading(evaluation.conversation_id)
            yield _one_conversation(evaluation, told)
    if summary.conversations > 1 and summary.metrics:
        yield _heading(f"{record.title}: {count_text(summary.conversations, 'conversation')}")
        yield _statistics(
            [([name], tally) for name, tally in summary.metrics.items()], ["Metric"], roomy
        )
    if record.group_by and record.groups:
        yield _heading(f"By {record.group_by.text}")
        yield _statistics(_group_rows(record), ["Metric", "Group"], roomy)
    if summary.conversations > FEW:
        yield from _section("Worst conversations", list(_worst(summary)))
        yield from _section("Skipped and failed", list(_reasons(summary, told)))
    yield Text()
    for tally in summary:
        if found := findings_text(tally):
            yield text(f"{tally.name}: {found}")
    for model, spent in summary.tokens.items():
        cached = f" ({spent['cached']:,} cached)" if spent["cached"] else ""
        yield text(f"Tokens: {spent['input']:,} in{cached}, {spent['output']:,} out, on {model}")
    yield from (text(f"Note: {caution}", "yellow") for caution in record.cautions)
    shortfalls = summary.shortfalls
    words, colour = VERDICTS[status := verdict(shortfalls)]
    if shortfalls:
        yield Text(f"{words} (exit status {status:d})", f"bold {colour}")
        yield from (text(f"  {shortfall}") for shortfall in shortfalls)
    elif any(tally.target or tally.gate for tally in summary.metrics.values()):
        yield Text(words, f"bold {colour}")
    else:
        yield Text("Done. No metric has a target to pass.")


def _one_conversation(evaluation: Evaluation, told: Told) -> Table:
    table = tables.table("Metric", ">Value", "Target", "Result", "Explanation")
    for result in evaluation:
        value = "" if result.value is None else value_text(result.value, result.unit, result.target)
        why = result.explanation or result.reason
        table.add_row(
            text(result.name),
            text(printable(value, 60), "bold"),
            text(target_text(result.target)),
            _state(result),
            text(printable(told.shorten(result.name, why), 600)),
        )
    return table


def _state(result: Result) -> Text:
    if result.value is None:
        return Text(result.status, "bold yellow" if result.status == "FAILED" else "dim")
    if result.passed is None:
        return Text()
    return Text("passed", "green") if result.passed else Text("MISSED", "bold red")


def _statistics(rows: list[tuple[list[str], Tally]], names: list[str], roomy: bool) -> Table:
    """Each row begins with its names. A column that is empty throughout is left out."""
    cells = [dict(zip(names, map(text, row), strict=True)) | _cells(tally) for row, tally in rows]
    dropped = () if roomy else _LEAST_NEEDED
    headings = [h for h in cells[0] if h not in dropped and any(row[h] for row in cells)]
    table = tables.table(*headings)
    for row in cells:
        table.add_row(*(row[heading] for heading in headings))
    return table


def _cells(tally: Tally) -> dict[str, Text]:
    spread = {">Median": tally.median, ">p95": tally.p95, ">Max": tally.maximum}
    rate = "" if tally.pass_rate is None else percent_text(tally.pass_rate)
    return {
        ">Mean or labels": text(figures(tally) or "-", "bold"),
        **{name: Text("" if x is None else value_text(x)) for name, x in spread.items()},
        "Target": text(target_text(tally.target)),
        ">Passed": Text(rate, "red" if too_few_passed(tally) else "green"),
        ">Measured": Text(f"{tally.measured:,}"),
        ">Skipped": Text(f"{tally.skipped:,}", "" if tally.skipped else "dim"),
        ">Failed": Text(f"{tally.failed:,}", "bold yellow" if tally.failed else "dim"),
    }


def _group_rows(record: RunSummary) -> list[tuple[list[str], Tally]]:
    rows = []
    groups = record.groups
    for name in record.summary.metrics:
        found = [(group, own[name]) for group, own in groups.items() if name in own.metrics]
        for index, (group, tally) in enumerate(found):
            rows.append((["" if index else name, printable(group, 40)], tally))
    return rows


def _worst(summary: Summary) -> Iterator[Text]:
    for evaluation in summary.worst:
        source = text(evaluation.conversation.source, "dim")
        yield Text.assemble("  ", text(evaluation.conversation_id), "  ", source)
        problems = evaluation.problems(allow_skipped=True)
        missed = [result for result in problems if result.value is not None]
        for result in missed[:_REASONS_SHOWN]:
            yield text(printable(f"    {result.name}: {result.outcome}", 200))
        for words, results in (
            ("also missed", missed[_REASONS_SHOWN:]),
            ("FAILED", [result for result in problems if result.value is None]),
        ):
            if results:
                yield text(printable(f"    {words}: {', '.join(r.name for r in results)}", 200))


def _reasons(summary: Summary, told: Told) -> Iterator[Text]:
    """Metrics that met the same fate share a line."""
    names = defaultdict(list)
    for name, tally in summary.metrics.items():
        if name in told.faulty:
            continue
        for state, reasons in (("FAILED", tally.fail_reasons), ("SKIPPED", tally.skip_reasons)):
            shown = reasons.most_common(_REASONS_SHOWN)
            if rest := reasons.total() - sum(count for _, count in shown):
                shown.append(("other reasons", rest))
            for reason, count in shown:
                names[f"{count:,} {state}: {told.shorten(name, reason)}"].append(name)
    for fate, own in names.items():
        yield text(f"  {', '.join(own)}: {printable(fate, 400)}")


def _section(title: str, lines: list[Text]) -> list[Text]:
    return [_heading(title), *lines] if lines else []


def _heading(title: str) -> Text:
    return Text.assemble("\n", text(title, "bold"))
