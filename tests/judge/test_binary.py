import pytest

from talkgauge.v1.judge_pb2 import Judge
from talkgauge_judge.metrics import METRICS
from tests.support.judges import BINARY, CHAT, ask, suite


def test_the_table_has_every_answer_type():
    arms = Judge.DESCRIPTOR.oneofs_by_name["answer_type"].fields
    assert {kind.DESCRIPTOR for kind in METRICS} == {arm.message_type for arm in arms}


@pytest.mark.parametrize(
    ("said", "label"), [("YES", "YES"), (" no ", "NO"), ("Unknown", "UNKNOWN")]
)
def test_gives_the_models_label(either, model, said, label):
    model.answer = lambda *_: {"answer": said, "explanation": "It was blocked."}
    result = ask(either)
    assert (result.status, result.label, result.explanation) == (
        "COMPLETED",
        label,
        "It was blocked.",
    )
    [request], usage = model.requests, result.proto.usage
    assert (usage.model, usage.input_tokens) == (request.body["model"], request.input_tokens)
    assert usage.output_tokens == request.output_tokens


def test_unknown_does_not_pass_by_negation(judged, model):
    model.answer = lambda *_: "UNKNOWN"
    metrics = [{"name": "m", "judge": BINARY, "target": {"neq": "NO"}}]
    assert judged.evaluate(CHAT, {"metrics": metrics})["m"].passed is False


@pytest.mark.parametrize(("values", "label"), [("YES NO YES", "YES"), ("YES NO", "UNKNOWN")])
def test_samples_vote(judged, model, values, label):
    answers = iter(values.split())
    model.answer = lambda *_: next(answers)
    result = ask(judged, BINARY | {"samples": len(values.split())})
    assert result.label == label
    assert result.details["agreement"] == pytest.approx(2 / 3 if label == "YES" else 0)


@pytest.mark.parametrize(
    ("prompt", "advice"),
    [
        ("Was the agent helpful, with no delay?", "never says when to answer YES or NO"),
        ("YES if polite. " * 140, "over 2,000 characters"),
        ("Answer yes if the agent is polite.", None),
    ],
)
def test_validation_advises_on_the_prompt_without_a_model(client, prompt, advice):
    report = client.validate(suite({"prompt": prompt, "binary": {}}))
    found = [p.message for p in report.problems if p.field == "metrics[0].judge.prompt"]
    assert report.valid
    assert [advice in message for message in found] == ([True] if advice else [])
