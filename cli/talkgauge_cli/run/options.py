"""The options that `eval` and `report` share."""

from pathlib import Path

import click

from talkgauge_cli.number_option import Number
from talkgauge_common.templating import paths

OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _field(ctx: click.Context, param: click.Parameter, text: str | None) -> paths.Path | None:
    try:
        return paths.Path.parse(text) if text else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


group_by = click.option(
    "--group-by", metavar="FIELD", callback=_field, help="Split the summary by a metadata field."
)
audio_mb = click.option(
    "--audio-mb",
    type=Number(0, 300),
    default=20,
    show_default=True,
    help="The most audio that the report holds, worst conversations first.",
)
