import json
import re
from collections import Counter

import pytest
from click.testing import CliRunner

from talkgauge_cli.main import main
from tests.support.metrics import field
from tests.support.models import StandIn, Turn
from tests.support.processes import Server, run_cli
from tests.support.web import WebServer

POLITE = {"name": "polite", "judge": {"prompt": "YES if polite, NO if not.", "binary": {}}}
RATING = {"name": "rating", "judge": {"prompt": "Rate it.", "numerical": {"min": 1, "max": 5}}}
NEW_PROMPT = "YES if the agent says please.\n  NO otherwise."


@pytest.fixture(scope="module")
def gateway():
    with (
        StandIn() as model,
        Server("judge", **model.settings()) as judge,
        Server("checks") as checks,
    ):
        peers = {"judge_address": judge.address, "checks_address": checks.address}
        with Server("gateway", **peers) as server:
            yield model, server.address


@pytest.fixture
def model(gateway):
    gateway[0].reset()
    return gateway[0]


@pytest.fixture
def files(tmp_path):
    """Writes a suite and some chats that each say their own number, and gives their arguments."""

    def write(count, metrics=(POLITE,), labels=None):
        (tmp_path / "suite.json").write_text(json.dumps({"metrics": metrics}))
        with (tmp_path / "chats.jsonl").open("w") as chats:
            for n in range(count):
                messages = [{"role": "agent", "content": f"Case number {n}."}]
                chat = {"id": f"c{n}", "messages": messages, "metadata": {"n": n}}
                print(json.dumps(chat), file=chats)
        arguments = [tmp_path / "suite.json", *[tmp_path / "chats.jsonl"] * bool(count)]
        if labels is None:
            return arguments
        rows = "".join(f"c{n},{label}\n" for n, label in enumerate(labels))
        (tmp_path / "labels.csv").write_text(f"conversation_id,{metrics[0]['name']}\n{rows}")
        return [*arguments, "--labels", tmp_path / "labels.csv"]

    return write


@pytest.fixture
def invoke(gateway):
    def run(*arguments):
        arguments = [*map(str, arguments), "--server", gateway[1]]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


def numbers(request):
    return [int(n) for n in re.findall(r"Case number (\d+)\.", request.text)]


def answers(model, choose):
    """The judge answers `choose(number of the case, how often it was asked before, question)`."""
    asked = Counter()

    def answer(question, request):
        [number] = numbers(request)
        asked[number] += 1
        return choose(number, asked[number] - 1, question)

    model.answer = answer


def rewrites(model):
    reply = Turn(text={"prompt": NEW_PROMPT, "changes": ["Said what polite means."]})
    model.respond = lambda request: None if request.questions else reply


def only_metric(done):
    [metric] = json.loads(done.stdout)["metrics"]
    return metric


@pytest.mark.slow
def test_a_steady_judge_is_really_asked_each_time(model, files):
    done = run_cli("calibrate", *files(4), **model.settings())
    assert done.returncode == 0, done.stderr
    assert "Consistency: 100.0%, which meets the goal of 90%" in done.stdout
    assert len(model.requests) == 4 * 5
    totals = model.totals()
    assert f"Tokens spent: {totals['input_tokens'] + totals['output_tokens']:,}." in done.stdout


def test_a_wavering_judge_misses_the_goal(model, files, invoke):
    answers(model, lambda number, turn, _: "NO" if (number, turn) == (1, 2) else "YES")
    done = invoke("calibrate", *files(2), "--json")
    # Of the ten pairs of runs, all agree on c0, and six on c1.
    assert (done.exit_code, only_metric(done)["consistency"]) == (1, 0.8)
    assert only_metric(done)["unstable"] == {"c1": ["YES", "YES", "NO", "YES", "YES"]}


def test_agreement_with_labels(model, files, invoke):
    # With 20 and 15 agreed of 50, chance agrees on half, so kappa is (0.7 - 0.5) / 0.5.
    labels = ["yes"] * 25 + ["no"] * 25
    answers(model, lambda number, *_: "YES" if number < 20 or number >= 40 else "NO")
    arguments = "calibrate", *files(50, labels=labels), "--runs", 1
    agreement = only_metric(invoke(*arguments, "--json"))["agreement"]
    assert (agreement["accuracy"], agreement["kappa"]) == pytest.approx((0.7, 0.4))
    assert agreement["confusion"] == {"YES": {"YES": 20, "NO": 5}, "NO": {"YES": 10, "NO": 15}}
    disputed = [each["conversation_id"] for each in agreement["disputes"]]
    assert disputed == [f"c{n}" for n in (*range(20, 25), *range(40, 50))]

    done = invoke(*arguments, "--min-accuracy", 0.8)
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.exit_code == 1
    assert {"Cohen's kappa: 0.40.", "YES 5 20", "In dispute: 15", "c20 YES NO Scripted."} <= {*rows}


def test_numbers_get_their_mean_error(model, files, invoke):
    answers(model, lambda number, turn, _: 5 if turn == 1 else 3)
    done = invoke("calibrate", *files(4, [RATING], [3, "3.0", 1, 4]), "--runs", 3, "--json")
    agreement = only_metric(done)["agreement"]
    assert (agreement["accuracy"], agreement["mean_absolute_error"]) == (0.5, 0.75)
    assert agreement["single_run_accuracy"] == pytest.approx(1 / 3)


def test_failed_answers_are_not_consistency(model, files, invoke):
    model.respond = lambda request: Turn(stop="refusal")
    done = invoke("calibrate", *files(2, labels=["yes", "no"]), "--runs", 2)
    assert done.exit_code == 3
    for line in ("Consistency: not measured", "4 FAILED", "Labelled but never answered: 2"):
        assert line in done.stdout


