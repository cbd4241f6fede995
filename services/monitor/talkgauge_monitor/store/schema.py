"""The tables. They are a stored format: every change here needs a file in migrations/versions.

Times are seconds since 1970. Messages of the contract are stored as zlib-compressed protobuf.
"""

import zlib
from typing import Any

from google.protobuf.message import Message
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

from talkgauge.contract import M

BLOCK_SIZE = 4096
"""Conversations with the same `serial // BLOCK_SIZE` form a block."""

SERIAL = BigInteger().with_variant(Integer, "sqlite")
METADATA = MetaData()


def pack(message: Message) -> bytes:
    return zlib.compress(message.SerializeToString(), 1)


def unpack(data: bytes, kind: type[M]) -> M:
    return kind.FromString(zlib.decompress(data))


def _conversation(**options: Any) -> Column[int]:
    owner = ForeignKey("conversations.serial", ondelete="CASCADE")
    return Column("conversation", SERIAL, owner, nullable=False, **options)


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


# One row for each conversation, which is also its place in the queue.
conversations = Table(
    "conversations",
    METADATA,
    Column("serial", SERIAL, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    # Empty for the gateway's default suite.
    Column("wanted_suite", Text, nullable=False),
    Column("received_at", Double, nullable=False, index=True),
    # False while only the spans of a call that may still be going on have come.
    Column("ended", Boolean, nullable=False),
    # When to score it. NULL if it is not in the queue.
    Column("due_at", Double),
    # When it was first due, whatever the backoff since.
    Column("waiting_since", Double),
    # It is in the queue only to be scored again, so new conversations go first.
    Column("rescoring", Boolean, nullable=False),
    # Counts the times that it was queued, so that a score made meanwhile does not dequeue it.
    Column("revision", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    # The claim that is scoring it, and when that lapses unless it is renewed.
    Column("claim", Text),
    Column("claimed_until", Double, nullable=False),
    # It was sent to the gateway and no results were stored, so a POST may have been made.
    Column("begun", Boolean, nullable=False),
    # Why the last try did not succeed. Out of the queue, why it was given up on.
    Column("problem", Text),
    Index("ix_queue", "rescoring", "due_at", **_where("due_at IS NOT NULL")),
    Index("ix_problems", "received_at", **_where("problem IS NOT NULL")),
    sqlite_autoincrement=True,
)

# Each distinct delivery, as a Conversation. A recording's `path` is its name in `recordings`.
parts = Table(
    "parts",
    METADATA,
    Column("serial", SERIAL, primary_key=True),
    _conversation(),
    Column("digest", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("ix_parts", "conversation", "digest", unique=True),
)

# The conversation that each trace belongs to.
traces = Table(
    "traces",
    METADATA,
    Column("trace_id", Text, primary_key=True),
    Column("conversation_id", Text, nullable=False, index=True),
)

# The latest ResultRecord of each scored conversation.
results = Table(
    "results",
    METADATA,
    _conversation(primary_key=True, autoincrement=False),
    # When the call began or, if it does not say, when it arrived.
    Column("started_at", Double, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("record", LargeBinary, nullable=False),
)

# Every audio file. It is listed before it is written, so that a crash leaves none behind.
recordings = Table(
    "recordings",
    METADATA,
    Column("name", Text, primary_key=True),
    Column("conversation_id", Text, nullable=False, index=True),
    # NULL while a conversation holds it.
    Column("delete_at", Double),
    Index("ix_unused", "delete_at", **_where("delete_at IS NOT NULL")),
)

# Each link to a recording. It ends with a `recording`, or given up on with only a `problem`.
downloads = Table(
    "downloads",
    METADATA,
    _conversation(primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("url", Text, nullable=False),
    Column("due_at", Double),
    Column("attempts", Integer, nullable=False),
    Column("recording", Text),
    Column("problem", Text),
    Index("ix_downloads_due", "due_at", **_where("due_at IS NOT NULL")),
    Index("ix_download_problems", "conversation", **_where("problem IS NOT NULL")),
)

# The hashed ids of erased conversations, which a late delivery must not bring back.
erased = Table("erased", METADATA, Column("digest", Text, primary_key=True))

# A reviewer's answer to a judge's question, as JSON.
labels = Table(
    "labels",
    METADATA,
    _conversation(primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("label", Text, nullable=False),
    Column("labelled_at", Double, nullable=False),
)

# Each time that a rule began to fail or recovered. Its last row is the rule's state.
alerts = Table(
    "alerts",
    METADATA,
    Column("rule", Text, primary_key=True),
    Column("sequence", Integer, primary_key=True),
    Column("failing", Boolean, nullable=False),
    Column("at", Double, nullable=False, index=True),
    Column("text", Text, nullable=False),
    Column("link", Text, nullable=False),
    # When to send it. NULL once it is being sent, has been, or is not to be.
    Column("due_at", Double),
    Column("attempts", Integer, nullable=False),
    Column("delivery", Text, nullable=False),
)

# A block's `version` rises with each change to its results. Its columns hold `built_version`.
blocks = Table(
    "blocks",
    METADATA,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False),
    Column("built_version", BigInteger, nullable=False),
    Column("first_at", Double),
    Column("last_at", Double),
)

# A cache of `results`, by column. A migration may empty it and set every `built_version` to 0.
block_columns = Table(
    "block_columns",
    METADATA,
    Column("block", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
