import sys

import click

from talkgauge import Client
from talkgauge.inputs.suites import SuiteFile
from talkgauge_cli.connection import with_client
from talkgauge_cli.main import BAD_INPUT


@click.command()
@click.argument("suite")
@with_client
def command(client: Client, suite: str) -> None:
    """Find the faults in a suite file, without scoring anything."""
    file = SuiteFile(suite)
    report = client.validate(file.suite)
    for problem in report.problems:
        kind = "warning" if problem.warning else "error"
        click.echo(f"{file.place(problem.field)}: {kind}: {problem.field}: {problem.message}")
    if not report.valid:
        sys.exit(BAD_INPUT)
    count = len(file.suite.metrics)
    click.echo(f"{suite} is valid: {count} metric{'s' * (count != 1)}.")
