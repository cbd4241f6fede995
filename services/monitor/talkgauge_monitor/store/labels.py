"""Reviewers' answers to judges' questions."""

import time

from sqlalchemy import Connection, delete, select

from talkgauge import jsontext
from talkgauge_monitor.store.database import upsert
from talkgauge_monitor.store.schema import conversations, labels

Label = str | float


def save(db: Connection, serial: int, metric: str, label: Label | None) -> None:
    """None takes the label away."""
    if label is None:
        db.execute(delete(labels).where(labels.c.conversation == serial, labels.c.metric == metric))
    else:
        row = {"conversation": serial, "metric": metric, "label": jsontext.dumps(label)}
        upsert(db, labels, [row | {"labelled_at": time.time()}])


def of_conversation(db: Connection, serial: int) -> dict[str, Label]:
    rows = db.execute(select(labels).where(labels.c.conversation == serial))
    return {row.metric: jsontext.loads(row.label) for row in rows}


def lines(db: Connection, serials: list[int]) -> list[dict[str, Label]]:
    """As `talkgauge calibrate` reads them."""
    query = select(conversations.c.id, labels).join_from(labels, conversations)
    chosen = query.where(labels.c.conversation.in_(serials)).order_by(*labels.primary_key)
    return [
        {"conversation_id": row.id, "metric": row.metric, "label": jsontext.loads(row.label)}
        for row in db.execute(chosen)
    ]


def labelled(db: Connection) -> list[int]:
    return list(db.scalars(select(labels.c.conversation).distinct()))
