"""The argument and options by which any command takes conversations."""

import functools
from collections.abc import Callable
from typing import Any

import click

from talkgauge import contract
from talkgauge.inputs.conversations import read_conversations
from talkgauge.v1.conversation_pb2 import Encoding, Format

_PATHS = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
_OPTIONS = (
    click.option(
        "--from",
        "format",
        type=click.Choice(list(contract.enum_names(Format.DESCRIPTOR).values()), False),
        metavar="FORMAT",
        help="The format of the conversations, where their shape leaves doubt:"
        f" {', '.join(contract.enum_names(Format.DESCRIPTOR).values())}.",
    ),
    click.option(
        "--channels",
        metavar="WHO[,WHO]",
        help="Who is on each channel of a recording that does not say, such as user,agent.",
    ),
    click.option(
        "--speakers",
        metavar="NAME=ROLE[,...]",
        help="Who is who in a transcript that only names or numbers its speakers, such as"
        " 0=agent,1=user. The name `first` is whoever speaks first.",
    ),
    click.option(
        "--encoding",
        metavar="|".join(contract.enum_names(Encoding.DESCRIPTOR).values()),
        help="The encoding of audio files that have no header.",
    ),
    click.option(
        "--sample-rate",
        "sample_rate_hz",
        type=click.IntRange(min=1),
        metavar="HZ",
        help="The sample rate of audio files that have no header.",
    ),
)


def with_read_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass the command `read_options`: keywords for the SDK's readers."""

    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        names = ("format", "channels", "speakers", "encoding", "sample_rate_hz")
        read_options = {name: arguments.pop(name) for name in names}
        return command(read_options=read_options, **arguments)

    for option in reversed(_OPTIONS):
        run = option(run)
    return run


def with_conversations(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `PATH...` and the options, and pass the command `conversations`.

    That is a lazy iterator with an InputError in place of each one that cannot be read. Once it
    is used up, its `unread` counts the files that were passed over.
    """

    @functools.wraps(command)
    def run(paths: tuple[str, ...], read_options: dict[str, Any], **arguments: Any) -> Any:
        return command(conversations=read_conversations(*paths, **read_options), **arguments)

    return _PATHS(with_read_options(run))
