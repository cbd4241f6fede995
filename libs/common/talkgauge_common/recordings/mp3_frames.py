"""Counts an MP3's frames, since its header only estimates its length, if it has one at all."""

from dataclasses import dataclass

_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
"""By whether it is MPEG-1."""
_RATES = (44100, 48000, 32000, 0)
_RATE_DIVISORS = {3: 1, 2: 2, 0: 4}
_TRAILERS = (b"TAG", b"APETAGEX")


@dataclass(frozen=True, slots=True)
class Frames:
    """The unbroken run of frames at the start of a file."""

    samples: int
    claimed_samples: int
    """By its Xing header. 0 without one."""
    rate: int
    whole: bool
    """Whether only a tag follows them."""


def count(data: bytes) -> Frames | None:
    """None unless the file begins with a frame of MPEG audio layer 3, after any tag."""
    start = 0
    if data.startswith(b"ID3"):
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(data[6:10])))
    if not (first := _layout(data[start : start + 3])):
        return None
    _, rate, samples = first
    sizes: dict[bytes, int] = {}
    position, frames = start, 0
    while position < len(data):
        if (size := sizes.get(header := data[position : position + 3])) is None:
            layout = _layout(header)
            size = sizes[header] = layout[0] if layout and layout[1] == rate else 0
        if not size:
            break
        position, frames = position + size, frames + 1
    whole = position == len(data) or data.startswith(_TRAILERS, position)
    return Frames(frames * samples, _claimed(data[start : start + 64]) * samples, rate, whole)


def _layout(header: bytes) -> tuple[int, int, int] | None:
    """A frame's bytes, sample rate and samples."""
    if len(header) < 3 or header[0] != 0xFF or header[1] & 0xE6 != 0xE2:
        return None
    version = header[1] >> 3 & 3
    kilobits, rate = _KILOBITS[version == 3][header[2] >> 4], _RATES[header[2] >> 2 & 3]
    if version not in _RATE_DIVISORS or not kilobits or not rate:
        return None
    rate, samples = rate // _RATE_DIVISORS[version], 1152 if version == 3 else 576
    return samples * kilobits * 125 // rate + (header[2] >> 1 & 1), rate, samples


def _claimed(first_frame: bytes) -> int:
    at = max(first_frame.find(b"Xing"), first_frame.find(b"Info"))
    has_count = at > 0 and int.from_bytes(first_frame[at + 4 : at + 8]) & 1
    return int.from_bytes(first_frame[at + 8 : at + 12]) if has_count else 0
