"""The conversations that wait for a score. Replicas share them by claims that lapse."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, update

from talkgauge_monitor.store import blocks
from talkgauge_monitor.store.database import upsert
from talkgauge_monitor.store.schema import conversations, downloads, results

CLAIM_SECONDS = 12
"""How long the work of a replica that has died is left alone."""

_c = conversations.c
_CHOSEN = _c.serial.in_(bindparam("serials", expanding=True))
_DUE = (
    select(conversations)
    .where(_c.due_at <= bindparam("now"), _c.claimed_until <= bindparam("now"))
    .order_by(_c.rescoring, _c.due_at)
    .limit(bindparam("most"))
)
_TAKE = _DUE.with_for_update(skip_locked=True)
_CLAIM = update(conversations).where(_CHOSEN).values(attempts=_c.attempts + 1)
_OWN = update(conversations).where(_CHOSEN, _c.claim == bindparam("token"))
_LOCK = (
    select(_c.serial, _c.claim, _c.revision, _c.due_at, _c.attempts)
    .where(_CHOSEN)
    .order_by(_c.id)
    .with_for_update()
)
_CHANGE = update(conversations).where(_c.serial == bindparam("which"))


@dataclass(slots=True)
class Job:
    """A conversation that this replica has claimed."""

    serial: int
    id: str
    suite: str
    received_at: float
    revision: int
    attempts: int
    """With this one."""
    begun: bool
    claim: str


@dataclass(slots=True)
class Outcome:
    """How a job ended."""

    job: Job
    result: dict[str, Any] | None = None
    """A row of `results`."""
    problem: str | None = None
    retry_at: float | None = None
    begun: bool = False
    counts: bool = True
    """False where the fault was not the conversation's, as when the gateway is away."""


def any_due(db: Connection, now: float) -> bool:
    return db.execute(_DUE, {"now": now, "most": 1}).first() is not None


def claim(db: Connection, now: float, most: int, busy: Collection[int]) -> list[Job]:
    """Those that are `busy` in this replica are left out, although their claims have lapsed."""
    rows = [r for r in db.execute(_TAKE, {"now": now, "most": most}) if r.serial not in busy]
    token = uuid.uuid4().hex
    if serials := [row.serial for row in rows]:
        until = now + CLAIM_SECONDS
        db.execute(_CLAIM, {"serials": serials, "claim": token, "claimed_until": until})
    return [
        Job(
            r.serial,
            r.id,
            r.wanted_suite,
            r.received_at,
            r.revision,
            r.attempts + 1,
            r.begun,
            token,
        )
        for r in rows
    ]


def renew(db: Connection, jobs: Sequence[Job], now: float) -> None:
    for token in {job.claim for job in jobs}:
        serials = [job.serial for job in jobs if job.claim == token]
        db.execute(_OWN, {"serials": serials, "token": token, "claimed_until": now + CLAIM_SECONDS})


def begin(db: Connection, jobs: Sequence[Job]) -> set[int]:
    """Note that jobs of one claim are about to be sent. Gives those that it still holds."""
    own = {"serials": [job.serial for job in jobs], "token": jobs[0].claim, "begun": True}
    return set(db.scalars(_OWN.returning(_c.serial), own))


def finish(db: Connection, outcomes: Sequence[Outcome]) -> list[bool]:
    """Store each outcome whose claim still holds, and say which did."""
    serials = [outcome.job.serial for outcome in outcomes]
    rows = {row.serial: row for row in db.execute(_LOCK, {"serials": serials})}
    changes, scored, held = [], [], []
    for outcome in outcomes:
        row = rows.get(outcome.job.serial)
        held.append(row is not None and row.claim == outcome.job.claim)
        if row is None or not held[-1]:
            continue
        change = {"which": row.serial, "claim": None, "claimed_until": 0, "begun": outcome.begun}
        if row.revision == outcome.job.revision:
            attempts = row.attempts - (not outcome.counts)
            change |= {"due_at": outcome.retry_at, "attempts": attempts, "problem": outcome.problem}
        else:
            change |= {"due_at": row.due_at, "attempts": row.attempts, "problem": None}
        changes.append(change)
        if outcome.result:
            scored.append(outcome.result)
    if changes:
        db.execute(_CHANGE, changes)
    upsert(db, results, scored)
    blocks.mark_changed(db, [each["conversation"] for each in scored])
    return held


def requeue(db: Connection, serials: Sequence[int], suite: str | None, now: float) -> None:
    """Have conversations scored again, after any new ones, and optionally with another suite."""
    values: dict[str, Any] = {"revision": _c.revision + 1, "attempts": 0, "problem": None}
    if suite is not None:
        values["wanted_suite"] = suite
    chosen = update(conversations).where(_c.serial.in_(serials))
    db.execute(chosen.values(values))
    idle = chosen.where(_c.due_at.is_(None))
    db.execute(idle.values(due_at=now, waiting_since=now, rescoring=True))


def revive_given_up(db: Connection, now: float) -> list[int]:
    """Try the links that were given up on again. Gives all the conversations to requeue."""
    d = downloads.c
    dead = update(downloads).where(d.problem.is_not(None), d.due_at.is_(None))
    linked = db.scalars(dead.values(due_at=now, attempts=0).returning(d.conversation)).all()
    scored = db.scalars(select(_c.serial).where(_c.problem.is_not(None), _c.due_at.is_(None)))
    return sorted({*linked, *scored})


def backlog(db: Connection, now: float) -> tuple[int, float]:
    """How many new conversations are overdue, and the seconds that the first has waited."""
    overdue: list[ColumnElement[bool]] = [_c.due_at.is_not(None), ~_c.rescoring]
    query = select(func.count(), func.min(_c.waiting_since)).where(*overdue)
    count, since = db.execute(query.where(_c.waiting_since <= now)).one()
    return count, now - since if count else 0


def rescoring(db: Connection) -> int:
    """How many wait to be scored again."""
    waiting = select(func.count()).where(_c.due_at.is_not(None), _c.rescoring)
    return db.scalars(waiting).one()
