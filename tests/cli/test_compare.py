import json

import pytest
from click.testing import CliRunner

from talkgauge.results_file import save_results
from talkgauge_cli.main import main
from tests.support.metrics import field, suite
from tests.support.processes import run_cli

LATENCY = field("latency", target={"lte": 2})
SPREAD = [1 + index / 20 for index in range(40)]
FAILS = "not a number"


@pytest.fixture
def run(client, tmp_path):
    """Writes the results of a real run, whose conversations have these values (None: SKIPPED)."""

    def write(values, *metrics, ids=None):
        metrics = metrics or [LATENCY]
        conversations = [
            {"id": str(name), "metadata": {} if v is None else {m["name"]: v for m in metrics}}
            for name, v in zip(ids or range(len(values)), values, strict=True)
        ]
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        save_results(path, client.evaluate_many(conversations, suite(*metrics)))
        return path

    return write


def invoke(*arguments):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)


def verdicts(*arguments):
    done = invoke(*arguments, "--json")
    changes = json.loads(done.stdout)["metrics"][0]["changes"]
    return done.exit_code, {c["measure"]: c["verdict"] for c in changes if c["verdict"] != "none"}


def shifted(by):
    return [value + by for value in SPREAD]


def test_a_regression_is_shown_with_its_flips(run):
    done = run_cli("compare", run(SPREAD), run(shifted(0.5)))
    assert done.returncode == 1
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert "Paired by id: 40 conversations." in rows
    assert any(row.startswith("latency pass rate 40 52.5% 27.5% -25.0%") for row in rows)
    assert any(row.endswith("+0.5 +0.5 to +0.5 worse") for row in rows)
    assert "Flipped: 10" in rows
    assert "latency 11 1.55 (passed) 2.05 (missed) worse" in rows
    assert rows[-1] == "Significant regression: latency."


def test_an_improvement_passes(run):
    found = verdicts(run(SPREAD), run(shifted(-0.5)))
    assert found == (0, {"pass rate": "better", "mean": "better"})


def test_pairing_goes_by_id_and_finds_what_the_spread_would_hide(run):
    first, second = run(SPREAD), run(shifted(0.02)[::-1], ids=range(39, -1, -1))
    assert verdicts(first, second) == (0, {"mean": "slight"})
    assert verdicts(first, second, "--unpaired") == (0, {})


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 0),
        (["--tolerance", "0"], 1),
        (["--tolerance", "0.5%"], 1),
        (["--tolerance", "0", "--tolerance", "latency=0.02"], 0),
    ],
)
def test_a_regression_must_be_larger_than_the_tolerance(run, flags, status):
    assert invoke(run([1] * 40), run([1.01] * 40), *flags).exit_code == status


def test_a_pass_rate_has_a_tolerance_in_points(run):
    files = run([2] * 100), run([2] * 90 + [2.01] * 10)
    assert [invoke(*files, "--rate-tolerance", points).exit_code for points in (9, 10)] == [1, 0]


@pytest.mark.parametrize(
    ("count", "missed", "status"), [(8, 5, 4), (8, 3, 4), (8, 1, 0), (2, 1, 4)]
)
def test_a_large_fall_on_few_conversations_is_inconclusive(run, count, missed, status):
    done = invoke(run([2] * count), run([2.01] * missed + [2] * (count - missed)))
    assert (done.exit_code, "Inconclusive: latency" in done.stdout) == (status, status == 4)


def test_conversations_without_a_pair_count(run):
    first = run([1] * 10)
    done = invoke(first, run([1] * 10 + [3] * 190))
    assert done.exit_code == 1
    assert "pass rate, whole runs 10/200 100.0% 5.0%" in " ".join(done.stdout.split())
    assert invoke(first, run([1] * 200)).exit_code == 0


def test_a_new_target_does_not_cast_doubt_on_the_mean(run):
    second = run(shifted(-0.5), field("latency", target={"lte": 9}))
    assert verdicts(run(SPREAD), second) == (0, {"pass rate": "unclear", "mean": "better"})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flags", [[], ["--unpaired"]])
def test_the_largest_floats_are_compared(run, flags):
    low, high = run([-1.7e308, -1e308] * 5), run([1e308, 1.7e308] * 5)
    assert verdicts(low, high, *flags) == (1, {"pass rate": "worse", "mean": "worse"})
    assert [invoke(a, b, *flags).exit_code for a, b in ((low, high), (high, high))] == [1, 0]


def test_other_conversations_are_compared_unpaired(run):
    done = invoke(run(SPREAD), run(shifted(1), ids=range(100, 140)))
    assert (done.exit_code, done.stdout[:10]) == (1, "Not paired")


