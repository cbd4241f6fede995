import sys

import click

from talkgauge import jsontext


@click.command()
@click.argument("first", metavar="A.jsonl")
@click.argument("second", metavar="B.jsonl")
@click.option("--metric", "only", metavar="NAME", multiple=True, help="Compare only these.")
@click.option("--ignore", metavar="NAME", multiple=True, help="Leave this metric out.")
@click.option(
    "--higher-is-better",
    metavar="NAME[=LABEL]",
    multiple=True,
    help="For a metric's mean or a label's share, where no target says so.",
)
@click.option("--lower-is-better", metavar="NAME[=LABEL]", multiple=True, help="The opposite.")
@click.option("--unpaired", is_flag=True, help="Do not match conversations by id.")
@click.option(
    "--alpha",
    type=click.FloatRange(0.001, 0.5),
    default=0.05,
    show_default=True,
    help="The highest chance of a false alarm, over all metrics together.",
)
@click.option(
    "--show",
    type=click.IntRange(min=0),
    default=5,
    show_default=True,
    help="How many flipped conversations to list for each metric.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every flip.")
def command(
    first: str,
    second: str,
    only: tuple[str, ...],
    ignore: tuple[str, ...],
    higher_is_better: tuple[str, ...],
    lower_is_better: tuple[str, ...],
    unpaired: bool,
    alpha: float,
    show: int,
    as_json: bool,
) -> None:
    """Tell whether run B is worse than run A.

    Both are files from `talkgauge eval --output`. The exit status is 1 for a significant
    regression, and 3 if B lacks a metric that A measured.
    """
    from talkgauge.results_file import read_results
    from talkgauge_cli import tables
    from talkgauge_cli.comparing import display
    from talkgauge_cli.comparing.comparison import compare
    from talkgauge_cli.comparing.measures import HIGHER, LOWER
    from talkgauge_cli.comparing.runs import ScoredRun

    for name in set(higher_is_better) & set(lower_is_better):
        raise click.UsageError(f"'{name}' cannot be better both higher and lower")
    comparison = compare(
        ScoredRun(first, read_results(first, timelines=False)),
        ScoredRun(second, read_results(second, timelines=False)),
        only=only,
        ignore=ignore,
        directions=dict.fromkeys(higher_is_better, HIGHER) | dict.fromkeys(lower_is_better, LOWER),
        unpaired=unpaired,
        alpha=alpha,
    )
    if as_json:
        click.echo(jsontext.dumps(comparison))
    else:
        display.show(tables.console(), comparison, show)
    sys.exit(comparison.exit_status)
