"""Several items of a stream in one message, as gRPC costs more for each than a check does."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, TypeVar

from talkgauge.limits import MIB
from talkgauge.v1.evaluator_pb2 import EvaluateStreamRequest, EvaluateStreamResponse

Item = TypeVar("Item", bound=EvaluateStreamRequest | EvaluateStreamResponse)

_GROUP_ITEMS = 64
_GROUP_BYTES = MIB // 2


async def grouped(items: AsyncIterator[Item]) -> AsyncGenerator[Item, None]:
    """Each item, with those that are ready behind it in its `more`. None waits for company."""
    queue: asyncio.Queue[_Group | None] = asyncio.Queue(1)

    async def read() -> None:
        group = None
        try:
            async for item in items:
                # Measuring a message copies it, and a chunk is large enough to go alone.
                alone = isinstance(item, EvaluateStreamRequest) and item.HasField("chunk")
                size = _GROUP_BYTES + 1 if alone else item.ByteSize()
                if not (group and group.add(item, size)):
                    await queue.put(group := _Group(item, size))
        except Exception:
            await queue.put(None)
            raise
        await queue.put(None)

    reader = asyncio.create_task(read())
    try:
        while group := await queue.get():
            yield group.close()
        await reader
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)


class _Group:
    """It takes more items for as long as it waits in the queue."""

    def __init__(self, first: Any, size: int) -> None:
        self._items, self._size = [first], size

    def add(self, item: Any, size: int) -> bool:
        self._size += size
        if fits := 0 < len(self._items) < _GROUP_ITEMS and self._size <= _GROUP_BYTES:
            self._items.append(item)
        return fits

    def close(self) -> Any:
        (first, *rest), self._items = self._items, []
        for item in rest:
            # `extend` would write each one out and parse it again.
            first.more.add().CopyFrom(item)
        return first


async def ungrouped(messages: AsyncIterator[Item]) -> AsyncGenerator[Item, None]:
    async for message in messages:
        rest: list[Any] = list(message.more)
        message.ClearField("more")
        yield message
        # It may be large, and the next may be long in coming.
        del message
        for item in rest:
            yield item
