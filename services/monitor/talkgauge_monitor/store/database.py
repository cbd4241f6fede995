"""Runs transactions on SQLite or PostgreSQL, off the event loop."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from sqlalchemy import Connection, Engine, Insert, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from talkgauge.errors import TalkgaugeError
from talkgauge_monitor.settings import Settings

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_READERS = 4
_POSTGRESQL_WRITERS = 4
_MIGRATION_LOCK = 0x74616C6B
_MOST_IN_A_BATCH = 200


class StoreUnavailable(TalkgaugeError):
    """The database or the recordings' storage is away, busy or full. Trying again may help."""


class Database:
    """A pool of connections, and the threads that use them."""

    def __init__(self, settings: Settings) -> None:
        self.is_sqlite = settings.sqlite_file is not None
        self.engine = _sqlite(file) if (file := settings.sqlite_file) else _postgresql(settings)
        # SQLite takes one writer at a time, and a queue is fairer than its lock.
        self._writers = ThreadPoolExecutor(1 if self.is_sqlite else _POSTGRESQL_WRITERS)
        self._readers = ThreadPoolExecutor(_READERS)

    async def read(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Raises StoreUnavailable."""
        return await self._run(self._readers, lambda db: work(db, *args, **kwargs))

    async def write(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """It is on disk when this returns. Raises StoreUnavailable."""

        def transact(db: Connection) -> T:
            if self.is_sqlite:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            result = work(db, *args, **kwargs)
            db.commit()
            return result

        return await self._run(self._writers, transact)

    async def migrate(self) -> None:
        await self.write(_migrate)

    async def scrub(self) -> None:
        """Empty SQLite's log, which still holds the rows that were deleted."""
        if self.is_sqlite:
            checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)"
            if await self._run(self._writers, lambda db: db.exec_driver_sql(checkpoint).scalar()):
                raise StoreUnavailable("the database is busy")

    def close(self) -> None:
        self._writers.shutdown()
        self._readers.shutdown()
        self.engine.dispose()

    async def _run(self, threads: ThreadPoolExecutor, work: Callable[[Connection], T]) -> T:
        def run() -> T:
            try:
                with self.engine.connect() as db:
                    return work(db)
            except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
                # Later lines may quote a row.
                cause = str(getattr(error, "orig", error)).partition("\n")[0]
                raise StoreUnavailable(f"the database is not available: {cause}") from None

        return await asyncio.get_running_loop().run_in_executor(threads, run)


class BatchWriter(Generic[T, R]):
    """Writes the items that come during one commit together in the next, to share its cost."""

    def __init__(
        self, database: Database, write: Callable[[Connection, Sequence[T]], Sequence[R]]
    ) -> None:
        self._database = database
        self._write = write
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._task: asyncio.Task[None] | None = None

    def add(self, item: T) -> asyncio.Future[R]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            batch = self._waiting[:_MOST_IN_A_BATCH]
            del self._waiting[:_MOST_IN_A_BATCH]
            await self._commit([each for each in batch if not each[1].done()])

    async def _commit(self, batch: list[tuple[T, asyncio.Future[R]]]) -> None:
        try:
            results = await self._database.write(self._write, [item for item, _ in batch])
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, StoreUnavailable):
                # So that one item's fault costs the others nothing.
                for each in batch:
                    await self._commit([each])
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)


def insert_new(db: Connection, table: Table, /, **values: Any) -> bool:
    """Insert a row unless its key is taken, and say whether it was inserted."""
    return db.execute(_insert_new(db.dialect.name, table), values).first() is not None


def upsert(db: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert whole rows, in place of any with the same primary key."""
    if rows:
        db.execute(_upsert(db.dialect.name, table), rows)


@cache
def _insert_new(dialect: str, table: Table) -> Any:
    return _insert(dialect, table).on_conflict_do_nothing().returning(*table.primary_key)


@cache
def _upsert(dialect: str, table: Table) -> Insert:
    insert = _insert(dialect, table)
    changed = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)


def _insert(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def _sqlite(file: Path) -> Engine:
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        file.touch(0o600)
    engine = create_engine(
        make_url("sqlite://").set(database=str(file)),
        connect_args={"isolation_level": None, "timeout": 5},
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=1", "secure_delete=1"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql(settings: Settings) -> Engine:
    assert settings.monitor_database
    try:
        url = make_url(settings.monitor_database.get_secret_value())
    except (exc.ArgumentError, ValueError):
        raise TalkgaugeError("TALKGAUGE_MONITOR_DATABASE: it is not a URL") from None
    # Without these, a server that has vanished holds a thread for a quarter of an hour.
    patience = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "5"}
    return create_engine(
        url.set(drivername="postgresql+psycopg", query=patience | dict(url.query)),
        pool_size=_READERS + _POSTGRESQL_WRITERS,
        pool_pre_ping=True,
        hide_parameters=True,
    )


def _migrate(db: Connection) -> None:
    from alembic import command, config, util

    if db.dialect.name == "postgresql":
        db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
    settings = config.Config(attributes={"connection": db})
    settings.set_main_option("script_location", f"{__package__}:migrations")
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        cause = f"the database belongs to a later talkgauge, or to another program ({error})"
        raise TalkgaugeError(cause) from None
