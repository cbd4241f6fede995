"""A reply that cannot be used is FAILED, and never a verdict."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkgauge_common.outcomes import Failure
from talkgauge_judge.prompting import answers
from tests.support.judges import BINARY, CHAT, LONG_CHAT, ask, questions, spent
from tests.support.model_apis import schema_of
from tests.support.models import Turn

YES = {"question": 1, "explanation": "x", "evidence": [], "answer": "YES"}
SHEET = json.dumps({"answers": [YES]})


@pytest.mark.parametrize(
    "text",
    [
        "YES",
        "",
        f"The transcript says {SHEET}, but my answer is no.",
        {"answer": "YES"},
        {"answers": []},
        {"answers": [{"question": 1}]},
        {"answers": [YES | {"answer": "YES and NO"}]},
        {"answers": [YES, YES | {"answer": "NO"}]},
        {"answers": [YES, YES | {"question": 2}]},
        "[" * 5000,
    ],
)
def test_an_unusable_reply_fails_and_cannot_pass_by_negation(judged, model, text):
    model.respond = lambda _: Turn(text)
    metric = {"name": "m", "judge": BINARY, "target": {"neq": "NO"}}
    result = judged.evaluate(CHAT, {"metrics": [metric]})["m"]
    assert (result.code, result.value, result.passed) == ("INVALID_REPLY", None, None)
    assert len(model.requests) == 2
    assert result.proto.usage.input_tokens == model.totals()["input_tokens"]


def test_a_reply_that_is_only_fenced_json_is_read(judged, model):
    model.script(Turn(f"```json\n{SHEET}\n```"))
    assert (ask(judged).label, len(model.requests)) == ("YES", 1)


def test_only_the_unanswered_questions_are_asked_again(either, model):
    model.script(Turn({"answers": [YES | {"question": 2, "answer": "NO"}]}))
    results = either.evaluate(CHAT, questions(2, pack_judges=True))
    assert [result.label for result in results] == ["YES", "NO"]
    [again] = model.requests[1].questions
    assert "rule 0" in again and "unanswered" in again


def test_a_second_try_holds_a_small_model_to_the_allowed_answers(open_client, model):
    model.script(Turn("Sure!"))
    assert ask(open_client("openai")).label == "YES"
    item = schema_of(model.requests[1].body)["properties"]["answers"]["items"]
    assert item["properties"]["answer"]["enum"] == ["YES", "NO", "UNKNOWN"]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("provider", "stop", "words"),
    [
        ("anthropic", "refusal", "refused"),
        ("anthropic", "max_tokens", "cut off"),
        ("anthropic", "model_context_window_exceeded", "narrow the metric's `scope`"),
        ("anthropic", "schema_enforcement_failed", "schema"),
        ("openai", "refusal", "refused"),
        ("openai", "max_tokens", "cut off"),
        ("responses", "refusal", "refused"),
        ("responses", "max_tokens", "cut off"),
    ],
)
def test_a_bad_stop_fails_even_with_valid_text(open_client, model, provider, stop, words, streamed):
    model.script(Turn(SHEET, stop=stop))
    results = open_client(provider).evaluate(LONG_CHAT, questions(1 + streamed)).results
    assert bool(model.requests[0].body.get("stream")) == streamed
    assert results[0].status == "FAILED" and words in results[0].reason
    assert [result.label for result in results[1:]] == ["YES"] * streamed
    totals = model.totals()
    assert spent(results) == totals["input_tokens"] + totals["output_tokens"]


def test_a_failed_sample_is_not_dropped_from_the_vote(judged, model):
    model.script(Turn(), Turn(stop="refusal"))
    assert ask(judged, BINARY | {"samples": 3}).status == "FAILED"


def test_one_bad_conversation_leaves_the_others_whole(judged, model):
    model.respond = lambda request: Turn(status=400) if "poison" in request.text else None
    chats = [{"messages": [{"role": "user", "content": text}]} for text in ("a", "poison", "b")]
    statuses = [e["m0"].status for e in judged.evaluate_many(chats, questions(1))]
    assert statuses == ["COMPLETED", "FAILED", "COMPLETED"]


_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 7)
    | st.floats(0, 9)
    | st.text("0123 .", max_size=3),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@given(
    st.lists(st.fixed_dictionaries({"question": st.just(1) | _JSON, "answer": _JSON}), max_size=3)
)
def test_whatever_the_reply_a_value_is_on_the_scale(items):
    question = answers.Question("?", answers.Scale(1, 5))
    [found] = answers.read(json.dumps({"answers": items}), [question])
    assert isinstance(found, Failure) or all(float(i["answer"]) == found.value <= 5 for i in items)
