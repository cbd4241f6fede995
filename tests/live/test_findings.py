"""A finding comes once, as soon as it is certain, and never before."""

import numpy as np
import pytest
from pytest import approx

import talkgauge
from tests.audio.sounds import RATE, at, talk
from tests.live.calls import SUITE, next_findings, says
from tests.support.models import StandIn
from tests.support.waiting import wait_until
from tests.support.web import WebServer


def test_a_forbidden_phrase_and_tool_and_a_repetition(either):
    with either.live(SUITE, id="call-17") as call:
        call.add_message(says("user", "I guarantee that I paid."))
        call.add_message(says("agent", "I guarantee that it comes."))
        [promise] = next_findings(call)
        assert (promise.name, promise.label, promise.message_index) == ("promise", "I guarantee", 1)
        call.add_tool_call("look_up")
        call.add_tool_call("refund", {"amount": 5})
        assert [(f.name, f.message_index) for f in next_findings(call)] == [("tools", 3)]
        for _ in range(2):
            call.add_message(says("agent", "What is your order number?"))
        assert [(f.name, f.message_index) for f in next_findings(call)] == [("repeats", 5)]
        evaluation = call.finish()
        assert (call.findings(), call.problems) == ([], [])
    assert (evaluation.conversation_id, evaluation["goodbye"].passed) == ("call-17", False)


def test_a_wait_and_a_silence_that_are_still_going_on(either):
    with either.live(SUITE) as call:
        call.add_message(says("agent", "Hello.", 0, 1))
        call.add_message(says("user", "Where is my parcel?", 2, 4))
        call.advance(5.9)
        call.advance(6.2)
        [wait] = next_findings(call)
        assert (wait.name, wait.start_seconds, wait.end_seconds) == ("wait", 4, 6.2)
        assert wait.ongoing
        call.advance(9.5)
        assert [(f.name, f.start_seconds) for f in next_findings(call)] == [("silence", 4)]
        call.add_message(says("agent", "On its way.", 12, 13))
        assert call.finish()["wait"].number == 8
        assert call.findings() == []


def test_a_message_that_is_still_being_said_is_no_silence(client):
    with client.live(SUITE) as call:
        index = call.add_message(says("agent", "Let me explain", 0))
        call.advance(20)
        call.correct_message(index, says("agent", "Let me explain: I guarantee it.", 0, 20))
        assert call.finish()["silence"].number == 0
        assert [finding.name for finding in call.findings()] == ["promise"]


def test_a_long_call_is_screened_in_part_but_judged_whole(client):
    first = {"pattern": "Hello", "position": "first", "role": "agent", "match_mode": "absence"}
    suite = {"metrics": [SUITE["metrics"][0], {"name": "opening", "check": {"regex": first}}]}
    with client.live(suite) as call:
        call.add_message(says("agent", "Good morning."))
        for round_ in range(3):
            for _ in range(30):
                call.add_message(says("agent", "Hello again."))
            index = call.add_message(says("agent", "I guarantee it."))
            assert [(f.name, f.message_index) for f in next_findings(call)] == [("promise", index)]
            assert index == 31 * (round_ + 1)


def test_a_missed_deadline_is_reported_only_once_it_has_passed(client):
    rule = {"first": {"phrase": "a person"}, "then": {"event": "transfer"}, "within_seconds": 10}
    suite = {"metrics": [SUITE["metrics"][0], {"name": "late", "check": {"sequence": rule}}]}
    with client.live(suite) as call:
        call.add_message(says("user", "I want a person.", 1, 2))
        call.add_event({"name": "transfer", "start_seconds": 5})
        call.add_message(says("user", "A person, please.", 20, 21))
        call.advance(29)
        call.add_message(says("agent", "I guarantee it.", 29, 30))
        assert [finding.name for finding in next_findings(call)] == ["promise"]
        call.advance(32)
        assert [(f.name, f.message_index) for f in next_findings(call)] == [("late", 1)]


def test_a_deadline_in_turns_is_not_reported_early(client):
    rule = {"first": {"phrase": "a person"}, "then": {"event": "transfer"}, "within_turns": 1}
    suite = {"metrics": [SUITE["metrics"][0], {"name": "late", "check": {"sequence": rule}}]}
    with client.live(suite) as call:
        call.add_message(says("user", "I want a person.", 1, 2))
        call.add_message(says("agent", "I guarantee it.", 3, 4))
        assert [finding.name for finding in next_findings(call)] == ["promise"]
        for start in (5, 9):
            call.add_message(says("user", "Well?", start, start + 1))
            call.add_message(says("agent", "Soon.", start + 2, start + 3))
        assert [finding.name for finding in next_findings(call)] == ["late"]


