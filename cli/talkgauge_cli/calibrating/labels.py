"""Reads a team's own labels, from a spreadsheet's CSV or from JSON."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from talkgauge import InputError, jsontext
from talkgauge.errors import suggest
from talkgauge.inputs.textfile import decode
from talkgauge.v1.judge_pb2 import Composite, Judge
from talkgauge_cli.exporting.spreadsheet import from_text

Answer = float | str
Row = tuple[str, dict[str, str]]
"""Where it stands, and its cells by their columns' plain names."""

_IDS = ("conversationid", "callid", "conversation", "id")
_METRIC, _LABEL = "metric", "label"
_BINARY = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0"), "YES"),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), "NO"),
    "unknown": "UNKNOWN",
}
_NUMBER = re.compile(r"([+-]?\d*[.,]?\d+(?:e[+-]?\d+)?) ?(%?)")


@dataclass
class Labels:
    """What a labels file holds."""

    by_metric: dict[str, dict[str, Answer]] = field(default_factory=dict)
    """By metric, then by conversation id."""
    unused_columns: list[str] = field(default_factory=list)


def read_labels(path: Path, judges: Mapping[str, Judge]) -> Labels:
    """One column for each metric, or else a `label` column, with `metric` if there are several."""
    try:
        text = decode(path.read_bytes())
    except ValueError as error:
        raise InputError(str(path), str(error)) from None
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip()[:1] == "{"
    labels, columns = Labels(), dict[str, None]()
    for place, cells in (_json_rows if is_json else _csv_rows)(text, str(path)):
        columns |= dict.fromkeys(cells)
        conversation = from_text(next((cells[name] for name in _IDS if name in cells), ""))
        for metric, cell in _labelled(place, cells, judges):
            if not conversation:
                raise InputError(place, "there is a label but no conversation_id")
            try:
                answer = _answer(cell, judges[metric])
            except ValueError as error:
                raise InputError(
                    place, f"{cell[:60]!r} is no answer to {metric}. {error}"
                ) from None
            if labels.by_metric.setdefault(metric, {}).setdefault(conversation, answer) != answer:
                raise InputError(place, f"{conversation} already has another label for {metric}")
    if not labels.by_metric:
        advice = f"Give each metric a column of its name: {', '.join(judges)}."
        raise InputError(str(path), f"holds no labels. {advice}")
    used = {"", "conversationsource", *_IDS, _METRIC, _LABEL, *map(_plain, judges)}
    labels.unused_columns = [name for name in columns if name not in used]
    return labels


def _labelled(
    place: str, cells: Mapping[str, str], judges: Mapping[str, Judge]
) -> list[tuple[str, str]]:
    if named := [name for name in judges if _plain(name) in cells]:
        if len(set(map(_plain, named))) < len(named):
            raise InputError(place, "some metrics' names are too alike: use `metric` and `label`")
        return [(name, cells[_plain(name)]) for name in named if cells[_plain(name)]]
    if not (label := cells.get(_LABEL)):
        return []
    if (written := cells.get(_METRIC)) is None:
        if len(judges) > 1:
            raise InputError(place, "say which metric is labelled, in a `metric` column")
        return [(name, label) for name in judges]
    alike = [written] if written in judges else [n for n in judges if _plain(n) == _plain(written)]
    if len(alike) != 1:
        raise InputError(place, f"there is no judge '{written}'. {suggest(written, judges)}")
    return [(alike[0], label)]


def _answer(cell: str, judge: Judge) -> Answer:
    if judge.HasField("binary"):
        if answer := _BINARY.get(cell.lower()):
            return answer
        raise ValueError("Write YES, NO or UNKNOWN, or leave it empty.")
    if judge.HasField("categorical"):
        names = [category.name for category in judge.categorical.categories]
        alike = [cell] if cell in names else [n for n in names if _fold(n) == _fold(cell)]
        if len(alike) == 1:
            return alike[0]
        raise ValueError(suggest(cell, names))
    if judge.composite.reporting == Composite.REPORTING_ALL_MET:
        cell = {"YES": "1", "NO": "0"}.get(_BINARY.get(cell.lower(), ""), cell)
    if not (match := _NUMBER.fullmatch(_fold(cell).replace("\N{MINUS SIGN}", "-"))):
        raise ValueError("Write a number, or leave it empty.")
    number = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
    if judge.HasField("numerical"):
        low, high, whole = judge.numerical.min, judge.numerical.max, True
    elif judge.composite.reporting == Composite.REPORTING_COUNT:
        low, high, whole = 0, 1000, True
    else:
        low, high, whole = 0, 1, judge.composite.reporting == Composite.REPORTING_ALL_MET
    if not low <= number <= high or (whole and not number.is_integer()):
        raise ValueError(f"Write a {'whole ' * whole}number from {low} to {high}.")
    return as_answer(number)


def as_answer(value: Answer) -> Answer:
    """People write two thirds as 0.67."""
    return round(value, 2) if isinstance(value, float) else value


def _csv_rows(text: str, name: str) -> Iterator[Row]:
    """The header is the first row that names an id column, whichever delimiter that takes."""
    lines = io.StringIO(text, newline="").readlines()
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            header = [_plain(cell) for cell in line.split(delimiter)]
            if len(header) > 1 and not set(_IDS).isdisjoint(header):
                return _table(lines, start, delimiter, name)
    raise InputError(name, "no header row has a conversation_id column. Is it CSV or JSON Lines?")


def _table(lines: Sequence[str], start: int, delimiter: str, name: str) -> Iterator[Row]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = [_plain(cell) for cell in next(reader)]
        for column in {cell for cell in header if cell and header.count(cell) > 1}:
            raise InputError(f"{name}:{start + 1}", f"two columns are named '{column}'")
        for row in reader:
            place, cells = f"{name}:{start + reader.line_num}", [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise InputError(place, "the row has more cells than the header")
            if list(map(_plain, cells)) != header:
                yield place, dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise InputError(f"{name}:{start + reader.line_num}", f"bad quoting: {error}") from None


def _json_rows(text: str, name: str) -> Iterator[Row]:
    whole = text.lstrip().startswith("[")
    for number, line in enumerate([text] if whole else io.StringIO(text, newline=None), 1):
        place = name if whole else f"{name}:{number}"
        try:
            value = jsontext.loads(line) if line.strip() else {}
        except ValueError as error:
            raise InputError(place, str(error)) from None
        for index, item in enumerate(value if whole else [value]):
            here = f"{place}[{index}]" if whole else place
            if not isinstance(item, dict):
                raise InputError(here, "expected an object with a conversation_id")
            yield here, {_plain(k): "" if v is None else str(v).strip() for k, v in item.items()}


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())


def _plain(heading: str) -> str:
    return re.sub(r"\W", "", _fold(heading))
