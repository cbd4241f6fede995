"""A row for each conversation and columns for each metric, as CSV, TSV or Parquet."""

import importlib.util
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from talkgauge import Evaluation, InputError, jsontext
from talkgauge.results.atomic_write import atomic_write
from talkgauge_cli.exporting.spreadsheet import Cell, write_sheet

SUFFIXES = (".csv", ".tsv", ".parquet")
FIRST_COLUMNS = ("conversation_id", "source", "scoring_error")
PARQUET_MARK = b"talkgauge.table"

_PARTS = ("", ".passed", ".status", ".reason", ".explanation")
_MOST_METADATA_COLUMNS = 1000
_ROWS_AT_ONCE = 10_000
# Spreadsheets keep 15 digits, but save only 11 in their default format.
_LARGEST_NUMBER = {False: 10**11, True: 2**53}


class Table:
    """Takes evaluations one by one, and is written by `finish`."""

    def __init__(self, path: Path, *, explanations: bool = False) -> None:
        self._path = path
        self._is_parquet = path.suffix.lower() == ".parquet"
        if self._is_parquet and not importlib.util.find_spec("pyarrow"):
            raise InputError(str(path), "Parquet needs pyarrow: pip install pyarrow")
        self._explanations = explanations
        self._metrics: dict[str, None] = {}
        self._metadata: dict[str, None] = {}
        self._types: dict[str, set[type]] = defaultdict(set)
        # The columns are known only at the end, so the rows wait on disk.
        self._rows = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, evaluation: Evaluation) -> None:
        error = evaluation.error.reason if evaluation.error else None
        first = evaluation.conversation_id, evaluation.conversation.source, error
        row: dict[str, Cell] = dict(zip(FIRST_COLUMNS, first, strict=True))
        for result in () if error else evaluation:
            name = _column(result.name)
            self._metrics[name] = None
            explanation = result.explanation if self._explanations else None
            cells = result.value, result.passed, result.status, result.reason or None, explanation
            row.update(zip((name + part for part in _PARTS), cells, strict=True))
        others = {}
        for name, value in _flattened("metadata", evaluation.metadata):
            if name in self._metadata or len(self._metadata) < _MOST_METADATA_COLUMNS:
                self._metadata[name] = None
                row[name] = self._cell(value)
            else:
                others[name] = value
        if others:
            row["metadata"] = jsontext.dumps(others)
        row = {name: cell for name, cell in row.items() if cell is not None}
        for name, cell in row.items():
            self._types[name].add(type(cell))
        self._rows.write(jsontext.dumps(row).encode() + b"\n")

    def finish(self) -> None:
        # Only the value's column is there even if it is empty throughout.
        columns = [
            *FIRST_COLUMNS,
            *(m + p for m in self._metrics for p in _PARTS if not p or m + p in self._types),
            *(name for name in [*self._metadata, "metadata"] if name in self._types),
        ]
        with self._rows:
            self._rows.seek(0)
            rows = (list(map(jsontext.loads(line).get, columns)) for line in self._rows)
            if self._is_parquet:
                self._write_parquet(columns, rows)
            else:
                write_sheet(self._path, itertools.chain([columns], rows))

    def _cell(self, value: Any) -> Cell:
        if isinstance(value, int) and abs(value) >= _LARGEST_NUMBER[self._is_parquet]:
            return str(value)
        return jsontext.dumps(value) if isinstance(value, list) else value

    def _write_parquet(self, columns: list[str], rows: Iterator[list[Cell]]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq  # type: ignore[import-untyped]

        def kind(types: set[type]) -> Any:
            if types == {bool}:
                return pa.bool_()
            if types and types <= {int, float}:
                return pa.float64() if float in types else pa.int64()
            return pa.string()

        schema = pa.schema(
            [(name, kind(self._types[name])) for name in columns], {PARQUET_MARK: b"1"}
        )
        with atomic_write(self._path) as file, pq.ParquetWriter(file, schema) as writer:
            while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
                arrays = [
                    list(map(_string, cells) if field.type == pa.string() else cells)
                    for field, cells in zip(schema, zip(*batch, strict=True), strict=True)
                ]
                writer.write_table(pa.table(arrays, schema=schema))


def _column(metric: str) -> str:
    """The metric's name, unless another column could have it too."""
    taken = metric in FIRST_COLUMNS or metric.partition(".")[0] == "metadata"
    return f"metric:{metric}" if taken or metric.endswith(_PARTS[1:]) else metric


def _flattened(name: str, fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        # Quoted, so that the key "a.b" is not taken for `b` within `a`.
        column = f"{name}.{jsontext.dumps(key) if '.' in key else key}"
        if isinstance(value, dict):
            yield from _flattened(column, value)
        else:
            yield column, value


def _string(cell: Cell) -> str | None:
    return cell if cell is None or isinstance(cell, str) else jsontext.dumps(cell)
