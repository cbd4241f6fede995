"""Turns the bytes of a user's file into text. Nothing else does."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from talkgauge.limits import MIB

_SAMPLE_BYTES = MIB
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("cp874", "cp932", "cp949", "gb18030", "big5"),
)
NOT_TEXT = "it is not text, or mixes encodings: save the file as UTF-8"


def decode(data: bytes) -> str:
    """The text of a whole file, with plain line ends. Raises ValueError if it is not text."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), _encoding(data)).read()
    except UnicodeError:
        raise ValueError(NOT_TEXT) from None


@contextmanager
def open_text(file: Path) -> Iterator[IO[str]]:
    """A file's text as a stream. Bad bytes come as surrogates, to cost only their own line."""
    with open_bytes(file) as stream:
        encoding = _encoding(stream.peek(_SAMPLE_BYTES))
        try:
            yield io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        except UnicodeDecodeError:
            raise ValueError(NOT_TEXT) from None


@contextmanager
def open_bytes(file: Path, buffer_bytes: int = _SAMPLE_BYTES) -> Iterator[io.BufferedReader]:
    """A file's bytes, unpacked if its name ends in `.gz`. Raises OSError if it is damaged."""
    is_packed = file.suffix.lower() == ".gz"
    try:
        with gzip.open(file) if is_packed else file.open("rb", buffering=0) as raw:
            yield io.BufferedReader(raw, buffer_bytes)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise OSError("its gzip data is cut off or damaged") from None


def _encoding(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
    )
    # A stream that begins as ASCII may go on as UTF-8.
    encoding = (found["encoding"] or "ascii").replace("ascii", "utf-8")
    if not encoding.lower().startswith("utf") and any(map(_is_utf8, data.splitlines())):
        # Read in a code page, those lines would be garbled, and no pattern would match them.
        raise ValueError(NOT_TEXT)
    return encoding


def _is_utf8(line: bytes) -> bool:
    return not line.isascii() and "\ufffd" not in line.decode(errors="replace")
