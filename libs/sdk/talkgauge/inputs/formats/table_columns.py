"""What the columns of a transcript in a spreadsheet are called, and how it writes times."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from talkgauge.inputs.formats import parts, speakers
from talkgauge.v1 import conversation_pb2 as pb

_UNIT = r"(_?(time|offset|timestamp|at))?(_?(s|secs?|seconds|ms|millis|milliseconds))?"
# For each part of a message, the names of its column. Earlier names win.
_NAMES = {
    "id": (
        r"(conversation|call|session|contact|chat|thread|dialog|dialogue|interaction)(_?s?id)?",
        r"(transcript|recording)_?id|file(_?name)?",
        r"(conv|convo|ticket|case|episode)_?id",
        r"id",
    ),
    "speaker": (
        r"(speaker_?|participant_?)?role",
        r"(speaker|participant|author|sender)(_?(name|label|id|type))?|from|who|party",
    ),
    "text": (
        r"(text|content|utterance|message)(_?(text|content|body))?",
        r"transcript|transcription|body|sentence|said|speech|words",
    ),
    "start": (rf"(start|begin){_UNIT}", r"(time|timestamp|offset)(_?(s|secs?|seconds|ms))?"),
    "end": (rf"(end|stop){_UNIT}",),
    "duration": (rf"duration{_UNIT}",),
    "tool": (r"(tool|function)(_?name)?",),
    "arguments": (r"((tool|function)_?)?(arguments|args)",),
    "tool_calls": (r"tool_?calls",),
    "tool_call_id": (r"tool_?call_?id",),
}
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


@dataclass
class Columns:
    """The position of each column that is read."""

    names: Sequence[str]
    parts: dict[str, int] = field(default_factory=dict)
    """By what it holds, such as `speaker`."""
    parties: dict[int, pb.Role.ValueType] = field(default_factory=dict)
    """Where each party's words have a column of their own."""
    others: list[int] = field(default_factory=list)

    def numbers_rows(self) -> bool:
        """Whether ids that never repeat would be those of messages, and not of conversations."""
        return not self.parties and self.names[self.parts["id"]].lower() == "id"


def find(header: Sequence[str]) -> Columns | None:
    """The columns, if this row is the header of a transcript."""
    names = [re.sub(r"[\W_]+", "_", cell).strip("_").lower() for cell in header]
    columns = Columns([cell.strip() for cell in header])
    for part, patterns in _NAMES.items():
        fits = (i for each in patterns for i, name in enumerate(names) if re.fullmatch(each, name))
        if (index := next(fits, None)) is not None:
            columns.parts[part] = index
    if "text" not in columns.parts:
        for index, name in enumerate(names):
            role = speakers.role_of(re.sub(r"_?(message|text|input|response|reply)$", "", name))
            if role in (pb.ROLE_AGENT, pb.ROLE_USER):
                columns.parties[index] = role
        if len(set(columns.parties.values())) < 2:
            return None
    elif not columns.parts.keys() & {"speaker", "start"}:
        return None
    taken = {*columns.parts.values(), *columns.parties}
    columns.others = [index for index, name in enumerate(names) if name and index not in taken]
    return columns


def is_milliseconds(name: str) -> bool:
    return bool(re.search(r"(ms|millis|milliseconds)\W*$", name, re.IGNORECASE))


def seconds(cell: str, per_second: int) -> float | None:
    """Seconds from a number, from h:mm:ss, or since 1970 from an ISO date. None if it is none."""
    try:
        number = float(cell)
        return number / per_second if math.isfinite(number) else None
    except ValueError:
        text = "".join(cell.split())
    # Milliseconds have no decimals to speak of, so there a comma marks thousands.
    is_grouped = _THOUSANDS.fullmatch(text) and (per_second > 1 or "." in text)
    text = text.replace(",", "" if is_grouped else ".")
    if clock := _CLOCK.fullmatch(text):
        return round((float(clock[1] or 0) * 60 + float(clock[2])) * 60 + float(clock[3]), 6)
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text) / per_second
    return parts.unix_seconds(cell)
