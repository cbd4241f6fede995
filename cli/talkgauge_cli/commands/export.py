import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from talkgauge import Evaluation, InputError, read_results
from talkgauge.errors import suggest
from talkgauge.results.gates import Verdict
from talkgauge.results.phrases import count_text, printable
from talkgauge_cli.exporting.spreadsheet import write_sheet
from talkgauge_cli.exporting.table import SUFFIXES, Table
from talkgauge_cli.run import options, outputs


@click.command()
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--output",
    "-o",
    type=options.OUTPUT,
    help="A .csv, .tsv or .parquet file. Default: RESULTS, ending in .csv or .labels.csv.",
)
@click.option("--explanations", is_flag=True, help="Add each result's explanation.")
@click.option("--labels", is_flag=True, help="Write an empty sheet of labels for `calibrate`.")
@click.option(
    "--metric", "only", metavar="NAME", multiple=True, help="Label these. Default: every judge."
)
def command(
    results: Path, output: Path | None, explanations: bool, labels: bool, only: tuple[str, ...]
) -> None:
    """Write saved results as a table, with a row for each conversation.

    A line that cannot be read is named and left out, and the exit status is then 2.
    """
    output = output or results.with_suffix(".labels.csv" if labels else ".csv")
    suffixes = SUFFIXES[:2] if labels else SUFFIXES
    if output.suffix.lower() not in suffixes:
        raise click.UsageError(f"the name of --output must end in one of {', '.join(suffixes)}")
    if only and not labels:
        raise click.UsageError("--metric needs --labels")
    if labels and output.exists():
        raise click.UsageError(f"{output} may hold labels already. Choose another name.")
    outputs.check({"table": output}, [results])
    count = faults = 0

    def evaluations() -> Iterator[Evaluation]:
        nonlocal count, faults
        for item in read_results(results, timelines=False):
            if isinstance(item, InputError):
                faults += 1
                click.echo(printable(str(item)), err=True)
            else:
                count += 1
                yield item
        if not count:
            raise InputError(str(results), "it holds no results")

    if labels:
        _write_labels(output, evaluations(), only)
    else:
        table = Table(output, explanations=explanations)
        for evaluation in evaluations():
            table.add(evaluation)
        table.finish()
    click.echo(f"Wrote {count_text(count, 'conversation')} to {output}", err=True)
    sys.exit(int(Verdict.BAD_INPUT if faults else Verdict.PASSED))


def _write_labels(path: Path, evaluations: Iterable[Evaluation], only: Sequence[str]) -> None:
    """The judges' answers are left out, so that they cannot sway the labels."""
    sources: dict[str, str] = {}
    is_judge: dict[str, bool] = {}
    for evaluation in evaluations:
        sources[evaluation.conversation_id] = evaluation.conversation.source
        for result in evaluation.proto.results:
            is_judge[result.name] = is_judge.get(result.name) or result.HasField("usage")
    for name in set(only) - is_judge.keys():
        raise click.UsageError(printable(f"there is no metric '{name}'. {suggest(name, is_judge)}"))
    if not (names := list(dict.fromkeys(only)) or [name for name in is_judge if is_judge[name]]):
        raise click.UsageError("no judge answered in these results. Name one with --metric.")
    rows = ([name, source, *[""] * len(names)] for name, source in sources.items())
    write_sheet(path, [["conversation_id", "conversation_source", *names], *rows])
