import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from talkgauge import Conversation, Evaluation
from talkgauge.results.phrases import NEVER_AVAILABLE
from talkgauge.v1.evaluator_pb2 import EvaluateResponse
from talkgauge_report.run_summary import RunSummary
from tests.support.metrics import field
from tests.support.processes import COMMAND, Server, environment, run_cli
from tests.support.runs import read_lines, run_eval, waits, write_lines

WAIT = field("wait", target={"lte": 2.5})


def row(output, *names):
    """The cells of the table's row that begins with these."""
    rows = (line.split() for line in output.splitlines())
    return next(cells[len(names) :] for cells in rows if cells[: len(names)] == [*names])


@pytest.mark.parametrize(
    ("values", "status", "words"),
    [
        ((1, 2.5, None), 0, "Passed"),
        ((1, 3), 1, "wait: 1 of 2 missed the target <= 2.5"),
        ((), 2, "no conversations were found"),
        ((None, None), 3, "wait: has a target, but was never measured"),
        ((3, "soon"), 3, "wait: FAILED on 1 of 2"),
    ],
)
def test_exit_statuses(tmp_path, values, status, words):
    run = run_eval(tmp_path, [WAIT], waits(*values))
    assert words in run.stdout
    assert run.returncode == status


def test_skipped_and_failed_are_counted_but_never_averaged(tmp_path):
    run = run_eval(tmp_path, [WAIT], waits(1, 2, 6, None, None, "soon"))
    assert row(run.stdout, "wait") == ["3", "2", "5.6", "6", "<=", "2.5", "66.7%", "3", "2", "1"]
    assert "wait: 2 SKIPPED: " in run.stdout


def test_the_worst_conversations_come_first(tmp_path):
    run = run_eval(tmp_path, [WAIT], waits(3, 1, 9, 2.5004))
    worst = run.stdout.partition("Worst conversations\n")[2].splitlines()
    assert worst[0:6:2] == ["  c2  calls.jsonl:3", "  c0  calls.jsonl:1", "  c3  calls.jsonl:4"]
    assert worst[5] == "    wait: 2.5004, missed the target <= 2.5"


def test_one_conversation_is_explained_metric_by_metric(tmp_path):
    run = run_eval(tmp_path, [WAIT, field("csat")], waits(3))
    assert row(run.stdout, "wait") == ["3", "<=", "2.5", "MISSED", "wait", "is", "3."]
    assert row(run.stdout, "csat")[0] == "SKIPPED"


def test_groups(tmp_path):
    calls = waits(1, 2, 7, 9, 4)
    for call, version in zip(calls, (10, 10.0, 9, 9), strict=False):
        call["metadata"]["agent"] = {"version": version}
    run = run_eval(tmp_path, [WAIT], calls, "--group-by", "agent.version")
    assert row(run.stdout, "wait", "9")[0] == "8"
    assert row(run.stdout, "10")[0] == "1.5"
    assert row(run.stdout, "(none)")[0] == "4"


def test_a_misspelt_group_is_pointed_out(tmp_path):
    assert (
        "Did you mean 'wait'?" in run_eval(tmp_path, [WAIT], waits(1), "--group-by", "wiat").stdout
    )


def test_bad_inputs_are_named_and_the_rest_are_scored(tmp_path):
    backwards = {
        "messages": [{"role": "user", "content": "a", "start_seconds": 2, "end_seconds": 1}] * 2
    }
    calls = [*waits(1, 2), {"messages": [{"role": "nobody"}]}, backwards, *waits(1)]
    run = run_eval(tmp_path, [WAIT], calls, "absent.json", "--output", "out/r.jsonl")
    for place in ("calls.jsonl:3: ", "calls.jsonl:4: ", "absent.json: ", "the id 'c0' is repeated"):
        assert place in run.stderr
    assert sum(bool(line["results"]) for line in read_lines(tmp_path / "out/r.jsonl")) == 3
    assert run.returncode == 2


