import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from talkgauge import Client
from talkgauge.inputs.conversations import Conversations
from talkgauge.results.phrases import count_text
from talkgauge.results.summary import verdict
from talkgauge_cli.connection import with_client
from talkgauge_cli.exporting.table import SUFFIXES, Table
from talkgauge_cli.inputs import with_conversations
from talkgauge_cli.number_option import Number
from talkgauge_cli.run import options, outputs
from talkgauge_cli.run.chosen_suite import choose
from talkgauge_cli.run.junit import JUnit
from talkgauge_cli.run.lock import locked
from talkgauge_cli.run.resuming import Resuming
from talkgauge_cli.run.store import Store
from talkgauge_report.run_summary import RunSummary

INTERRUPTED = 130
_NOT_WRITTEN = (".xlsx", ".xls", ".ods")


@click.command()
@click.argument("suite")
@with_conversations
@click.option(
    "--output",
    "-o",
    type=options.OUTPUT,
    help="Write results as they arrive (.jsonl), or as a table (.csv, .tsv, .parquet).",
)
@click.option("--resume", is_flag=True, help="Keep the results in --output that still hold.")
@click.option("--report", type=options.OUTPUT, help="Write a page that works offline (.html).")
@options.audio_mb
@click.option("--junit", type=options.OUTPUT, help="Write JUnit results for CI (.xml).")
@options.group_by
@click.option(
    "--timeout",
    "timeout_seconds",
    type=Number(0, min_open=True),
    metavar="SECONDS",
    help="How long each conversation may take. Default: 120.",
)
@click.option(
    "--token-budget",
    type=click.IntRange(0, 2**63),
    metavar="TOKENS",
    help="Stop asking models after this many tokens, in and out.",
)
@click.option("--no-cache", is_flag=True, help="Ask models afresh, even what they have answered.")
@with_client
def command(
    client: Client,
    suite: str,
    conversations: Conversations,
    output: Path | None,
    resume: bool,
    report: Path | None,
    audio_mb: float,
    junit: Path | None,
    group_by: Any,
    **run_options: Any,
) -> None:
    """Score the conversations in files or folders with a suite.

    SUITE is a file, or the name of a suite that --server serves or TALKGAUGE_SUITES_DIR holds.

    \b
    Exit status (the highest applies):
      0  all is well
      1  a target or gate was missed
      2  bad usage, or an input that cannot be read
      3  a metric FAILED, or one with a target was never measured or mostly lacked its input
    """
    from talkgauge_cli.run import terminal
    from talkgauge_cli.run.scoring import Scoring
    from talkgauge_report.page import Page

    given = click.get_current_context().params
    if resume and not output:
        raise click.UsageError("--resume needs --output, the file to carry on")
    suffix = output.suffix.lower() if output else ""
    if suffix in _NOT_WRITTEN:
        raise click.UsageError(
            f"--output writes .jsonl, {', '.join(SUFFIXES)}, and no {suffix} file"
        )
    table, output = (output, None) if suffix in SUFFIXES else (None, output)
    if resume and table:
        raise click.UsageError("--resume needs a .jsonl file. `talkgauge export` makes it a table.")
    served = bool(given["server"] or os.environ.get("TALKGAUGE_SUITES_DIR"))
    files = {"results file": output, "table": table, "report": report, "JUnit file": junit}
    outputs.check(files, [suite, *given["paths"]])
    # Without its results a journal is stale: they were deleted in order to start afresh.
    resume = bool(resume and output and output.is_file())
    click.get_current_context().with_resource(locked(output or table))
    chosen = choose(client, suite, served=served)
    for problem in chosen.problems:
        terminal.say(problem)

    record = RunSummary(chosen.title, chosen.metrics, group_by, terminal.say)
    rules = Resuming(chosen.identities, chosen.gates)
    store = Store(output, rules, resume=resume) if output else None
    for line in rules.forecast():
        terminal.say(line)
    writers: list[JUnit | Page] = [JUnit(junit, record)] if junit else []
    if report:
        writers.append(Page(report, record, audio_mb, given["allow_host"]))
    sheet = Table(table) if table else None
    scoring = Scoring(client, chosen, record, store, sheet, [writer.add for writer in writers])
    # CI systems cancel a job with SIGTERM.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, scoring.interrupt)
    try:
        with terminal.progress(record.summary):
            scoring.run(conversations, run_options)  # type: ignore[arg-type]
    except KeyboardInterrupt:
        done = count_text(record.summary.conversations, "conversation")
        advice = " Run it again with --resume to carry on." if output else ""
        terminal.say(f"Interrupted after {done}.{advice}")
        sys.exit(INTERRUPTED)
    finally:
        # Even after an interruption, as it is the only copy of what was paid for.
        if sheet and record.summary.conversations:
            sheet.finish()

    record.unread = str(conversations.unread) if conversations.unread else ""
    if store and store.resumed:
        kept = count_text(scoring.kept, "conversation")
        changed = f", and {scoring.changed:,} had changed" * bool(scoring.changed)
        terminal.say(
            f"Resumed: {kept} needed no more work{changed}. The totals include what was kept."
        )
        if store.left_over:
            others = count_text(len(store.left_over), "other conversation")
            terminal.say(f"{output} also holds {others}, which this summary leaves out.")
    try:
        terminal.show(record, chosen.told)
    finally:
        for writer in writers:
            writer.finish()
    for kind, path in files.items():
        if (
            path
            and path.is_file()
            and (record.summary.conversations or path not in (output, table))
        ):
            terminal.say(f"Wrote the {kind} {path}")
    sys.exit(int(verdict(record.summary.shortfalls)))
