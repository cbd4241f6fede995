"""A sandbox process: `python -m talkgauge_sql.sandbox.child MEMORY_MIB`."""

import gc
import importlib
import os
import pkgutil
import resource
import sys
from contextlib import suppress

import msgspec

from talkgauge.inputs import formats
from talkgauge.limits import MIB
from talkgauge_common.worker.child_process import serve_parent
from talkgauge_sql.sandbox.messages import Request


def main(memory_mib: int) -> None:
    # DuckDB and Arrow import these where they are installed, which doubles the time to start.
    sys.modules.update(dict.fromkeys(("numpy", "pandas", "polars")))  # type: ignore[arg-type]
    from talkgauge_sql.engine.session import Session

    # A trace may hold messages in any format, and no module can be opened later.
    for module in pkgutil.iter_modules(formats.__path__, f"{formats.__name__}."):
        importlib.import_module(module.name)
    # A long sum is a deep tree. DuckDB has its own limit on that.
    sys.setrecursionlimit(10_000)
    session = Session(memory_mib)
    # A batch's rows are many small objects in no cycle, which would set off full sweeps.
    gc.freeze()
    gc.set_threshold(100_000)
    decoder = msgspec.msgpack.Decoder(Request)

    def answer(request: bytes) -> bytes | None:
        reply = session.answer(decoder.decode(request))
        return None if reply is None else msgspec.msgpack.encode(reply)

    serve_parent(answer, confine=lambda: _confine(memory_mib))


def _confine(memory_mib: int) -> None:
    # From here on, what a crash prints could quote a conversation.
    os.dup2(1, 2)
    # With no file descriptors to be had, no file or socket can be opened, whatever DuckDB allows.
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE, resource.RLIMIT_CORE):
        resource.setrlimit(limit, (0, 0))
    # It fails where the limit is lower already, and on macOS.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mib * MIB, memory_mib * MIB))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
