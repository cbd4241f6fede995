import sys
from pathlib import Path
from typing import Any

import click

from talkgauge import InputError, read_results
from talkgauge.inputs.suites import load_suite
from talkgauge.results.gates import Verdict
from talkgauge_cli.inputs import with_read_options
from talkgauge_cli.run import options, outputs
from talkgauge_report.run_summary import RunSummary


@click.command()
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("paths", metavar="[PATH...]", nargs=-1)
@click.option(
    "--output",
    "-o",
    "--report",
    type=options.OUTPUT,
    help="The page to write. Default: RESULTS, ending in .html.",
)
@click.option("--suite", metavar="FILE", help="Take the title and metrics' descriptions from here.")
@options.audio_mb
@click.option(
    "--allow-host",
    metavar="HOST[:PORT]",
    multiple=True,
    help="Download recordings from this host into the page. Repeat it for several.",
)
@options.group_by
@with_read_options
def command(
    results: Path,
    paths: tuple[str, ...],
    output: Path | None,
    suite: str | None,
    audio_mb: float,
    allow_host: tuple[str, ...],
    group_by: Any,
    read_options: dict[str, Any],
) -> None:
    """Write a page that works offline, from saved results.

    Transcripts and audio are read again from where they were scored or, if they have moved,
    from the files and folders given as PATH.
    """
    from talkgauge_cli.run import terminal
    from talkgauge_report.page import Page
    from talkgauge_report.rejoin import rejoin
    from talkgauge_report.worst import Worst

    output = output or results.with_suffix(".html")
    outputs.check({"report": output}, [results, *paths])
    definition = load_suite(suite) if suite else None
    title = definition.name if definition and definition.name else results.stem
    record = RunSummary(title, definition.metrics if definition else (), group_by, terminal.say)
    page = Page(output, record, audio_mb, allow_host)
    # Only those that the page will list are read again.
    worst, unreadable = Worst(record.summary, lambda evaluation, _: evaluation), False
    for item in read_results(results):
        if isinstance(item, InputError):
            unreadable = True
            record.add_unreadable(item)
        else:
            record.add(item)
            if not item.error:
                worst.offer(item)
    if not record.summary.conversations:
        raise InputError(str(results), "it holds no results")
    absent = 0
    for evaluation, found, note in rejoin(worst.kept(), paths, results.parent, read_options):
        page.add(evaluation, note)
        absent += not found
    page.finish()
    terminal.show(record)
    if absent:
        terminal.say(
            f"{absent:,} of the conversations could not be read again, and are shown without"
            " transcript or audio. If they have moved, give their files or folders after RESULTS."
        )
    terminal.say(f"Wrote the report {output}")
    sys.exit(int(Verdict.BAD_INPUT if unreadable else Verdict.PASSED))
