"""Where a WAV file's samples are, whatever size a streaming writer left in its header."""

import re
import struct
from dataclasses import dataclass

from talkgauge.limits import MAX_AUDIO_BYTES

_PCM, _EXTENSIBLE = 1, 0xFFFE
_MOST_CHUNKS = 1000
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")


@dataclass(frozen=True, slots=True)
class Header:
    """What a WAV file says of itself, corrected by what it holds."""

    rate: int
    channels: int
    width: int
    """The bytes in a sample: 2 for 16-bit integers, 4 for padded 24-bit ones, else 0."""
    start: int
    size: int
    """The bytes of samples that the file really holds."""
    understated: bool
    missing_seconds: float
    """How much of what the header claims the file lacks."""

    def samples(self, data: bytes) -> memoryview:
        return memoryview(data)[self.start : self.start + self.size]

    def mended(self, data: bytes) -> bytes:
        """The file with true sizes, for a decoder that believes them."""
        if not self.understated:
            return data
        riff, size = (struct.pack("<I", n) for n in (self.start + self.size - 8, self.size))
        return b"".join([b"RIFF", riff, data[8 : self.start - 4], size, self.samples(data)])


def parse(data: bytes) -> Header | None:
    """None unless it is a little-endian WAV file with its format ahead of its samples."""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        return None
    position, layout = 12, b""
    for _ in range(_MOST_CHUNKS):
        if position + 8 > len(data):
            break
        name, size = struct.unpack_from("<4sI", data, position)
        position += 8
        if name == b"fmt ":
            layout = data[position : position + min(size, 40)]
        elif name == b"data":
            return _header(data, layout, position, size) if len(layout) >= 16 else None
        position += size + size % 2
    return None


def _header(data: bytes, layout: bytes, start: int, claimed: int) -> Header:
    code, channels, rate, byte_rate, frame_bytes, bits = struct.unpack_from("<HHIIHH", layout)
    if code == _EXTENSIBLE:
        code = int.from_bytes(layout[24:26], "little")
        bits = int.from_bytes(layout[18:20], "little") or bits
    width = frame_bytes // channels if code == _PCM and channels else 0
    if (width, bits) not in ((2, 16), (4, 24)):
        width = 0
    held = len(data) - start
    # A writer that streams claims nothing, or only its first block, and the samples run on.
    understated = held - claimed > (64 if claimed else 0) and not any(
        _is_trailer(data, start + claimed + padding) for padding in (0, 1)
    )
    # A writer that streams may instead claim more than any recording holds.
    missing = (claimed - held) / byte_rate if byte_rate and claimed <= MAX_AUDIO_BYTES else 0
    size = held if understated else min(claimed, held)
    return Header(rate, channels, width, start, size, understated, missing)


def _is_trailer(data: bytes, position: int) -> bool:
    if data[position : position + 3] in (b"ID3", b"TAG"):
        return True
    size = int.from_bytes(data[position + 4 : position + 8], "little")
    return bool(_CHUNK_NAME.match(data, position)) and position + 8 + size <= len(data) + 1
