import pytest

from tests.support.sql import END, START, scalar, sql, suite_of

CHAT = {"messages": [{"role": "user", "content": "my pin is hunter2"}]}
FROM_MESSAGES = "FROM transcript_messages"


@pytest.mark.parametrize(
    ("aggregation", "expected"),
    [
        (None, 4),
        ("sum", 20),
        ("minimum", 1),
        ("maximum", 10),
        ("count", 5),
        ("median", 3),
        ("p90", 7.6),
        ("p95", 8.8),
        ("p99", 9.76),
    ],
)
def test_aggregations_leave_nulls_out(score, aggregation, expected):
    parameters = {"aggregation": aggregation} if aggregation else {}
    result = score(scalar("unnest([10, 1, NULL, 2, 3, 4])", unit="seconds", **parameters), CHAT)
    assert (result.number, result.unit) == (pytest.approx(expected), "seconds")
    assert result.details == {"row_count": 6, "null_count": 1}
    assert len(result.timeline) == 5


def test_the_timeline_is_in_seconds_and_in_order(score):
    rows = "(1, 2500, 3000), (2, NULL, 9), (3, 0, NULL), (NULL, 1, 2)"
    result = score(sql(f"SELECT * FROM (VALUES {rows}) t(value, {START}, {END})"), CHAT)
    assert result.to_dict()["timeline"] == [
        {"start_seconds": 0, "end_seconds": 0, "number": 3},
        {"start_seconds": 2.5, "end_seconds": 3, "number": 1},
        {"number": 2},
    ]


@pytest.mark.parametrize(
    ("value", "rest", "count", "other"),
    [
        ("1", "WHERE false", 0, "SKIPPED"),
        ("NULL", "", 0, "FAILED"),
        ("1", "FROM range(1000)", 1000, 1000),
        ("1", "FROM range(1001)", "FAILED", "FAILED"),
        ("NULL", "FROM range(1000000000000)", "FAILED", "FAILED"),
        ("1 / 0", "", "FAILED", "FAILED"),
        ("'nan'::DOUBLE", "", "FAILED", "FAILED"),
        ("1e308", "FROM range(2)", 2, "FAILED"),
        ("1.5::DECIMAL(9, 2)", "", 1, 1.5),
        ("2::HUGEINT", "", 1, 2),
    ],
)
def test_empty_is_not_an_error_and_an_error_is_not_empty(score, value, rest, count, other):
    for aggregation, expected in (("count", count), ("sum", other)):
        result = score(scalar(value, rest, aggregation=aggregation), CHAT)
        assert (result.status if result.number is None else result.number) == expected


