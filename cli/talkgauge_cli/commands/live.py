import sys
import time
from collections.abc import Iterator

import click

from talkgauge import Client, Conversation, InputError
from talkgauge.errors import MissingExtra
from talkgauge.results.phrases import printable
from talkgauge.results.summary import verdict
from talkgauge.v1.live_pb2 import Finding
from talkgauge_cli.connection import with_client
from talkgauge_cli.inputs import with_conversations
from talkgauge_cli.run.chosen_suite import choose


@click.command()
@click.argument("suite")
@with_conversations
@click.option(
    "--speed",
    type=click.FloatRange(0),
    default=1,
    help="How many times faster than it happened. 0 is as fast as possible. Default: 1.",
)
@with_client
def command(
    client: Client, suite: str, conversations: Iterator[Conversation | InputError], speed: float
) -> None:
    """Replay a recorded call as if it were live, and print findings as they come.

    The exit status is as for `eval`.
    """
    try:
        from talkgauge_cli import replay
    except ModuleNotFoundError as error:
        raise MissingExtra("report", error) from None
    from talkgauge_cli.run import terminal
    from talkgauge_report.run_summary import RunSummary

    chosen = choose(client, suite, served=True)
    for problem in chosen.problems:
        terminal.say(problem)
    record = RunSummary(chosen.title, chosen.metrics, None, terminal.say)
    for conversation in conversations:
        if isinstance(conversation, InputError):
            record.add_unreadable(conversation)
            continue
        terminal.say(printable(f"Replaying {conversation.id}"))
        known = replay.known_beforehand(conversation)
        with client.live(chosen.request, conversation=known, on_finding=_show) as call:
            steps, began = replay.steps(conversation, call), time.monotonic()
            for seconds, send in steps:
                time.sleep(max(began + seconds / speed - time.monotonic(), 0) if speed else 0)
                send()
            record.add(call.finish(end_seconds=conversation.end_seconds or None))
    terminal.show(record, chosen.told)
    sys.exit(int(verdict(record.summary.shortfalls)))


def _show(finding: Finding) -> None:
    place = f"{finding.start_seconds:7.1f} s" if finding.HasField("start_seconds") else " " * 9
    evidence = finding.explanation or f'"{finding.label}"'
    click.echo(printable(f"{place}  {finding.name}: {evidence}"))
