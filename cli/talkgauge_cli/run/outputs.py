"""Keeps outputs from replacing anything but an earlier output of the same kind."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from talkgauge_cli.exporting.table import FIRST_COLUMNS, PARQUET_MARK

# Conversations name recordings and traces anywhere, so only its content can clear a file.
_MARKS = {
    "results file": (b'{"format":', b'"conversation_hash"'),
    "report": (b'<meta name="generator" content="talkgauge',),
    "JUnit file": (b"<testsuite",),
    "table": tuple(delimiter.join(FIRST_COLUMNS).encode() for delimiter in ",\t"),
}
_HEAD_BYTES = 4096
_PARQUET_TAIL_BYTES = 1 << 20


def check(outputs: Mapping[str, Path | None], inputs: Sequence[str | Path]) -> None:
    """Refuse, before any work is paid for, an output that cannot or must not be written."""
    taken = [Path(path) for path in inputs]
    for kind, path in outputs.items():
        if path is None or (path.exists() and not path.is_file()):
            continue
        if any(_same(path, other) for other in taken):
            raise click.UsageError(f"the {kind} {path} is also an input, or another output")
        taken.append(path)
        if path.exists():
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
                if kind == "table" and head.startswith(b"PAR1"):
                    file.seek(max(path.stat().st_size - _PARQUET_TAIL_BYTES, 0))
                    head = b"" if PARQUET_MARK in file.read() else head
            if head.strip() and not _is_kind(head, kind):
                raise click.UsageError(
                    f"{path} is not a {kind}, and may be an input, so it will not be overwritten."
                    " Delete it, or choose another name."
                )
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise click.UsageError(f"the {kind} {path} cannot be written: permission denied")


def _is_kind(head: bytes, kind: str) -> bool:
    if kind != "results file":
        return any(mark in head for mark in _MARKS[kind])
    opening, key = _MARKS[kind]
    # The first line may be cut off anywhere.
    return key in head or (b"\n" not in head and (opening + b'1,"conv').startswith(head[:17]))


def _same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()
