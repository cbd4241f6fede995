"""The service's end of one sandbox process."""

from typing import TypeVar

import msgspec

from talkgauge.limits import MIB
from talkgauge.v1 import result_pb2 as pb
from talkgauge_common.outcomes import Failure
from talkgauge_common.worker.child_process import ChildDied, ChildProcess
from talkgauge_sql.sandbox.messages import Executed, Load, Request, Translate
from talkgauge_sql.settings import Settings

T = TypeVar("T")

_LOAD_SECONDS_PER_MIB = 0.25
"""Several times what building the tables takes, which is not the query's time."""
_ENVIRONMENT = {
    # Arrow's own allocator reserves a gibibyte, which would count against the memory limit.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Planning a query makes and frees thousands of small blocks.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=512",
}


class Killed(Failure):
    """The process did not survive a request."""


class Sandbox:
    """Takes one request at a time. If its process dies, the next request starts another."""

    def __init__(self, settings: Settings, module: str = "child") -> None:
        self._memory_mib = settings.sql_memory_mib
        arguments = [str(self._memory_mib)]
        self._child = ChildProcess(f"talkgauge_sql.sandbox.{module}", arguments, _ENVIRONMENT)
        self._loaded: Load | None = None

    async def start(self) -> None:
        try:
            await self._child.wait_until_ready()
        except ChildDied:
            reason = "the process that runs queries did not start; the service's log may say why"
            raise Failure(pb.ERROR_CODE_UNAVAILABLE, reason, retryable=True) from None

    async def ask(
        self, request: Request | Translate, reply: type[T], seconds: float, load: Load | None = None
    ) -> T:
        """Raises Killed if there is no reply in that time. `load` goes first, unless it has."""
        if fresh := not self._child.started:
            self._loaded = None
        await self.start()
        requests: list[object] = [request]
        loading = 0.0
        if load and self._loaded is not load:
            self._loaded, requests = load, [load, request]
            loading = sum(map(len, load.items)) / MIB * _LOAD_SECONDS_PER_MIB
        try:
            encoded = map(msgspec.msgpack.encode, requests)
            data = await self._child.ask(*encoded, seconds=seconds + loading)
        except TimeoutError:
            reason = f"the query ran past its limit of {seconds:g} s"
            raise Killed(pb.ERROR_CODE_TIMEOUT, reason) from None
        except ChildDied:
            if not fresh:
                # It may have died while idle, or of what earlier requests left behind.
                return await self.ask(request, reply, seconds, load)
            limit = f"{self._memory_mib:,} MiB"
            reason = f"the query's process died, most likely at its memory limit of {limit}"
            raise Killed(pb.ERROR_CODE_LIMIT_EXCEEDED, reason) from None
        answer = msgspec.msgpack.decode(data, type=reply)
        if isinstance(answer, Executed) and answer.spent:
            self.kill()
        return answer

    def kill(self) -> None:
        self._child.kill()
