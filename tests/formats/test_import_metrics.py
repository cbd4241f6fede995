import json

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
    assert CASES.keys() | FROM_TRACES.keys() == coval_metrics._KINDS.keys()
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
