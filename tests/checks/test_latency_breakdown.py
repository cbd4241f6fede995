import pytest

from tests.support.traces import conversation, span


def rule(**spec):
    return {"check": {"latency_breakdown": spec}}


def exchange(at, tool_seconds):
    """The model drafts its reply while the turn is still being decided."""
    heard = {"lk.user_transcript": "Hi", "lk.end_of_turn_delay": 1, "lk.transcription_delay": 0.25}
    speaks = at + 4 + tool_seconds
    user = span("user_turn", at, at + 2, heard, span("user_speaking", at, at + 1))
    steps = [
        span("llm_node", at + 1.5, at + 3),
        span("function_tool", at + 3, at + 3 + tool_seconds, {"lk.function_tool.name": "f"}),
        span("tts_node", speaks - 0.75, speaks + 1, {"lk.response.ttfb": 0.75}),
        span("agent_speaking", speaks, speaks + 1),
    ]
    return [user, span("agent_turn", at + 1.5, speaks + 1, {"lk.response.text": "Yes."}, *steps)]


CALL = conversation(span("agent_session", 0, 30, {}, *exchange(0, 0), *exchange(10, 2)))
AVERAGES = {"total": 4, "endpointing": 0.75, "transcription": 0.25, "model": 1, "tools": 1}
AVERAGES |= {"synthesis": 0.75, "other": 0.25}


@pytest.mark.parametrize("stage", AVERAGES)
def test_the_stages_add_up_to_the_wait(score, stage):
    result = score(rule(stage=stage), CALL)
    assert (result.number, result.unit) == (AVERAGES[stage], "seconds")
    assert result.details == {f"{name}_seconds": value for name, value in AVERAGES.items()}


def test_each_wait_is_on_the_timeline(score):
    result = score(rule(stage="tools", aggregation="maximum"), CALL)
    assert result.number == 2
    found = [(item.start_seconds, item.end_seconds, item.number) for item in result.timeline]
    assert found == [(1, 4, 0), (11, 16, 2)]


def test_what_the_trace_does_not_show_is_skipped(score):
    chat = conversation(span("chat", 0, 2, {"gen_ai.prompt": "Hi", "gen_ai.completion": "Yes."}))
    assert score(rule(), chat).number == 2
    assert score(rule(stage="synthesis"), chat).status == "SKIPPED"
    assert score(rule(), conversation(span("llm", 0, 1))).status == "SKIPPED"
    assert score(rule(), {"messages": [{"role": "user", "content": "Hi"}]}).status == "SKIPPED"
