"""CSV and TSV: a row for each message, and one or many conversations to a file."""

import csv
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

from talkgauge import jsontext
from talkgauge.inputs.formats import blocks, parts, speakers, table_columns, unread
from talkgauge.inputs.formats.table_columns import Columns
from talkgauge.limits import MAX_MESSAGE_BYTES
from talkgauge.v1 import conversation_pb2 as pb

Opener = Callable[[], AbstractContextManager[Iterable[str]]]
_Row = tuple[int, list[str]]
"""Its line, and its cells."""

_EMPTY = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "[]"}
_MOST_COLUMNS = 16_384
_TITLE_LINES = 30
_A_DATE_SECONDS = 1e8


class NoHeader(ValueError):
    """The table is not a transcript, as far as its header shows."""

    def __init__(self) -> None:
        super().__init__("no header row names a transcript's columns, such as speaker and text")


def read(open_lines: Opener) -> Iterator[tuple[str, pb.Conversation | ValueError]]:
    """Each conversation, with its position. Raises ValueError if the table is broken as a whole.

    Rows sorted by time mix conversations, so a first pass finds the last row of each.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
    with open_lines() as lines:
        skipped, delimiter, columns = _header(lines)
    last: dict[str, int] = {}
    count = 0
    with open_lines() as lines:
        for count, (id, row) in enumerate(_rows(lines, skipped, delimiter, columns), 1):  # noqa: B007
            last[id] = row[0]
    if count == len(last) > 1 and columns.numbers_rows():
        del columns.parts["id"]
        last = {"": row[0]}
    reader = _RowReader(columns)
    open_rows: dict[str, list[_Row]] = {}
    with open_lines() as lines:
        for id, row in _rows(lines, skipped, delimiter, columns):
            open_rows.setdefault(id, []).append(row)
            if row[0] == last.get(id):
                rows = open_rows.pop(id)
                position = f":{rows[0][0]}" if len(last) > 1 else ""
                try:
                    yield position, reader.conversation(id, rows)
                except ValueError as error:
                    yield position, error


def _header(lines: Iterable[str]) -> tuple[int, str, Columns]:
    """Titles and notes may stand above it. The delimiter is the one that makes it a header."""
    for number, line in enumerate(itertools.islice(lines, _TITLE_LINES), 1):
        for delimiter in ",;\t|":
            if 0 < line.count(delimiter) < _MOST_COLUMNS and "\0" not in line:
                header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                if columns := table_columns.find(header):
                    return number, delimiter, columns
    raise NoHeader


def _rows(
    lines: Iterable[str], skipped: int, delimiter: str, columns: Columns
) -> Iterator[tuple[str, _Row]]:
    """Each row with its conversation's id. An empty id, as in merged cells, is the one above."""
    rest = itertools.islice(lines, skipped, None)
    rows = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    id, at, width, line = "", columns.parts.get("id"), len(columns.names), skipped + 1
    spoken = [columns.parts.get(part) for part in ("speaker", "text", "tool", "tool_calls")]
    header = columns.names[1:]
    positions = [at for at in (*spoken, *columns.parties) if at is not None]
    try:
        for row in rows:
            cells = list(map(str.strip, row))
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            # Totals and notes have no speaker or words, and joined files repeat the header.
            if any(map(cells.__getitem__, positions)) and cells[1:] != header:
                id = id if at is None else cells[at] or id
                yield id, (line, cells)
            line = skipped + rows.line_num + 1
    except csv.Error:
        raise ValueError(f"line {line}: a cell's quotes are not closed, or not doubled") from None


