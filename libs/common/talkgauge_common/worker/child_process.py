"""A child process that answers requests, and is replaced when it dies or overruns.

It is started as `python -m MODULE`, since multiprocessing would run the user's own script again.
Its standard input is a socket to the parent, and its environment holds no secret.
"""

import asyncio
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_LENGTH = struct.Struct("<Q")
_START_SECONDS = 60
_KEPT_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME")


class ChildDied(Exception):
    """The process did not start, or ended before it answered."""


class ChildProcess:
    """The parent's end. It takes one request at a time, and starts a process when it has none."""

    def __init__(
        self,
        module: str,
        arguments: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._command = [sys.executable, "-P", "-m", module, *arguments]
        self._environment = environment or {}
        self._process: subprocess.Popen[bytes] | None = None
        self._connection: asyncio.Task[tuple[asyncio.StreamReader, asyncio.StreamWriter]] | None
        self._connection = None

    @property
    def started(self) -> bool:
        return self._connection is not None

    @property
    def ready(self) -> bool:
        """Whether `ask` would not wait for a start."""
        return self._connection is not None and self._connection.done()

    def start(self) -> None:
        """Have a process on its way, without waiting for it."""
        if not self._connection:
            self._connection = asyncio.create_task(self._connect())

    async def wait_until_ready(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A caller that gives up waiting leaves the process for the next one."""
        self.start()
        assert self._connection
        try:
            return await asyncio.shield(self._connection)
        except (OSError, EOFError):
            self.kill()
            raise ChildDied from None

    async def ask(self, *requests: bytes, seconds: float | None = None) -> bytes:
        """The next reply. On ChildDied, TimeoutError or cancellation, the process is killed.

        With no requests, it waits for a further reply to earlier ones.
        """
        reader, writer = await self.wait_until_ready()
        try:
            if requests:
                if writer.is_closing():
                    raise BrokenPipeError
                writer.writelines(x for data in requests for x in (_LENGTH.pack(len(data)), data))
            async with asyncio.timeout(seconds):
                return await _receive(reader)
        except BaseException as error:
            self.kill()
            if isinstance(error, OSError | EOFError) and not isinstance(error, TimeoutError):
                raise ChildDied from None
            raise

    def kill(self) -> None:
        connection = self._connection
        if connection and not connection.cancel() and not connection.exception():
            connection.result()[1].close()
        if self._process:
            self._process.kill()
            # Handing back a gigabyte takes a while.
            threading.Thread(target=self._process.wait, daemon=True).start()
        self._connection = self._process = None

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 22)
        kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path if entry)
        with theirs:
            self._process = subprocess.Popen(
                self._command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**kept, "PYTHONPATH": path, **self._environment},
                cwd="/",
                # Ctrl-C is for the service, which may want to finish its work first.
                start_new_session=True,
            )
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        try:
            async with asyncio.timeout(_START_SECONDS):
                await _receive(reader)
        except BaseException:
            writer.close()
            raise
        return reader, writer


async def _receive(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(*_LENGTH.unpack(await reader.readexactly(_LENGTH.size)))


def serve_parent(
    answer: Callable[[bytes], bytes | None], *, confine: Callable[[], None] = lambda: None
) -> None:
    """The child's end: answer requests until the parent goes. None sends no reply.

    `confine` is called once nothing more needs to be opened.
    """
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    with socket.socket(fileno=0) as parent, parent.makefile("rb") as requests, suppress(OSError):
        confine()
        parent.sendall(_LENGTH.pack(0))
        while header := requests.read(_LENGTH.size):
            if (reply := answer(requests.read(*_LENGTH.unpack(header)))) is not None:
                parent.sendall(_LENGTH.pack(len(reply)) + reply)


def _end_with(parent: int) -> None:
    """Endless work would never notice that the socket has closed."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)
