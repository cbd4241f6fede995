"""The operator's folder of Python metrics, and the processes that run them."""

import asyncio
import hashlib
import os
from contextlib import closing
from pathlib import Path

from talkgauge_checks.plugins import protocol
from talkgauge_common.worker.child_process import ChildDied, ChildProcess
from talkgauge_common.worker.pool import Pool

_MOST_PROCESSES = 16
_IMPORT_SECONDS = 60
_PASSED_VARIABLES = ("PATH", "HOME", "LANG", "TZ", "TMPDIR", "SSL_CERT_FILE")
_PASSED_PREFIX = "PLUGIN_"


class PluginProcess(ChildProcess):
    """A child process that has been given the folder's code."""

    def __init__(self, load: bytes) -> None:
        environment = {
            name: value
            for name, value in os.environ.items()
            if name in _PASSED_VARIABLES or name.startswith(_PASSED_PREFIX)
        }
        super().__init__("talkgauge_checks.plugins.child", environment=environment)
        self._load = load
        self._modules: dict[str, protocol.Description] = {}

    async def imported(self, module: str) -> protocol.Description:
        """Import a module unless it has been, so that a call's time limit need not cover that."""
        if module not in self._modules:
            load = [] if self._modules else [self._load]
            request = protocol.encode(protocol.Describe(module))
            reply = await self.ask(*load, request, seconds=_IMPORT_SECONDS)
            self._modules[module] = protocol.decode_description(reply)
        return self._modules[module]

    def kill(self) -> None:
        super().kill()
        self._modules = {}


class Plugins:
    """The folder's code, read once, so that every result comes from the code that it names."""

    def __init__(self, folder: Path) -> None:
        """Raises OSError."""
        folder = folder.expanduser().absolute()
        sources = {str(path.relative_to(folder)): path.read_bytes() for path in _code(folder)}
        self.modules = [
            name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in sources
        ]
        self.digest = hashlib.sha256(protocol.encode(sources)).hexdigest()[:16]
        load = protocol.encode(protocol.Load(str(folder), sources))
        self.pool = Pool(lambda: PluginProcess(load), _MOST_PROCESSES)

    async def describe(self, module: str) -> protocol.Description:
        try:
            async with self.pool.borrow() as process:
                return await process.imported(module)
        except TimeoutError:
            return protocol.Description(error=f"importing it took over {_IMPORT_SECONDS} s")
        except ChildDied:
            return protocol.Description(error="its process ended while importing it")

    def close(self) -> None:
        self.pool.close()


def describe_all(folder: Path) -> dict[str, protocol.Description]:
    """By module, for a program that has no event loop. Raises OSError."""

    async def describe() -> dict[str, protocol.Description]:
        with closing(Plugins(folder)) as plugins:
            return {module: await plugins.describe(module) for module in plugins.modules}

    return asyncio.run(describe())


def _code(folder: Path) -> list[Path]:
    """The files that can be imported. A virtual environment's are not the operator's own."""
    found = []
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            if path.name.isidentifier() and not (path / "pyvenv.cfg").exists():
                found += _code(path)
        elif path.suffix == ".py" and not path.name.startswith(".") and "." not in path.stem:
            found.append(path)
    return found
