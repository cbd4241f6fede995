import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from talkgauge import Client, Evaluation, Suite, TalkgaugeError, contract, read_conversations
from talkgauge.contract.proto_dict import to_plain
from talkgauge.results.gates import Verdict
from talkgauge.results.phrases import count_text, number_text, printable, value_text
from talkgauge.transport import rpcs
from talkgauge.v1.judge_pb2 import DraftSqlRequest
from talkgauge.v1.measure_pb2 import Aggregation, Unit
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge.v1.sql_pb2 import Sql
from talkgauge.v1.suite_pb2 import Metric
from talkgauge_cli.connection import with_client
from talkgauge_cli.inputs import with_read_options

_DRAFTS = 3
_Command = Callable[..., Any]


def _enum_option(name: str, enum: Any, purpose: str) -> Callable[[_Command], _Command]:
    def read(context: click.Context, option: click.Parameter, value: str | None) -> Any:
        try:
            return value and contract.enum_number(enum.DESCRIPTOR, value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    names = ", ".join(contract.enum_names(enum.DESCRIPTOR).values())
    return click.option(name, callback=read, metavar="NAME", help=f"{purpose}: {names}.")


@click.command()
@click.argument("arguments", metavar="QUERY PATH...", nargs=-1)
@click.option("--draft", "goal", metavar="GOAL", help="Have the judge's model write the QUERY.")
@_enum_option("--aggregation", Aggregation, "How the values become one number")
@_enum_option("--dialect", Sql.Dialect, "The SQL that QUERY is written in")
@_enum_option("--unit", Unit, "That number's unit")
@click.option(
    "--rows",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="How much of each timeline to show.",
)
@with_read_options
@with_client
def command(
    client: Client,
    arguments: tuple[str, ...],
    goal: str | None,
    rows: int,
    read_options: dict[str, Any],
    **parameters: Any,
) -> None:
    """Try a SQL metric on some conversations.

    QUERY is the query itself, or a file whose name ends in .sql. With --draft, leave it out.
    `talkgauge schema` shows the tables.

    \b
    Exit status (the highest applies):
      2  the query is not valid, or an input cannot be read
      3  the query FAILED on a conversation
    """
    if goal is None and len(arguments) < 2:
        raise click.UsageError("give a QUERY and at least one PATH, or --draft GOAL")
    if goal is not None and parameters["dialect"]:
        raise click.UsageError("a draft is always in DuckDB's SQL, so leave out --dialect")
    if goal is None:
        spec, paths = Sql(query=_query(arguments[0]), **parameters), arguments[1:]
    else:
        spec, paths = _draft(client, goal, Sql(**parameters)), arguments
        _show_metric(spec)
    if fault := _fault(client, spec, warn=True):
        raise TalkgaugeError(f"the query is not valid: {fault}")
    if not paths:
        click.echo("It is valid. To test it, add the PATH of some conversations.")
        return

    statuses: Counter[str] = Counter()
    conversations: Any = read_conversations(*paths, **read_options)
    for evaluation in client.evaluate_many(conversations, _suite(spec)):
        statuses[_show(evaluation, contract.with_defaults(spec), rows)] += 1
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    click.echo(f"\n{count_text(statuses.total(), 'conversation')}: {tally or 'nothing to try'}")
    if statuses["FAILED"]:
        sys.exit(int(Verdict.NOT_MEASURED))
    if statuses["unreadable"] or not statuses:
        sys.exit(int(Verdict.BAD_INPUT))


def _query(argument: str) -> str:
    if not argument.lower().endswith(".sql") or "\n" in argument:
        return argument
    try:
        return Path(argument).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise TalkgaugeError(f"{argument}: save it as UTF-8") from None


def _suite(spec: Sql) -> Suite:
    return Suite(metrics=[Metric(name="query", sql=spec)])


def _fault(client: Client, spec: Sql, *, warn: bool = False) -> str:
    problems = client.validate(_suite(spec)).problems
    for problem in problems:
        if warn and problem.warning:
            click.echo(f"warning: {printable(problem.message)}", err=True)
    return "; ".join(printable(problem.message) for problem in problems if not problem.warning)


def _draft(client: Client, goal: str, overrides: Sql) -> Sql:
    """The first draft that is valid, or else the last."""
    request = DraftSqlRequest(goal=goal)
    for _ in range(_DRAFTS):
        draft = client.call(rpcs.DRAFT_SQL, request)
        spec = Sql(query=draft.query, aggregation=draft.aggregation, unit=draft.unit)
        spec.MergeFrom(overrides)
        if not (fault := _fault(client, spec)):
            break
        request = DraftSqlRequest(goal=goal, last_query=draft.query, last_problem=fault)
    return spec


def _show_metric(spec: Sql) -> None:
    """As it would stand in a suite file."""
    click.echo("sql:\n  query: |")
    for line in spec.query.strip().splitlines():
        click.echo(f"    {printable(line)}")
    for key, value in to_plain(Sql(aggregation=spec.aggregation, unit=spec.unit)).items():
        click.echo(f"  {key}: {value.lower()}")
    click.echo()


def _show(evaluation: Evaluation, spec: Sql, rows: int) -> str:
    """Returns its status."""
    name = click.style(
        printable(evaluation.conversation_id or evaluation.conversation.source), bold=True
    )
    if evaluation.error:
        click.echo(f"{name}  unreadable: {printable(evaluation.error.reason)}")
        return "unreadable"
    [result] = evaluation
    if result.number is None:
        click.echo(f"{name}  {result.status}: {printable(result.reason)}")
        return result.status
    how = contract.enum_names(Aggregation.DESCRIPTOR)[spec.aggregation]
    counted = count_text(result.details["row_count"], "row")
    if nulls := result.details["null_count"]:
        counted += f" ({nulls:,} NULL)"
    click.echo(f"{name}  {counted}, {how} {value_text(result.number, result.unit)}")
    for item in result.timeline[:rows]:
        line = f"  {_when(item):>22}  {number_text(item.number)}  {printable(item.label)}"
        click.echo(line.rstrip())
    if rows and (more := len(result.timeline) - rows) > 0:
        click.echo(f"  {f'and {more:,} more':>22}")
    return result.status


def _when(item: TimelineItem) -> str:
    if not item.HasField("start_seconds"):
        return f"message {item.message_index}" if item.HasField("message_index") else "no time"
    end = f" to {item.end_seconds:.2f}" if item.end_seconds != item.start_seconds else ""
    return f"{item.start_seconds:.2f}{end} s"