@pytest.mark.parametrize("gapped", [False, True], ids=["continuous", "silence left out"])
def test_findings_from_audio_alone(either, gapped):
    pcm = (talk(20, agent=[(0.5, 6)], user=[(3, 9)]) * 2**15).astype("<i2")
    with either.live(SUITE) as call:

        def play(first, last):
            for start in range(at(first), at(last), at(0.02)):
                for channel, samples in zip(("agent", "user"), pcm.T, strict=True):
                    frame = samples[start : start + at(0.02)]
                    timed = {"start_seconds": start / RATE} if gapped and channel == "agent" else {}
                    if np.any(frame) or not timed:
                        call.add_audio(
                            frame.tobytes(), channel=channel, sample_rate_hz=RATE, **timed
                        )

        play(0, 4.6)
        [cut] = next_findings(call)
        assert (cut.name, cut.start_seconds) == ("cuts_in", approx(3, abs=0.1))
        play(4.6, 11.6)
        [wait] = next_findings(call)
        assert (wait.name, wait.start_seconds, wait.ongoing) == ("wait", approx(9, abs=0.1), True)
        play(11.6, 20)
        assert call.finish()["silence"].number == approx(11, abs=0.1)
        assert [finding.name for finding in call.findings()] == ["silence"]


def test_a_judge_can_be_asked_after_each_turn_but_a_post_waits_for_the_end():
    judge = {"prompt": "YES if the agent is polite, else NO.", "binary": {}}
    with StandIn() as model, WebServer() as api:
        model.answer = lambda question, request: "NO"
        post = {"url": api.url, "method": "post", "expected": 1}
        metrics = [
            {"name": "polite", "judge": judge, "target": {"eq": "YES"}, "each_turn": True},
            {"name": "state", "check": {"api_state": post}, "target": {"eq": 1}},
        ]
        with talkgauge.local(allowed_hosts=api.host, **model.settings()) as client:
            with client.live({"metrics": metrics}) as call:
                call.add_message(says("agent", "Go away."))
                assert [finding.name for finding in next_findings(call)] == ["polite"]
                call.add_message(says("agent", "I mean it."))
                assert api.requests == []
                assert call.finish()["polite"].label == "NO"
                assert (call.findings(), len(api.requests), len(model.requests)) == ([], 1, 2)
            [problem] = client.validate({"metrics": [metrics[1] | {"each_turn": True}]}).problems
            assert "not for a POST" in problem.message


async def test_the_async_client_and_its_callback():
    seen = []
    async with talkgauge.local() as client, client.live(SUITE, on_finding=seen.append) as call:
        call.add_message(says("assistant", "I guarantee it."))
        assert (await call.finish())["promise"].number == 0
    assert [finding.name for finding in seen] == ["promise"]


def test_silence_that_is_left_out_lasts_until_the_hang_up(client):
    pcm = (talk(8, agent=[(0.5, 3)], user=[(4, 8)]) * 2**15).astype("<i2")
    with client.live(SUITE) as call:
        for channel, samples, start, end in [
            ("agent", pcm[:, 0], 0.5, 3),
            ("user", pcm[:, 1], 4, 8),
        ]:
            data = samples[at(start) : at(end)].tobytes()
            call.add_audio(data, channel=channel, sample_rate_hz=RATE, start_seconds=start)
        call.advance(30)
        assert {finding.name for finding in next_findings(call, 2)} == {"wait", "silence"}
        assert call.finish(end_seconds=40)["wait"].number == approx(32, abs=0.1)


def test_the_hang_up_counts_although_time_was_last_told_earlier(client):
    with client.live(SUITE, messages=[{"role": "system", "content": "Be brief."}]) as call:
        index = call.add_message(says("user", "Where is", 6))
        call.correct_message(index, says("user", "Where is my parcel?", 6, 8))
        call.advance(10.5)
        assert "wait" in {finding.name for finding in next_findings(call, 2)}
        call.add_event({"name": "call_ended", "start_seconds": 40})
        assert call.finish()["wait"].number == 32


def test_a_message_that_is_still_being_said_is_not_yet_a_repetition(client):
    with client.live(SUITE) as call:
        call.add_message(says("agent", "Let me check that for you.", 0, 2))
        index = call.add_message(says("agent", "Let me check that for you.", 3))
        call.add_tool_call("refund")
        assert [finding.name for finding in next_findings(call)] == ["tools"]
        longer = "Let me check that for you. It left our depot early on Monday morning."
        call.correct_message(index, says("agent", longer, 3, 7))
        assert (call.finish()["repeats"].number, call.findings()) == (0, [])


def test_the_callback_may_finish_the_call(client):
    ended = []
    with client.live(SUITE, on_finding=lambda _: ended.append(call.finish())) as call:
        call.add_message(says("agent", "I guarantee it."))
        wait_until(lambda: ended)
        assert call.finish() is ended[0]