def test_only_the_chosen_judge_and_its_conditions_run(model, files, invoke):
    gated = POLITE | {"when": [{"metric": "n", "gte": 2}], "sample_rate": 0}
    arguments = files(5, [gated, RATING, field("n")])
    done = invoke("calibrate", *arguments, "--metric", "polite", "--runs", 2, "--json")
    assert (done.exit_code, only_metric(done)["skipped"], len(model.requests)) == (0, 4, 6)


def test_one_budget_covers_all_runs(model, files, invoke):
    done = invoke("calibrate", *files(1), "--runs", 20, "--token-budget", 1000)
    assert done.exit_code == 3
    assert 1 <= len(model.requests) < 10


def test_a_judge_that_is_off_says_how_to_switch_it_on(files):
    done = run_cli("calibrate", *files(2))
    assert done.returncode == 2 and "TALKGAUGE_JUDGE_MODEL" in done.stderr


@pytest.mark.parametrize(
    ("metrics", "labels", "flags", "cause"),
    [
        ([POLITE], ["yes", "maybe"], [], "labels.csv:3: 'maybe' is no answer to polite"),
        ([POLITE], None, ["--metric", "polit"], "Did you mean 'polite'?"),
        ([POLITE], None, ["--runs", 1], "needs --labels"),
        ([field("n")], None, [], "no judge metric"),
        ([{"name": "m", "judge": {"binary": {}}}], None, [], "prompt"),
    ],
)
def test_bad_input_costs_nothing(model, files, invoke, metrics, labels, flags, cause):
    done = invoke("calibrate", *files(2, metrics, labels), *flags)
    assert (done.exit_code, model.requests) == (2, [])
    assert cause in done.stderr


def test_labels_without_a_conversation_are_pointed_out(model, files, invoke):
    done = invoke("calibrate", *files(1, labels=["yes", "no"]), "--runs", 1)
    assert "no conversation was given for 1 of its ids: c1" in done.stderr


def test_improve_rewrites_a_prompt_alone(model, files, invoke):
    rewrites(model)
    done = invoke("improve", *files(0))
    assert done.exit_code == 0, done.stderr
    assert "  YES if the agent says please.\n    NO otherwise.\n" in done.stdout
    assert "- Said what polite means." in done.stdout and "not been tried" in done.stdout
    [request] = model.requests
    assert POLITE["judge"]["prompt"] in request.text


def test_improve_is_tried_on_cases_that_it_never_saw(model, files, invoke):
    rewrites(model)
    answers(model, lambda n, _, question: "NO" if n % 2 and "please" in question else "YES")
    done = invoke("improve", *files(40, labels=["yes", "no"] * 20), "--json")
    report = json.loads(done.stdout)
    held_out = report["held_out"]
    assert (done.exit_code, held_out["cases"], held_out["verdict"]) == (0, 20, "better")
    assert (held_out["accuracy_before"], held_out["accuracy_after"]) == (0.5, 1)

    [shown] = [numbers(request) for request in model.requests if not request.questions]
    tried = {n for r in model.requests if "please" in "".join(r.questions) for n in numbers(r)}
    assert [f"c{n}" for n in shown] == report["shown"] and len(shown) == 10
    assert all(n % 2 for n in shown) and len(tried) == 20 and tried.isdisjoint(shown)


def test_improve_says_when_it_made_things_worse(model, files, invoke):
    rewrites(model)
    answers(model, lambda n, _, question: "NO" if "please" in question else "YES")
    done = invoke("improve", *files(20, labels=["yes"] * 20))
    assert done.exit_code == 1
    assert "100.0% before, 0.0% after" in done.stdout and "Keep the old one" in done.stdout


def test_an_outage_before_the_rewrite_is_no_gain(model, files, invoke):
    rewrites(model)
    answers(model, lambda n, _, question: "YES" if "please" in question else "garbled")
    done = invoke("improve", *files(20, labels=["yes"] * 20), "--json")
    held_out = json.loads(done.stdout)["held_out"]
    assert (done.exit_code, held_out["verdict"], held_out["fixed"]) == (3, "none", [])


def test_improve_asks_which_judge(model, files, invoke):
    done = invoke("improve", *files(0, [POLITE, RATING]))
    assert done.exit_code == 2 and "--metric: polite, rating" in done.stderr


@pytest.mark.slow
def test_a_post_that_a_judge_waits_on_is_sent_once(model, files):
    with WebServer() as api:
        spec = {"url": api.url, "method": "POST", "expected": {}}
        judge = POLITE | {"when": {"metric": "state", "eq": 1}}
        arguments = files(2, [judge, {"name": "state", "check": {"api_state": spec}}])
        run = run_cli("calibrate", *arguments, "--allow-host", api.host, **model.settings())
    assert (run.returncode, len(model.requests), len(api.requests)) == (0, 10, 2)


@pytest.mark.parametrize(
    ("said", "flags", "status"),
    [("YYYY", [], 1), ("NNYY", [], 1), ("YYYN", [], 0), ("YYYN", ["--min-kappa", 0.6], 1)],
)
def test_a_judge_must_beat_chance(model, files, invoke, said, flags, status):
    answers(model, lambda number, *_: {"Y": "YES", "N": "NO"}[said[number]])
    done = invoke("calibrate", *files(4, labels="YYNN"), "--runs", 1, *flags)
    assert done.exit_code == status
    assert ("no better than chance" in done.stdout) == (said != "YYYN")


def test_an_error_prints_no_escape_codes(files, invoke):
    arguments = files(1, labels=["YES"])
    arguments[-1].write_text("conversation_id,polite\n\x1b]0;title\x07,YES\n")
    done = invoke("calibrate", *arguments)
    assert (done.exit_code, "like '\\x1b]0;title" in done.stderr) == (2, True)
