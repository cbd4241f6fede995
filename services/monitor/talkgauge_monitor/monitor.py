"""The monitor's parts, put together."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property

import talkgauge
from talkgauge import AsyncClient
from talkgauge_common import telemetry
from talkgauge_common.fetcher import Fetcher
from talkgauge_monitor import loops
from talkgauge_monitor.alerts.sending import Alerts
from talkgauge_monitor.downloading import Downloader
from talkgauge_monitor.intake import Intake
from talkgauge_monitor.scoring import Scorer
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store import blocks, erasing
from talkgauge_monitor.store.database import Database, StoreUnavailable
from talkgauge_monitor.store.deliveries import Delivery
from talkgauge_monitor.store.recordings import Recordings

_TIDY_SECONDS = 10
_START_SECONDS = 60
"""How long a database server may take to come up."""


class Monitor:
    """All but the HTTP routes. `client` stands in for the one that the settings describe."""

    def __init__(self, settings: Settings, client: AsyncClient | None = None) -> None:
        self.settings = settings
        self.client = client or _client(settings)
        self.database = Database(settings)
        self.files = Recordings(settings, self.database)
        self._fetcher = Fetcher(settings.allowed_hosts)
        shared = settings, self.database, self.files
        self.scorer = Scorer(*shared, self.client)
        self.downloader = Downloader(*shared, self._fetcher, self.scorer.wake.set)
        self.intake = Intake(*shared, self._fetcher, self._on_stored)
        self.alerts = Alerts(settings, self.database)

    @cached_property
    def client_for_callers_suites(self) -> AsyncClient:
        """A gateway in this process takes any suite for the operator's, and lends it secrets."""
        if self.settings.gateway_address:
            return self.client
        return talkgauge.local(api_credentials=[], allowed_hosts=self.settings.allowed_hosts).aio

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """With the schema brought up to date."""
        try:
            await self._migrate()
            yield
        finally:
            for client in {self.client, vars(self).get("client_for_callers_suites", self.client)}:
                await client.close()
            await self._fetcher.close()
            await self.alerts.close()
            await asyncio.to_thread(self.database.close)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Scores, downloads, alerts and tidies in the background."""
        work = [
            self.scorer.run(),
            self.downloader.run(),
            loops.repeat("alerting", self.alerts.check, self.settings.monitor_alert_check_seconds),
            loops.repeat("tidying", self.tidy, _TIDY_SECONDS),
        ]
        tasks = list(map(asyncio.create_task, work))
        try:
            yield
            await self.scorer.drain(self.settings.shutdown_grace_seconds)
            await self.alerts.drain()
        finally:
            await self.scorer.drain(0)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def erase(self, id: str) -> bool:
        """False if it was not there. A crash leaves the audio listed, for `tidy` to delete."""
        found = await self.database.write(erasing.erase, id)
        await self.files.delete_unused(id)
        await self.database.scrub()
        return found

    async def tidy(self) -> None:
        """Apply the retention period, and build the columns that are stale."""
        if days := self.settings.monitor_retention_days:
            while await self.database.write(erasing.expire, time.time() - days * 86_400):
                pass
        for number, version in await self.database.read(blocks.stale):
            block = await self.database.read(blocks.build, number)
            await self.database.write(blocks.save, number, version, block)
        await self.database.read(blocks.warm)
        await self.files.delete_unused()

    def _on_stored(self, delivery: Delivery) -> None:
        if delivery.links:
            self.downloader.wake.set()
        elif not delivery.trace_id:
            self.scorer.wake.set()

    async def _migrate(self) -> None:
        give_up = time.monotonic() + _START_SECONDS
        while True:
            try:
                return await self.database.migrate()
            except StoreUnavailable as error:
                # A server may come back and a lock be released, but a bad file stays bad.
                may_pass = not self.database.is_sqlite or "locked" in str(error)
                if not may_pass or time.monotonic() >= give_up:
                    raise
                telemetry.log.warning("waiting to start, as %s", error)
                await asyncio.sleep(2)


def _client(settings: Settings) -> AsyncClient:
    if not settings.gateway_address:
        return talkgauge.local().aio
    is_tls = settings.worker_tls_ca is not None
    return talkgauge.connect(
        settings.gateway_address,
        token=settings.token.get_secret_value() if settings.token else None,
        tls_ca=settings.worker_tls_ca,
        tls_cert=settings.tls_cert if is_tls else None,
        tls_key=settings.tls_key if is_tls else None,
    ).aio
