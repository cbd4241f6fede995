"""What `calibrate` and `improve` both take from the command line."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from talkgauge import Conversation, InputError
from talkgauge.results.phrases import printable
from talkgauge.v1.judge_pb2 import Judge
from talkgauge_cli.calibrating.labels import Answer, read_labels
from talkgauge_cli.number_option import Number

_OPTIONS = (
    click.option(
        "--labels",
        "labels_file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Your own answers, as CSV or JSON Lines: conversation_id, and a column a metric.",
    ),
    click.option(
        "--timeout",
        type=Number(0, 86400, min_open=True),
        metavar="SECONDS",
        help="How long each conversation may take.",
    ),
    click.option(
        "--token-budget",
        type=click.IntRange(min=1),
        metavar="TOKENS",
        help="Stop judging once this many are spent, over all runs.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print JSON, with every case."),
)


def with_trial_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def labels_for(
    file: Path,
    judges: Mapping[str, Judge],
    names: Collection[str],
    conversations: Sequence[Conversation],
) -> dict[str, dict[str, Answer]]:
    """The labels of these metrics and conversations. It says what it could not use."""
    labels, ids = read_labels(file, judges), {each.id for each in conversations}
    given = {name: labels.by_metric.get(name, {}) for name in names}
    if not (labelled := {key for each in given.values() for key in each}):
        raise InputError(str(file), f"holds no labels for {', '.join(names)}")
    strays = sorted(labelled - ids)
    if len(strays) == len(labelled):
        examples = f"it has ids like '{strays[0]}', and they are like '{conversations[0].id}'"
        raise InputError(str(file), f"no id is that of a conversation: {examples}")
    if strays:
        _warn(f"{file}: no conversation was given for {len(strays):,} of its ids", strays)
    if bare := [name for name in names if not given[name]]:
        _warn(f"{file} has no labels for", bare)
        if labels.unused_columns:
            _warn(f"{file} has columns that name no judge", labels.unused_columns)
    return {name: {k: v for k, v in each.items() if k in ids} for name, each in given.items()}


def _warn(what: str, names: Sequence[str]) -> None:
    line = f"Warning: {what}: {', '.join(names[:5])}{', ...' * (len(names) > 5)}"
    click.echo(printable(line), err=True)
