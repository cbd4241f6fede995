import os
from pathlib import Path

import click

from talkgauge import contract
from talkgauge.errors import MissingExtra, TalkgaugeError, suggest
from talkgauge_cli.reference import catalogue, section


@click.command()
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """List the metrics, or explain one and its parameters."""
    fields = dict(catalogue())
    if name is None:
        width = max(map(len, fields))
        for key, field in fields.items():
            click.echo(f"{key:{width}}  {contract.comment(field.full_name)}")
        if installed := _python_metrics():
            click.echo("\nIn TALKGAUGE_PLUGINS_DIR, for check.python:")
            click.echo("\n".join(installed.values()))
        click.echo("\nFor a metric's method and parameters: talkgauge metrics NAME")
        return

    if ":" in name:
        if name not in (installed := _python_metrics()):
            advice = suggest(name, installed) if installed else "Set TALKGAUGE_PLUGINS_DIR"
            raise TalkgaugeError(f"there is no Python metric '{name}'. {advice}")
        click.echo(installed[name])
        return

    from rich.console import Console
    from rich.markdown import Markdown

    keys = {field.name: key for key, field in fields.items()}
    if (key := keys.get(name, name)) not in fields:
        raise TalkgaugeError(f"there is no metric '{name}'. {suggest(name, keys)}")
    Console().print(Markdown(section(f"## {key}", fields[key].message_type)))


def _python_metrics() -> dict[str, str]:
    """A line for each marked function, and for each module that cannot be imported."""
    if not (folder := os.environ.get("TALKGAUGE_PLUGINS_DIR")):
        return {}
    try:
        from talkgauge_checks.plugins.folder import describe_all

        modules = describe_all(Path(folder))
    except ModuleNotFoundError as error:
        raise MissingExtra("checks", error) from None
    except OSError as error:
        raise TalkgaugeError(f"TALKGAUGE_PLUGINS_DIR: {folder}: {error.strerror}") from None
    lines = {}
    for module, description in modules.items():
        if description.error:
            lines[module] = f"{module} cannot be used: {description.error}"
        for name, function in description.functions.items():
            arguments = (a if p.required else f"[{a}]" for a, p in function.parameters.items())
            line = f"{module}:{name}({', '.join(arguments)})  {function.summary}"
            lines[f"{module}:{name}"] = line.rstrip()
    return lines
