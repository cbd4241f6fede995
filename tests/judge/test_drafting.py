import json

import pytest

from talkgauge import RequestError
from talkgauge.contract.proto_dict import from_plain
from talkgauge.transport import rpcs
from talkgauge.v1 import judge_pb2 as pb
from talkgauge.v1.measure_pb2 import AGGREGATION_MAXIMUM, UNIT_COUNT
from tests.support.judges import CHAT
from tests.support.models import Turn

BETTER = {"prompt": "YES if {{agent.name}} greets. NO if not.", "changes": ["Said when."]}


def improve(client, **fields):
    request = from_plain({"prompt": "Is {{agent.name}} good?"} | fields, pb.ImprovePromptRequest())
    return client.call(rpcs.IMPROVE_PROMPT, request)


def test_a_prompt_is_rewritten_from_its_disputed_cases(either, model):
    model.respond = lambda _: Turn(BETTER)
    case = {"conversation": CHAT, "judge_answer": "2", "judge_explanation": "Curt.", "label": "5"}
    for _ in range(2):
        response = improve(either, numerical={"min": 0, "max": 5}, disputed=[case])
    assert (response.prompt, response.changes) == (BETTER["prompt"], ["Said when."])
    assert response.usage.input_tokens == model.requests[1].input_tokens
    for words in (
        "[1] user 2.5-4.0s: I lost",
        "2. Curt.",
        "label: 5",
        '"min":0',
        "{{agent.name}} good",
    ):
        assert words in model.requests[1].text


@pytest.mark.parametrize(
    "prompt", ["YES if it greets.", "{{agent.name}} {{agent.x}}", "{{agent", ""]
)
def test_a_rewrite_that_changes_the_variables_is_refused(judged, model, prompt):
    model.respond = lambda _: Turn(BETTER | {"prompt": prompt})
    with pytest.raises(RequestError, match="variable"):
        improve(judged)


def test_masked_values_come_back_in_the_prompt(open_client, model):
    model.script(Turn({"prompt": "YES if it names [EMAIL_1].", "changes": []}))
    case = {"conversation": {"messages": [{"role": "user", "content": "b@b.org"}]}, "label": "NO"}
    response = improve(open_client(judge_redact="email"), prompt="Names a@a.org?", disputed=[case])
    assert response.prompt == "YES if it names a@a.org."
    assert "@" not in json.dumps(model.requests[0].body)


def test_bad_requests_and_a_judge_that_is_off_are_told_apart(client):
    with pytest.raises(RequestError, match="prompt: is required"):
        improve(client, prompt="")
    with pytest.raises(RequestError, match="TALKGAUGE_JUDGE_MODEL") as caught:
        improve(client)
    assert caught.value.code == "FAILED_PRECONDITION"


def test_a_query_is_drafted_from_the_schema_and_the_last_problem(either, model):
    model.script(Turn({"query": "SELECT 1", "aggregation": "Maximum", "unit": "count"}))
    request = pb.DraftSqlRequest(goal="Longest reply", last_query="SELEC", last_problem="syntax")
    draft = either.call(rpcs.DRAFT_SQL, request)
    assert (draft.query, draft.aggregation, draft.unit) == (
        "SELECT 1",
        AGGREGATION_MAXIMUM,
        UNIT_COUNT,
    )
    for words in ("transcript_messages", "word_count", "Longest reply", "SELEC", "syntax"):
        assert words in model.requests[0].text
