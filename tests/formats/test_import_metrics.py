import json

import duckdb
import pytest
from click.testing import CliRunner

from talkgauge import load_suite
from talkgauge.contract.proto_dict import to_plain
from talkgauge_cli import coval_metrics
from talkgauge_cli.main import main

CALLER = {"include": [{"type": "speaker", "speakers": ["persona"]}], "exclude": None}
QUERY = "SELECT start_offset_milliseconds,\n  word_count AS value FROM transcript_messages"
ASK = {"prompt": "Was it: {{agent.x}}?"}
SCALE, CHOICE = {"min_value": 1.0, "max_value": 5}, {"categories": ["yes", "007"]}
OUR_SCALE = {"numerical": {"min": 1, "max": 5}}
OUR_CHOICE = {"categorical": {"categories": [{"name": "yes"}, {"name": "007"}]}}
CASES = {
    "LLM_BINARY": (
        ASK | {"target_condition": {"comparison_operator": "nin", "target_values": ["NO"]}},
        {"judge": ASK | {"binary": {}}, "target": {"not_in": ["NO"]}},
    ),
    "TOOLCALL": (
        ASK | {"include_traces": True},
        {"judge": ASK | {"binary": {}, "include_traces": True}},
    ),
    "CATEGORICAL": (ASK | CHOICE, {"judge": ASK | OUR_CHOICE}),
    "NUMERICAL_LLM_JUDGE": (
        ASK | SCALE | {"judge_mode": "AGENTIC", "dependency_metric_ids": ["id-LUFS"]},
        {"judge": ASK | OUR_SCALE | {"agentic": True, "depends_on": ["LUFS"]}},
    ),
    "AUDIO_LLM_BINARY": (
        ASK | {"audio_filter": CALLER},
        {"judge": ASK | {"binary": {}, "listen": True, "scope": {"roles": ["user"]}}},
    ),
    "AUDIO_LLM_CATEGORICAL": (ASK | CHOICE, {"judge": ASK | OUR_CHOICE | {"listen": True}}),
    "AUDIO_LLM_NUMERICAL": (ASK | SCALE, {"judge": ASK | OUR_SCALE | {"listen": True}}),
    "AGENT_JUDGE": (ASK, {"judge": ASK | {"binary": {}, "agentic": True}}),
    "AGENT_JUDGE_CATEGORICAL": (ASK | CHOICE, {"judge": ASK | OUR_CHOICE | {"agentic": True}}),
    "AGENT_JUDGE_NUMERICAL": (ASK | SCALE, {"judge": ASK | OUR_SCALE | {"agentic": True}}),
    "COMPOSITE_EVALUATION": (
        {"criteria_source": "test_case_attribute", "criteria_path": "rules"}
        | {"reporting_method": "all_criteria_met"},
        {"judge": {"composite": {"criteria": ["{{test_case.rules}}"], "reporting": "all_met"}}},
    ),
    "TRANSCRIPT_REGEX": (
        {"regex_pattern": "^#1: \\d+$", "role": "persona", "match_mode": "absence"},
        {"check": {"regex": {"pattern": "^#1: \\d+$", "role": "user", "match_mode": "absence"}}},
    ),
    "METADATA_FIELD": (
        {"metadata_field_key": "csat", "metadata_field_type": "NUMBER"}
        | {"target_condition": {"comparison_operator": "gte", "target_float": 0}},
        {"check": {"metadata_field": {"key": "csat", "type": "float"}}, "target": {"gte": 0}},
    ),
    "WORDS_PER_MESSAGE_WITH_THRESHOLD": (
        {"operator": "<=", "threshold": 30},
        {"check": {"words_per_message": {"operator": "lte", "threshold": 30}}},
    ),
    "MATCH_EXPECTED_OUTPUT": (
        {"observation_name": "after", "expected_body": {"n": 1e-7}},
        {"check": {"observation_match": {"observation": "after", "expected": {"n": 1e-7}}}},
    ),
    "CUSTOM_TRACE": (
        {"span_name": "llm", "value_source": "duration", "aggregation_method": "p95"},
        {"check": {"trace": {"span_name": "llm", "aggregation": "p95"}}},
    ),
    "SQL_FLOAT": (
        {"sql_query": QUERY, "aggregation_method": "MAX", "unit": "ms"},
        {"sql": {"query": QUERY, "aggregation": "maximum", "unit": "milliseconds"}},
    ),
    "PAUSE_ANALYSIS": (
        {"min_pause_duration_seconds": 2, "audio_filter": CALLER},
        {"audio": {"pauses": {"role": "user", "min_pause_duration_seconds": 2}}},
    ),
    "VOLUME": (
        {"threshold_preset": "strict"},
        {"audio": {"volume_variance": {"preset": "strict"}}},
    ),
    "VOCAL_FRY": (
        {"jitter_threshold_multiplier": 3, "detection_preset": "normal"},
        {"audio": {"vocal_fry": {"jitter_threshold_multiplier": 3}}},
    ),
    "SPECTROGRAM_PITCH_ANALYSIS": ({}, {"audio": {"spectrogram_pitch": {}}}),
    "SPEAKING_TIME_PERCENTAGE": ({"role": "user"}, {"audio": {"speaking_time": {"role": "user"}}}),
    "LUFS": ({}, {"audio": {"loudness": {}}}),
    **{
        name.upper(): ({}, {"audio": {name: {}}})
        for name in (
            "abrupt_pitch_changes",
            "volume_pitch_misalignment",
            "non_expressive_pauses",
            "pitch_variability",
        )
    },
}
FROM_TRACES = {"LLM_TTFB": 0.5, "STT_TTFB": 0.125, "TTS_TTFB": 2, "LLM_TOKEN_USAGE": 137}
PARENTS = {"parent_metric_ids": ["id-CUSTOM_END_REASON", "id-LOOP_DETECTION"]}
CONDITION = {"metric_id": "id-TRANSCRIPT_REGEX", "operator": "eq", "value": 1}
LOGIC = {"conditions": [CONDITION], "join_operator": "AND", "met_value": "YES"}
OUR_METHOD = {
    "CUSTOM_AGENT_FAILS_TO_RESPOND": {"max_silence_duration_seconds": 3},
    "CUSTOM_AGENT_NEEDS_REPROMPTING": {"min_silence_gap_seconds": 2},
    "CUSTOM_END_REASON": {"success_end_reasons": ["PERSONA_DISCONNECTED"]},
    "CUSTOM_AUDIO_SENTIMENT": {"success_sentiments": ["Happy"]},
    "DERIVED_AGGREGATE": {"metric_metadata": PARENTS | {"aggregation_type": "average"}},
    "DERIVED_STRICT_LOGIC": {
        "metric_metadata": LOGIC,
        "target_condition": {"comparison_operator": "in", "target_values": ["YES"]},
    },
    **{kind: {} for kind in ("TRACE_STT_WER", "TRACE_AUDIO_UPLOAD_STT_WER", "LOOP_DETECTION")},
    **{kind: {} for kind in ("USER_FRUSTRATION", "AGENT_REFUSAL")},
}
GREETS = {
    "regex_pattern": "Hello",
    "target_condition": {"comparison_operator": "eq", "target_float": 1},
}


