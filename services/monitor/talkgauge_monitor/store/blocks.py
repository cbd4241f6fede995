"""Results by column, a block of conversations at a time, so that a trend reads little.

Indexes would need a row for each metric and each metadata field of each conversation, and totals
kept in advance could give no percentile and no split by a field that was not foreseen. The
columns are only a cache: a block that has changed is read from its records until it is built again.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from talkgauge.v1.evaluator_pb2 import ResultRecord
from talkgauge_monitor.store import columns
from talkgauge_monitor.store.columns import Block
from talkgauge_monitor.store.database import insert_new
from talkgauge_monitor.store.schema import BLOCK_SIZE, block_columns, blocks, results, unpack

_PIECE_SIZE = 256
_b, _k = blocks.c, block_columns.c
_BUMP = update(blocks).where(_b.number == bindparam("which")).values(version=_b.version + 1)
_DROP = delete(block_columns).where(_k.block == bindparam("which"))
_READ = select(_k.name, _k.data).where(
    _k.block == bindparam("which"), _k.name.in_(bindparam("names", expanding=True))
)


def mark_changed(db: Connection, serials: Sequence[int]) -> None:
    """The old columns go at once, as they may hold the metadata of an erased conversation."""
    for number in sorted({serial // BLOCK_SIZE for serial in serials}):
        if not db.execute(_BUMP, {"which": number}).rowcount:
            insert_new(db, blocks, number=number, version=0, built_version=0)
            db.execute(_BUMP, {"which": number})
        db.execute(_DROP, {"which": number})


def stale(db: Connection) -> list[tuple[int, int]]:
    """The number and version of each block to build. The newest would only change again."""
    rows = db.execute(select(blocks).order_by(_b.number)).all()
    return [(row.number, row.version) for row in rows[:-1] if row.version != row.built_version]


def build(db: Connection, number: int) -> Block:
    return _from_rows(_rows(db, number))


def warm(db: Connection) -> None:
    """Read the newest block, so that a page finds most of its pieces made."""
    if (newest := db.scalar(select(func.max(_b.number)))) is not None:
        _pieces(db, newest)


def _pieces(db: Connection, number: int) -> list[Block]:
    """A stale block in small pieces, newest first. Most are as they were at the last look."""
    pieces = groupby(_rows(db, number), lambda row: row[0] // _PIECE_SIZE)
    return [_remembered(tuple(rows)) for _, rows in pieces][::-1]


def _rows(db: Connection, number: int) -> Iterable[Sequence[Any]]:
    first = number * BLOCK_SIZE
    own = results.c.conversation.between(first, first + BLOCK_SIZE - 1)
    return db.execute(select(results).where(own).order_by(results.c.conversation))


def _from_rows(rows: Iterable[Sequence[Any]]) -> Block:
    return columns.build(
        (serial, started_at, received_at, unpack(record, ResultRecord))
        for serial, started_at, received_at, record in rows
    )


_remembered = lru_cache(maxsize=32)(_from_rows)


def save(db: Connection, number: int, version: int, block: Block) -> None:
    """Unless it has changed since `version`."""
    times = block.rows.times
    first, last = (float(times.min()), float(times.max())) if len(times) else (None, None)
    unchanged = update(blocks).where(
        _b.number == number, _b.version == version, _b.built_version != version
    )
    if db.execute(unchanged.values(built_version=version, first_at=first, last_at=last)).rowcount:
        rows = [{"block": number, "name": n, "data": data} for n, data in block.packed.items()]
        db.execute(insert(block_columns), rows)


class Scan:
    """The blocks as they stand, to read once or several times."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._blocks = db.execute(select(blocks).order_by(_b.number.desc())).all()
        self._stale: dict[int, list[Block]] = {}

    def period(self) -> tuple[float, float] | None:
        """When the first and the last call began."""
        times = []
        for each in self._blocks:
            if each.version == each.built_version:
                times += [] if each.first_at is None else [each.first_at, each.last_at]
            else:
                for own in (block.rows.times for block in self._read(each.number, ())):
                    times += [float(own.min()), float(own.max())] if len(own) else []
        return (min(times), max(times)) if times else None

    def blocks(self, names: Collection[str], start: float, end: float) -> Iterator[Block]:
        """Those that may hold calls of a period, newest first, with at least the named columns."""
        for each in self._blocks:
            is_within = each.first_at is not None and each.first_at < end and start <= each.last_at
            if is_within or each.version != each.built_version:
                yield from self._read(each.number, names)

    def _read(self, number: int, names: Collection[str]) -> list[Block]:
        if pieces := self._stale.get(number):
            return pieces
        found = self._db.execute(_READ, {"which": number, "names": [columns.ROWS, *names]}).all()
        if found:
            return [Block({row.name: row.data for row in found})]
        pieces = _pieces(self._db, number)
        # Usually one or two are stale. Keeping more would let memory grow with the store.
        if len(self._stale) < 4:
            self._stale[number] = pieces
        return pieces
