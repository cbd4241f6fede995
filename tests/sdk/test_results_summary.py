import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import talkgauge
from talkgauge.results.phrases import number_text, percent_text
from talkgauge.results.summary import verdict
from talkgauge.v1.evaluator_pb2 import EvaluateResponse
from tests.support.metrics import field, suite
from tests.support.runs import waits

FINITE = st.floats(allow_nan=False, allow_infinity=False)


def summary_of(client, values, **rules):
    return talkgauge.summarize(client.evaluate_many(waits(*values), suite(field("wait", **rules))))


@settings(max_examples=30)
@given(st.lists(st.floats(-1e6, 1e6) | st.none() | st.just("soon"), min_size=1))
def test_statistics_are_numpys_over_what_was_measured(client, values):
    tally = summary_of(client, values, target={"gt": 0})["wait"]
    numbers = np.array([value for value in values if isinstance(value, float)])
    assert (tally.skipped, tally.failed) == (values.count(None), values.count("soon"))
    found = [tally.mean, tally.pass_rate, tally.median, tally.p90, tally.p95, tally.p99]
    if len(numbers):
        wanted = [numbers.mean(), (numbers > 0).mean(), *np.percentile(numbers, [50, 90, 95, 99])]
        assert found == pytest.approx(wanted, abs=1e-6)
    else:
        assert found == [None] * 6


@pytest.mark.parametrize(
    ("gate", "values", "status"),
    [
        ({"min_pass_rate": 0.7}, [1] * 7 + [9] * 3, 0),
        ({"min_pass_rate": 0.7}, [1] * 6 + [9] * 3 + [None] * 5, 1),
        ({"min_pass_rate": 0}, [9], 0),
        ({"min_pass_rate": 0}, [1, "soon"], 3),
        ({"min_coverage": 0.5}, [1, None], 0),
        ({"min_coverage": 0.5}, [1, None, None], 1),
        ({"min_coverage": 0.5}, [None], 3),
        ({"min_coverage": 0}, [None], 0),
        ({"min_coverage": 0}, [9], 1),
        ({"mean": {"lte": 0.15}}, [0.1, 0.2], 0),
        ({"mean": {"gt": 0.15}}, [0.1, 0.2], 1),
        ({"median": {"gte": 1, "lt": 2}}, [0, 1, 5], 0),
        ({"p95": {"lte": 1.9}}, [1, 2], 1),
        ({"p95": {"lte": 99}}, [1, 9], 1),
    ],
)
def test_gates(client, gate, values, status):
    assert verdict(summary_of(client, values, target={"lte": 5}, gate=gate).shortfalls) == status


def test_a_gate_needs_no_target_but_needs_a_measurement(client):
    gate = {"p90": {"lte": 2}}
    assert summary_of(client, [1, 2], gate=gate).passed
    assert not summary_of(client, [None], gate=gate).passed


def test_no_conversations_is_no_pass():
    with pytest.raises(AssertionError, match="no conversations were found"):
        talkgauge.summarize([]).assert_passed()


def test_a_failed_run_names_its_gates_and_its_worst_conversations(client):
    gate = {"min_pass_rate": 0.9, "mean": {"lte": 2}}
    with pytest.raises(AssertionError) as caught:
        summary_of(client, [1, 3, 8], target={"lte": 2.5}, gate=gate).assert_passed()
    assert str(caught.value).splitlines()[1:4] == [
        "  wait: 2 of 3 missed the target <= 2.5; 33.3% passed, and the gate needs 90%",
        "  wait: the mean is 4, and the gate needs <= 2",
        "c2:",
    ]


@given(FINITE, FINITE)
def test_a_shown_number_is_close_and_on_the_true_side_of_its_bound(number, bound):
    shown = float(number_text(number, [bound]).replace(",", ""))
    assert (shown < bound, shown > bound) == (number < bound, number > bound)
    assert shown == pytest.approx(number, rel=0.006)


def test_nearly_all_is_never_shown_as_all():
    assert percent_text(0.99999) == "99.999%"


def test_summaries_and_evaluations_are_collections_of_metrics(client):
    evaluation = client.evaluate(waits(2)[0], suite(field("wait")))
    summary = talkgauge.summarize([evaluation, talkgauge.InputError("r.jsonl:2", "cut off")])
    assert [("wait" in each, "other" in each) for each in (evaluation, summary)] == [
        (True, False)
    ] * 2
    assert repr(list(summary)) == "[<Tally 'wait': mean 2; 1 measured, 0 skipped, 0 failed>]"
    assert (summary.unreadable, verdict(summary.shortfalls)) == (1, 2)


@pytest.mark.parametrize(
    ("values", "rules", "status"),
    [
        ([1, None], {}, 0),
        ([1, None, None], {}, 3),
        ([1, None, None], {"gate": {"min_pass_rate": 0.5}}, 3),
        ([1, None, None], {"gate": {"min_coverage": 0.3}}, 0),
        ([1, 7, 7, 7], {"when": {"metadata": "wait", "lt": 5}}, 0),
    ],
)
def test_a_run_that_mostly_lacks_its_input_fails(client, values, rules, status):
    assert verdict(summary_of(client, values, target={"lte": 5}, **rules).shortfalls) == status


def call_with_replies_after(*delays):
    messages = []
    for turn, delay in enumerate(delays):
        for role, start in (("user", 20 * turn), ("agent", 20 * turn + 3 + delay)):
            times = {"start_seconds": start, "end_seconds": start + 3}
            messages.append({"role": role, "content": "Some words here.", **times})
    return {"messages": messages}


@pytest.mark.parametrize(
    ("share", "faults"),
    [(0.9, []), (0.95, ["wait: 90% of 10 findings are <= 2, and the gate needs 95%"])],
)
def test_a_gate_on_findings_pools_the_turns_of_all_calls(client, share, faults):
    gate = {"findings": {"lte": 2, "min_share": share}}
    metric = {"name": "wait", "audio": {"response_latency": {}}, "gate": gate}
    calls = [call_with_replies_after(*[1] * 8, 2), call_with_replies_after(5)]
    summary = talkgauge.summarize(client.evaluate_many(calls, suite(metric)))
    assert list(map(str, summary.shortfalls)) == faults


def test_a_wait_that_got_no_reply_or_was_left_out_is_not_within_bounds():
    result = {
        "name": "wait",
        "status": "STATUS_COMPLETED",
        "number": 1,
        "gate_json": '{"findings": {"lte": 2}}',
        "details_json": '{"timeline_items_omitted": 2}',
        "timeline": [{"number": 1}, {"number": 1, "label": "unanswered"}, {"label": "no number"}],
    }
    evaluation = talkgauge.Evaluation(talkgauge.Conversation(), EvaluateResponse(results=[result]))
    tally = talkgauge.summarize([evaluation])["wait"]
    assert (tally.findings_within, tally.findings) == (1, 4)


def test_a_gate_on_findings_does_not_pass_without_any(client):
    assert verdict(summary_of(client, [1], gate={"findings": {"lte": 2}}).shortfalls) == 3


def test_the_largest_floats_have_statistics(client):
    tally = summary_of(client, [-1.5e308, -1.5e308, 1.5e308, 1.5e308])["wait"]
    assert (tally.mean, tally.median, tally.p95) == pytest.approx((0, 0, 1.5e308), abs=1e295)
