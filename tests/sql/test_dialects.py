"""Queries in other databases' SQL give what they would give there."""

import pytest

from tests.support.sql import scalar, suite_of

CALL = {"id": "c", "name": "book", "arguments": {"city": "Oslo", "seats": 2}}
CHAT = {
    "messages": [
        {"role": "user", "content": "One two three four five six seven"},
        {"role": "agent", "content": "So Sorry", "tool_calls": [CALL]},
    ]
}
M = "FROM transcript_messages"


@pytest.mark.parametrize(
    ("dialect", "expression", "rest", "expected"),
    [
        ("clickhouse", "countIf(role = 'agent')", M, 1),
        ("clickhouse", "toFloat64(uniqExact(role))", M, 2),
        ("clickhouse", "intDiv(max(word_count), 2)", M, 3),
        ("clickhouse", "sumIf(word_count, match(content, 'Sorry'))", M, 2),
        ("clickhouse", "count()", f"{M} WHERE positionCaseInsensitive(content, 'sorry') > 0", 1),
        ("clickhouse", "toInt32(multiIf(word_count > 5, 10, word_count > 1, 4, 0))", M, 7),
        ("clickhouse", "JSONExtractInt(arguments, 'seats')", "FROM tool_calls", 2),
        ("clickhouse", "length(JSONExtractString(arguments, 'city'))", "FROM tool_calls", 4),
        ("clickhouse", "quantile(0.5)(word_count)", M, 4.5),
        ("clickhouse", "quantileExact(0.5)(word_count)", M, 7),
        ("clickhouse", "max(length(splitByChar(' ', content)))", M, 7),
        ("postgres", "max(word_count) / 2", M, 3),
        ("postgres", "max(word_count) / 2.0", M, 3.5),
        ("postgres", "count(*)", f"{M} WHERE content ~* 'sorry'", 1),
        ("postgres", "count(*)", f"{M} WHERE content ~ 'Sorry'", 1),
        ("postgres", "(arguments->>'seats')::numeric", "FROM tool_calls", 2),
        ("bigquery", "SAFE_DIVIDE(COUNTIF(role = 'agent'), COUNT(*))", M, 0.5),
        ("bigquery", "COUNT(*)", f"{M} WHERE REGEXP_CONTAINS(content, r'\\bSorry')", 1),
        ("bigquery", "CAST(JSON_VALUE(arguments, '$.seats') AS INT64)", "FROM `tool_calls`", 2),
        ("snowflake", "SUM(IFF(ROLE = 'agent', WORD_COUNT, 0))", M, 2),
        ("snowflake", "arguments:seats::int", "FROM tool_calls", 2),
        ("snowflake", "COUNT(*)", "FROM tool_calls WHERE arguments:city::string = 'Oslo'", 1),
        ("snowflake", "COUNT(*)", f"{M} WHERE REGEXP_LIKE(content, 'Sorry')", 0),
    ],
)
def test_a_query_is_translated(score, dialect, expression, rest, expected):
    assert score(scalar(expression, rest, dialect=dialect), CHAT).number == expected


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("FROM read_text('notes.txt')", "not allowed"),
        ("FROM spans; DROP TABLE spans", "one statement"),
        ("FROM spans WHERE (", "not valid in its dialect"),
        (f"{M} WHERE role = 'assistant'", "it is 'agent'"),
    ],
)
def test_a_translation_is_checked_like_any_query(client, rest, expected):
    [problem] = client.validate(suite_of(scalar("1", rest, dialect="postgres"))).problems
    assert expected in problem.message
