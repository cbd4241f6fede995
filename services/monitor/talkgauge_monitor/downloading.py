"""Fetches linked recordings. Links expire, so this never waits behind the scoring queue."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, update

from talkgauge.limits import MAX_AUDIO_BYTES
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge_common import telemetry
from talkgauge_common.fetcher import Fetcher, parse_url
from talkgauge_common.outcomes import Failure
from talkgauge_monitor import loops
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store import deliveries, recordings
from talkgauge_monitor.store.database import Database
from talkgauge_monitor.store.queue import CLAIM_SECONDS
from talkgauge_monitor.store.recordings import Recordings
from talkgauge_monitor.store.schema import conversations, downloads

_d = downloads.c
_DUE = (
    select(downloads, conversations.c.id)
    .join_from(downloads, conversations)
    .where(_d.due_at <= bindparam("now"))
    .order_by(_d.due_at)
    .limit(bindparam("most"))
)


class Downloader:
    """Works through the table of links. Putting a link's `due_at` off is its claim on it."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        files: Recordings,
        fetcher: Fetcher,
        on_finished: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._database = database
        self._files = files
        self._fetcher = fetcher
        self._on_finished = on_finished
        self._running: dict[asyncio.Task[None], Row[Any]] = {}
        self.wake = asyncio.Event()

    async def run(self) -> None:
        try:
            await loops.repeat("downloading", self._step, 1, self.wake)
        finally:
            for task in self._running:
                task.cancel()

    async def _step(self) -> None:
        now, running = time.time(), list(self._running.values())
        room = self._settings.monitor_recordings_at_once - len(running)
        is_due = await self._database.read(_any_due, now)
        if running or is_due:
            for link in await self._database.write(_claim, now, room, running):
                task = asyncio.create_task(self._download(link))
                self._running[task] = link
                task.add_done_callback(self._done)

    def _done(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        if not task.cancelled() and (error := task.exception()):
            telemetry.log_crash("downloading", error)
        self.wake.set()

    async def _download(self, link: Row[Any]) -> None:
        outcome: dict[str, Any] = {"attempts": link.attempts + 1, "due_at": None, "problem": None}
        try:
            data = await self._fetch(link.url)
            outcome["recording"] = await loops.until_stored(lambda: self._files.put(link.id, data))
        except Failure as failure:
            outcome["problem"] = f"the recording could not be fetched: {failure}"
            if failure.retryable and (wait := self._settings.backoff(outcome["attempts"])):
                outcome["due_at"] = time.time() + wait
        await loops.until_stored(lambda: self._database.write(_finish, link, outcome))
        self._on_finished()

    async def _fetch(self, text: str) -> bytes:
        url, deadline = parse_url(text), time.monotonic() + deliveries.DOWNLOAD_SECONDS
        reply = await self._fetcher.fetch(url, deadline=deadline, max_bytes=MAX_AUDIO_BYTES)
        if reply.status != 200 or not reply.body:
            cause = "an empty file" if reply.status == 200 else reply.status
            # A platform may send its webhook before the upload has finished.
            early = reply.status in (200, 404)
            raise Failure(ERROR_CODE_INVALID_INPUT, f"{url.host} answered {cause}", retryable=early)
        return reply.body


def _any_due(db: Connection, now: float) -> bool:
    return db.execute(_DUE, {"now": now, "most": 1}).first() is not None


def _claim(db: Connection, now: float, room: int, running: Sequence[Row[Any]]) -> list[Row[Any]]:
    """Renews the claims on those that are running, too."""

    def put_off(link: Row[Any]) -> None:
        unchanged = _unfinished(link).where(_d.attempts == link.attempts)
        db.execute(unchanged.values(due_at=now + CLAIM_SECONDS))

    for link in running:
        put_off(link)
    due = _DUE.with_for_update(skip_locked=True, of=downloads)
    links = list(db.execute(due, {"now": now, "most": room}))
    for link in links:
        put_off(link)
    return links


def _finish(db: Connection, link: Row[Any], outcome: dict[str, Any]) -> None:
    own = conversations.c.serial == link.conversation
    row = db.execute(select(conversations).where(own).with_for_update()).first()
    files = [outcome["recording"]] if "recording" in outcome else []
    if not row or not db.execute(_unfinished(link).values(outcome)).rowcount:
        recordings.release(db, files)
        return
    recordings.keep(db, files, row.id)
    # After a first failure the rest of the call is scored, without waiting for the retries.
    is_news = not outcome["due_at"] or not link.problem
    if is_news and not deliveries.is_downloading(db, row.serial):
        db.execute(update(conversations).where(own).values(deliveries.queued(row, time.time())))


def _unfinished(link: Row[Any]) -> Any:
    return update(downloads).where(
        _d.conversation == link.conversation, _d.digest == link.digest, _d.due_at.is_not(None)
    )