def test_an_infinite_offset_fails(score):
    assert score(sql(f"SELECT 1 AS value, 1 / 0 AS {START}"), CHAT).code == "QUERY_FAILED"


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (scalar("1", "FROM tool_call"), "Did you mean 'tool_calls'?"),
        (scalar("wordcount", FROM_MESSAGES), "Did you mean 'word_count'?"),
        (scalar("m.wordcount", f"{FROM_MESSAGES} m"), "word_count"),
        (scalar("1", f'{FROM_MESSAGES} WHERE role = "agent"'), "single quotes"),
        (scalar("1", f"{FROM_MESSAGES} WHERE role = agent"), "single quotes"),
        (scalar("1", "FROM tool_calls WHERE arguments->'a' = 'b'"), "Use ->>"),
        (scalar("1", f"{FROM_MESSAGES} WHERE content = '{{{{metadata.a}}}}'"), "not a template"),
        (scalar(r"(content ~ '\b(tea|café)\b')::INT", FROM_MESSAGES), r"(\PL|$)"),
        (scalar(r"(content ~ '\bда')::INT", FROM_MESSAGES), r"(^|\PL)"),
        (scalar("lenght('a')"), "length"),
        (scalar("1", "\n\nFROM metadata WHERE WHERE"), "line 3"),
        (scalar("true"), "'value' as BOOLEAN"),
        (scalar("'1'"), "'value' as VARCHAR"),
        (scalar("[1]"), "'value' as INTEGER[]"),
        (scalar("1 AS value, 2"), "more than once"),
        (scalar("1 AS extra, 2"), "extra column 'extra'"),
        (sql(f"SELECT 1 AS valeu, 0 AS {START}"), "Did you mean 'value'?"),
        (sql(f"SELECT 1 AS valeu, 0 AS {START}"), "Did you mean 'value'?"),
        (sql("SELECT 1 AS value"), f"NULL AS {START}"),
        (sql(f"SELECT 0 AS {START}"), "no column 'value'"),
        (sql(f"SELECT * {FROM_MESSAGES}"), "extra columns"),
        (sql("-- nothing"), "SELECT or WITH"),
        (sql(""), "is required"),
        (scalar("1", "\0; x"), "NUL"),
        (scalar("?"), ""),
        (scalar("1", " " * 50_000), "at most 50,000"),
        (scalar("(" * 5000 + "1" + ")" * 5000 + "x y"), ""),
    ],
    ids=lambda value: str(value)[:70],
)
def test_validation_names_the_fault(client, metric, expected):
    report = client.validate(suite_of(metric, scalar("1")))
    [problem] = report.problems
    assert (report.valid, problem.field) == (False, "metrics[0].sql.query")
    assert expected in problem.message
    assert "died" not in problem.message
    bad, good = client.evaluate(CHAT, suite_of(metric, scalar("1")))
    assert (bad.code, good.number) == ("INVALID_DEFINITION", 1)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("content::INT", "TRY_CAST"),
        ("(content->>'a')::INT", "not JSON"),
        ("(to_json(content) = 'gold')::INT", "value->>'$'"),
        ("1 // message_index", "division by zero"),
        ("error(content)", "withheld"),
        ("len(regexp_extract('a', content || '('))", "withheld"),
        ("epoch(strptime(content, '%Y'))", "withheld"),
        ("error('no card given')", "no card given"),
    ],
)
def test_a_reason_never_quotes_the_conversation(score, expression, expected):
    result = score(scalar(expression, FROM_MESSAGES), CHAT)
    assert result.code == "QUERY_FAILED"
    assert expected in result.reason
    assert "hunter2" not in str(result.to_dict())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("/* é; */ select 1 AS value, {0} -- the end; really", 1),
        ("SELECT length('é;') AS value, {0};\n-- done\n", 2),
        ("(SELECT 1 AS value, {0}) UNION ALL (SELECT 2, 0)", 3),
        ("WITH t AS (SELECT 4 AS value, {0}) SELECT * FROM t", 4),
        (
            "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4)"
            " SELECT n AS value, {0} FROM r",
            10,
        ),
        (
            "WITH RECURSIVE r(n) AS (SELECT 0 UNION SELECT n + 1 FROM r"
            " SEMI JOIN range(20) e(i) ON i > n + 16) SELECT n AS value, {0} FROM r",
            6,
        ),
        ("SELECT sum(i) OVER (ORDER BY i) AS value, {0} FROM generate_series(1, 3) g(i)", 10),
        (
            "SELECT b.i AS value, {0} FROM range(5) a(i) ASOF JOIN range(0, 5, 3) b(i)"
            " ON a.i >= b.i",
            6,
        ),
        ("SELECT j.value::INT AS value, {0} FROM json_each('[1, 2]') j", 3),
        (
            "SELECT len(w) AS value, {0} FROM transcript_messages, unnest(split(content,' ')) u(w)",
            14,
        ),
        ("SELECT list_sum(list_transform([1, 2], lambda x: x * 2)) AS value, {0}", 6),
        (
            "SELECT \"user\" AS value, {0} FROM (PIVOT transcript_messages ON role IN ('user')"
            " USING sum(word_count))",
            4,
        ),
        (r"SELECT regexp_matches('un café.', '(^|\PL)café(\PL|$)')::INT AS value, {0}", 1),
        (r"SELECT regexp_matches('so naïve', '\bnaïve\b')::INT AS value, {0}", 1),
        ("SELECT year(to_timestamp(0)) + hour(to_timestamp(0)) AS value, {0}", 1970),
        ("SELECT " + " + ".join("1" * 500) + " AS value, {0}", 500),
    ],
    ids=lambda value: str(value)[:50],
)
def test_ordinary_sql_works(score, query, expected):
    result = score(sql(query.format(f"0 AS {START}"), aggregation="sum"), CHAT)
    assert result.number == expected, result.reason
