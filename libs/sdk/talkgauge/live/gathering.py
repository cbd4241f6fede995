"""Joins a live call's small audio frames, and cuts up its large ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from talkgauge import contract
from talkgauge.limits import CHUNK_BYTES
from talkgauge.v1.conversation_pb2 import Channel, Encoding
from talkgauge.v1.live_pb2 import AudioFrame, LiveUpdate

_LONGEST_JOIN_SECONDS = 0.15
"""Joining moves samples ahead of the other party's, which must not seem to have fallen silent."""


@dataclass(slots=True)
class Frame:
    """Audio as the caller gave it."""

    layout: tuple[str, str, int]
    """The channel, the encoding and the sample rate."""
    data: bytes
    start_seconds: float | None


def batches(waiting: Iterable[LiveUpdate | Frame]) -> Iterator[list[LiveUpdate]]:
    """At least one batch. Raises ValueError or TypeError for a frame's wrong layout."""
    batch: list[LiveUpdate] = []
    size = 0
    for item in _joined(waiting):
        for update in _updates(item) if isinstance(item, Frame) else [item]:
            if size > CHUNK_BYTES:
                yield batch
                batch, size = [], 0
            batch.append(update)
            size += update.ByteSize()
    yield batch


def _joined(waiting: Iterable[LiveUpdate | Frame]) -> list[LiveUpdate | Frame]:
    joined: list[LiveUpdate | Frame] = []
    latest: dict[tuple[str, str, int], Frame] = {}
    for item in waiting:
        if isinstance(item, Frame):
            _, encoding, rate = item.layout
            most = _LONGEST_JOIN_SECONDS * rate * (2 if encoding == "pcm16" else 1)
            last = latest.get(item.layout)
            if last and item.start_seconds is None and 0 < len(last.data) < most:
                last.data += item.data
                continue
            latest[item.layout] = item
        joined.append(item)
    return joined


def _updates(frame: Frame) -> Iterator[LiveUpdate]:
    channel, encoding, rate = frame.layout
    for at in range(0, len(frame.data) or 1, CHUNK_BYTES):
        audio = AudioFrame(
            channel=contract.enum_number(Channel.DESCRIPTOR, channel),
            encoding=contract.enum_number(Encoding.DESCRIPTOR, encoding),
            sample_rate_hz=rate,
            start_seconds=None if at else frame.start_seconds,
            data=frame.data[at : at + CHUNK_BYTES],
        )
        yield LiveUpdate(audio=audio)
