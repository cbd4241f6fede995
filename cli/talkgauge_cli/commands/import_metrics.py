import io
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from talkgauge import Client, InputError
from talkgauge.inputs.jsonfile import read_values
from talkgauge.inputs.suites import suite_from_plain
from talkgauge_cli.connection import with_client
from talkgauge_cli.coval_metrics import Definition, convert, target_of
from talkgauge_cli.main import BAD_INPUT

_DIALECTS = ("clickhouse", "postgresql", "bigquery", "snowflake")


@dataclass
class _Import:
    name: str
    metric: dict[str, Any] | None = None
    fault: str = ""
    left_out: tuple[str, ...] = ()
    taken_as: str = ""


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--output", "-o", type=click.Path(path_type=Path), help="Default: standard output.")
@click.option("--force", is_flag=True, help="Replace the output if it is there.")
@with_client
def command(client: Client, file: Path, output: Path | None, force: bool) -> None:
    """Turn Coval metric definitions into a suite.

    FILE is JSON or JSON Lines: definitions, or a reply of Coval's API that holds them. Whatever
    cannot be carried over is listed by name, and noted in the suite.
    """
    if output and output.exists() and not force:
        raise InputError(str(output), "it is there already. Name another file, or use --force")
    imports = _converted(list(_definitions(file)))
    for each in imports:
        _choose_dialect(client, each)
    _validate(client, imports)
    for each in imports:
        if note := _note(each):
            click.echo(f"{each.name}: {note}", err=True)
    carried = sum(not each.fault for each in imports)
    click.echo(f"Carried over {carried} of {len(imports)} metrics.", err=True)
    if not carried:
        sys.exit(BAD_INPUT)
    text = _yaml({"name": file.stem}) + "metrics:\n" + "\n".join(map(_entry, imports))
    if output:
        output.write_text(text, "utf-8")
    else:
        click.echo(text, nl=False)


def _definitions(file: Path) -> Iterator[dict[str, Any]]:
    for position, value in read_values(file):
        if isinstance(value, dict):
            if value.get("next_page_token"):
                click.echo(f"{file}{position}: this is one page, and more follow it.", err=True)
            value = value.get("metrics", value.get("metric", value))
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict) or "metric_type" not in item:
                cause = "not a Coval metric definition, which has a metric_type"
                raise InputError(
                    f"{file}{position}", str(item) if isinstance(item, ValueError) else cause
                )
            yield item


def _converted(definitions: list[dict[str, Any]]) -> list[_Import]:
    imports: dict[str, _Import] = {}
    for fields in definitions:
        name = base = " ".join(str(fields.get("metric_name") or fields["metric_type"]).split())
        copies = 1
        while name in imports:
            name = f"{base} {(copies := copies + 1)}"
        imports[name] = _Import(name)
    names = {str(fields.get("id")): name for fields, name in zip(definitions, imports, strict=True)}
    targets = {str(fields.get("id")): target_of(fields) for fields in definitions}
    for fields, each in zip(definitions, imports.values(), strict=True):
        try:
            each.metric = {"name": each.name} | convert(
                source := Definition(fields, names, targets)
            )
            each.left_out, each.taken_as = tuple(source.left_out()), source.taken_as
            suite_from_plain({"metrics": [each.metric]})
        except (ValueError, TypeError) as error:
            each.fault = str(error).removeprefix("metrics[0].")
    return list(imports.values())


def _choose_dialect(client: Client, each: _Import) -> None:
    """Give a query that DuckDB rejects the first dialect in which it is valid."""
    if each.fault or not each.metric or "sql" not in each.metric:
        return
    for dialect in (None, *_DIALECTS):
        metric = each.metric | {
            "sql": each.metric["sql"] | ({"dialect": dialect} if dialect else {})
        }
        if client.validate({"metrics": [metric]}).valid:
            each.metric = metric
            each.taken_as = f"{dialect} SQL" if dialect else each.taken_as
            return


def _validate(client: Client, imports: list[_Import]) -> None:
    """Mark the faulty. Leaving one out may break another that depends on it, so go round again."""
    while sound := [each for each in imports if not each.fault]:
        report = client.validate({"metrics": [each.metric for each in sound]})
        if report.valid:
            return
        for problem in (problem for problem in report.problems if not problem.warning):
            if not (found := re.fullmatch(r"metrics\[(\d+)\]\.?(.*)", problem.field)):
                raise InputError(problem.field, problem.message)
            each = sound[int(found[1])]
            each.fault = each.fault or f"{found[2]}: {problem.message}".removeprefix(": ")


def _note(each: _Import) -> str:
    if each.fault:
        return f"not carried over: {' '.join(each.fault.split())}"
    remarks = {"as": each.taken_as, "without": ", ".join(each.left_out)}
    said = ", ".join(f"{word} {remark}" for word, remark in remarks.items() if remark)
    return said and f"carried over {said}"


def _entry(each: _Import) -> str:
    """A faulty metric is written as a comment, to be mended by hand."""
    text = _yaml([each.metric]) if each.metric else ""
    if each.fault:
        text = _comment(text)
    if note := _note(each):
        text = _comment(f"{each.name}: {note}\n") + text
    return textwrap.indent(text, "  ")


def _comment(text: str) -> str:
    lines = ("".join(c if c.isprintable() else " " for c in line) for line in text.splitlines())
    return "".join(f"# {line}\n" for line in lines)


def _yaml(value: object) -> str:
    from ruamel.yaml import YAML

    writer, text = YAML(), io.StringIO()
    writer.width = 1 << 30
    writer.dump(value, text)
    return text.getvalue()
