"""The routes that take conversations in."""

import time
from typing import Any

from aiohttp import web

from talkgauge import Conversation
from talkgauge.contract.proto_dict import from_plain
from talkgauge.errors import suggest
from talkgauge_monitor import intake, prometheus
from talkgauge_monitor.monitor import Monitor
from talkgauge_monitor.store.deliveries import Receipt
from talkgauge_monitor.web import messages
from talkgauge_monitor.web.access import Access, Right
from talkgauge_monitor.web.messages import Bodies, Refusal
from talkgauge_monitor.webhooks import PLATFORMS

_RECORDING_KEYS = ("channels", "encoding", "sample_rate_hz", "offset_seconds")


class Submitting:
    """Each route takes `?suite=NAME`, and answers only once what it was sent is stored."""

    def __init__(self, monitor: Monitor, access: Access, bodies: Bodies) -> None:
        self._monitor = monitor
        self._access = access
        self._bodies = bodies

    async def conversation(self, request: web.Request) -> web.Response:
        format = messages.parameters(request, ("suite", "format")).get("format")
        async with self._bodies.read(request) as body:
            conversation = await messages.working_on(
                body, lambda: intake.read_conversation(intake.read_json(body), format)
            )
            return await self._store(request, conversation)

    async def recording(self, request: web.Request) -> web.Response:
        """The body is an audio file, which may come before or after the rest of its call."""
        given = messages.parameters(request, ("suite", *_RECORDING_KEYS))
        plain: dict[str, Any] = {key: given[key] for key in _RECORDING_KEYS if key in given}
        if "channels" in plain:
            plain["channels"] = plain["channels"].split(",")
        for key in plain.keys() & {"sample_rate_hz", "offset_seconds"}:
            plain[key] = messages.number(plain, key, 0)
        conversation = Conversation(id=request.match_info["id"])
        recording = from_plain(plain, conversation.recordings.add())
        async with self._bodies.read(request) as body:
            if not body or request.content_type.startswith("multipart/"):
                raise Refusal(400, "the body must be an audio file, as curl --data-binary sends")
            recording.data = body
            return await self._store(request, conversation)

    async def webhook(self, request: web.Request) -> web.Response:
        if not (platform := PLATFORMS.get(name := request.match_info["platform"])):
            raise Refusal(404, f"there is no such webhook. {suggest(name, PLATFORMS)}")
        secrets = getattr(self._monitor.settings, f"monitor_{name}_secret")
        unsigned = Refusal(401, f"the {' or '.join(platform.proofs)} header does not verify")
        if not secrets:
            self._access.require(request, Right.SUBMIT)
        elif not any(header in request.headers for header in platform.proofs):
            raise unsigned

        def read(body: bytes) -> Conversation | None:
            keys = [secret.get_secret_value().encode() for secret in secrets]
            if keys and not any(
                platform.verify(request.headers, body, k, time.time()) for k in keys
            ):
                raise unsigned
            if not isinstance(event := intake.read_json(body), dict):
                raise ValueError("the body must be a JSON object")
            return platform.read(event)

        async with self._bodies.read(request) as body:
            if (conversation := await messages.working_on(body, lambda: read(body))) is None:
                return messages.json({"ignored": True})
            # A platform would retry a 410, and in the end turn the webhook off.
            return await self._store(request, conversation, if_erased=200)

    async def traces(self, request: web.Request) -> web.Response:
        suite, spans = _suite(request), self._monitor.intake
        async with self._bodies.read(request) as body:
            found = await messages.working_on(body, lambda: spans.read_spans(body, suite))
            await spans.add_spans(found)
        # OTLP asks for 200, and an empty message in the request's own encoding.
        if request.content_type == "application/json":
            return messages.json({})
        return web.Response(content_type="application/x-protobuf")

    async def evaluate(self, request: web.Request) -> web.Response:
        """The body is a conversation, or `conversation` with a `suite` or a `suite_name`."""
        format = messages.parameters(request, ("suite", "format")).get("format")
        suite: Any = _suite(request) or None
        async with self._bodies.read(request) as body:
            value = await messages.working_on(body, lambda: intake.read_json(body))
            if isinstance(value, dict) and isinstance(value.get("conversation"), dict | list):
                known = ("conversation", "suite", "suite_name")
                if "suite" in value or "suite_name" in value or len(value) == 1:
                    for key in value.keys() - set(known):
                        raise ValueError(f"unknown key '{key:.60}'. {suggest(key, known)}")
                    suite = value.get("suite") or value.get("suite_name") or suite
                    value = value["conversation"]
            read = await messages.working_on(body, lambda: intake.read_conversation(value, format))
            is_named = isinstance(suite, str | None)
            client = self._monitor.client if is_named else self._monitor.client_for_callers_suites
            return messages.json((await client.evaluate(read, suite)).to_dict())

    async def _store(
        self, request: web.Request, conversation: Conversation, if_erased: int = 410
    ) -> web.Response:
        receipt = await self._monitor.intake.add(conversation, _suite(request))
        prometheus.DELIVERIES.labels(receipt.value).inc()
        if receipt is Receipt.ERASED:
            return messages.json({"error": "this id was erased, and is not stored"}, if_erased)
        answer = {"conversation_id": conversation.id, "repeated": receipt is Receipt.REPEATED}
        return messages.json(answer, 202)


def _suite(request: web.Request) -> str:
    name = request.query.get("suite", "")
    return name and intake.checked_name(name, "suite")
