"""All that has happened in a live call, kept so that it can be sent again from the start."""

import asyncio
import os
import tempfile
from array import array
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from talkgauge.limits import MAX_LIVE_BYTES, MIB
from talkgauge.v1.live_pb2 import LiveUpdate, LiveUpdates

_BATCH_BYTES = MIB // 4


class Journal:
    """It lies in a temporary file with no name, so a slow reader costs no memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets = array("Q", [0])
        self._grown = asyncio.Event()
        self.ended = False

    def append(self, updates: Iterable[LiveUpdate]) -> None:
        """Raises ValueError past the limit. With no updates, it only wakes the reader."""
        data = LiveUpdates(updates=updates).SerializeToString()
        if self._offsets[-1] + len(data) > MAX_LIVE_BYTES:
            raise ValueError(f"the call has passed the limit of {MAX_LIVE_BYTES // MIB} MiB")
        self._file.write(data)
        self._file.flush()
        self._offsets.append(self._offsets[-1] + len(data))
        self._grown.set()

    def end(self) -> None:
        self.ended = True
        self._grown.set()

    def close(self) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[LiveUpdate]:
        entry = 0
        while entry + 1 < len(self._offsets):
            entry, updates = self._read(entry)
            yield from updates

    async def follow(self) -> AsyncIterator[Sequence[LiveUpdate]]:
        """Everything from the start, in batches, and then what is added, until it ends."""
        entry = 0
        while True:
            if entry + 1 < len(self._offsets):
                entry, updates = self._read(entry)
                yield updates
            elif self.ended:
                return
            else:
                self._grown.clear()
                await self._grown.wait()

    def _read(self, entry: int) -> tuple[int, Sequence[LiveUpdate]]:
        start = self._offsets[entry]
        stop = max(bisect_right(self._offsets, start + _BATCH_BYTES) - 1, entry + 1)
        data = os.pread(self._file.fileno(), self._offsets[stop] - start, start)
        return stop, LiveUpdates.FromString(data).updates
