"""Records each change in a rule's state once, whatever the number of replicas, and sends it."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, func, select, update

from talkgauge import jsontext
from talkgauge.limits import MIB
from talkgauge.results.phrases import printable
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_REPLY
from talkgauge_common import telemetry
from talkgauge_common.fetcher import Fetcher, parse_url
from talkgauge_common.outcomes import Failure
from talkgauge_monitor import loops, prometheus
from talkgauge_monitor.alerts.rules import Check, Finding
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store.database import Database, insert_new
from talkgauge_monitor.store.schema import alerts

_SEND_SECONDS = 10
_a = alerts.c


class Alerts:
    """Every replica checks the rules. The database decides which of them sends a change."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._url = settings.monitor_alert_url and settings.monitor_alert_url.get_secret_value()
        self._fetcher = Fetcher([self._url] if self._url else [])
        self._sending = asyncio.Lock()
        self.address = settings.monitor_url or ""
        """Where people open the monitor."""

    async def drain(self) -> None:
        """Let an alert that is being sent finish, and send no more."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._sending.acquire(), _SEND_SECONDS)

    async def close(self) -> None:
        await self._fetcher.close()

    async def check(self, now: float | None = None) -> None:
        now = now or time.time()
        # The states are read before the calls. A replica whose view of the calls is the older
        # then has an older sequence number too, and its change is refused.
        states = {row.rule: row for row in await self._database.read(latest)}
        failing = {rule for rule, row in states.items() if row.failing}

        def look(db: Connection) -> tuple[Check, list[Finding], Any]:
            check = Check(db, self._settings, now)
            return check, list(check.findings(failing)), check.figures

        check, findings, figures = await self._database.read(look)
        for finding in findings:
            last = states.get(finding.rule)
            if finding.failing != (finding.rule in failing) and not self._is_held(last, now):
                await self._record(finding, last.sequence + 1 if last else 0, now)
                failing ^= {finding.rule}
        prometheus.BACKLOG.set(check.backlog)
        prometheus.BACKLOG_AGE.set(check.backlog_seconds)
        prometheus.FAILING.set(len(failing))
        prometheus.show_window(figures)
        async with self._sending:
            await self._send()

    def _is_held(self, last: Row[Any] | None, now: float) -> bool:
        """A rule that fails a third time within one window is flapping, and stays so for one."""
        if not last:
            return False
        window = self._settings.monitor_alert_window_minutes * 60
        is_flapping = last.failing and last.at - (last.two_cycles_ago or 0) < window
        # Even if not, another replica's clock may be ahead, and its window further on.
        return bool(now <= last.at + (window if is_flapping else 0))

    async def _send(self) -> None:
        """In order, so that no recovery overtakes its failure."""
        while self._url and (alert := await self._database.read(_next_due, time.time())):
            if not await self._database.write(_take, alert):
                return
            outcome: dict[str, Any] = {"delivery": "sent"}
            try:
                await self._post(self._url, alert)
            except Failure as failure:
                telemetry.log.warning("an alert was not delivered: %s", failure)
                wait = failure.retryable and self._settings.backoff(alert.attempts + 1)
                outcome["delivery"] = f"{'will be retried' if wait else 'given up on'}: {failure}"
                outcome["due_at"] = time.time() + wait if wait else None
            await self._note(alert, outcome)

    async def _note(self, alert: Row[Any], outcome: dict[str, Any]) -> None:
        change = _change(alert).values(outcome)
        await loops.until_stored(lambda: self._database.write(lambda db: db.execute(change)))

    async def _record(self, finding: Finding, sequence: int, now: float) -> None:
        await self._database.write(
            insert_new,
            alerts,
            rule=finding.rule,
            sequence=sequence,
            failing=finding.failing,
            at=now,
            text=printable(finding.text),
            link=finding.link,
            due_at=time.time() if self._url else None,
            attempts=0,
            delivery="waiting" if self._url else "no webhook is set",
        )

    async def _post(self, url: str, alert: Row[Any]) -> None:
        word = "Failing" if alert.failing else "Recovered"
        # Slack takes these three for markup, by which a metric's name could page a channel.
        text = alert.text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        body = {"text": f"{word}: {text}\n{self.address.rstrip('/')}/{alert.link}"}
        reply = await self._fetcher.fetch(
            parse_url(url),
            deadline=time.monotonic() + _SEND_SECONDS,
            max_bytes=MIB,
            headers={"content-type": "application/json"},
            post=jsontext.dumps(body).encode(),
        )
        if reply.status >= 400:
            raise Failure(ERROR_CODE_INVALID_REPLY, f"the webhook answered {reply.status}")


def latest(db: Connection) -> Sequence[Row[Any]]:
    """The last change of each rule that has ever failed."""
    last = select(_a.rule, func.max(_a.sequence).label("sequence")).group_by(_a.rule).subquery()
    own = (_a.rule == last.c.rule) & (_a.sequence == last.c.sequence)
    old = alerts.alias()
    earlier = select(old.c.at).where(old.c.rule == _a.rule, old.c.sequence == _a.sequence - 4)
    query = select(alerts, earlier.scalar_subquery().label("two_cycles_ago")).join(last, own)
    return db.execute(query.order_by(_a.at.desc())).all()


def history(db: Connection, most: int) -> Sequence[Row[Any]]:
    return db.execute(select(alerts).order_by(_a.at.desc()).limit(most)).all()


def _next_due(db: Connection, now: float) -> Row[Any] | None:
    unsent = select(alerts).where(_a.due_at.is_not(None)).order_by(_a.at, _a.sequence)
    first = db.execute(unsent.limit(1)).first()
    return first if first and first.due_at <= now else None


def _take(db: Connection, alert: Row[Any]) -> bool:
    """It leaves the queue before it is sent: a crash may then lose it, but cannot repeat it."""
    untaken = _change(alert).where(_a.attempts == alert.attempts, _a.due_at.is_not(None))
    values = {"due_at": None, "attempts": alert.attempts + 1, "delivery": "outcome unknown"}
    return bool(db.execute(untaken.values(values)).rowcount)


def _change(alert: Row[Any]) -> Any:
    return update(alerts).where(_a.rule == alert.rule, _a.sequence == alert.sequence)
