import json
import signal
import subprocess
import threading
import time
from collections import Counter

import pytest

from tests.support.metrics import field
from tests.support.models import StandIn
from tests.support.processes import COMMAND, environment, run_cli
from tests.support.runs import read_lines, run_eval, waits, write_lines
from tests.support.waiting import wait_until
from tests.support.web import WebServer

pytestmark = pytest.mark.slow

WAIT = field("wait", target={"lte": 2.5})
OTHER = field("other", key="wait")
RESUME = ("--output", "r.jsonl", "--resume")


def first_run(folder, metrics, calls):
    """Marks each result, so that one that is worked out again can be told from one that is kept."""
    run_eval(folder, metrics, calls, *RESUME)
    lines = read_lines(folder / "r.jsonl")
    for line in lines:
        for result in line["results"]:
            result["details"] = {"kept": True}
    write_lines(folder / "r.jsonl", lines)
    return lines


def redone(folder):
    return sorted(
        (line["conversation_id"], result["name"])
        for line in read_lines(folder / "r.jsonl")
        for result in line["results"]
        if "kept" not in result.get("details", {})
    )


def test_only_what_failed_is_redone(tmp_path):
    lines = first_run(tmp_path, [WAIT, OTHER], waits(1, 3, None))
    lines[1]["results"][1] |= {"status": "FAILED", "code": "TIMEOUT"}
    del lines[1]["results"][1]["number"]
    write_lines(tmp_path / "r.jsonl", lines)
    run = run_eval(tmp_path, [WAIT, OTHER], waits(1, 3, None), *RESUME)
    assert redone(tmp_path) == [(lines[1]["conversation_id"], "other")]
    assert (run.returncode, len(read_lines(tmp_path / "r.jsonl"))) == (1, 3)


def test_a_changed_definition_is_redone_with_what_depends_on_it(tmp_path):
    after = field("after", key="wait", when={"metric": "wait", "passed": True})
    first_run(tmp_path, [after, WAIT, OTHER], waits(3))
    run = run_eval(tmp_path, [after, WAIT | {"target": {"lte": 4}}, OTHER], waits(3), *RESUME)
    assert redone(tmp_path) == [("c0", "after"), ("c0", "wait")]
    assert [r["number"] for r in read_lines(tmp_path / "r.jsonl")[0]["results"]] == [3, 3, 3]
    assert run.returncode == 0


def test_a_changed_gate_applies_and_costs_nothing(tmp_path):
    first_run(tmp_path, [WAIT, OTHER], waits(1, 3))
    run = run_eval(tmp_path, [WAIT | {"gate": {"min_pass_rate": 0.5}}], waits(1, 3), *RESUME)
    assert (run.returncode, redone(tmp_path)) == (0, [])


def test_a_changed_conversation_is_redone_and_an_absent_one_is_kept(tmp_path):
    first_run(tmp_path, [WAIT], waits(1, 3, 9))
    run = run_eval(tmp_path, [WAIT], waits(1, 2)[::-1], *RESUME)
    assert (run.returncode, redone(tmp_path)) == (0, [("c1", "wait")])
    assert "also holds 1 other conversation" in run.stderr
    sources = sorted((x["conversation_id"], x["source"]) for x in read_lines(tmp_path / "r.jsonl"))
    assert sources == [("c0", "calls.jsonl:2"), ("c1", "calls.jsonl:1"), ("c2", "calls.jsonl:3")]


def test_a_changed_recording_is_redone(tmp_path):
    calls = [waits(1)[0] | {"recordings": [{"path": "call.wav"}]}]
    (tmp_path / "call.wav").write_bytes(b"first take" + bytes(2**20))
    first_run(tmp_path, [WAIT], calls)
    (tmp_path / "call.wav").write_bytes(b"other take" + bytes(2**20))
    run = run_eval(tmp_path, [WAIT], calls, *RESUME)
    assert redone(tmp_path) == [("c0", "wait")]
    assert "as the conversation has changed: c0" in run.stderr


def test_a_smaller_suite_keeps_the_other_results_out_of_its_verdict(tmp_path):
    first_run(tmp_path, [WAIT, OTHER], waits(1, 3))
    assert run_eval(tmp_path, [OTHER, field("new")], waits(1, 3), *RESUME).returncode == 0
    run = run_eval(tmp_path, [WAIT], waits(1, 3), *RESUME)
    assert (run.returncode, redone(tmp_path)) == (1, [("c0", "new"), ("c1", "new")])
    assert [len(line["results"]) for line in read_lines(tmp_path / "r.jsonl")] == [3, 3]


