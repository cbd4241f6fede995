import pytest

from tests.support.judges import CHAT, ask, suite
from tests.support.models import Turn

VERDICTS = {"Greets": "MET", "Blocks": "met", "Refunds": "NOT_MET", "Smiles": "UNKNOWN"}


def composite(criteria=tuple(VERDICTS), **more):
    return {"composite": {"criteria": list(criteria), **more}}


@pytest.fixture(autouse=True)
def _verdicts(model):
    model.answer = lambda question, _: next((v for k, v in VERDICTS.items() if k in question), "?")


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize(
    ("reporting", "number"), [("fraction", 2 / 3), ("count", 2), ("all_met", 0)]
)
def test_reports_the_verdicts(judged, model, reporting, number, pack):
    result = ask(judged, composite(reporting=reporting), pack_judges=pack)
    assert result.number == pytest.approx(number)
    assert result.explanation == "2 of 4 criteria met. Not met: Refunds. Unknown: Smiles."
    details = result.details
    assert [c["verdict"] for c in details["criteria"]] == ["MET", "MET", "NOT_MET", "UNKNOWN"]
    assert (details["met"], details["not_met"], details["unknown"]) == (2, 1, 1)
    assert len(model.requests) == (1 if pack else 4)
    assert result.proto.usage.input_tokens == model.totals()["input_tokens"]


@pytest.mark.parametrize(
    ("criteria", "number"), [(["Greets", "Blocks"], 1), (["Greets", "Smiles"], 0)]
)
def test_all_met_needs_every_criterion_met(judged, criteria, number):
    assert ask(judged, composite(criteria, reporting="all_met")).number == number


def test_weights_set_each_criterions_share(judged):
    result = ask(judged, composite(weights=[1, 0.5, 6, 100]))
    assert (result.number, result.details["percentage"]) == (0.2, 20)
    listed = composite(["{{metadata.steps}}", "Refunds"], weights=[2, 1])
    assert ask(judged, listed, CHAT | {"metadata": {"steps": ["Greets", "Blocks"]}}).number == 0.8


def test_only_unknown_is_skipped(judged):
    result = ask(judged, composite(["Smiles"]))
    assert (result.status, result.proto.usage.input_tokens > 0) == ("SKIPPED", True)


@pytest.mark.parametrize(
    "options", [{"from_test_case": True}, {"criteria": ["{{test_case.expected_behaviors}}"]}]
)
def test_criteria_come_from_the_test_case_and_are_not_expanded(judged, model, options):
    case = {"expected_behaviors": ["Greets {{metadata.x}}", "Refunds"]}
    judge = {"prompt": "A bank's rules apply.", "composite": options}
    assert ask(judged, judge, CHAT | {"test_case": case}).number == 0.5
    assert all("A bank's rules apply." in request.text for request in model.requests)
    assert any("Greets {{metadata.x}}" in request.text for request in model.requests)


def test_no_criteria_is_skipped(judged, model):
    assert ask(judged, {"composite": {"from_test_case": True}}).status == "SKIPPED"
    assert not model.requests


def test_a_criterion_without_a_verdict_does_not_shrink_the_denominator(judged, model):
    result = ask(judged, composite(["Greets", "Sings"]))
    assert (result.status, result.reason[:12]) == ("FAILED", "criterion 2:")
    model.script(Turn({"answers": [{"question": 1, "answer": "MET"}]}), Turn({"answers": []}))
    assert ask(judged, composite(["Blocks", "Refunds"]), pack_judges=True).status == "FAILED"


@pytest.mark.parametrize(
    "judge",
    [
        {"composite": {}},
        composite(from_test_case=True),
        composite([" "]),
        composite(weights=[1]),
        composite(weights=[1, 1, 1, 0]),
        composite(weights=[1, 1, 1, -1]),
        composite(weights=[1, 1, 1, 1], reporting="all_met"),
        {"composite": {"from_test_case": True, "weights": [1]}},
        composite() | {"listen": True},
        composite() | {"agentic": True},
    ],
)
def test_bad_definitions_are_refused(client, judge):
    assert not client.validate(suite(judge)).valid