def definition(kind, name=None, **fields):
    return {
        "id": f"id-{kind}",
        "metric_name": name or kind,
        "metric_type": f"METRIC_{kind}",
    } | fields


def run(tmp_path, value):
    (tmp_path / "in.json").write_text(json.dumps(value))
    arguments = ["import-metrics", str(tmp_path / "in.json"), "-o", str(tmp_path / "out.yaml")]
    return CliRunner().invoke(main, arguments)


def test_every_kind_is_carried_over(client, tmp_path):
    assert CASES.keys() | FROM_TRACES.keys() | OUR_METHOD.keys() == coval_metrics._KINDS.keys()
    result = run(tmp_path, {"metrics": [definition(k, **case[0]) for k, case in CASES.items()]})
    assert result.stderr == f"Carried over {len(CASES)} of {len(CASES)} metrics.\n"
    suite = load_suite(tmp_path / "out.yaml")
    assert to_plain(suite)["metrics"] == [{"name": k} | case[1] for k, case in CASES.items()]
    assert client.validate(suite).valid


def test_what_is_not_carried_over_is_listed_by_name(client, tmp_path):
    result = run(
        tmp_path,
        [
            definition("VOCAL_FRY", "Fry", detection_preset="strict"),
            definition("VOCAL_FRY", "Fry"),
            definition("PYTHON", "Script\nmetrics: 7"),
            definition("SQL_FLOAT", "Query", sql_query="SELECT toFloat64(1)\nFROM nowhere"),
            definition("LUFS", "Music", audio_filter={"include": [{"type": "music"}]}),
            definition("AGENT_JUDGE", "Asks", **ASK, dependency_metric_ids=["id-SQL_FLOAT"]),
        ],
    )
    assert result.exit_code == 0
    lines = result.stderr.splitlines()
    assert lines[0] == "Fry: carried over without detection_preset"
    lost = [line.split(": not carried over")[0] for line in lines[1:-1]]
    assert lost == ["Script metrics: 7", "Query", "Music", "Asks"]
    suite = load_suite(tmp_path / "out.yaml")
    assert [metric.name for metric in suite.metrics] == ["Fry", "Fry 2"]
    assert client.validate(suite).valid
    assert "toFloat64" in (tmp_path / "out.yaml").read_text()


@pytest.mark.parametrize("value", [[definition("PYTHON")], {"name": "x"}, []])
def test_with_nothing_to_carry_nothing_is_written(tmp_path, value):
    assert run(tmp_path, value).exit_code == 2
    assert not (tmp_path / "out.yaml").exists()


