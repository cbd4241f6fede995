"""Deletes conversations, with all that was made of them."""

import hashlib
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, select, update

from talkgauge_monitor.store import blocks
from talkgauge_monitor.store.database import insert_new
from talkgauge_monitor.store.schema import conversations, erased, recordings, results, traces

_AT_ONCE = 200
_WAS_ERASED = select(erased).where(erased.c.digest == bindparam("digest"))


def erase(db: Connection, id: str) -> bool:
    """Delete a conversation and refuse its id from now on. False if it was not there."""
    trace_ids = db.scalars(select(traces.c.trace_id).where(traces.c.conversation_id == id)).all()
    serials = db.scalars(select(conversations.c.serial).where(conversations.c.id == id)).all()
    if serials or trace_ids:
        for name in {id, *trace_ids}:
            insert_new(db, erased, digest=_digest(name))
    _delete(db, serials, [id])
    return bool(serials)


def erase_trace(db: Connection, trace_id: str) -> None:
    """For a trace that turns out to belong to an erased call."""
    insert_new(db, erased, digest=_digest(trace_id))
    db.execute(delete(traces).where(traces.c.trace_id == trace_id))
    erase(db, trace_id)


def was_erased(db: Connection, id: str) -> bool:
    return db.scalar(_WAS_ERASED, {"digest": _digest(id)}) is not None


def expire(db: Connection, before: float) -> int:
    """Delete some of the conversations that arrived before a time, and count them."""
    c = conversations.c
    old = select(c.serial, c.id).where(c.received_at < before).order_by(c.received_at)
    if rows := db.execute(old.limit(_AT_ONCE)).all():
        _delete(db, [row.serial for row in rows], [row.id for row in rows])
    return len(rows)


def has_results(db: Connection, row: Row[Any]) -> bool:
    scored = select(results.c.conversation).where(results.c.conversation == row.serial)
    return db.scalar(scored) is not None


def delete_rows(db: Connection, serials: Sequence[int]) -> None:
    """Their parts, results, links and labels go with them."""
    was_scored = select(results.c.conversation).where(results.c.conversation.in_(serials))
    chosen = conversations.c.serial.in_(serials)
    db.execute(select(conversations.c.serial).where(chosen).with_for_update())
    scored = db.scalars(was_scored).all()
    db.execute(delete(conversations).where(chosen))
    blocks.mark_changed(db, scored)


def _delete(db: Connection, serials: Sequence[int], ids: Sequence[str]) -> None:
    db.execute(delete(traces).where(traces.c.conversation_id.in_(ids)))
    delete_rows(db, serials)
    held = recordings.c.conversation_id.in_(ids) & recordings.c.delete_at.is_(None)
    db.execute(update(recordings).where(held).values(delete_at=0))


def _digest(id: str) -> str:
    return hashlib.sha256(id.encode()).hexdigest()
