"""Several items of a stream in one message, as gRPC costs more for each than a check does."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, TypeVar

from talkgauge.limits import MIB
from talkgauge.v1.evaluator_pb2 import EvaluateStreamRequest, EvaluateStreamResponse

Item = TypeVar("Item", bound=EvaluateStreamRequest | EvaluateStreamResponse)

_GROUP_ITEMS = 64
_GROUP_BYTES = MIB // 2


async def grouped(items: AsyncIterator[Item]) -> AsyncGenerator[Item, None]:
    """Each item, with those that are ready behind it in its `more`. None waits for company."""
    groups: deque[list[Item]] = deque()
    filled, emptied = asyncio.Event(), asyncio.Event()

    async def read() -> None:
        size = 0
        async for item in items:
            # Measuring a message copies it, and a chunk is large enough to go alone.
            alone = isinstance(item, EvaluateStreamRequest) and item.HasField("chunk")
            size += (own := _GROUP_BYTES + 1 if alone else item.ByteSize())
            if groups and size <= _GROUP_BYTES and len(groups[-1]) < _GROUP_ITEMS:
                groups[-1].append(item)
                continue
            groups.append([item])
            size = own
            filled.set()
            while len(groups) > 1:
                await next_time(emptied)

    reader = asyncio.create_task(read())
    reader.add_done_callback(lambda _: filled.set())
    try:
        while groups or not reader.done():
            if not groups:
                await next_time(filled)
                continue
            first, *rest = groups.popleft()
            emptied.set()
            more: Any = first.more
            more.extend(rest)
            yield first
        reader.result()
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)


async def ungrouped(messages: AsyncIterator[Item]) -> AsyncGenerator[Item, None]:
    async for message in messages:
        rest: list[Any] = list(message.more)
        message.ClearField("more")
        yield message
        # It may be large, and the next may be long in coming.
        del message
        for item in rest:
            yield item


async def next_time(event: asyncio.Event) -> None:
    """Wait until the event is set again."""
    event.clear()
    await event.wait()
