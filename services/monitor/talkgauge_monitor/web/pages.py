"""The page, which is the report's views with the monitor's own, and the JSON that it shows."""

import asyncio
import base64
import hashlib
import time
from dataclasses import replace
from importlib import resources
from typing import Any

from aiohttp import web
from sqlalchemy import Connection, Row

from talkgauge import Conversation, Evaluation
from talkgauge_monitor import merging
from talkgauge_monitor.alerts import sending
from talkgauge_monitor.monitor import Monitor
from talkgauge_monitor.queries import selection, trends
from talkgauge_monitor.queries.selection import MOST_LISTED, Selection
from talkgauge_monitor.store import labels, queue, reading
from talkgauge_monitor.web import messages
from talkgauge_monitor.web.conversations import evaluation_of, find
from talkgauge_monitor.web.messages import Refusal
from talkgauge_report import assets, call_content, content, recordings

_SCRIPTS = ("api", "chart", "trends", "status", "review", "main")
_MOST_SHOWN = 100


class Pages:
    """The routes under /pages serve only this page, and may change with it."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._database = monitor.database
        self._encoding = asyncio.Semaphore(2)
        script = assets.script(*(_source(f"{name}.js") for name in _SCRIPTS))
        style = assets.style() + _source("monitor.css")
        self._html = (
            _source("page.html").replace("/* style */", style).replace("/* script */", script)
        )
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        self._policy = (
            f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline';"
            " connect-src 'self'; media-src blob:; img-src data:; base-uri 'none';"
            " form-action 'none'; frame-ancestors 'none'"
        )

    async def page(self, _: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": self._policy}
        return web.Response(text=self._html, content_type="text/html", headers=headers)

    async def status(self, _: web.Request) -> web.Response:
        def read(db: Connection) -> dict[str, Any]:
            waiting, seconds = queue.backlog(db, time.time())
            return {
                "waiting": waiting,
                "waiting_seconds": seconds,
                "rescoring": queue.rescoring(db),
                "failing": [_alert(row) for row in sending.latest(db) if row.failing],
                "alerts": [_alert(row) for row in sending.history(db, _MOST_SHOWN)],
                "problems": reading.problems(db, _MOST_SHOWN),
            }

        return messages.json(await self._database.read(read))

    async def trends(self, request: web.Request) -> web.Response:
        query = messages.parameters(request, (*selection.KEYS, "days", "split", "statistic"))
        days = messages.number(query, "days", 7, 36_500)
        asked = query.get("split", ""), query.get("statistic", "auto")
        chosen = Selection.read(query)
        return messages.json(
            await self._database.read(trends.trends, chosen, days, *asked, time.time())
        )

    async def calls(self, request: web.Request) -> web.Response:
        query = dict(request.query)
        offset = int(messages.number(query, "offset", 0, MOST_LISTED))
        limit = int(messages.number(query, "limit", 50, _MOST_SHOWN)) or 1
        order = query.get("sort", "outcome"), query.get("order") == "descending"
        chosen = Selection.read(query)

        def read(db: Connection) -> dict[str, Any]:
            if id := query.get("search", "").replace("\0", "").strip():
                total = len(rows := list(filter(None, [reading.find(db, id)])))
            else:
                serials, total = selection.ranked(db, chosen, offset + limit, *order)
                rows = reading.rows(db, serials[offset:])
            evaluations = list(map(evaluation_of, rows))
            names = dict.fromkeys(result.name for each in evaluations for result in each)
            metrics = sorted(names, key=lambda name: name != chosen.metric)
            shown = [content.row(evaluation, metrics) for evaluation in evaluations]
            return {"metrics": metrics, "rows": shown, "total": total}

        return messages.json(await self._database.read(read))

    async def call(self, request: web.Request) -> web.Response:
        row, evaluation = await self._whole(request)
        shown = await asyncio.to_thread(call_content.call, evaluation, None, _note(row))
        shown["labels"] = await self._database.read(labels.of_conversation, row.serial)
        shown["answers"] = {r.name: r.value for r in evaluation if r.proto.usage.model}
        shown["metadata"] = [("suite", evaluation.proto.suite_name), *shown["metadata"]]
        shown["started"] = row.started_at or row.received_at
        return messages.json(shown)

    async def audio(self, request: web.Request) -> web.Response:
        _, evaluation = await self._whole(request)
        async with self._encoding:
            conversation = recordings.audible(evaluation)
            await merging.load_audio(conversation, self._monitor.files)
            for each in conversation.recordings:
                if not each.data:
                    cause = each.unreadable or "its link's host is not in TALKGAUGE_ALLOWED_HOSTS"
                    raise Refusal(404, f"No audio: {cause}.")
            return messages.json(await asyncio.to_thread(_clip, conversation))

    async def _whole(self, request: web.Request) -> tuple[Row[Any], Evaluation]:
        row = await find(self._monitor, request.query.get("id", ""))
        if not (stored := (await self._database.read(reading.load, [row.serial])).get(row.serial)):
            raise Refusal(404, "it has just been deleted")
        conversation = await asyncio.to_thread(merging.merged, row.id, stored)
        return row, replace(evaluation_of(row), conversation=conversation)


def _clip(conversation: Conversation) -> dict[str, Any]:
    from talkgauge_report import sound

    try:
        return sound.clip(conversation, [each.data for each in conversation.recordings])
    except recordings.Unplayable as error:
        raise Refusal(422, str(error)) from None


def _note(row: Row[Any]) -> str:
    if row.due_at is None:
        return f"Scoring was given up on: {row.problem}" if row.problem else ""
    again = " again" if row.record else ""
    return f"It is waiting to be scored{again}. {row.problem or ''}".strip()


def _alert(row: Row[Any]) -> dict[str, Any]:
    return {key: getattr(row, key) for key in ("rule", "failing", "at", "text", "link", "delivery")}


def _source(name: str) -> str:
    return (resources.files(__package__) / "source" / name).read_text("utf-8")
