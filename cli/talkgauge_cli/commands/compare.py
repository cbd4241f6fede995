import sys

import click

from talkgauge import jsontext
from talkgauge_cli.number_option import Number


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
    type=Number(0.001, 0.5),
    default=0.05,
    show_default=True,
    help="The highest chance of a false alarm, over all metrics together.",
)
@click.option(
    "--tolerance",
    metavar="[NAME=]AMOUNT[%]",
    multiple=True,
    help="How much worse a mean may get, in its unit or in percent. "
    "Default: 5%, and for times at least 50 ms.",
)
@click.option(
    "--rate-tolerance",
    metavar="[NAME=]POINTS",
    multiple=True,
    help="How many percentage points a pass rate or other share may lose. Default: 1.",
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
    tolerance: tuple[str, ...],
    rate_tolerance: tuple[str, ...],
    show: int,
    as_json: bool,
) -> None:
    """Tell whether run B is worse than run A.

    Both are files from `talkgauge eval --output`.

    \b
    Exit status (the first that applies):
      3  B lacks a metric that A measured
      1  a regression that is significant, and larger than the tolerance
      4  inconclusive: a large fall, on too few conversations to rule out chance
      0  none of these
    """
    from talkgauge.results_file import read_results
    from talkgauge_cli import tables
    from talkgauge_cli.comparing import display
    from talkgauge_cli.comparing.comparison import compare
    from talkgauge_cli.comparing.measures import HIGHER, LOWER
    from talkgauge_cli.comparing.runs import ScoredRun
    from talkgauge_cli.comparing.sizes import Tolerances, parse_amounts

    for name in set(higher_is_better) & set(lower_is_better):
        raise click.UsageError(f"'{name}' cannot be better both higher and lower")
    try:
        tolerances = Tolerances(parse_amounts(tolerance), parse_amounts(rate_tolerance))
    except ValueError as error:
        raise click.UsageError(f"the tolerance {error}") from None
    comparison = compare(
        ScoredRun(first, read_results(first, timelines=False)),
        ScoredRun(second, read_results(second, timelines=False)),
        only=only,
        ignore=ignore,
        directions=dict.fromkeys(higher_is_better, HIGHER) | dict.fromkeys(lower_is_better, LOWER),
        unpaired=unpaired,
        alpha=alpha,
        tolerances=tolerances,
    )
    if as_json:
        click.echo(jsontext.dumps(comparison))
    else:
        display.show(tables.console(), comparison, show)
    sys.exit(comparison.exit_status)
