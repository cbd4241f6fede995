"""The command line. Each command is `command` in the module of its name under commands/."""

import importlib
import os
import pkgutil
from typing import Any

import click

from talkgauge import TalkgaugeError, __version__
from talkgauge.results.phrases import printable
from talkgauge_cli import commands

BAD_INPUT = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (TalkgaugeError, OSError) as error:
            failure = click.ClickException("\n".join(map(printable, str(error).split("\n"))))
            failure.exit_code = BAD_INPUT  # type: ignore[misc]
            raise failure from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Score conversations between people and voice or chat agents."""
    # Nothing here uses BLAS, which would start a spinning thread for each of the host's CPUs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