def test_built_in_trace_metrics_say_how_they_are_worked_out(client, tmp_path):
    result = run(tmp_path, [*map(definition, FROM_TRACES), definition("CLIPPING_ARTIFACT")])
    assert result.stderr.count(": carried over as the ") == len(FROM_TRACES)
    assert "The nearest is audio.clipping" in result.stderr
    used, made = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
    spans = [
        {"name": "llm", "attributes": {"metrics.ttfb": 0.25, used: 100, made: 7}},
        {"name": "llm", "attributes": {"metrics.ttfb": 0.75, used: 30}},
        {"name": "stt", "attributes": {"metrics.ttfb": 0.125}},
        {"name": "tts", "attributes": {"metrics.ttfb": 2, used: 9}},
    ]
    evaluation = client.evaluate({"spans": spans}, load_suite(tmp_path / "out.yaml"))
    assert {each.name: each.number for each in evaluation} == FROM_TRACES


def test_kinds_with_a_method_of_our_own(client, tmp_path):
    kinds = OUR_METHOD | {"TRANSCRIPT_REGEX": GREETS}
    result = run(tmp_path, [definition(kind, **fields) for kind, fields in kinds.items()])
    assert result.stderr.count(": carried over as ") == len(OUR_METHOD), result.stderr
    call = {
        "messages": [
            {"role": "user", "content": "Is it open?", "start_seconds": 0, "end_seconds": 1},
            {"role": "agent", "content": "Hello.", "start_seconds": 4.5, "end_seconds": 5},
        ],
        "events": [{"name": "call_ended", "attributes": {"reason": "silence-timed-out"}}],
    }
    evaluation = client.evaluate(call, load_suite(tmp_path / "out.yaml"))
    assert {each.name: (each.number, each.passed) for each in evaluation if each.number} == {
        "CUSTOM_AGENT_FAILS_TO_RESPOND": (3.5, False),
        "DERIVED_AGGREGATE": (0.5, None),
        "DERIVED_STRICT_LOGIC": (1, True),
        "TRANSCRIPT_REGEX": (1, True),
    }
    assert evaluation["CUSTOM_END_REASON"].passed is False


def test_a_user_who_speaks_again_after_a_silence_is_reprompting():
    speech = "('user', 0, 1000), ('user', 1500, 2000), ('user', 5000, 6000), ('agent', 9000, 9500)"
    columns = "role, start_offset_milliseconds, end_offset_milliseconds"
    query = f"WITH voice_activity({columns}) AS (VALUES {speech}) {coval_metrics._REPROMPTS}"
    assert duckdb.sql(query.format(2000)).fetchall() == [(3, 2000, 5000)]


def test_a_condition_that_is_not_its_parent_s_target_is_not_carried_over(tmp_path):
    logic = {"metric_metadata": LOGIC | {"conditions": [CONDITION | {"value": 0}]}}
    definitions = [definition("TRANSCRIPT_REGEX", **GREETS)]
    result = run(tmp_path, [*definitions, definition("DERIVED_STRICT_LOGIC", **logic)])
    assert "DERIVED_STRICT_LOGIC: not carried over" in result.stderr


def test_a_query_that_duckdb_rejects_gets_a_dialect(client, tmp_path):
    query = "SELECT toFloat64(count()) AS value, 0 AS start_offset_milliseconds FROM metadata"
    result = run(tmp_path, [definition("SQL_FLOAT", sql_query=query)])
    assert "carried over as clickhouse SQL" in result.stderr
    evaluation = client.evaluate({"metadata": {"a": 1, "b": 2}}, load_suite(tmp_path / "out.yaml"))
    assert evaluation["SQL_FLOAT"].number == 2


def test_a_rate_covers_every_span_and_keeps_its_scale(client, tmp_path):
    rate = {"span_name": "llm", "metric_attribute": "x", "aggregation_method": "error_rate"}
    percent = rate | {"unit": "percent", "value_source": "duration"}
    pair = [definition("CUSTOM_TRACE", "a", **rate), definition("CUSTOM_TRACE", "b", **percent)]
    assert run(tmp_path, pair).stderr.startswith("a: carried over as a ratio from 0 to 1\nCarried")
    spans = [{"name": "llm", "is_error": True}, {"name": "llm", "attributes": {"x": 1}}]
    evaluation = client.evaluate({"spans": spans}, load_suite(tmp_path / "out.yaml"))
    assert [each.number for each in evaluation] == [0.5, 50]


@pytest.mark.parametrize("body", ['{"n": 7}', "{{metadata.want}}"])
def test_an_expected_body_may_be_json_text_or_a_template(client, tmp_path, body):
    run(
        tmp_path, definition("MATCH_EXPECTED_OUTPUT", "m", observation_name="o", expected_body=body)
    )
    call = {"observations": {"o": {"n": 7}}, "metadata": {"want": {"n": 7}}}
    assert client.evaluate(call, load_suite(tmp_path / "out.yaml"))["m"].number == 1