def test_a_result_that_was_left_out_follows_what_it_depends_on(tmp_path):
    after = field("after", key="wait", when={"metric": "wait", "passed": True})
    stricter = WAIT | {"target": {"lte": 1}}
    for metrics in ([WAIT, after], [stricter], [stricter, after]):
        run_eval(tmp_path, metrics, waits(2), *RESUME)
    assert read_lines(tmp_path / "r.jsonl")[0]["results"][1]["status"] == "SKIPPED"


def test_a_judge_is_asked_again_for_a_new_model_or_knowledge_but_not_a_new_target(tmp_path):
    def run(knowledge, name, target):
        (tmp_path / "fees.txt").write_text(knowledge)
        judge = {"prompt": "Right fee?", "binary": {}, "knowledge_base": True}
        suite = {
            "agent": {"knowledge_base": [{"name": "Fees", "path": "fees.txt"}]},
            "metrics": [{"name": "fee", "judge": judge, "target": {"eq": target}}],
        }
        (tmp_path / "suite.json").write_text(json.dumps(suite))
        settings = model.settings(judge_model=f"anthropic:{name}")
        done = run_cli("eval", "suite.json", "calls.jsonl", *RESUME, cwd=tmp_path, **settings)
        return len(model.requests), done.returncode, f"fee (asks {name})" in done.stderr

    write_lines(tmp_path / "calls.jsonl", [{"messages": [{"role": "agent", "content": "Five."}]}])
    with StandIn() as model:
        assert run("It is 5.", "one", "YES") == (1, 0, False)
        assert run("It is 5.", "one", "NO") == (1, 1, False)
        assert run("It is 5.", "two", "YES") == (2, 0, True)
        assert run("It is 6.", "two", "YES") == (3, 0, True)


@pytest.mark.parametrize(("cut", "lost"), [(1, 0), (40, 1)])
def test_a_cut_off_file_is_carried_on(tmp_path, cut, lost):
    run_eval(tmp_path, [WAIT], waits(1, 2), *RESUME)
    (tmp_path / "r.jsonl").write_bytes((tmp_path / "r.jsonl").read_bytes()[:-cut])
    run = run_eval(tmp_path, [WAIT], waits(1, 2, 2), *RESUME)
    assert f"Resumed: {2 - lost} conversation" in run.stderr
    assert sorted(x["conversation_id"] for x in read_lines(tmp_path / "r.jsonl")) == [
        "c0",
        "c1",
        "c2",
    ]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_is_carried_on(tmp_path, stop):
    count, results = 10_000, tmp_path / "r.jsonl"
    (tmp_path / "suite.json").write_text(json.dumps({"metrics": [WAIT]}))
    write_lines(tmp_path / "calls.jsonl", waits(*[1] * count))
    arguments = ["eval", "suite.json", "calls.jsonl", *RESUME]
    with subprocess.Popen(
        [*COMMAND, *arguments], cwd=tmp_path, env=environment(), stderr=subprocess.PIPE, text=True
    ) as process:
        while process.poll() is None and not (results.exists() and results.stat().st_size > 2000):
            time.sleep(0.002)
        process.send_signal(stop)
        said = process.communicate()[1]
    if stop != signal.SIGKILL:
        assert (process.returncode, said.count("\n")) == (130, 1), said
    done = results.read_bytes().count(b"\n")
    assert 0 < done < count
    run = run_cli(*arguments, cwd=tmp_path)
    assert f"Resumed: {done:,} conversations" in run.stderr
    ids = [line["conversation_id"] for line in read_lines(results)]
    assert (run.returncode, len(ids), len(set(ids))) == (0, count, count)


def test_a_run_that_spent_its_budget_is_finished_without_asking_anything_twice(tmp_path):
    metrics = [{"name": f"m{n}", "judge": {"prompt": f"Rule {n}?", "binary": {}}} for n in (1, 2)]
    calls = [{"messages": [{"role": "user", "content": f"Call {n}."}]} for n in range(60)]
    with StandIn() as model:
        runs = [
            run_eval(tmp_path, metrics, calls, *RESUME, *options, **model.settings())
            for options in (("--token-budget", 5000, "--timeout", 60), ("--no-cache",), ())
        ]
        totals = model.totals()
    assert [run.returncode for run in runs] == [3, 0, 0]
    assert totals["requests"] == 120
    assert f"Tokens: {totals['input_tokens']:,} in" in runs[2].stdout


def post(api, **more):
    spec = {"url": api.url + "/{{metadata.wait}}", "method": "POST", "expected": {}}
    return {"name": "post", "check": {"api_state": spec | {"timeout_seconds": 300}}, **more}


def outcomes(folder):
    results = [
        r for x in read_lines(folder / "r.jsonl") for r in x["results"] if r["name"] == "post"
    ]
    return Counter(result.get("code", result["status"]) for result in results)


