import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talkgauge import InputError, load_suite
from talkgauge.contract.proto_dict import to_plain
from tests.support.processes import run_cli

TEXT = """\
name: line
metrics:
  - name: greets
    check:
      regex: {pattern: héllo, role: Agent, case_insensitive: true}
    target: {eq: 1}
  - name: kind
    judge:
      prompt: |
        Kind?
      binary:
    target: {eq: YES}
"""
PLAIN = {
    "name": "line",
    "metrics": [
        {
            "name": "greets",
            "check": {"regex": {"pattern": "héllo", "role": "agent", "case_insensitive": True}},
            "target": {"eq": 1},
        },
        {"name": "kind", "judge": {"prompt": "Kind?\n", "binary": {}}, "target": {"eq": "YES"}},
    ],
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    file = tmp_path_factory.mktemp("suites") / "suite.yaml"

    def read(text):
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return to_plain(load_suite(file))

    return read


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        f"---\n{TEXT}...\n",
        f"---\n{TEXT}---\n",
        TEXT.replace("case_insensitive: true", "caseInsensitive: TRUE"),
        json.dumps({"$schema": "suite.schema.json"} | PLAIN, indent="\t"),
    ],
)
def test_the_same_suite_however_it_is_saved(load, text):
    assert load(text) == PLAIN


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("pattern:", "patern:", r"suite.yaml:5: .*Did you mean 'pattern'"),
        ("Agent", "agnet", r":5: .*Did you mean 'agent'"),
        ("name: kind", "name: kind\n    name: again", r":8: the key 'name' is given twice"),
        ("    check:", "\tcheck:", r":4: not valid YAML: indent with spaces"),
        ("name: line", "name:\u00a0line", r":2: .*no-break space"),
        ("héllo", "“héllo”", r":5: curly quotes"),
        (TEXT, "# Nothing yet.", "the file is empty"),
        ("héllo", "{{agent.name}}", r":5: .*must be in quotes"),
        ("{eq: 1}", "{lte: soon}", r":6: .*expected a number"),
        ("binary:", "binary:\n      numerical:", r":12: .*only one of"),
        ("{eq: YES}\n", "{eq: YES}\n---\nname: other\n", r":14: .*one suite"),
    ],
)
def test_a_fault_is_named_with_its_line(load, old, new, words):
    with pytest.raises(InputError, match=words):
        load(TEXT.replace(old, new))


def test_the_agents_voice_is_read_with_the_suite(tmp_path):
    (file := tmp_path / "suite.yaml").write_text("transcription: {agent_voice_path: voice.wav}")
    with pytest.raises(InputError, match=r"suite.yaml:1: .*voice.wav: No such file"):
        load_suite(file)
    (tmp_path / "voice.wav").write_bytes(b"RIFF")
    assert to_plain(load_suite(file)) == {"transcription": {"agent_voice": b"RIFF"}}


DRAFT = """\
agent: {knowledge_base: [{path: gone.md}]}
metrics:
  - {name: a, check: {regex: {patern: x}}}
  - {name: b, check: {regex: {pattern: "("}}}
  - {name: c, check: {regex: {pattern: x, role: agnet}}}
  - {name: fine, check: {regex: {pattern: x}}}
  - {name: fine, check: {regex: {pattern: x}}}
  - {name: d, when: {metric: e, eq: 1}, check: {regex: {pattern: x}}}
  - {name: e, when: {metric: d, eq: 1}, check: {regex: {pattern: x}}}
  - {name: f, check: {regex: {pattern: “x”}}}
  - {name: g, check: {regx: {pattern: x}}}
  - {name: h, when: {metric: h, eq: 1}, check: {regex: {pattern: x}}}
  - {name: i, check: {regex: {pattern: x, pattern: y}}}
"""


def test_validate_reports_each_fault_of_a_draft_once(tmp_path):
    (tmp_path / "s.yaml").write_text(DRAFT, "utf-8")
    run = run_cli("validate", "s.yaml", cwd=tmp_path)
    lines = [int(line.split(":")[1]) for line in run.stdout.splitlines()]
    assert (run.returncode, lines) == (2, [1, 3, 4, 5, 7, 8, 10, 11, 12, 13]), run.stdout


def test_bare_values_stay_as_typed(load):
    attributes = load("agent: {attributes: [no, 007, 2027-01-02, 12:30, 1_000, 7, 7.5, 1e-07]}")
    assert attributes["agent"]["attributes"] == [
        "no",
        "007",
        "2027-01-02",
        "12:30",
        "1_000",
        7,
        7.5,
        1e-7,
    ]


def test_an_escaped_emoji(load):
    assert load('name: "\\ud83d\\ude00"') == {"name": "\U0001f600"}


def test_aliases_cannot_blow_up(load):
    lines = [f"  k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="once aliases are expanded"):
        load("\n".join(["agent:", " attributes:", "  k0: &k0 x", *lines]))


TEXTS = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]) | st.sampled_from("\n\t"))
LEAVES = st.none() | st.booleans() | st.integers() | TEXTS | st.floats(-1e300, 1e300)
VALUES = st.recursive(LEAVES, lambda v: st.lists(v) | st.dictionaries(TEXTS, v), max_leaves=6)


@settings(max_examples=50)
@given(VALUES, st.booleans())
def test_any_json_survives_exactly(load, value, ascii_only):
    suite = {"agent": {"attributes": {"a": value}}}
    assert repr(load(json.dumps(suite, ensure_ascii=ascii_only))) == repr(suite)


@pytest.mark.parametrize(
    ("key", "advice"),
    [("regex", "It belongs under 'check'"), ("lte", "under 'target' or 'when'")],
)
def test_a_key_that_is_a_level_too_high(load, key, advice):
    with pytest.raises(InputError, match=advice):
        load(f"metrics: [{{name: m, {key}: 1}}]")