def test_a_faulty_metric_is_named_once_and_the_others_run(tmp_path):
    (tmp_path / "suite.yaml").write_text(
        "metrics:\n"
        "  - name: wait\n"
        "    check: {metadata_field: {key: wait, type: float}}\n"
        "  - name: odd\n"
        "    check: {metadata_field: {key: wait, type: float}}\n"
        "    sample_rate: 7\n"
    )
    write_lines(tmp_path / "calls.jsonl", waits(1, 2, 3, 4, 5))
    run = run_cli("eval", "suite.yaml", "calls.jsonl", cwd=tmp_path)
    assert "suite.yaml:6: error: odd: sample_rate: must be at most 1" in run.stderr
    assert (run.stdout + run.stderr).count("must be at most") == 1
    assert (row(run.stdout, "wait")[0], run.returncode) == ("3", 3)


def test_a_suite_that_is_wrong_as_a_whole_scores_nothing(tmp_path):
    run = run_eval(tmp_path, [WAIT, WAIT], waits(1), "--output", "r.jsonl")
    assert "suite.json:" in run.stderr
    assert "used twice" in run.stderr
    assert (run.returncode, (tmp_path / "r.jsonl").exists()) == (2, False)


def test_text_from_conversations_stays_text(tmp_path):
    name = "[red]x[/] :smile: \x1b[2J\x9b\u202e\nPassed"
    calls = [{"id": name, "metadata": {"topic": name}}] * 2
    run = run_eval(tmp_path, [field("topic", kind="string")], calls, "--group-by", "topic")
    assert r"[red]x[/] :smile: \x1b[2J\x9b\u202e Passed" in run.stdout
    assert not {*"\x1b\x9b\u202e"} & {*run.stdout, *run.stderr}


@pytest.mark.parametrize(
    "options",
    [
        ("--output", "calls.jsonl"),
        ("--report", "./suite.json"),
        ("--junit", "link"),
        ("--output", "call.wav"),
        ("--output", "same", "--junit", "same"),
    ],
)
def test_an_output_never_replaces_an_input(tmp_path, options):
    (tmp_path / "link").symlink_to("calls.jsonl")
    (tmp_path / "call.wav").write_bytes(b"RIFF")
    assert run_eval(tmp_path, [WAIT], waits(1), *options).returncode == 2
    assert read_lines(tmp_path / "calls.jsonl") == waits(1)
    assert json.loads((tmp_path / "suite.json").read_text())["metrics"] == [WAIT]
    assert (tmp_path / "call.wav").read_bytes() == b"RIFF"


def test_outputs_may_lie_among_the_inputs_and_are_replaced_each_time(tmp_path):
    (tmp_path / "in").mkdir()
    write_lines(tmp_path / "in/calls.jsonl", waits(1, 2))
    (tmp_path / "suite.json").write_text(json.dumps({"metrics": [WAIT]}))
    outputs = ("--output", "in/r.jsonl", "--junit", "in/r.xml", "--report", "in/r.html")
    for _ in range(2):
        assert run_cli("eval", "suite.json", "in", *outputs, cwd=tmp_path).returncode == 0
    assert run_cli("eval", "suite.json", "mistyped", *outputs, cwd=tmp_path).returncode == 2
    assert len(read_lines(tmp_path / "in/r.jsonl")) == 2


def test_a_served_suite_is_used_by_name_with_its_gate(tmp_path):
    (tmp_path / "suites").mkdir()
    gated = WAIT | {"gate": {"min_pass_rate": 0.5}}
    (tmp_path / "suites/line.json").write_text(json.dumps({"metrics": [gated]}))
    write_lines(tmp_path / "calls.jsonl", waits(1, 3))
    with Server(suites_dir=tmp_path / "suites") as server:
        rest = ("calls.jsonl", "--server", server.address, "--output", "r.jsonl", "--resume")
        first, again, misspelt = (
            run_cli("eval", name, *rest, cwd=tmp_path) for name in ("line", "line", "lien")
        )
    assert (first.returncode, again.returncode, misspelt.returncode) == (0, 0, 2)
    assert "2 conversations needed no more work" in again.stderr
    assert "Did you mean 'line'?" in misspelt.stderr


