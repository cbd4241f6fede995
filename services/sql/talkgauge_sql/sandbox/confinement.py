"""The operating system's limits on a process that handles users' queries."""

import importlib
import os
import pkgutil
import resource
from contextlib import suppress

from talkgauge.limits import MIB


def import_all(package: str) -> None:
    """Import a package's modules now, as a confined process can open none."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)


def confine(memory_mib: int) -> None:
    # From here on, what a crash prints could quote a conversation.
    os.dup2(1, 2)
    # With no file descriptors to be had, no file or socket can be opened, whatever DuckDB allows.
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE, resource.RLIMIT_CORE):
        resource.setrlimit(limit, (0, 0))
    # It fails where the limit is lower already, and on macOS.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mib * MIB, memory_mib * MIB))
