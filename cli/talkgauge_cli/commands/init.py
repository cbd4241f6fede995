import json
import shlex
from importlib import resources
from pathlib import Path

import click

from talkgauge import InputError

_READY_MADE = resources.files("talkgauge_cli") / "ready_made"
_TEMPLATES = sorted(file.name.removesuffix(".yaml") for file in _READY_MADE.iterdir())
_SCHEMA = "suite.schema.json"


@click.command()
@click.argument("file", default="suite.yaml", type=click.Path(path_type=Path))
@click.option(
    "--template",
    type=click.Choice(_TEMPLATES, case_sensitive=False),
    default="starter",
    show_default=True,
    help="The ready-made suite to begin from.",
)
@click.option("--force", is_flag=True, help="Replace the file if it is there.")
def command(file: Path, template: str, force: bool) -> None:
    """Write a suite to begin from, and the schema by which editors check it.

    FILE is suite.yaml unless you name another file, or a folder to put it in.
    """
    from talkgauge.contract.json_schema import suite_schema

    if file.is_dir() or not file.suffix:
        file /= "suite.yaml"
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(str(file), "the suite has comments, so its name must end in .yaml")
    if file.exists() and not force:
        raise InputError(str(file), "it is there already. Name another file, or use --force")
    file.parent.mkdir(parents=True, exist_ok=True)
    text = (_READY_MADE / f"{template}.yaml").read_text("utf-8")
    file.write_text(f"# yaml-language-server: $schema={_SCHEMA}\n{text}", "utf-8")
    schema = file.with_name(_SCHEMA)
    schema.write_text(json.dumps(suite_schema(), indent=1) + "\n", "utf-8")
    click.echo(f"Wrote {file} and {schema}. To score a file or folder of conversations:")
    click.echo(f"  talkgauge eval {shlex.quote(str(file))} PATH")
