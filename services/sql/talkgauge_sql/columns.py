"""What tables are made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge_common.outcomes import Failure
from talkgauge_common.worker.context import Context

START, END = "start_offset_milliseconds", "end_offset_milliseconds"

_MAX_SECONDS = 1e15


@dataclass(frozen=True)
class Column:
    """A column of a table, and how its cells are made."""

    name: str
    type: Literal["BIGINT", "DOUBLE", "BOOLEAN", "VARCHAR", "JSON"]
    description: str
    cells: Callable[[Any], Sequence[Any]]
    """Makes the column from one conversation's items."""
    enum_values: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    """A table that queries can read, and how its rows are made."""

    name: str
    description: str
    items: Callable[[Context], Sequence[Any]]
    """One item for each row. Raises Skip if the table's source was not captured."""
    columns: tuple[Column, ...]
    needs: tuple[pb.Need.ValueType, ...] = ()


def each(cell: Callable[[Any], Any]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """The cells of a column in which each depends on its own item alone."""
    return lambda items: list(map(cell, items))


def offsets(
    start: Callable[[Any], float | None], end: Callable[[Any], float | None]
) -> tuple[Column, Column]:
    def column(name: str, verb: str, seconds: Callable[[Any], float | None]) -> Column:
        description = f"When it {verb}, from the start of the conversation. NULL if not known."
        return Column(name, "BIGINT", description, lambda items: _milliseconds(seconds, items))

    return column(START, "began", start), column(END, "ended", end)


def _milliseconds(seconds: Callable[[Any], float | None], items: Sequence[Any]) -> list[int | None]:
    times = list(map(seconds, items))
    if max(filter(None, times), default=0) > _MAX_SECONDS:
        raise Failure(ERROR_CODE_INVALID_INPUT, "a time is too large to count in milliseconds")
    return [None if time is None else round(time * 1000) for time in times]
