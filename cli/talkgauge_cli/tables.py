"""Tables for the terminal, in which users' text stays text."""

import io
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from talkgauge.results.phrases import printable

_LOG_WIDTH = 140


def console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    width = shutil.get_terminal_size((_LOG_WIDTH, 0)).columns
    return Console(width=width, highlight=False, markup=False, emoji=False, soft_wrap=True)


def text(value: str, style: str = "") -> Text:
    return Text(printable(value), style)


def table(*headings: str) -> Table:
    """A heading that begins with > aligns its column right."""
    columns = (
        Column(
            text(heading.removeprefix(">")),
            justify="right" if heading.startswith(">") else "left",
            overflow="fold",
        )
        for heading in headings
    )
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )


def show(
    to: Console,
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    styles: Mapping[str, str] | None = None,
) -> None:
    """`styles` colours the last column."""
    shown = table(*headings)
    for *cells, last in rows:
        shown.add_row(*map(text, cells), text(last, (styles or {}).get(last, "")))
    to.print()
    to.print(shown, soft_wrap=False)
    to.print()
