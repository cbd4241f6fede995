import textwrap

import click

from talkgauge import Client, jsontext
from talkgauge.contract.proto_dict import to_plain
from talkgauge.errors import TalkgaugeError, suggest
from talkgauge.v1.sql_pb2 import SqlTable
from talkgauge_cli.connection import with_client

_WIDTH = 100


@click.command()
@click.argument("table", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@with_client
def command(client: Client, table: str | None, as_json: bool) -> None:
    """Show the tables that SQL metrics can read, or just one."""
    schema = client.get_sql_schema()
    tables = {each.name: each for each in schema.tables}
    if table and table not in tables:
        raise TalkgaugeError(f"there is no table '{table}'. {suggest(table, tables)}")
    if as_json:
        click.echo(jsontext.dumps(to_plain(tables[table] if table else schema)))
        return
    for name in [table] if table else tables:
        _show(tables[name])
    click.echo(_hanging("", schema.rules))
    click.echo("\nTo try a query: talkgauge sql QUERY PATH...")


def _show(table: SqlTable) -> None:
    click.secho(table.name, bold=True)
    click.echo(_hanging("  ", table.description))
    click.echo()
    width = max(len(column.name) for column in table.columns)
    for column in table.columns:
        start = f"  {column.name:{width}}  {column.type:7}  "
        values = f" One of: {', '.join(column.enum_values)}." if column.enum_values else ""
        click.echo(_hanging(start, column.description + values))
    click.echo("\n  Sample rows:")
    for row in table.sample_rows_json:
        click.echo(f"    {', '.join(map(jsontext.dumps, jsontext.loads(row).values()))}")
    click.echo()


def _hanging(start: str, text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=start, subsequent_indent=" " * len(start))
