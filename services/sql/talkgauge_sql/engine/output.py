"""The output contract: which columns a metric's query gives, and what its rows come to."""

import math
import re
import struct
from collections.abc import Sequence
from typing import Any

from talkgauge import contract
from talkgauge.errors import suggest
from talkgauge.limits import MAX_MESSAGES
from talkgauge.results.aggregation import aggregate
from talkgauge.results.phrases import count_text
from talkgauge.v1 import result_pb2 as pb
from talkgauge.v1.measure_pb2 import AGGREGATION_COUNT, Aggregation
from talkgauge_common.conversation.sensitive import mask
from talkgauge_common.outcomes import Failure, NotApplicable, Outcome, Score
from talkgauge_sql.columns import END, START
from talkgauge_sql.engine.database import AS_TEXT
from talkgauge_sql.engine.syntax import Refused
from talkgauge_sql.sandbox.messages import Query
from talkgauge_sql.schema import MAX_ROWS

Row = Sequence[Any]
"""The conversation, then the start and end in milliseconds and the value, as floats or None.

The message index and the label follow, if the query gives either.
"""

_INDEX, _LABEL = "message_index", "label"
_COLUMNS = ("value", START, END, _INDEX, _LABEL)
_LABEL_CHARACTERS = 200
_NUMERIC = re.compile(
    r'U?((TINY|SMALL|BIG|HUGE)INT|INTEGER)|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)|"NULL"'
)
_AGGREGATIONS = contract.enum_names(Aggregation.DESCRIPTOR)
_SHAPE = f"The columns must be value, {START} and optionally {END}, {_INDEX} and {_LABEL}"

# Protobuf tags, and items of a tag, a length, and then tagged doubles of nine bytes each.
_ITEM = pb.MetricResult.TIMELINE_FIELD_NUMBER << 3 | 2
_START = pb.TimelineItem.START_SECONDS_FIELD_NUMBER << 3 | 1
_END = pb.TimelineItem.END_SECONDS_FIELD_NUMBER << 3 | 1
_NUMBER = pb.TimelineItem.NUMBER_FIELD_NUMBER << 3 | 1
_TIMED, _UNTIMED = struct.Struct("<BBBdBdBd"), struct.Struct("<BBBd")


def select_list(columns: list[tuple[str, str]]) -> str:
    """What makes a Row of these columns. Raises Refused if they break the contract."""
    names = [name.lower() for name, _ in columns]
    missing = [name for name in _COLUMNS if name not in names]
    if extra := [name for name in names if name not in _COLUMNS]:
        advice = suggest(extra[0], missing) if len(extra) == 1 else ""
        advice = advice if advice.startswith("Did") else ""
        listed = ", ".join(f"'{name}'" for name in extra[:10])
        noun = "columns" if extra[1:] else "column"
        raise Refused(f"returns the extra {noun} {listed}. {_SHAPE}. {advice}".rstrip())
    if "value" in missing:
        raise Refused(f"returns no column 'value'. {_SHAPE}")
    if START in missing:
        raise Refused(f"returns no column '{START}'. If there is no time, add NULL AS {START}")
    for name, (_, kind) in zip(names, columns, strict=True):
        if names.count(name) > 1:
            raise Refused(f"returns the column '{name}' more than once")
        if name != _LABEL and not _NUMERIC.fullmatch(kind):
            advice = "CAST(... AS DOUBLE) makes a number of text, JSON or a boolean"
            raise Refused(f"returns '{name}' as {kind}, which is not numeric. {advice}")
    measured = f"{START}::DOUBLE, {START if END in missing else END}::DOUBLE, value::DOUBLE"
    if _INDEX in missing and _LABEL in missing:
        return measured
    index = "NULL" if _INDEX in missing else f"TRY_CAST({_INDEX} AS UINTEGER)"
    # More is fetched than is kept, so that a card number at the cut is still seen and masked.
    label = f"left({AS_TEXT}({_LABEL})::VARCHAR, {2 * _LABEL_CHARACTERS})"
    return f"{measured}, {index}, {'NULL' if _LABEL in missing else label}"


def result(rows: Sequence[Row], query: Query) -> bytes:
    """A MetricResult. It does not depend on the order of the rows."""
    if len(rows) > MAX_ROWS:
        return _failed(f"the query returned more than {MAX_ROWS:,} rows. Aggregate or filter them")
    marked = rows if rows and len(rows[0]) > 4 else None
    rows = [row[:4] for row in marked] if marked else rows
    # Adding zero makes -0.0, which sorts as an equal of 0.0, the same as it.
    timed = [
        (start / 1000 + 0.0, (start if end is None else end) / 1000 + 0.0, value + 0.0)
        for _, start, end, value in rows
        if value is not None and start is not None
    ]
    untimed = [value + 0.0 for _, start, _, value in rows if start is None and value is not None]
    timed.sort()
    untimed.sort()
    starts, ends, values = zip(*timed, strict=True) if timed else ((), (), ())
    values = (*values, *untimed)
    if not all(map(math.isfinite, values)):
        return _failed("a value is infinite or NaN. To divide safely, use nullif(..., 0)")
    if not all(map(math.isfinite, starts + ends)):
        return _failed("an offset is infinite or NaN")

    how: Any = query.aggregation
    if not values and how != AGGREGATION_COUNT:
        if rows:
            return _failed("every value is NULL")
        return written(NotApplicable("the query returned no rows"))
    try:
        number = aggregate(values, how)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        return _failed("the values are too large to aggregate")
    counted = count_text(len(values), "value")
    if how == AGGREGATION_COUNT:
        explanation = f"The query gave {counted}."
    else:
        explanation = f"The {_AGGREGATIONS[how]} of {counted} is {number:,.6g}."
    details = {"row_count": len(rows), "null_count": len(rows) - len(values)}
    score = Score(number, explanation, query.unit, details=details)
    return written(score) + (_marked_timeline(marked) if marked else _timeline(timed, untimed))


def written(outcome: Outcome) -> bytes:
    message = pb.MetricResult()
    outcome.write(message)
    return message.SerializeToString()


def _timeline(timed: list[tuple[float, float, float]], untimed: list[float]) -> bytes:
    """The timeline's wire form. Making a message of each item would cost more than the query."""
    pack = _TIMED.pack
    items = [pack(_ITEM, 27, _START, s, _END, e, _NUMBER, value) for s, e, value in timed]
    items += [_UNTIMED.pack(_ITEM, 9, _NUMBER, value) for value in untimed]
    return b"".join(items)


def _marked_timeline(rows: Sequence[Row]) -> bytes:
    """The timeline of rows that have a message index or a label."""
    items = []
    for _, start, end, value, index, label in rows:
        if value is not None:
            item = pb.TimelineItem(number=value + 0.0, label=mask(label or "")[:_LABEL_CHARACTERS])
            if start is not None:
                item.start_seconds = start / 1000 + 0.0
                item.end_seconds = (start if end is None else end) / 1000 + 0.0
            if index is not None and index < MAX_MESSAGES:
                item.message_index = index
            items.append(item)
    return pb.MetricResult(timeline=sorted(items, key=_place)).SerializeToString()


def _place(item: pb.TimelineItem) -> tuple[object, ...]:
    times = (not item.HasField("start_seconds"), item.start_seconds, item.end_seconds)
    return *times, not item.HasField("message_index"), item.message_index, item.number, item.label


def _failed(reason: str) -> bytes:
    return written(Failure(pb.ERROR_CODE_QUERY_FAILED, reason))
