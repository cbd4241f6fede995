"""Reads stored conversations back."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from talkgauge.v1.evaluator_pb2 import ResultRecord
from talkgauge_monitor.store.schema import conversations, downloads, parts, results, traces, unpack

_SERIALS = bindparam("serials", expanding=True)  # type: ignore[var-annotated]
_PARTS = select(parts).where(parts.c.conversation.in_(_SERIALS)).order_by(parts.c.serial)
_LINKS = select(downloads).where(downloads.c.conversation.in_(_SERIALS))
_RECORDS = select(results.c.conversation, results.c.record).where(
    results.c.conversation.in_(_SERIALS)
)
_SCORED = select(conversations, results.c.record, results.c.started_at).outerjoin(results)
_BY_ID = _SCORED.where(conversations.c.id == bindparam("id"))
_OWNER = select(traces.c.conversation_id).where(traces.c.trace_id == bindparam("id"))


@dataclass(slots=True)
class Stored:
    """All that is kept of one conversation, but for its audio."""

    parts: list[bytes] = field(default_factory=list)
    """In the order in which they came."""
    links: dict[str, Row[Any]] = field(default_factory=dict)
    """Rows of `downloads`, by URL."""
    record: ResultRecord | None = None


def find(db: Connection, id: str) -> Row[Any] | None:
    """A conversation's row with its `record`, by its own id or that of one of its traces."""
    if row := db.execute(_BY_ID, {"id": id}).first():
        return row
    owner = db.scalar(_OWNER, {"id": id})
    return db.execute(_BY_ID, {"id": owner}).first() if owner else None


def rows(db: Connection, serials: Sequence[int]) -> list[Row[Any]]:
    """The same for several, in the order given."""
    found = {r.serial: r for r in db.execute(_SCORED.where(conversations.c.serial.in_(serials)))}
    return [found[serial] for serial in serials if serial in found]


def load(db: Connection, serials: Sequence[int]) -> dict[int, Stored]:
    """Those that have been deleted are left out."""
    found: dict[int, Stored] = defaultdict(Stored)
    chosen = {"serials": list(serials)}
    for row in db.execute(_PARTS, chosen):
        found[row.conversation].parts.append(row.body)
    for row in db.execute(_LINKS, chosen):
        found[row.conversation].links[row.url] = row
    for row in db.execute(_RECORDS, chosen):
        found[row.conversation].record = unpack(row.record, ResultRecord)
    return {serial: stored for serial, stored in found.items() if stored.parts}


def problems(db: Connection, most: int) -> list[dict[str, Any]]:
    """The latest scores and downloads that are being retried, or were given up on."""
    c, d = conversations.c, downloads.c
    scores = select(c.id, c.received_at, c.problem, c.due_at).where(c.problem.is_not(None))
    links = select(c.id, c.received_at, d.problem, d.due_at).join_from(downloads, conversations)
    found = [
        *db.execute(scores.order_by(c.received_at.desc()).limit(most)),
        *db.execute(
            links.where(d.problem.is_not(None)).order_by(d.conversation.desc()).limit(most)
        ),
    ]
    return [
        {"id": r.id, "received_at": r.received_at, "problem": r.problem, "given_up": not r.due_at}
        for r in sorted(found, key=lambda row: -row.received_at)[:most]
    ]
