"""Audio files, in a folder or in S3-compatible storage."""

import asyncio
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select, update

from talkgauge.errors import TalkgaugeError
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store.database import Database, StoreUnavailable
from talkgauge_monitor.store.schema import recordings

_UNUSED_SECONDS = 3600
"""How long a file that no conversation came to hold is kept, as its delivery may be under way."""


class Recordings:
    """Keeps the files and their table in step. Its methods raise StoreUnavailable."""

    def __init__(self, settings: Settings, database: Database) -> None:
        place = settings.monitor_recordings or f"{settings.sqlite_file}-recordings"
        self._files = _Bucket(place, settings) if "://" in place else _Folder(Path(place))
        self._database = database

    async def put(self, conversation_id: str, data: bytes) -> str:
        """Gives the file's name. It is deleted again unless `keep` is called with it."""
        unique = uuid.uuid4().hex
        name = f"{unique[:2]}/{unique[2:]}"
        row = insert(recordings).values(
            name=name, conversation_id=conversation_id, delete_at=time.time() + _UNUSED_SECONDS
        )
        await self._database.write(lambda db: db.execute(row))
        with _storage():
            await self._files.put(name, data)
        return name

    async def get(self, name: str) -> bytes | None:
        """None if the file is gone."""
        with _storage():
            try:
                return await self._files.get(name)
            except FileNotFoundError:
                return None

    async def delete_unused(self, conversation_id: str | None = None) -> None:
        """Delete the files whose time has come: all, or one conversation's."""
        due = select(recordings.c.name).where(recordings.c.delete_at <= time.time()).limit(500)
        if conversation_id is not None:
            due = due.where(recordings.c.conversation_id == conversation_id)
        while names := await self._database.read(lambda db: db.scalars(due).all()):
            with _storage():
                for name in names:
                    await self._files.delete(name)
            await self._database.write(_unlist, names)


def keep(db: Connection, names: Sequence[str], conversation_id: str) -> None:
    """Note that a conversation holds files that were put."""
    if names:
        chosen = update(recordings).where(recordings.c.name.in_(names))
        db.execute(chosen.values(conversation_id=conversation_id, delete_at=None))


def release(db: Connection, names: Sequence[str]) -> None:
    """Have files deleted that turned out not to be needed."""
    if names:
        db.execute(update(recordings).where(recordings.c.name.in_(names)).values(delete_at=0))


def hand_over(db: Connection, old_id: str, new_id: str) -> None:
    held = update(recordings).where(recordings.c.conversation_id == old_id)
    db.execute(held.values(conversation_id=new_id))


def _unlist(db: Connection, names: Sequence[str]) -> None:
    db.execute(delete(recordings).where(recordings.c.name.in_(names)))


@contextmanager
def _storage() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # An S3 server's own message may quote a key.
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise StoreUnavailable(f"the recordings' storage is not available: {cause}") from None


class _Folder:
    """Written by hand, as a file must have reached the disk before it is acknowledged."""

    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()

    async def put(self, name: str, data: bytes) -> None:
        await asyncio.to_thread(self._write, self._root / name, data)

    async def get(self, name: str) -> bytes:
        return await asyncio.to_thread((self._root / name).read_bytes)

    async def delete(self, name: str) -> None:
        await asyncio.to_thread((self._root / name).unlink, missing_ok=True)

    def _write(self, path: Path, data: bytes) -> None:
        for folder in (self._root, path.parent):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        path.write_bytes(data)
        for each in (path, path.parent, self._root):
            handle = os.open(each, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)


class _Bucket:
    def __init__(self, url: str, settings: Settings) -> None:
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        if not url.startswith("s3://"):
            raise TalkgaugeError("TALKGAUGE_MONITOR_RECORDINGS: must be a folder or s3://BUCKET")
        options = {key: x.get_secret_value() for key, x in settings.monitor_s3_options.items()}
        try:
            self._store = S3Store.from_url(
                url,
                config=options,  # type: ignore[arg-type]
                client_options={"allow_http": True},
                # The sender and the queue have backoffs of their own.
                retry_config={"max_retries": 2},
            )
        except (BaseError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise TalkgaugeError(f"TALKGAUGE_MONITOR_S3_OPTIONS: {cause}") from None

    async def put(self, name: str, data: bytes) -> None:
        await self._store.put_async(name, data)

    async def get(self, name: str) -> bytes:
        return bytes(await (await self._store.get_async(name)).bytes_async())

    async def delete(self, name: str) -> None:
        await self._store.delete_async(name)
