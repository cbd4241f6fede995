import click

from talkgauge.contract import SERVICES
from talkgauge.errors import MissingExtra


@click.command()
@click.argument("name", required=False, type=click.Choice(SERVICES))
@click.option("--listen", metavar="HOST:PORT", help="Default: 127.0.0.1:50051.")
def command(name: str | None, listen: str | None) -> None:
    """Serve one service over gRPC, or all of them in one process.

    Settings are TALKGAUGE_* variables.
    """
    try:
        import uvloop

        from talkgauge_common import launcher
    except ModuleNotFoundError as error:
        raise MissingExtra(name or "all", error) from None
    uvloop.run(launcher.serve(name, {"listen": listen} if listen else {}))
