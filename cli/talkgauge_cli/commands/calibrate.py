import sys
from pathlib import Path

import click

from talkgauge import Client, jsontext, load_suite
from talkgauge.inputs.conversations import Conversations
from talkgauge_cli import tables
from talkgauge_cli.calibrating.options import labels_for, with_trial_options
from talkgauge_cli.calibrating.trials import Trials, choose, gather, judges_of
from talkgauge_cli.connection import with_client
from talkgauge_cli.inputs import with_conversations
from talkgauge_cli.number_option import Number


@click.command()
@click.argument("suite_file", metavar="SUITE")
@click.option("--metric", "only", metavar="NAME", multiple=True, help="Default: every judge.")
@click.option(
    "--runs",
    type=click.IntRange(1, 100),
    default=5,
    show_default=True,
    help="How many times each conversation is judged.",
)
@click.option(
    "--goal",
    type=Number(0, 1),
    default=0.9,
    show_default=True,
    help="The least consistency that passes.",
)
@click.option(
    "--min-accuracy",
    type=Number(0, 1),
    help="With --labels, the least accuracy that passes.",
)
@click.option(
    "--min-kappa",
    type=Number(-1, 1),
    default=0,
    show_default=True,
    help="With --labels, Cohen's kappa must be above this. 0 is what chance gets.",
)
@click.option(
    "--show",
    type=click.IntRange(min=0),
    default=10,
    show_default=True,
    help="How many unstable and disputed cases to list for each metric.",
)
@with_trial_options
@with_conversations
@with_client
def command(
    client: Client,
    suite_file: str,
    conversations: Conversations,
    only: tuple[str, ...],
    runs: int,
    goal: float,
    min_accuracy: float | None,
    min_kappa: float,
    show: int,
    labels_file: Path | None,
    timeout: float | None,
    token_budget: int | None,
    as_json: bool,
) -> None:
    """Measure how far a suite's judges can be believed.

    Each is run several times, with no cache, and compared with itself and with your labels. The
    exit status is 1 for a missed goal or a judge that is no better than chance, and 3 if an
    answer FAILED or a judge was not measured.
    """
    from talkgauge_cli.calibrating import display
    from talkgauge_cli.calibrating.agreement import calibrate

    if not labels_file and (runs == 1 or min_accuracy is not None):
        raise click.UsageError(f"{'--runs 1' if runs == 1 else '--min-accuracy'} needs --labels")
    suite, cases = load_suite(suite_file), gather(conversations)
    judges = judges_of(suite)
    names = choose(judges, only)
    labels = labels_for(labels_file, judges, names, cases) if labels_file else {}
    trials = Trials(client, runs, timeout, token_budget)
    answers = trials.run(suite, names, cases)
    found = [calibrate(name, answers[name], labels.get(name, {})) for name in names]

    if as_json:
        report = {"runs": runs, "goal": goal, "tokens": trials.tokens, "metrics": found}
        click.echo(jsontext.dumps(report))
    else:
        console = tables.console()
        for each in found:
            display.show_calibration(console, each, goal, min_kappa, show)
        console.print(f"Runs: {runs}. Tokens spent: {trials.tokens:,}.")
    sys.exit(max(each.exit_status(runs, goal, min_accuracy, min_kappa) for each in found))
