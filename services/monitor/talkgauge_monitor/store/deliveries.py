"""Stores what is delivered, once, and queues its conversation to be scored."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, update

from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge_monitor.store import erasing, recordings
from talkgauge_monitor.store.database import insert_new
from talkgauge_monitor.store.schema import conversations, downloads, parts, traces

DOWNLOAD_SECONDS = 300
"""The time that a download may take. Scoring waits that long for its first try."""

_c = conversations.c
_FIND = select(conversations).where(_c.id == bindparam("id")).with_for_update()
_CHANGE = update(conversations).where(_c.serial == bindparam("which"))
_OWNER = (
    select(traces.c.conversation_id).where(traces.c.trace_id == bindparam("id")).with_for_update()
)
_IS_DOWNLOADING = select(downloads.c.digest).where(
    downloads.c.conversation == bindparam("which"),
    downloads.c.due_at.is_not(None),
    downloads.c.problem.is_(None),
)


class Receipt(Enum):
    """What became of a delivery."""

    STORED = "stored"
    REPEATED = "repeated"
    ERASED = "erased"


@dataclass(slots=True)
class Delivery:
    """One part of a conversation: its transcript, a recording, or some spans of one trace."""

    id: str
    digest: str
    body: bytes
    received_at: float
    suite: str = ""
    trace_id: str = ""
    """Set for spans. `id` is the same unless they name their call."""
    ends_call: bool = True
    delay_if_ended: float = 0
    delay_if_open: float = 0
    """How long to wait for more, in a call that may still be going on."""
    files: Sequence[str] = ()
    links: Sequence[str] = ()


def store(db: Connection, deliveries: Sequence[Delivery]) -> list[Receipt]:
    # In one order on every replica, so that their row locks do not cross.
    order = sorted(range(len(deliveries)), key=lambda index: deliveries[index].id)
    receipts = {index: _store(db, deliveries[index]) for index in order}
    return [receipts[index] for index in range(len(deliveries))]


def queued(row: Row[Any], now: float, delay: float = 0) -> dict[str, Any]:
    """The columns that put a conversation in the queue afresh, as it has changed."""
    is_waiting = row.due_at is not None and not row.rescoring and row.waiting_since <= now
    return {
        "due_at": now + delay,
        "waiting_since": row.waiting_since if is_waiting else now + delay,
        "rescoring": False,
        "revision": row.revision + 1,
        "attempts": 0,
        "problem": None,
    }


def is_downloading(db: Connection, serial: int) -> bool:
    """Whether any of its links has yet to be tried."""
    return db.scalar(_IS_DOWNLOADING, {"which": serial}) is not None


def link_digest(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:32]


def digest(conversation: Conversation) -> str:
    """The same for every repeat of a delivery."""
    return hashlib.sha256(conversation.SerializeToString(deterministic=True)).hexdigest()[:32]


def _store(db: Connection, delivery: Delivery) -> Receipt:
    owner, provisional = _place_trace(db, delivery) if delivery.trace_id else (delivery.id, None)
    if not (row := _find_or_add(db, owner, delivery)):
        recordings.release(db, delivery.files)
        if delivery.trace_id:
            erasing.erase_trace(db, delivery.trace_id)
        return Receipt.ERASED
    if provisional:
        row = _absorb(db, row, provisional)
    changes: dict[str, Any] = {"ended": row.ended or delivery.ends_call}
    part = {"conversation": row.serial, "digest": delivery.digest, "body": delivery.body}
    if not insert_new(db, parts, **part):
        recordings.release(db, delivery.files)
        return Receipt.REPEATED
    recordings.keep(db, delivery.files, row.id)
    delay = delivery.delay_if_ended if changes["ended"] else delivery.delay_if_open
    for url in delivery.links:
        link = {"conversation": row.serial, "digest": link_digest(url), "url": url}
        insert_new(db, downloads, **link, due_at=delivery.received_at, attempts=0)
    if (delivery.links or (row.revision and row.ended)) and is_downloading(db, row.serial):
        delay = DOWNLOAD_SECONDS
    changes |= queued(row, delivery.received_at, delay)
    changes["wanted_suite"] = delivery.suite or row.wanted_suite
    db.execute(_CHANGE, {"which": row.serial, **changes})
    return Receipt.STORED


def _find_or_add(db: Connection, id: str, delivery: Delivery) -> Row[Any] | None:
    """The conversation's row, locked. None if it was erased."""
    # Looking first keeps serial numbers dense, as a refused insert would use one up.
    if row := db.execute(_FIND, {"id": id}).first():
        return row
    if not delivery.trace_id and (owner := db.scalar(_OWNER, {"id": id})):
        return db.execute(_FIND, {"id": owner}).first()
    if erasing.was_erased(db, id):
        return None
    flags = {"ended": False, "rescoring": False, "begun": False}
    counts = {"revision": 0, "attempts": 0, "claimed_until": 0}
    insert_new(
        db,
        conversations,
        id=id,
        wanted_suite="",
        received_at=delivery.received_at,
        **flags,
        **counts,
    )
    return db.execute(_FIND, {"id": id}).one()


def _place_trace(db: Connection, delivery: Delivery) -> tuple[str, Row[Any] | None]:
    """The id of the spans' conversation, and any that held the trace before its call was named.

    Exporters send a span when it ends, so the one that names the call often comes last.
    """
    trace = delivery.trace_id
    if (owner := db.scalar(_OWNER, {"id": trace})) is None:
        if erasing.was_erased(db, trace):
            return trace, None
        insert_new(db, traces, trace_id=trace, conversation_id=delivery.id)
        owner = db.scalars(_OWNER, {"id": trace}).one()
    if delivery.id in (trace, owner):
        return owner, None
    if owner != trace:
        # One trace holds several calls.
        return delivery.id, None
    db.execute(update(traces).where(traces.c.trace_id == trace).values(conversation_id=delivery.id))
    return delivery.id, db.execute(_FIND, {"id": trace}).first()


def _absorb(db: Connection, row: Row[Any], provisional: Row[Any]) -> Row[Any]:
    """Move all that was filed under a trace's id to its call. Gives the call's row anew."""
    for table in (parts, downloads):
        known = select(table.c.digest).where(table.c.conversation == row.serial).correlate(None)
        moved = table.c.conversation == provisional.serial, table.c.digest.not_in(known)
        db.execute(update(table).where(*moved).values(conversation=row.serial))
    recordings.hand_over(db, provisional.id, row.id)
    changes = {
        "ended": row.ended or provisional.ended,
        "begun": row.begun or provisional.begun or erasing.has_results(db, provisional),
        "wanted_suite": row.wanted_suite or provisional.wanted_suite,
    }
    db.execute(_CHANGE, {"which": row.serial, **changes})
    erasing.delete_rows(db, [provisional.serial])
    return db.execute(_FIND, {"id": row.id}).one()
