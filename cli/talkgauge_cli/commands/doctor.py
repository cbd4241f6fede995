import sys
from dataclasses import asdict
from pathlib import Path

import click

from talkgauge import Client, jsontext
from talkgauge_cli import tables
from talkgauge_cli.connection import with_client

_STYLES = {"ok": "green", "off": "dim", "warning": "yellow", "failed": "bold red"}


@click.command()
@click.option(
    "--max-tokens",
    type=click.IntRange(1000, 1_000_000),
    default=16_000,
    show_default=True,
    help="The longest prompt to try. The judge's checks spend about three times as many in all.",
)
@click.option(
    "--transcribe",
    "recording",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Transcribe this short recording. The speech model is downloaded if it is missing.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=120,
    show_default=True,
    help="Seconds for each check.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@with_client
def command(
    client: Client, max_tokens: int, recording: Path | None, timeout: int, as_json: bool
) -> None:
    """Try each service and the judge's model on a made-up conversation, and say what works.

    The exit status is 1 if a check failed. What is switched off is no failure.
    """
    from talkgauge_cli.diagnosing import diagnose

    console, findings = tables.console(), []
    for finding in diagnose(client, timeout, max_tokens, recording):
        findings.append(finding)
        if not as_json:
            status = tables.text(f"{finding.status:8}", _STYLES[finding.status])
            console.print(status, tables.text(f"{finding.check:14} {finding.detail}"))
    if as_json:
        click.echo(jsontext.dumps(list(map(asdict, findings))))
    sys.exit(int(any(finding.status == "failed" for finding in findings)))
