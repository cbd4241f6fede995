import numpy as np
import pytest
from pytest import approx

from tests.audio.sounds import (
    conversation,
    hush,
    spans,
    speech,
    talk,
)


def test_counts_who_starts_over_whom_per_minute_of_call(measure):
    call = talk(12, agent=[(3, 7)], user=[(0, 4), (9, 11)])
    result = measure("interruptions", call)
    assert result.value == approx(5)
    assert spans(result) == approx(np.array([[3, 4]]), abs=0.04)
    assert measure("interruptions", call, role="user").value == 0


def test_a_short_sound_that_is_talked_through_is_a_backchannel(measure):
    result = measure("interruptions", talk(8, [(0, 7)], [(3, 3.5)]), role="user")
    assert (result.value, result.details["backchannels"]) == (0, 1)


@pytest.mark.parametrize(
    ("words", "seconds", "count"),
    [("Stop!", 0.3, 1), ("Mm-hm.", 0.3, 0), ("Yeah, okay, right.", 1.5, 0), ("Yes, but", 0.5, 1)],
)
def test_the_words_decide_where_there_are_any(measure, words, seconds, count):
    said = [("agent", 0, 7, "a long answer"), ("user", 3, 3 + seconds, words)]
    for sound in [talk(8, [(0, 7)], [(3, 3 + seconds)])], []:
        result = measure("interruptions", conversation(*sound, said=said), role="user")
        assert result.details["count"] == count


@pytest.mark.parametrize("delay", [0.005, 0.25])
def test_echo_is_not_the_other_party(measure, delay):
    agent = speech()
    echo = 0.2 * np.concatenate([hush(delay), agent])[: len(agent)] + hush(10, 1e-4)
    call = np.column_stack([agent, echo])
    assert measure("interruptions", call, role="user").value == 0
    assert measure("speaking_time", call, role="user").value == 0


def test_one_partys_track_and_words_say_nothing_of_the_other(measure):
    sample = conversation(speech(4), said=[("agent", 0, 4, "hello there")])
    assert measure("interruptions", sample).status == "SKIPPED"


@pytest.mark.parametrize("agent_starts", [2.2, 2.4])
def test_trying_again_after_a_false_start_is_an_interruption(measure, agent_starts):
    call = talk(8, [(agent_starts, 4)], [(2, 2.25), (2.65, 5)])
    result = measure("interruptions", call, role="user")
    assert spans(result)[:, 0] == approx([2.65], abs=0.04)
