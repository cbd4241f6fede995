"""Keeps two runs from writing one file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from talkgauge import InputError


@contextmanager
def locked(path: Path | None) -> Iterator[None]:
    """Raises InputError at once if another run holds it. A run that is killed lets go."""
    if sys.platform == "win32" or path is None or (path.exists() and not path.is_file()):
        yield
        return
    import fcntl

    is_new = not path.exists()
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A run that has just ended may have put a new file in this one's place.
            taken = not os.path.samestat(os.fstat(file.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            taken = True
        if taken:
            raise InputError(
                str(path), "another run is writing it. Wait for that, or choose another --output."
            )
        try:
            yield
        finally:
            with suppress(FileNotFoundError):
                if is_new and not path.stat().st_size:
                    path.resolve().unlink()
