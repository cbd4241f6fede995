"""Reads what callers send, and stores it before it is acknowledged."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from talkgauge import jsontext
from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.inputs.formats import otlp
from talkgauge.inputs.formats.traces.calls import by_call, has_ended
from talkgauge.limits import MAX_JSON_MARKS, MAX_MESSAGE_BYTES, MAX_MESSAGES, MAX_RECORDINGS, MIB
from talkgauge.v1.conversation_pb2 import Conversation, Recording, Span
from talkgauge_common.fetcher import Fetcher, parse_url
from talkgauge_common.outcomes import Failure
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store import deliveries
from talkgauge_monitor.store.database import BatchWriter, Database, StoreUnavailable
from talkgauge_monitor.store.deliveries import Delivery, Receipt
from talkgauge_monitor.store.recordings import Recordings
from talkgauge_monitor.store.schema import pack

MAX_NAME_CHARACTERS = 256
_LAST_SPANS_SECONDS = 1
"""The spans that end with a call may be spread over several requests."""
_STORE_SECONDS = 20


class Intake:
    """Its methods raise ValueError for bad input, and StoreUnavailable."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        files: Recordings,
        fetcher: Fetcher,
        on_stored: Callable[[Delivery], None],
    ) -> None:
        self._quiet_seconds = settings.monitor_quiet_seconds
        self._writer = BatchWriter(database, deliveries.store)
        self._files = files
        self._fetcher = fetcher
        self._on_stored = on_stored

    async def add(
        self, conversation: Conversation, suite: str = "", *, now: float | None = None
    ) -> Receipt:
        """Store a conversation, or a late part of one. One without an id is given one."""
        _check_limits(conversation)
        digest = deliveries.digest(conversation)
        conversation.id = checked_name(conversation.id or digest, "id")
        links = [each.url for each in conversation.recordings if self._may_fetch(each)]
        files = []
        for recording in conversation.recordings:
            if recording.data:
                recording.path = await self._files.put(conversation.id, recording.data)
                files.append(recording.path)
        delivery = Delivery(
            conversation.id,
            digest,
            pack(conversation),
            now or time.time(),
            suite,
            files=files,
            links=links,
        )
        [receipt] = await self._store([delivery])
        return receipt

    def read_spans(self, request: bytes, suite: str = "") -> list[Delivery]:
        """A delivery for each trace in an OTLP export request."""
        found = []
        for id, spans in by_call(otlp.read_spans(request)).items():
            by_trace: dict[str, list[Span]] = defaultdict(list)
            for span in spans:
                by_trace[checked_name(span.trace_id, "a span's trace id")].append(span)
            for trace_id, own in by_trace.items():
                part = Conversation(spans=own)
                delivery = Delivery(
                    checked_name(id, "a span's session id"),
                    deliveries.digest(part),
                    pack(part),
                    time.time(),
                    suite,
                    trace_id=trace_id,
                    ends_call=has_ended(spans),
                    delay_if_ended=min(_LAST_SPANS_SECONDS, self._quiet_seconds),
                    delay_if_open=self._quiet_seconds,
                )
                found.append(delivery)
        return found

    async def add_spans(self, spans: list[Delivery]) -> None:
        await self._store(spans)

    async def _store(self, batch: list[Delivery]) -> list[Receipt]:
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                receipts = await asyncio.gather(*map(self._writer.add, batch))
        except TimeoutError:
            raise StoreUnavailable("the database did not answer in time") from None
        for delivery, receipt in zip(batch, receipts, strict=True):
            if receipt is Receipt.STORED:
                self._on_stored(delivery)
        return receipts

    def _may_fetch(self, recording: Recording) -> bool:
        """Any other link is left to the gateway, whose results say why there is no audio."""
        try:
            return bool(recording.url and self._fetcher.allowed_server(parse_url(recording.url)))
        except (ValueError, Failure):
            return False


def read_json(body: bytes) -> Any:
    """Raises ValueError."""
    # Parsed, JSON of many tiny values takes fifty times its size.
    if len(body) > MAX_JSON_MARKS and sum(map(body.count, b"[{,")) > MAX_JSON_MARKS:
        raise ValueError(f"the body holds over {MAX_JSON_MARKS:,} opening brackets and commas")
    try:
        return jsontext.loads_shallow(body.decode(json.detect_encoding(body)))
    except ValueError as error:
        raise ValueError(f"the body is not JSON: {error}") from None


def read_conversation(value: Any, format: str | None = None) -> Conversation:
    """From JSON in any input format, with audio in base64. Raises ValueError."""
    if not value:
        raise ValueError("it is empty, and not a conversation")
    conversation = conversation_from_plain(value, format)
    for recording in conversation.recordings:
        # The client would read it from this machine.
        if recording.HasField("path"):
            recording.unreadable = "a server never opens a path: send the recording's bytes or URL"
    return conversation


def checked_name(name: str, what: str) -> str:
    if not name or len(name) > MAX_NAME_CHARACTERS or "\0" in name:
        raise ValueError(f"{what}: must have 1 to {MAX_NAME_CHARACTERS} characters, and no NUL")
    return name


def _check_limits(conversation: Conversation) -> None:
    """What could never be scored is refused while its sender is still there to be told."""
    for field, most in (("messages", MAX_MESSAGES), ("recordings", MAX_RECORDINGS)):
        if (count := len(getattr(conversation, field))) > most:
            raise ValueError(f"it has {count:,} {field}; the limit is {most:,}")
    audio = sum(recording.ByteSize() for recording in conversation.recordings)
    if conversation.ByteSize() - audio > MAX_MESSAGE_BYTES:
        raise ValueError(f"the conversation is over {MAX_MESSAGE_BYTES // MIB} MiB, audio aside")
    for field in ("metadata", "observations"):
        if not isinstance(jsontext.loads(getattr(conversation, f"{field}_json") or "{}"), dict):
            raise ValueError(f"{field}: must be a JSON object")
