"""Real `talkgauge` processes on loopback."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "talkgauge_cli"]
WORKERS = ("checks", "audio", "sql", "judge")
_KEPT = ("PATH", "HOME", "LANG", "TMPDIR", "NUMBA_CACHE_DIR")


def environment(**settings):
    """The given settings, and nothing of ours that could hold a key or an endpoint."""
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    settings = {"transcribe_model": "off"} | settings
    return kept | {f"TALKGAUGE_{name.upper()}": str(value) for name, value in settings.items()}


def run_cli(*arguments, cwd=None, **settings):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment(**settings),
        cwd=cwd,
        capture_output=True,
        text=True,
        check=False,
    )


class Server:
    """`talkgauge serve`, stopped when its `with` block ends. `address` waits until it serves."""

    def __init__(self, name=None, listen="127.0.0.1:0", **settings):
        handle, path = tempfile.mkstemp(prefix="talkgauge-", suffix=".log")
        self._log = Path(path)
        self._address = None
        command = [*COMMAND, "serve", *([name] if name else []), "--listen", listen]
        settings = {"shutdown_grace_seconds": 5} | settings
        self.process = subprocess.Popen(
            command, env=environment(**settings), stdout=handle, stderr=handle
        )
        os.close(handle)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def address(self):
        while self._address is None:
            assert self.process.poll() is None, self.log
            for line in self.log.splitlines(keepends=True):
                if '"serving"' in line and line.endswith("\n"):
                    self._address = json.loads(line)["address"]
            time.sleep(0.01)
        return self._address

    def cpu_seconds(self):
        """Its own and its children's."""
        process = psutil.Process(self.process.pid)
        return sum(sum(p.cpu_times()[:4]) for p in [process, *process.children(recursive=True)])

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self._log.unlink()


@contextmanager
def split_services(*families, **settings):
    """A gateway and the named workers (default: all), each a process, by name."""
    families = families or WORKERS
    with ExitStack() as stack:
        early = [name for name in families if name != "judge"]
        servers = {name: stack.enter_context(Server(name, **settings)) for name in early}
        for name in ("judge", "gateway") if "judge" in families else ("gateway",):
            addresses = {f"{known}_address": server.address for known, server in servers.items()}
            servers[name] = stack.enter_context(Server(name, **settings | addresses))
        assert servers["gateway"].address
        yield servers
