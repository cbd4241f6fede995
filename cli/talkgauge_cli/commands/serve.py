import click

from talkgauge.contract import SERVICES
from talkgauge.errors import MissingExtra


@click.command()
@click.argument("name", required=False, type=click.Choice([*SERVICES, "monitor"]))
@click.option(
    "--listen", metavar="HOST:PORT", help="Default: 127.0.0.1:50051, or port 8080 for the monitor."
)
def command(name: str | None, listen: str | None) -> None:
    """Serve one service, or with no name all that score, in one process.

    The monitor speaks HTTP and stores conversations. The others speak gRPC and store nothing.
    Settings are TALKGAUGE_* variables.
    """
    overrides = {"listen": listen} if listen else {}
    try:
        import uvloop

        from talkgauge_common import launcher

        if name == "monitor":
            from talkgauge_monitor import service
    except ModuleNotFoundError as error:
        raise MissingExtra(name or "all", error) from None
    if name == "monitor":
        uvloop.run(service.serve(launcher.read_settings(name, overrides)))
    else:
        uvloop.run(launcher.serve(name, overrides))