def test_a_run_that_stopped_early_is_no_improvement(run):
    first, second = run(SPREAD), run(SPREAD[:15])
    assert verdicts(first, second) == (0, {})
    assert "25 only in the first run" in invoke(first, second).stdout


@pytest.mark.parametrize("ids", [None, range(100, 140)], ids=["paired", "unpaired"])
@pytest.mark.parametrize("lost", [FAILS, None])
def test_losing_the_bad_results_is_a_regression(run, lost, ids):
    status, found = verdicts(run(SPREAD), run([v if v <= 2 else lost for v in SPREAD], ids=ids))
    assert (status, found["measured"]) == (1, "worse")
    assert "better" not in found.values()


def test_a_small_gain_beside_lost_results_is_unclear(run):
    second = run([FAILS, FAILS, *shifted(-0.01)[2:]])
    assert verdicts(run(SPREAD), second) == (0, {"mean": "unclear"})


def test_failures_that_become_skips_are_no_improvement(run):
    _, found = verdicts(run(SPREAD[:20] + [FAILS] * 20), run(SPREAD[:20] + [None] * 20))
    assert found == {"failed": "changed"}


@pytest.mark.parametrize("lost", [FAILS, None])
def test_a_metric_that_is_never_measured_fails_even_a_tiny_run(run, lost):
    done = invoke(run([1, 3]), run([lost, lost]))
    assert done.exit_code == 3
    assert "No longer measured: latency." in done.stdout


def test_conversations_that_could_not_be_scored_count_as_failed(run):
    first, second = run(SPREAD), run(SPREAD[:20])
    with second.open("a") as file:
        for name in range(20, 40):
            line = {"conversation_id": str(name), "results": [], "error": {"reason": "too long"}}
            file.write(json.dumps(line) + "\n")
    assert verdicts(first, second) == (1, {"measured": "worse", "failed": "worse"})


def test_a_dropped_metric_must_be_ignored_by_name(run):
    both, one = run(SPREAD, LATENCY, field("cost")), run(SPREAD)
    assert invoke(both, one).exit_code == 3
    assert invoke(both, one, "--ignore", "cost").exit_code == 0
    assert invoke(both, one, "--metric", "latency").exit_code == 0
    assert "cost: only the second run has it" in invoke(one, both).stdout


def test_a_looser_target_is_no_improvement(run):
    first, second = run(SPREAD), run(SPREAD, field("latency", target={"lte": 9}))
    assert verdicts(first, second) == (0, {"pass rate": "unclear"})
    assert "latency: its target differs between the runs" in invoke(first, second).stdout


@pytest.mark.parametrize(
    ("rule", "flags", "verdict"),
    [
        ({}, [], "changed"),
        ({}, ["--lower-is-better", "m"], "worse"),
        ({}, ["--higher-is-better", "m"], "better"),
        ({"gate": {"p95": {"lt": 99}}}, [], "worse"),
        ({"target": {"gte": 0}}, [], "better"),
        ({"target": {"eq": 1}}, [], "worse"),
        ({"target": {"gte": 1.5, "lte": 2}}, [], "changed"),
    ],
)
def test_which_way_is_better(run, rule, flags, verdict):
    metric = field("m", **rule)
    assert verdicts(run(SPREAD, metric), run(shifted(0.1), metric), *flags)[1]["mean"] == verdict


def test_labels_are_compared_by_share(run):
    mood = field("mood", kind="string")
    files = run(["calm"] * 20, mood), run(["calm"] * 8 + ["angry"] * 12, mood)
    assert verdicts(*files) == (0, {"label angry": "changed", "label calm": "changed"})
    assert verdicts(*files, "--lower-is-better", "mood=angry")[0] == 1
    assert "Did you mean 'mood=angry'" in invoke(*files, "--lower-is-better", "mood=Angry").stderr


def test_ids_stay_text(run):
    ids = ["[bold]x\x1b[2J:smile:"]
    printed = invoke(run([1], ids=ids), run([3], ids=ids)).stdout
    assert "[bold]x" in printed and ":smile:" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("", [], "holds no results"),
        ('{"messages": []}\n', [], ":1: not a line of a results file"),
        (None, ["--alpha", "nan"], "not a finite number"),
        (None, ["--tolerance", "nan"], "is not like"),
        (None, ["--rate-tolerance", "latncy=2"], "Did you mean 'latency'?"),
        (None, ["--metric", "latncy"], "Did you mean 'latency'?"),
    ],
)
def test_bad_input(run, text, flags, cause):
    first, second = run(SPREAD), run(SPREAD)
    if text is not None:
        second.write_text(text)
    done = invoke(first, second, *flags)
    assert done.exit_code == 2 and cause in done.stderr
