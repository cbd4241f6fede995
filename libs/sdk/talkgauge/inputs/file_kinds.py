"""What a file holds, going by its name."""

import os
import re
from contextlib import suppress
from pathlib import Path

from talkgauge.inputs.textfile import open_bytes
from talkgauge.v1 import conversation_pb2 as pb

LINES = (".jsonl", ".ndjson")
JSON = (".json", *LINES)
TABLES = (".csv", ".tsv")
SUBTITLES = (".srt", ".vtt")
TRANSCRIPTS = (*JSON, *TABLES, *SUBTITLES)
MAYBE_JSON = (".txt", ".log", "")
"""In a folder, these are read if they turn out to hold conversations."""

_SLN_RATES = {"": 8, "12": 12, "16": 16, "24": 24, "32": 32, "44": 44.1, "48": 48, "96": 96}
HEADERLESS: dict[str, tuple[pb.Encoding.ValueType, int]] = {
    **{f".sln{n}": (pb.ENCODING_PCM16, int(khz * 1000)) for n, khz in _SLN_RATES.items()},
    ".slin": (pb.ENCODING_PCM16, 8000),
    **dict.fromkeys((".ulaw", ".mulaw", ".ul", ".pcmu"), (pb.ENCODING_MULAW, 0)),
    **dict.fromkeys((".alaw", ".al", ".pcma"), (pb.ENCODING_ALAW, 0)),
    **dict.fromkeys((".raw", ".pcm"), (pb.ENCODING_UNSPECIFIED, 0)),
    ".g722": (pb.ENCODING_G722, 16000),
    ".gsm": (pb.ENCODING_GSM, 8000),
}
"""Each suffix's encoding, and its sample rate if the name settles that too."""
# Of two with one stem, the earlier is taken: lossless comes first.
AUDIO = (
    *(".wav", ".wave", ".flac", ".aiff", ".aif", ".aifc", ".caf", ".au", ".snd", ".w64", ".rf64"),
    *(".sph", ".nist", ".voc", ".wv", ".ape", ".tta", *HEADERLESS),
    *(".ogg", ".oga", ".opus", ".spx", ".webm", ".weba", ".mka", ".mkv", ".m4a", ".m4b", ".mp4"),
    *(".mov", ".aac", ".mp3", ".mp2", ".mpga", ".wma", ".asf", ".wmv", ".avi", ".flv", ".ac3"),
    *(".amr", ".awb", ".3gp", ".3gpp", ".3g2", ".qcp", ".dss"),
)

_PROTOBUF = (".otlp", ".pb", ".binpb", ".protobuf", ".bin")
# What gzip and log rotation add, as in `calls.jsonl.2.gz` or `calls.jsonl-20270102`.
_PACKED = re.compile(
    r"(\.(?:jsonl?|ndjson|csv|tsv|log))[._-][\d._-]+(?:\.gz)?$|\.gz$", re.IGNORECASE
)
_TRACE_START = re.compile(rb'[\s\[]*\{\s*"resourceSpans"')
_JSON_START = re.compile(rb'[\s\[]*\{\s*"')


def split(name: str) -> tuple[str, str]:
    """A file's stem, and the suffix that says what it holds."""
    stem, suffix = os.path.splitext(_PACKED.sub(r"\1", name))  # noqa: PTH122 (a Path is slower)
    if suffix.lower() in AUDIO and name.lower().endswith(".gz"):
        return stem, f"{suffix.lower()}.gz"
    return stem, suffix.lower()


def is_trace(file: Path) -> bool:
    suffix = split(file.name)[1]
    if suffix != ".bin" and suffix not in JSON:
        return suffix in _PROTOBUF
    head = _head(file)
    return bool(_TRACE_START.match(head)) or (suffix == ".bin" and head.startswith(b"\n"))


def begins_as_json(file: Path) -> bool:
    return bool(_JSON_START.match(_head(file)))


def _head(file: Path) -> bytes:
    """The ASCII in a file's first bytes, which is the same in any encoding."""
    # Reading the start of a pipe would use it up.
    if file.is_file():
        with suppress(OSError), open_bytes(file, 256) as stream:
            return stream.read(256).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
    return b""
