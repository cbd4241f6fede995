"""DuckDB's errors, put for people. Once there are rows, its own words can quote a conversation."""

import re

import duckdb

from talkgauge import jsontext
from talkgauge.errors import suggest
from talkgauge.v1 import result_pb2 as pb
from talkgauge_common.outcomes import Failure
from talkgauge_sql.engine.syntax import place
from talkgauge_sql.tables import TABLES

_MOST_CHARACTERS = 400
_ENUM_VALUES = {v for table in TABLES.values() for c in table.columns for v in c.enum_values}

ORDINARY = (duckdb.DataError, duckdb.ProgrammingError, duckdb.NotSupportedError)
"""What a cell's value can cause, as against running out of time or memory."""

# The start of DuckDB's message, and ours.
_CAUSES = (
    (
        "Malformed JSON",
        "a value is not JSON. To read JSON as text, use ->>, as in value->>'$'."
        " Guard text that may not be JSON with TRY(...)",
    ),
    ("Division by zero", "division by zero. Divide by nullif(..., 0) to get NULL instead"),
    ("More than one row", "a subquery that stands for one value gave more than one row"),
    ("Overflow", "a number overflowed its type"),
    ("Could not convert|Failed to cast", "a value cannot be cast. TRY_CAST gives NULL instead"),
    ("cannot take", "a logarithm or square root was taken of a number outside its domain"),
)


def is_fatal(error: duckdb.Error) -> bool:
    """Whether the process had better not run another query."""
    return isinstance(
        error, duckdb.OutOfMemoryException | duckdb.FatalException | duckdb.InternalException
    )


def in_full(error: duckdb.Error, text: str, offset: int, columns: list[str]) -> str:
    """For a statement that had `offset` bytes before the query's text."""
    fields = _fields(error)
    where = place(text, str(int(fields.get("position", -1)) - offset))
    qualified = re.search('does not have a column named "(.*)"', fields["exception_message"])
    if qualified or fields.get("error_subtype") == "COLUMN_NOT_FOUND":
        name = qualified[1] if qualified else fields["name"]
        known = [each.rpartition(".")[2] for each in fields.get("candidates", "").split(",")]
        if name in columns:
            return f"the column '{name}' is not in what that part of the query reads{where}"
        if f'"{name}"' in text or name in _ENUM_VALUES or name.startswith(("‘", "“")):
            where += ", and text goes in straight single quotes"
        choices = dict.fromkeys(filter(None, [*columns, *known]))
        return f"there is no column '{name}'{where}. {suggest(name, choices)}"
    if "json_extract(JSON, BOOLEAN)" in fields["exception_message"]:
        return f"-> takes the whole comparison as its key{where}. Use ->> or brackets"
    # No query may SET anything, so that advice is left out.
    message = re.split("Candidate functions|Use SET ", fields["exception_message"])[0]
    return " ".join(message.split())[:_MOST_CHARACTERS] + where


def without_data(error: duckdb.Error, statement: str) -> Failure:
    """It holds only our words and the query's."""
    fields = _fields(error)
    message = fields["exception_message"]
    cause = next((ours for start, ours in _CAUSES if re.match(start, message)), None)
    if cause is None and f"'{message}'" in statement:
        cause = message
    if cause is None:
        kind = type(error).__name__.removesuffix("Exception")
        cause = f"DuckDB's {kind} error, whose message is withheld as it may quote the conversation"
    if "position" in fields:
        near = statement.encode()[int(fields["position"]) :].decode(errors="ignore")
        cause = f"at `{near.splitlines()[0][:40]}`, {cause}" if near else cause
    return Failure(pb.ERROR_CODE_QUERY_FAILED, f"the query failed: {cause}")


def _fields(error: duckdb.Error) -> dict[str, str]:
    message = str(error)
    try:
        return dict(jsontext.loads(message[message.index("{") :]))
    except ValueError:
        return {"exception_message": message}
