"""A sandbox process: `python -m talkgauge_sql.sandbox.child MEMORY_MIB`."""

import gc
import sys

import msgspec

from talkgauge_common.worker.child_process import serve_parent
from talkgauge_sql.sandbox.confinement import confine, import_all
from talkgauge_sql.sandbox.messages import Request


def main(memory_mib: int) -> None:
    # DuckDB and Arrow import these where they are installed, which doubles the time to start.
    sys.modules.update(dict.fromkeys(("numpy", "pandas", "polars")))  # type: ignore[arg-type]
    from talkgauge_sql.engine.session import Session

    # A trace may hold messages in any format.
    import_all("talkgauge.inputs.formats")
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

    serve_parent(answer, confine=lambda: confine(memory_mib))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
