import pytest

from talkgauge import Conversation, Evaluation
from talkgauge.contract.proto_dict import from_plain
from talkgauge.v1.evaluator_pb2 import EvaluateResponse
from talkgauge.v1.result_pb2 import Error
from tests.support.metrics import field, suite

SUITE = suite(
    field("wait", target={"gte": 1, "lte": 2.5}),
    field("topic", kind="string", target={"in": ["cards", "loans"]}),
    field("csat"),
)


def failure(evaluation, *names, **options):
    with pytest.raises(AssertionError) as caught:
        evaluation.assert_passed(*names, **options)
    return str(caught.value).splitlines()


@pytest.fixture
def scored(client):
    return lambda **metadata: client.evaluate({"id": "c", "metadata": metadata}, SUITE)


def test_met_targets_pass(scored):
    evaluation = scored(wait=2.5, topic="cards")
    evaluation.assert_passed()
    assert evaluation.passed
    assert repr(evaluation) == "<Evaluation 'c': passed>"


def test_each_missed_target_is_explained(scored):
    evaluation = scored(wait=2.5001, topic="weather")
    heading, wait, topic = failure(evaluation)
    assert heading == "c did not pass:"
    assert wait.startswith("  wait: 2.5001, missed the target >= 1 and <= 2.5. ")
    assert topic.startswith("  topic: weather, missed the target one of cards, loans. ")
    assert not evaluation.passed
    assert "wait: 2.5001, missed" in repr(evaluation)


def test_a_skipped_target_is_no_pass_unless_allowed(scored):
    evaluation = scored(wait=2)
    assert failure(evaluation)[1].startswith("  topic: SKIPPED: ")
    assert not evaluation.passed
    evaluation.assert_passed(allow_skipped=True)
    evaluation.assert_passed("wait")


def test_a_failed_metric_is_no_pass_even_without_a_target(scored):
    lines = failure(scored(wait=2, topic="cards", csat="high"), allow_skipped=True)
    assert lines[1].startswith("  csat: FAILED (INVALID_INPUT): ")


def test_an_assertion_that_could_never_fail_is_refused(scored, client):
    assert failure(scored(csat=1), "csat") == ["'csat' has no target to pass"]
    assert failure(client.evaluate({}, suite(field("csat")))) == ["no metric has a target to pass"]
    with pytest.raises(KeyError, match="Did you mean 'wait'"):
        scored().assert_passed("wiat")


def test_a_conversation_that_was_not_scored_is_no_pass():
    evaluation = Evaluation(Conversation(id="c"), EvaluateResponse(), Error(reason="too long"))
    assert not evaluation.passed
    assert failure(evaluation) == ["c could not be scored: too long"]


def test_findings_point_into_the_conversation():
    timeline = [{"start_seconds": 6, "message_index": 0, "number": 41}] * 7
    result = {"name": "short", "status": "completed", "label": "NO", "passed": False}
    result |= {"target": {"eq": "YES"}, "timeline": timeline}
    evaluation = Evaluation(
        Conversation(messages=[{"content": "Well,\nlet me see"}]),
        from_plain({"results": [result]}, EvaluateResponse()),
    )
    lines = failure(evaluation)
    assert lines[2] == '    at 6.0 s, message 0: 41 "Well, let me see"'
    assert lines[-1] == "    and 2 more"
