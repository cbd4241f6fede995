"""All the timing that an export gives is used, and one bad time costs only what needs it."""

import pytest
from pytest import approx

from talkgauge import Conversation

SUITE = {
    "metrics": [
        {"name": "slowest", "audio": {"response_latency": {"aggregation": "maximum"}}},
        {"name": "dead_air", "audio": {"dead_air": {}}},
        {"name": "rate", "audio": {"speech_rate": {}}},
        {"name": "first", "audio": {"time_to_first_audio": {}}},
        {"name": "cuts_in", "audio": {"interruptions": {"role": "user"}}},
    ]
}


def says(role, start, end, content, **more):
    times = {"start_seconds": start, "end_seconds": end}
    return {"role": f"ROLE_{role.upper()}", "content": content, **times, **more}


GREETING = says("agent", 1, 3, "Hello, how can I help?")
QUESTION = says("user", 4, 6, "Where is my parcel?")
LATE = "One moment please. It comes on Friday morning."


@pytest.fixture
def values(client):
    def run(*messages, **fields):
        evaluation = client.evaluate(Conversation(messages=messages, **fields), SUITE)
        return {result.name: result.value for result in evaluation}

    return run


@pytest.mark.parametrize(
    "ending", [{"end_seconds": 26}, {"events": [{"name": "call_ended", "start_seconds": 26}]}]
)
def test_silence_before_the_hang_up_counts(values, ending):
    found = values(GREETING, QUESTION, **ending)
    assert (found["slowest"], found["dead_air"]) == (20, 20)


def test_the_time_after_a_transfer_is_not_the_agents(values):
    answer = says("agent", 7, 9, "I will put you through.")
    transfer = {"name": "transfer", "start_seconds": 10}
    assert values(GREETING, QUESTION, answer, events=[transfer], end_seconds=300)["dead_air"] == 0


def test_a_call_in_which_nobody_speaks_is_all_dead_air(values):
    assert values({"role": "ROLE_SYSTEM", "content": "Be brief."}, end_seconds=30)["dead_air"] == 30
    assert values(end_seconds=30)["dead_air"] is None, "its transcript may have been withheld"


@pytest.mark.parametrize(
    ("last", "wait"),
    [("Thanks, bye.", 1), ("Thanks, and can you also move my delivery", 15), ("谢谢，再见", 1)],
)
def test_only_a_farewell_may_go_unanswered(values, last, wait):
    answer, remark = says("agent", 7, 9, "On Friday."), says("user", 10, 12, last)
    assert values(GREETING, QUESTION, answer, remark, end_seconds=27)["slowest"] == wait


def test_word_times_show_a_gap_inside_a_message(values):
    starts = [7, 7.25, 7.5, 20, 20.25, 20.5, 20.75, 21]
    timed = [
        {"text": word, "start_seconds": at, "end_seconds": at + 0.25}
        for word, at in zip(LATE.split(), starts, strict=True)
    ]
    found = values(QUESTION, says("agent", 7, 21.25, LATE, words=timed))
    assert (found["dead_air"], found["rate"]) == (4 + 12.25, 240)


def test_time_spoken_shows_one_too_and_a_remark_in_it_is_no_interruption(values):
    slow = says("agent", 7, 21, LATE, spoken_seconds=2)
    found = values(GREETING, QUESTION, slow)
    assert (found["dead_air"], found["rate"]) == (12, approx(13 / 4 * 60))
    assert values(QUESTION, slow, says("user", 14, 16, "Hello, are you there?"))["cuts_in"] == 0


@pytest.mark.parametrize(("role", "lost"), [("user", "slowest"), ("agent", "rate")])
def test_a_reversed_time_costs_only_the_metrics_that_need_it(values, role, lost):
    call = [GREETING, QUESTION, says("agent", 7, 9, "On Friday."), says("user", 10, 11, "When?")]
    call.append(says("agent", 13, 15, "In the morning."))
    whole = values(*call)
    index = 3 if role == "user" else 2
    call[index] = call[index] | {"end_seconds": 2}
    assert values(*call) == whole | dict.fromkeys([lost, "dead_air", "cuts_in"])


def test_the_time_to_the_answer_passes_over_a_filler_and_its_tool(score):
    tool = {"role": "ROLE_AGENT", "tool_calls": [{"id": "a", "name": "find"}]}
    answer = says("agent", 12, 14, "It comes on Friday.")
    metric = {"audio": {"response_latency": {"to_answer": True}}}

    def wait(*between, **suite):
        call = Conversation(messages=[QUESTION, *between, answer], end_seconds=15)
        return score(metric, call, **suite).value

    assert wait(says("agent", 7, 8, "One moment, please.")) == 6
    assert wait(says("agent", 7, 8, "Un momento."), says("user", 9, 9.5, "vale")) == 6
    assert wait(says("agent", 7, 8, "I'll find it."), tool) == 6
    assert wait(says("agent", 7, 8, "It left today.")) == 1
    own = {"vocabulary": {"filler": ["hetkinen"]}}
    assert wait(says("agent", 7, 8, "Hetkinen."), agent=own) == 6


@pytest.mark.parametrize(
    ("words", "seconds", "count"),
    [
        ("sí, de acuerdo", 1.3, 0),
        ("なるほど", 1.3, 0),
        ("हाँ जी", 1.3, 0),
        ("好的好的", 1.3, 0),
        ("no problem", 1.3, 0),
        ("ちょっと待って", 0.3, 1),
        ("不好意思", 0.3, 1),
        ("attendez", 0.3, 1),
        ("niin on", 0.6, 0),
        ("niin on", 1.5, 1),
    ],
)
def test_overlaps_in_other_languages(values, words, seconds, count):
    call = says("agent", 0, 12, "A long answer."), says("user", 3, 3 + seconds, words)
    assert values(*call)["cuts_in"] == count * 5


def test_a_suite_can_add_assent(score):
    call = Conversation(
        messages=[says("agent", 0, 12, "A long answer."), says("user", 3, 5, "Joo joo")]
    )
    metric = {"audio": {"interruptions": {"role": "user"}}}
    assert score(metric, call).value == 5
    assert score(metric, call, agent={"vocabulary": {"assent": ["joo"]}}).value == 0


@pytest.mark.parametrize(("start", "wait"), [(7.25, 1.25), (7, None)])
def test_exact_starts_are_enough_for_the_agent_but_whole_seconds_are_not(values, start, wait):
    assert values(QUESTION, says("agent", start, None, "On Friday."))["slowest"] == wait
