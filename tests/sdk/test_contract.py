"""Defaults, ranges, the JSON Schema and the reference all come from the protos."""

import math

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from talkgauge import Conversation, contract, jsontext
from talkgauge.contract.json_schema import suite_schema
from talkgauge.contract.proto_dict import from_plain, to_plain
from talkgauge.results.aggregation import aggregate
from talkgauge.v1.measure_pb2 import Aggregation
from talkgauge.v1.suite_pb2 import Metric
from talkgauge_cli.reference import catalogue
from tests.support.data import ROOT
from tests.support.metrics import field
from tests.support.processes import run_cli

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)
SCHEMA = jsonschema.Draft7Validator(suite_schema())


@given(st.dictionaries(st.text(), JSON, min_size=1))
def test_free_form_json_survives_exactly(metadata):
    sent = from_plain({"metadata": metadata}, Conversation()).SerializeToString()
    assert repr(to_plain(Conversation.FromString(sent))["metadata"]) == repr(metadata)


def test_an_explicit_zero_is_not_replaced_by_the_default():
    assert contract.with_defaults(Metric()).sample_rate == 1
    assert contract.with_defaults(Metric(sample_rate=0)).sample_rate == 0


@pytest.mark.parametrize(
    ("rate", "message"),
    [(1.5, "must be at most 1, not 1.5"), (-1, "at least 0"), (math.nan, "finite")],
)
def test_a_range_is_enforced(rate, message):
    [problem] = contract.violations(Metric(name="m", sample_rate=rate))
    assert problem.field == "sample_rate"
    assert message in problem.message


@pytest.mark.parametrize(("key", "arm"), list(catalogue()))
def test_every_default_is_in_its_own_range_and_can_be_told_from_zero(key, arm):
    kind = arm.message_type
    faults = contract.violations(contract.with_defaults(kind._concrete_class()))
    assert {problem.message for problem in faults} <= {"is required"}
    for parameter in kind.fields:
        if contract.default(parameter) is not None and not parameter.enum_type:
            assert parameter.has_presence, parameter.name


def test_the_schema_accepts_what_the_reader_does():
    jsonschema.Draft7Validator.check_schema(suite_schema())
    SCHEMA.validate(YAML(typ="safe").load(ROOT / "examples/suite.yaml"))
    SCHEMA.validate({"metrics": [field("a", kind="FLOAT", when={"metadata": "b", "in": [1, "x"]})]})


@pytest.mark.parametrize(
    "metric",
    [
        field("a", kind="decimal"),
        field("a", sample_rate=2),
        field("a", targte={"eq": 1}),
        field("a", audio={"pauses": {}}),
        {"name": "a", "check": {"regex": {}}},
    ],
)
def test_the_schema_refuses_mistakes(metric):
    assert not SCHEMA.is_valid({"metrics": [metric]})


def test_the_metrics_command_lists_and_explains():
    listing = run_cli("metrics").stdout
    assert all(key in listing for key, _ in catalogue())
    assert "0.5" in run_cli("metrics", "pauses").stdout
    assert "Did you mean 'pauses'?" in run_cli("metrics", "pause").stderr


@given(st.lists(st.floats(-1e9, 1e9), min_size=1))
def test_aggregates_agree_with_numpy(values):
    expected = {f"P{q}": np.percentile(values, q) for q in (90, 95, 99)}
    expected |= {"MEDIAN": np.median(values), "AVERAGE": np.mean(values), "SUM": np.sum(values)}
    expected |= {"MINIMUM": min(values), "MAXIMUM": max(values), "COUNT": len(values)}
    for name, value in expected.items():
        ours = aggregate(values, Aggregation.Value(f"AGGREGATION_{name}"))
        assert ours == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("depth", [101, 1_000_000])
def test_deep_json_is_refused(depth):
    assert jsontext.loads_shallow("[" * 100 + "]" * 100)
    with pytest.raises(ValueError, match="100 levels"):
        jsontext.loads_shallow("[" * depth + "]" * depth)
