import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from talkgauge import Result
from talkgauge.results.tally import Tally
from talkgauge.v1.result_pb2 import STATUS_COMPLETED, MetricResult
from talkgauge_report.content import histogram
from tests.support.metrics import field
from tests.support.processes import environment, run_cli
from tests.support.runs import run_eval, waits, write_lines

NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-30, 30)


@given(st.lists(NUMBERS, min_size=1))
def test_each_number_is_in_the_one_bin_that_the_page_would_filter_it_into(numbers):
    tally = Tally(Result(MetricResult()))
    for number in numbers:
        tally.add(MetricResult(status=STATUS_COMPLETED, number=number))
    bins = histogram(tally)
    edges = [*(b["low"] for b in bins), float("inf")]
    inside = [sum(edges[n] <= x < edges[n + 1] for x in numbers) for n in range(len(bins))]
    assert [b["count"] for b in bins] == inside
    assert sum(inside) == len(numbers)
    assert len(bins) <= 18


def test_the_base_install_writes_a_report_and_names_the_extra_for_audio(tmp_path):
    call = waits(1)[0] | {"recordings": [{"path": "call.wav"}]}
    run_eval(tmp_path, [field("wait")], [call], "--output", "r.jsonl")
    absent = ["av", "numpy", "soundfile", "soxr", "pydantic", "cachetools", "httpx"]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "from talkgauge_cli.main import main; main(['report', 'r.jsonl'])"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment(), capture_output=True
    )
    assert b"pip install 'talkgauge[report]'" in run.stderr
    assert (run.returncode, (tmp_path / "r.html").exists()) == (0, True)


def test_a_cut_off_results_file_still_gives_a_report(tmp_path):
    run_eval(tmp_path, [field("wait")], waits(1, 2, 3), "--output", "r.jsonl")
    (tmp_path / "r.jsonl").write_bytes((tmp_path / "r.jsonl").read_bytes()[:-9])
    run = run_cli("report", tmp_path / "r.jsonl")
    assert "r.jsonl:3: the last line is cut off" in run.stderr
    assert "could not be read again" not in run.stderr
    assert (run.returncode, (tmp_path / "r.html").exists()) == (2, True)


def test_a_conversation_named_after_its_place_in_a_folder_is_found_again(tmp_path):
    (tmp_path / "in/monday").mkdir(parents=True)
    write_lines(tmp_path / "in/monday/a.jsonl", [{"messages": [{"role": "user", "content": "Hi"}]}])
    run_eval(tmp_path, [field("wait")], waits(1), "in", "--output", "r.jsonl")
    run = run_cli("report", "r.jsonl", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (0, "Wrote the report r.html\n")