class _RowReader:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._has_tools = bool(columns.parts.keys() & {"tool", "tool_calls"})
        self._per_second = [1000 if table_columns.is_milliseconds(n) else 1 for n in columns.names]

    def conversation(self, id: str, rows: list[_Row]) -> pb.Conversation:
        columns = self._columns
        starts, ends = self._times(rows, "start"), self._times(rows, "end")
        earliest = min((start for start in starts if start is not None), default=0)
        origin = earliest if earliest > _A_DATE_SECONDS else 0
        # Another column is a fact about the conversation if it holds one value throughout.
        values = {columns.names[at]: {row[1][at] for row in rows} - {""} for at in columns.others}
        facts = {name: _typed(*each) for name, each in values.items() if len(each) == 1}
        conversation = parts.new_call(id, origin, facts)
        for row, start, end in zip(rows, starts, ends, strict=True):
            if end is None and start is not None and (length := self._times([row], "duration")[0]):
                end = round(start + length, 6)
            if origin:
                start, end = parts.since(origin, start), parts.since(origin, end)
            try:
                self._add(row[1], start, end, conversation)
            except ValueError as error:
                raise ValueError(f"line {row[0]}: {error}") from None
        if not self._has_tools:
            conversation.tools_captured = False
        unread.note(conversation, [(name, list(each)) for name, each in values.items() if each])
        return conversation

    def _add(
        self,
        cells: list[str],
        start: float | None,
        end: float | None,
        conversation: pb.Conversation,
    ) -> None:
        at = self._columns.parts
        if any(cells[len(self._columns.names) :]):
            raise ValueError("it has more cells than the header. Put text with commas in quotes")
        for index, party in self._columns.parties.items():
            if cells[index]:
                parts.add_speech(conversation, party, cells[index], None)
        text = cells[at["text"]] if "text" in at else ""
        speaker = cells[at["speaker"]] if "speaker" in at else ""
        role = speakers.role_of(speaker)
        if self._has_tools:
            cell = {part: cells[i] for part, i in at.items() if cells[i].lower() not in _EMPTY}
            if "tool" in cell or "tool_calls" in cell or role == pb.ROLE_TOOL:
                if text and role in (pb.ROLE_USER, pb.ROLE_SYSTEM):
                    # The words are not the agent's, though the call that they led to is.
                    parts.add_speech(conversation, role, text, start, end).speaker = speaker
                    text, start, end = "", end, None
                role = role if role == pb.ROLE_TOOL else pb.ROLE_AGENT
                _add_tools(
                    cell, parts.add_speech(conversation, role, text, start, end), conversation
                )
                return
        if text:
            parts.add_speech(conversation, role, text, start, end).speaker = speaker

    def _times(self, rows: list[_Row], part: str) -> list[float | None]:
        if (at := self._columns.parts.get(part)) is None:
            return [None] * len(rows)
        times, per_second = [], self._per_second[at]
        for line, cells in rows:
            seconds = table_columns.seconds(cell, per_second) if (cell := cells[at]) else None
            if seconds is None and cell.lower() not in _EMPTY:
                name = self._columns.names[at]
                cause = "is not seconds, h:mm:ss or an ISO 8601 date"
                raise ValueError(f"line {line}: '{name}' {cause}")
            # As seconds since 1970, this would be after the year 5000.
            times.append(seconds / 1000 if seconds and seconds > 1e11 else seconds)
        return times


def _add_tools(cell: dict[str, str], message: pb.Message, conversation: pb.Conversation) -> None:
    id, name = cell.get("tool_call_id", ""), cell.get("tool", "")
    if message.role == pb.ROLE_TOOL:
        message.tool_call_id, message.name = id, name
        return
    if name:
        parts.add_call(message, id, name, cell.get("arguments"))
    if listed := cell.get("tool_calls"):
        conversation.messages.extend(blocks.read_calls(jsontext.loads_shallow(listed), message))


def _typed(cell: str) -> object:
    """A number, where JSON would write it just so. `007` stays text."""
    if cell[0] not in "-0123456789":
        return cell
    try:
        value = jsontext.loads(cell)
    except ValueError:
        return cell
    return value if jsontext.dumps(value) == cell else cell
