"""What the service and a sandbox process say to each other.

It is MessagePack rather than pickle, so that no reply can run code in the service.
"""

from msgspec import Struct

BATCH_SIZE = 128
"""The most conversations that share one statement."""


class Query(Struct):
    """A metric's query, checked and ready to run."""

    alone: str
    """The statement for one conversation."""
    columns: dict[str, list[str]]
    """The tables that it reads, and the columns that it may."""
    aggregation: int
    unit: str
    batched: str = ""
    """The statement for many conversations, if that is safe."""
    checks: list[str] = []
    """Statements that find the conversations for which it is not."""
    copies: list[str] = []
    """Without `batched`, statements that each run it on one conversation's own tables."""


class Compile(Struct, tag=True):
    """Asks for a query to be checked. The answer is Compiled."""

    text: str
    aggregation: int
    unit: str


class Compiled(Struct):
    """The query, or why it is refused."""

    query: Query | None = None
    fault: str = ""
    warnings: list[str] = []


class Load(Struct, tag=True):
    """Replaces the conversations that Execute refers to. It is not answered."""

    items: list[bytes]
    """Each a ScoreItem."""
    columns: dict[str, set[str]]


class Execute(Struct, tag=True):
    """Asks for a query to be run. The answer is Executed."""

    query: Query
    conversations: list[int]
    """Positions in the last Load. Several are run as one statement, as far as that is safe."""
    patience_seconds: float = 0
    """When to give up and leave the conversations unanswered, if DuckDB can be interrupted."""


class Executed(Struct):
    """What came of running a query."""

    results: dict[int, bytes] = {}
    """A MetricResult for each conversation that is settled."""
    spent: bool = False
    """The process ran out of memory or broke its database, and must be replaced."""


class Explore(Struct, tag=True):
    """Asks for any query's rows. The answer is Executed, with one QuerySqlResponse."""

    request: bytes
    """A QuerySqlRequest."""


class Translate(Struct):
    """Asks the translator for a query in DuckDB's dialect."""

    text: str
    dialect: int


class Translated(Struct):
    """The query in DuckDB's dialect, or why it cannot be."""

    text: str = ""
    fault: str = ""


Request = Compile | Load | Execute | Explore