@pytest.mark.parametrize(
    ("stop", "answered"), [(signal.SIGKILL, False), (signal.SIGTERM, False), (signal.SIGINT, True)]
)
def test_an_interrupted_post_is_never_sent_again(tmp_path, stop, answered):
    release = threading.Event()

    def answer(request):
        if int(request.path[1:]) >= 5:
            release.wait()
        return 200, {}

    with WebServer(answer) as api:
        (tmp_path / "suite.json").write_text(json.dumps({"metrics": [post(api)]}))
        write_lines(tmp_path / "calls.jsonl", waits(*range(100)))
        arguments = ["eval", "suite.json", "calls.jsonl", *RESUME, "--allow-host", api.host]
        with subprocess.Popen(
            [*COMMAND, *arguments], cwd=tmp_path, env=environment(), stderr=subprocess.PIPE
        ) as process:
            wait_until(lambda: len(api.requests) == 5 + 16)
            process.send_signal(stop)
            if answered:
                assert b"Waiting" in process.stderr.readline()
                release.set()
            process.communicate()
        release.set()
        assert process.returncode == (-stop if stop == signal.SIGKILL else 130)
        # A run without the POST must not forget which were under way.
        if stop == signal.SIGKILL:
            run_eval(tmp_path, [WAIT], waits(*range(100)), *RESUME)
            (tmp_path / "suite.json").write_text(json.dumps({"metrics": [post(api)]}))
        run = run_cli(*arguments, cwd=tmp_path)
    assert Counter(request.path for request in api.requests) == {f"/{n}": 1 for n in range(100)}
    unknown = outcomes(tmp_path)["OUTCOME_UNKNOWN"]
    assert unknown < 16 if answered else unknown == 16
    assert (run.returncode, outcomes(tmp_path)["COMPLETED"]) == (3 if unknown else 0, 100 - unknown)
    assert not (tmp_path / "r.jsonl.begun").exists()


def test_a_second_run_on_the_same_file_is_refused(tmp_path):
    release = threading.Event()
    with WebServer(lambda request: release.wait() and (200, {})) as api:
        (tmp_path / "suite.json").write_text(json.dumps({"metrics": [post(api)]}))
        write_lines(tmp_path / "calls.jsonl", waits(1))
        (tmp_path / "link.jsonl").symlink_to("r.jsonl")
        arguments = ["eval", "suite.json", "calls.jsonl", "--allow-host", api.host]
        with subprocess.Popen([*COMMAND, *arguments, *RESUME], cwd=tmp_path, env=environment()):
            try:
                wait_until(lambda: api.requests)
                second = run_cli(*arguments, "--output", "link.jsonl", cwd=tmp_path)
            finally:
                release.set()
    assert (second.returncode, "another run is writing it" in second.stderr) == (2, True)
    assert (len(api.requests), outcomes(tmp_path)) == (1, {"COMPLETED": 1})


def test_a_post_outlasts_a_run_without_it_in_which_the_recording_changed(tmp_path):
    call = {"messages": [{"role": "user", "content": "Hi"}], "recordings": [{"path": "a.wav"}]}
    with WebServer() as api:
        for take, metrics in (("one", [post(api)]), ("two", [WAIT]), ("two", [post(api)])):
            (tmp_path / "a.wav").write_text(take)
            run_eval(tmp_path, metrics, [waits(1)[0] | call], *RESUME, "--allow-host", api.host)
    assert (len(api.requests), outcomes(tmp_path)) == (1, {"COMPLETED": 1})


def test_a_post_is_repeated_only_if_it_was_turned_away(tmp_path):
    statuses = [200, 500, 303, 504, 503, 401]
    with WebServer(lambda request: (int(request.path[1:]), {})) as api:
        gated = post(api, when={"metric": "wait", "gte": 0})
        for bound in (1000, 2000):
            metrics = [
                gated,
                field("wait", target={"lte": bound}),
                field("fails", "wait", "boolean"),
            ]
            run_eval(tmp_path, metrics, waits(*statuses), *RESUME, "--allow-host", api.host)
    sent = Counter(int(request.path[1:]) for request in api.requests)
    assert sent == {200: 1, 500: 1, 303: 1, 504: 1, 503: 2, 401: 2}


def test_mending_a_recording_repeats_no_post_but_a_new_call_does(tmp_path):
    def run(said, *options):
        call = {"messages": [{"role": "user", "content": said}], "recordings": [{"path": "a.wav"}]}
        options = (*RESUME, "--allow-host", api.host, *options)
        run_eval(tmp_path, [post(api)], [waits(1)[0] | call], *options)
        return len(api.requests), outcomes(tmp_path)

    with WebServer() as api:
        assert run("Hi") == (1, {"COMPLETED": 1})
        (tmp_path / "a.wav").write_bytes(b"found at last")
        assert run("Hi", "--channels", "user,agent") == (1, {"COMPLETED": 1})
        assert run("Hello") == (2, {"COMPLETED": 1})
