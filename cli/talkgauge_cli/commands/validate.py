import re
import sys
from collections.abc import Iterator

import click

from talkgauge import Client, Suite
from talkgauge.inputs.suites import SuiteFile
from talkgauge.results.phrases import count_text, printable
from talkgauge.v1.suite_pb2 import Problem
from talkgauge_cli.connection import with_client
from talkgauge_cli.main import BAD_INPUT

_MOST_ROUNDS = 20
_CYCLE = "depends on itself"
_METRIC = re.compile(r"metrics\[(\d+)\]")


@click.command()
@click.argument("suite")
@with_client
def command(client: Client, suite: str) -> None:
    """Find all the faults in a suite file, without scoring anything."""
    file = SuiteFile(suite, draft=True)
    found = [(fault.place, "error", fault.cause) for fault in file.faults]
    for problem in _problems(client, file.suite):
        if not any(_follows_from(problem, field) for field in file.unread_fields):
            kind = "warning" if problem.warning else "error"
            found.append((file.place(problem.field), kind, f"{problem.field}: {problem.message}"))
    for line in sorted(dict.fromkeys(found), key=lambda each: int(each[0].rpartition(":")[2])):
        click.echo(printable(": ".join(line)))
    if any(kind == "error" for _, kind, _ in found):
        sys.exit(BAD_INPUT)
    click.echo(f"{suite} is valid: {count_text(len(file.suite.metrics), 'metric')}.")


def _problems(client: Client, suite: Suite) -> Iterator[Problem]:
    """A fault of the whole suite hides the others, so it is mended and the suite sent again."""
    draft = Suite()
    draft.CopyFrom(suite)
    for _ in range(_MOST_ROUNDS):
        report = client.validate(draft)
        yield from report.problems
        before = draft.SerializeToString()
        if not report.metrics:
            for problem in report.problems:
                _mend(draft, problem)
        if draft.SerializeToString() == before:
            return


def _mend(suite: Suite, problem: Problem) -> None:
    if found := _METRIC.match(problem.field):
        metric = suite.metrics[int(found[1])]
        if problem.field == f"{found[0]}.name":
            metric.name = f"{metric.name} ({found[1]})".strip()
        elif problem.message.startswith(_CYCLE):
            metric.ClearField("when")
    elif problem.field.startswith("agent.knowledge_base"):
        suite.agent.ClearField("knowledge_base")
    elif problem.field.startswith("transcription"):
        suite.ClearField("transcription")


def _follows_from(problem: Problem, unread: str) -> bool:
    """Whether it may only say that something is missing, because that could not be read."""
    if problem.message.startswith(_CYCLE):
        return False
    parent = unread[: max(unread.rfind("."), 0)]
    if problem.field == unread or problem.field.startswith((f"{unread}.", f"{unread}[")):
        return True
    is_sibling = problem.field[: max(problem.field.rfind("."), 0)] == parent
    return problem.field == parent or (is_sibling and "is required" in problem.message)
