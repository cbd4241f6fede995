import csv

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from talkgauge import save_results
from talkgauge.v1.judge_pb2 import Judge
from talkgauge_cli.calibrating.labels import read_labels
from talkgauge_cli.exporting.spreadsheet import as_text, from_text
from talkgauge_cli.main import main
from tests.support.metrics import field, suite
from tests.support.runs import run_eval, waits

WAIT = field("wait", target={"lte": 2})
CALLS = [
    {
        "id": "007",
        "metadata": {"wait": -1.5, "mood": "=1+1", "agent": {"id": 12345678901234567890}},
    },
    {"id": "+15550100", "metadata": {"wait": 3, "mood": 'très "calm",\nyes', "agent": {"id": 4}}},
    {"id": "17"},
]


@pytest.fixture
def results(client, tmp_path):
    metrics = suite(WAIT, field("mood", kind="string"))
    save_results(tmp_path / "r.jsonl", client.evaluate_many(CALLS, metrics))
    return tmp_path / "r.jsonl"


def export(*arguments):
    return CliRunner().invoke(main, ["export", *map(str, arguments)], catch_exceptions=False)


def columns(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}


def test_a_sheet_has_numbers_as_numbers_and_text_as_text(results):
    assert export(results).exit_code == 0
    sheet = columns(results.with_suffix(".csv"))
    assert sheet["conversation_id"] == ["'007", "'+15550100", "17"]
    assert sheet["wait"] == ["-1.5", "3", ""]
    assert sheet["wait.passed"] == ["TRUE", "FALSE", ""]
    assert sheet["wait.status"] == ["COMPLETED", "COMPLETED", "SKIPPED"]
    assert sheet["mood"] == ["'=1+1", 'très "calm",\nyes', ""]
    assert sheet["metadata.agent.id"] == ["'12345678901234567890", "4", ""]
    assert "mood.passed" not in sheet


def test_parquet_has_types_and_exact_text(results, tmp_path):
    assert export(results, "-o", tmp_path / "r.parquet", "--explanations").exit_code == 0
    table = pq.read_table(tmp_path / "r.parquet").to_pydict()
    assert table["conversation_id"] == ["007", "+15550100", "17"]
    assert (table["wait"], table["wait.passed"]) == ([-1.5, 3, None], [True, False, None])
    assert table["metadata.wait"] == [-1.5, 3, None]
    assert table["metadata.agent.id"] == ["12345678901234567890", "4", None]
    assert table["wait.explanation"][1] == "wait is 3."


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.parquet"])
def test_only_an_earlier_table_is_overwritten(results, tmp_path, name):
    assert [export(results, "-o", tmp_path / name).exit_code for _ in range(2)] == [0, 0]
    (tmp_path / name).write_text("PAR1,conversation_id,polite\n")
    assert export(results, "-o", tmp_path / name).exit_code == 2


def test_a_filled_sheet_of_labels_is_read_back_and_never_overwritten(results):
    assert export(results, "--labels", "--metric", "mood").exit_code == 0
    sheet = results.with_suffix(".labels.csv")
    sheet.write_bytes(sheet.read_bytes().replace(b",\r\n", b",yes\r\n"))
    assert export(results, "--labels", "--metric", "mood").exit_code == 2
    assert export(results, "-o", sheet).exit_code == 2
    labels = read_labels(sheet, {"mood": Judge(binary={})})
    assert labels.by_metric == {"mood": {call["id"]: "YES" for call in CALLS}}


def test_a_bad_line_costs_only_its_row(results):
    results.write_text("nonsense\n" + results.read_text())
    done = export(results)
    assert (done.exit_code, "r.jsonl:1" in done.stderr) == (2, True)
    assert len(columns(results.with_suffix(".csv"))["wait"]) == 3


def test_eval_writes_a_table_for_a_tables_name(tmp_path):
    assert run_eval(tmp_path, [WAIT], waits(3), "--output", "out.csv").returncode == 1
    assert columns(tmp_path / "out.csv")["wait"] == ["3"]
    run = run_eval(tmp_path, [WAIT], waits(3), "--output", "out.csv", "--resume")
    assert (run.returncode, "needs a .jsonl file" in run.stderr) == (2, True)


@given(st.text("'=+-@\t 01e.a"))
def test_no_text_becomes_a_formula_and_all_comes_back(text):
    assert not as_text(text).lstrip().startswith(("=", "+", "-", "@"))
    assert from_text(as_text(text)) == text
