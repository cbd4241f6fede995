"""Runs drawn at random, to count `compare`'s false alarms and its hits.

`python -m tests.cli.simulation` prints the table in docs/comparing.md.
"""

from typing import NamedTuple

import numpy as np

from talkgauge import Conversation, Evaluation
from talkgauge.v1.evaluator_pb2 import EvaluateResponse
from talkgauge.v1.result_pb2 import STATUS_COMPLETED, STATUS_FAILED
from talkgauge_cli.comparing.comparison import INCONCLUSIVE, compare
from talkgauge_cli.comparing.runs import ScoredRun

# Each turns a standard normal draw into a result. Higher draws are worse.
KINDS = {
    "normal": lambda z: {"number": z, "passed": z <= 1, "target_json": '{"lte":1}'},
    "skewed": lambda z: {"number": 7.0**z, "passed": z <= 1, "target_json": '{"lte":7}'},
    "pass/fail": lambda z: {"number": z < 0.8416, "passed": z < 0.8416},
    "rare miss": lambda z: {"number": z < 2, "passed": z < 2},
    "label": lambda z: {"label": "ABC"[(z > 0) + (z > 1)], "passed": z <= 1},
    "flaky": lambda z: {"status": STATUS_FAILED} if z > 1.3 else KINDS["normal"](z),
}


class Scenario(NamedTuple):
    kind: str
    """One of KINDS, or `mixed` for each in turn."""
    metrics: int
    first: int
    second: int | None = None
    """None for a second run of the same conversations, correlated 0.5 with the first."""
    shift: float = 0
    """How many standard deviations worse the first metric's draws are in the second run."""
    overlap: bool = False
    """The second run begins with the first run's conversations."""


ALIKE = [
    *(Scenario(kind, 1, *sizes) for kind in KINDS for sizes in ((30,), (8, 60), (60, 8))),
    Scenario("mixed", 6, 8),
    Scenario("mixed", 6, 6, 6),
    Scenario("mixed", 6, 30),
    Scenario("mixed", 6, 200),
    Scenario("mixed", 6, 50, 100, overlap=True),
    Scenario("mixed", 100, 20),
    Scenario("mixed", 100, 30, 10),
]
SHIFTED = [
    Scenario("normal", 1, 50, shift=0.5),
    Scenario("normal", 1, 100, 100, shift=0.5),
    Scenario("normal", 20, 100, shift=0.5),
    Scenario("skewed", 1, 100, shift=0.5),
    Scenario("pass/fail", 1, 200, shift=0.4),
    Scenario("pass/fail", 1, 200, 200, shift=0.4),
    Scenario("label", 1, 200, shift=0.4),
]


def _run(kind, draws, first_id):
    kinds = list(KINDS.values()) if kind == "mixed" else [KINDS[kind]]

    def evaluation(number, row):
        results = [
            {"name": f"m{index}", "status": STATUS_COMPLETED} | kinds[index % len(kinds)](draw)
            for index, draw in enumerate(row)
        ]
        response = EvaluateResponse(conversation_id=str(number), results=results)
        return Evaluation(Conversation(), response)

    return ScoredRun("run", (evaluation(*each) for each in enumerate(draws.tolist(), first_id)))


def rates(scenario, trials):
    """The shares of comparisons that find a regression, and that are inconclusive."""
    random = np.random.default_rng(list(repr(scenario).encode()))
    alarms = unsure = 0
    for _ in range(trials):
        before = random.normal(size=(scenario.first, scenario.metrics))
        after = random.normal(size=(scenario.second or scenario.first, scenario.metrics))
        if not scenario.second:
            after = 0.5 * before + 0.75**0.5 * after
        after[:, 0] += scenario.shift
        if scenario.overlap:
            after[: scenario.first] = 0.5 * before + 0.75**0.5 * after[: scenario.first]
        first_id = scenario.first if scenario.second and not scenario.overlap else 0
        found = compare(_run(scenario.kind, before, 0), _run(scenario.kind, after, first_id))
        assert found.paired == (not scenario.second or scenario.overlap)
        alarms += found.exit_status not in (0, INCONCLUSIVE)
        unsure += found.exit_status == INCONCLUSIVE
    return alarms / trials, unsure / trials


if __name__ == "__main__":
    for each in ALIKE + SHIFTED:
        alarms, unsure = rates(each, 200 if each.shift or each.metrics > 1 else 500)
        print(f"{each}: regression {alarms:.1%}, inconclusive {unsure:.1%}", flush=True)
