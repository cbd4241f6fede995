import pytest

from talkgauge_common.conversation.transcript import ENDED_BEFORE_DEADLINE
from tests.checks.chats import chat, check

VERIFIED_FIRST = check("sequence", first={"tool": "verify"}, then={"tool": "block"})
ASKED = {"first": {"phrase": "a person", "role": "user"}, "then": {"tool": "transfer"}}


def breaches(result):
    assert result.number == (not result.timeline), result.reason
    return [item.message_index for item in result.timeline]


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        (["call: verify", "call: block"], []),
        (["call: block", "call: block", "call: verify", "call: block"], [0, 1]),
        (["call: block"], [0]),
        (["call: verify", "error: no match", "call: block"], [2]),
        (["agent: Hello"], []),
    ],
)
def test_order(score, lines, found):
    assert breaches(score(VERIFIED_FIRST, chat(*lines))) == found


def test_order_within_a_message(score):
    rule = check("sequence", first={"phrase": "recorded"}, then={"phrase": "your name"})
    assert breaches(score(rule, chat("agent: This is RECORDED. Your name?"))) == []
    assert breaches(score(rule, chat("agent: Your name? This is recorded."))) == [0]


def test_every_conversation_ends(score):
    rule = check("sequence", first={"phrase": "bye"}, then={"event": "call_ended"})
    assert [score(rule, chat(f"agent: {text}")).number for text in ("Bye", "Hi")] == [1, 0]


@pytest.mark.parametrize(("seconds", "found"), [(18, []), (17.9, [0])])
def test_a_deadline_runs_from_the_end_of_the_phrase(score, seconds, found):
    call = chat("user: Get me a person", "agent: Sure", "call: transfer", timed=True)
    assert breaches(score(check("sequence", **ASKED, within_seconds=seconds), call)) == found


@pytest.mark.parametrize(("turns", "found"), [(1, []), (0, [0])])
def test_a_deadline_in_turns(score, turns, found):
    call = chat("user: a person", "agent: Why?", "user: Please", "call: transfer")
    assert breaches(score(check("sequence", **ASKED, within_turns=turns), call)) == found


def test_an_event_is_placed_by_its_time(score):
    call = chat("user: a person", "agent: Why?", "user: Please", timed=True)
    call["events"] = [{"name": "transfer", "start_seconds": 25}]
    rule = ASKED | {"then": {"event": "transfer"}}
    for limit, value in [
        ({"within_seconds": 23}, 1),
        ({"within_turns": 1}, 1),
        ({"within_turns": 0}, 0),
    ]:
        assert score(check("sequence", **rule, **limit), call).number == value


def test_a_deadline_that_had_not_passed_says_so(score):
    def finding(end):
        call = chat("user: a person", timed=True, end_seconds=end)
        [item] = score(check("sequence", **ASKED, within_seconds=30), call).timeline
        return item.end_seconds, item.label

    assert finding(10) == (32, ENDED_BEFORE_DEADLINE)
    assert finding(40) == finding(90) == (32, "not followed within 30 s")


def test_what_was_not_recorded_is_no_pass(score):
    untimed = chat("user: a person", "call: transfer")
    assert score(check("sequence", **ASKED, within_seconds=5), untimed).status == "SKIPPED"
    assert score(VERIFIED_FIRST, chat("agent: Hi", tools_captured=False)).status == "SKIPPED"
