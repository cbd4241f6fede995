"""The obvious query on text gives the obvious answer."""

import pytest

from tests.support.sql import START, scalar, sql, suite_of

CALL = {"id": "c", "name": "book", "arguments": {"city": "Oslo", "seats": 2}}
CHAT = {
    "messages": [
        {"role": "agent", "content": '<speak>I can’t <break time="1s"/>say. This call may</speak>'},
        {"role": "agent", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": '{"note": "“can’t” 4111 1111 1111 1111"}'},
        {"role": "agent", "content": "be recorded."},
        {"role": "user", "content": "..."},
    ],
    "metadata": {
        "plan": "gold-plus",
        "zip": "94110",
        "csat": 4,
        "day": "2026-05-01",
        "a": {"b": 1},
    },
    "test_case": {"attributes": {"city": "Oslo"}, "expected_output": {"seats": 2}},
}
M = "transcript_messages"


@pytest.mark.parametrize(
    "rest",
    [
        "metadata WHERE value LIKE 'gold%'",
        "metadata m WHERE m.value ILIKE 'GOLD%' AND key = 'plan'",
        "metadata WHERE value = 'gold-plus'",
        "metadata WHERE value IN ('94110', 'x')",
        "metadata WHERE value = '4'",
        "metadata WHERE upper(value) = 'GOLD-PLUS'",
        "metadata WHERE value::TEXT = 'gold-plus'",
        "metadata WHERE regexp_matches(value, '^gold')",
        "metadata WHERE length(value) = 9",
        "metadata WHERE key = 'day' AND value BETWEEN '2026-01-01' AND '2026-12-31'",
        "metadata WHERE CASE value WHEN 'gold-plus' THEN true END",
        "conversation WHERE (SELECT value FROM metadata WHERE key = 'plan') = 'gold-plus'",
        "(SELECT max(value) FILTER (key = 'plan') AS plan FROM metadata) WHERE plan LIKE 'gold%'",
        "tool_calls WHERE (arguments->'city') LIKE 'Os%'",
        "tool_calls WHERE arguments.city = 'Oslo'",
        "tool_calls, test_case WHERE key = 'city' AND (arguments->>'city') = value",
        "tool_calls, test_case WHERE (arguments->>'seats') = (value->>'seats')",
        # As queries had to be written in 0.1.
        "metadata WHERE (value->>'$') LIKE 'gold%'",
        "metadata WHERE value = '\"gold-plus\"'",
        "metadata WHERE lower(value) LIKE '\"gold%'",
        "metadata WHERE trim(value, '\"') = 'gold-plus'",
        "metadata WHERE key = 'csat' AND value::DOUBLE = 4",
        "metadata WHERE json_extract(value, '$.b') = '1'",
        "(SELECT 10.0::DOUBLE AS value) WHERE value > '9'",
        # Speech.
        f"{M} WHERE content LIKE 'I can''t say.%'",
        f"{M} WHERE content LIKE 'I can’t%'",
        f"{M} WHERE role = 'tool' AND content LIKE '%can’t%'",
        f"{M} WHERE role = 'tool' AND json_valid(content)",
        f"{M} WHERE content LIKE '%may be recorded%' AND word_count = 8",
        f"{M} WHERE role = 'agent' AND word_count IS NOT NULL",
        f"{M} WHERE role = 'user' AND word_count = 0",
        f"{M} WHERE raw_content LIKE '%’t <break%'",
    ],
)
def test_one_row_is_found(score, rest):
    result = score(scalar("1", f"FROM {rest}", aggregation="count"), CHAT)
    assert result.number == 1, result.reason


def test_a_search_for_ssml_is_pointed_to_the_raw_text(client):
    metric = scalar("1", f"FROM {M} WHERE content LIKE '%<break%'")
    [problem] = client.validate(suite_of(metric)).problems
    assert "raw_content" in problem.message


@pytest.mark.parametrize("copies", [1, 6])
def test_a_row_leads_to_its_message_with_a_masked_label(client, copies):
    query = f"""SELECT 1 AS value, {START}, result_message_index AS message_index, result AS label
        FROM tool_calls UNION ALL SELECT 2, NULL, -1, NULL"""
    for evaluation in client.evaluate_many([CHAT] * copies, suite_of(sql(query))):
        marked, bare = evaluation["m0"].timeline
        assert marked.message_index == 2 and marked.label.startswith('{"note"')
        assert "4111 1111" not in marked.label
        assert (bare.number, bare.HasField("message_index"), bare.label) == (2, False, "")


def test_a_json_label_has_no_quotes(score):
    query = f"SELECT 1 AS value, 0 AS {START}, value AS label FROM test_case WHERE key = 'city'"
    assert [item.label for item in score(sql(query), CHAT).timeline] == ["Oslo"]
