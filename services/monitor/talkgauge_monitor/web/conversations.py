"""The routes that read, export, label, rescore and erase stored conversations."""

import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from aiohttp import web
from sqlalchemy import Connection, Row

from talkgauge import Evaluation
from talkgauge.contract.proto_dict import to_plain
from talkgauge.results.evaluation import FORMAT
from talkgauge.results_file import to_line
from talkgauge.v1.evaluator_pb2 import ResultRecord
from talkgauge_monitor import intake, merging
from talkgauge_monitor.monitor import Monitor
from talkgauge_monitor.queries import selection
from talkgauge_monitor.queries.selection import Selection
from talkgauge_monitor.store import labels, queue, reading
from talkgauge_monitor.store.schema import unpack
from talkgauge_monitor.web import messages
from talkgauge_monitor.web.messages import Bodies, Refusal

_FILTERS = (*selection.KEYS, "labelled")
_PAGE = 200


class Conversations:
    """The exports and `rescore` take the same filters as the pages."""

    def __init__(self, monitor: Monitor, bodies: Bodies) -> None:
        self._monitor = monitor
        self._database = monitor.database
        self._bodies = bodies

    async def result(self, request: web.Request) -> web.Response:
        row = await find(self._monitor, request.match_info["id"])
        line = evaluation_of(row).to_dict() if row.record else {"format": FORMAT}
        state = "waiting" if row.due_at is not None else "given_up" if row.problem else "scored"
        progress = {"state": state, "received_unix_seconds": row.received_at}
        progress |= {"problem": row.problem} if row.problem else {}
        return messages.json(line | {"conversation_id": row.id, "monitor": progress})

    async def export_results(self, request: web.Request) -> web.StreamResponse:
        def lines(db: Connection, serials: list[int]) -> bytes:
            return b"".join(to_line(evaluation_of(row)) for row in reading.rows(db, serials))

        return await self._export(request, lambda serials: self._page(lines, serials))

    async def export_labels(self, request: web.Request) -> web.StreamResponse:
        def lines(db: Connection, serials: list[int]) -> bytes:
            return msgspec.json.Encoder().encode_lines(labels.lines(db, serials))

        return await self._export(
            request, lambda serials: self._page(lines, serials), labelled=True
        )

    async def export_conversations(self, request: web.Request) -> web.StreamResponse:
        async def lines(serials: list[int]) -> AsyncIterator[bytes]:
            for stored in (await self._database.read(reading.load, serials)).values():
                assert stored.record
                conversation = merging.merged(stored.record.conversation_id, stored)
                await merging.load_audio(conversation, self._monitor.files)
                yield msgspec.json.encode(to_plain(conversation)) + b"\n"

        return await self._export(request, lines)

    async def label(self, request: web.Request) -> web.Response:
        async with self._bodies.read(request) as body:
            try:
                given = msgspec.json.decode(body, type=_Label)
            except msgspec.DecodeError as error:
                raise ValueError(f"the body: {error}") from None
        row = await find(self._monitor, given.conversation_id)
        evaluation = evaluation_of(row)
        if given.metric not in evaluation or not evaluation[given.metric].proto.usage.model:
            raise ValueError("metric: no judge of that name has answered for this conversation")
        label = given.label.strip() if isinstance(given.label, str) else given.label
        if isinstance(label, str):
            intake.checked_name(label, "label")
            if evaluation[given.metric].number is not None:
                raise ValueError("label: must be a number, as the judge's answer is")
        await self._database.write(labels.save, row.serial, given.metric, label)
        return messages.json({"label": label})

    async def erase(self, request: web.Request) -> web.Response:
        id = intake.checked_name(request.match_info["id"], "id")
        row = await self._database.read(reading.find, id)
        if not await self._monitor.erase(row.id if row else id):
            raise _unknown()
        return messages.json({"erased": True})

    async def rescore(self, request: web.Request) -> web.Response:
        query = messages.parameters(request, (*_FILTERS, "given_up", "with_suite"))
        if request.body_exists:
            raise Refusal(400, "the filters go in the query, not in the body")
        if (suite := query.pop("with_suite", None)) is not None:
            await self._monitor.client.validate(suite or None)
        if not _flag(query, "given_up"):
            chosen = await self._chosen(query)
        elif len(query) > 1:
            raise Refusal(400, "given_up: takes no other filter")
        else:
            chosen = await self._database.write(queue.revive_given_up, time.time())
        for serials in _pages(chosen):
            await self._database.write(queue.requeue, serials, suite, time.time())
        self._monitor.scorer.wake.set()
        return messages.json({"queued": len(chosen)}, 202)

    async def _export(
        self,
        request: web.Request,
        lines: Callable[[list[int]], AsyncIterator[bytes]],
        labelled: bool = False,
    ) -> web.StreamResponse:
        chosen = await self._chosen(messages.parameters(request, _FILTERS), labelled)
        response = web.StreamResponse(headers={"Content-Type": "application/jsonl"})
        await response.prepare(request)
        for serials in _pages(chosen):
            async for piece in lines(serials):
                await response.write(piece)
        return response

    async def _page(
        self, read: Callable[[Connection, list[int]], bytes], serials: list[int]
    ) -> AsyncIterator[bytes]:
        yield await self._database.read(read, serials)

    async def _chosen(self, query: Mapping[str, str], labelled: bool = False) -> Any:
        chosen = await self._database.read(selection.serials, Selection.read(query))
        if labelled or _flag(query, "labelled"):
            return np.intersect1d(chosen, np.array(await self._database.read(labels.labelled), int))
        return chosen


class _Label(msgspec.Struct, forbid_unknown_fields=True):
    conversation_id: str
    metric: str
    label: str | float | None


async def find(monitor: Monitor, id: str) -> Row[Any]:
    """Raises Refusal."""
    if "\0" in id or not (row := await monitor.database.read(reading.find, id)):
        raise _unknown()
    return row


def evaluation_of(row: Row[Any]) -> Evaluation:
    """One that has not been scored has no results."""
    record = unpack(row.record, ResultRecord) if row.record else ResultRecord()
    record.conversation_id = row.id
    return Evaluation.from_record(record)


def _unknown() -> Refusal:
    return Refusal(404, "there is no conversation with that id")


def _flag(query: Mapping[str, str], key: str) -> bool:
    if (value := query.get(key, "false")) not in ("true", "false"):
        raise Refusal(400, f"{key}: must be true or false")
    return value == "true"


def _pages(serials: Sequence[int]) -> Iterator[list[int]]:
    return (list(map(int, serials[at : at + _PAGE])) for at in range(0, len(serials), _PAGE))