def test_progress_shows_only_on_a_terminal(tmp_path):
    assert run_eval(tmp_path, [WAIT], waits(1, 2)).stderr == ""
    screen, terminal = pty.openpty()
    command = [*COMMAND, "eval", "suite.json", "calls.jsonl"]
    env = environment() | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
    os.close(screen)
    assert b"2 scored, 0 missed a target" in shown


def test_a_suite_is_used_by_name_without_a_server(tmp_path):
    (tmp_path / "suites").mkdir()
    (tmp_path / "suites/line.json").write_text(json.dumps({"metrics": [WAIT]}))
    write_lines(tmp_path / "calls.jsonl", waits(1, 3))
    run = run_cli("eval", "line", "calls.jsonl", cwd=tmp_path, suites_dir="suites")
    assert "wait: 1 of 2 missed the target" in run.stdout


@pytest.mark.parametrize("count", [2, 5])
def test_how_to_switch_the_judge_on_is_said_once(tmp_path, count):
    judges = [{"name": name, "judge": {"prompt": "YES or NO?", "binary": {}}} for name in "ab"]
    run = run_eval(tmp_path, judges, [{"messages": [{"role": "user", "content": "Hi"}]}] * count)
    assert (run.stderr + run.stdout).count("TALKGAUGE_JUDGE_MODEL") == 1
    assert "the judge is off: see above" in run.stdout
    assert run.returncode == 3


def test_metrics_that_are_skipped_alike_share_a_line(tmp_path):
    metrics = [{"name": name, "audio": {name: {}}} for name in ("loudness", "clipping")]
    run = run_eval(tmp_path, metrics, waits(1, 2, 3, 4))
    assert "  loudness, clipping: 4 SKIPPED: " in run.stdout


def test_files_given_the_wrong_way_round(tmp_path):
    (tmp_path / "s.yaml").write_text(f"metrics: [{json.dumps(WAIT)}]")
    (tmp_path / "call.json").write_text('{"messages": [{"role": "user", "content": "Hi"}]}')
    write_lines(tmp_path / "calls.jsonl", waits(1, 3))
    for first in ("call.json", "calls.jsonl", "."):
        run = run_cli("eval", first, "s.yaml", cwd=tmp_path)
        assert (run.returncode, "not a suite" in run.stderr) == (2, True)
    assert "Conversations are read from" in run_cli("eval", "s.yaml", "s.yaml", cwd=tmp_path).stderr


def test_files_that_were_not_read_are_counted(tmp_path):
    (tmp_path / "more").mkdir()
    write_lines(tmp_path / "more/call.jsonl", [{"id": "other", "metadata": {"wait": 1}}])
    (tmp_path / "more/calls.xlsx").write_bytes(b"PK")
    run = run_eval(tmp_path, [WAIT], waits(1), "more")
    assert "1 file was not read (1 .xlsx): more/calls.xlsx" in run.stdout


def test_advice_on_audio_and_the_speech_model_are_each_said_once():
    record = RunSummary("run", [], None, print)
    skipped = {"status": "STATUS_SKIPPED", "reason": f"no audio; {NEVER_AVAILABLE}"}
    heard = {"status": "STATUS_COMPLETED", "number": 1, "transcribed_by": "whisper:base"}
    for name, result in enumerate([skipped, skipped, heard]):
        results = [result | {"name": metric} for metric in ("a", "b")]
        record.add(Evaluation(Conversation(id=str(name)), EvaluateResponse(results=results)))
    audio, words = record.cautions
    assert audio.startswith("2 conversations had no audio") and "--allow-host" in audio
    assert "whisper:base" in words and words.endswith("a, b")
