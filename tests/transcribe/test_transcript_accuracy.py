import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkgauge_common.conversation.comparable import comparable_words
from tests.transcribe.calls import wav


def keys(text, language="en"):
    return [word.key for word in comparable_words(text.split(), language)]


def accuracy(client, conversation, role="user"):
    metric = {"name": "m", "check": {"transcript_accuracy": {"role": role}}}
    return client.evaluate(conversation, {"metrics": [metric]})["m"]


@pytest.mark.parametrize(
    ("one", "other", "language"),
    [
        ("It's $135.", "uh it is one hundred and thirty five dollars", "en"),
        ("$12.50", "twelve dollars and fifty cents", "en"),
        ("at 9:30", "at nine thirty", "en"),
        ("11:00", "eleven o'clock", "en"),
        ("zip 70023", "zip seven zero, zero two three", "en"),
        ("the 21st", "the twenty-first", "en"),
        ("OK, Dr. Grey cancelled 5%", "okay doctor gray canceled five percent", "en"),
        ("I can’t authorise that colour", "i cannot authorize that color", "en"),
        ("Sí, son 25.", "si son veinticinco", "es"),
        ("我有三个。", "我 有 3 个", "zh"),
    ],
)
def test_the_same_speech_written_differently(one, other, language):
    assert keys(one, language) == keys(other, language)


@pytest.mark.parametrize(
    ("one", "other"),
    [("fifteen", "50"), ("1.5", "15"), ("can", "can't"), ("four", "for"), ("$12.05", "$12.50")],
)
def test_different_speech_stays_different(one, other):
    assert keys(one) != keys(other)


@given(st.lists(st.text("ab'$12.: é三", max_size=6)), st.sampled_from(["en", "fr", "zh", "xx"]))
def test_each_word_points_to_its_parts_in_order(parts, language):
    found = comparable_words(parts, language)
    assert all(word.key and 0 <= word.first <= word.last < len(parts) for word in found)
    assert [word.first for word in found] == sorted(word.first for word in found)


@pytest.mark.parametrize("layout", ["mono", "stereo"])
def test_a_misheard_caller(hearing, call, layout):
    messages = [dict(message) for message in call.messages]
    messages[3]["content"] = "I lost my debit card, can you send a new one please?"
    result = accuracy(hearing, getattr(call, layout)(messages=messages))
    assert result.value == pytest.approx(3 / len(call.text("user").split()))
    assert result.transcribed_by == "openai:stand-in"
    assert [item.label for item in result.timeline] == [
        'transcript: "debit"; heard: "credit"',
        'transcript: nothing; heard: "me"',
        'transcript: "please?"; heard: nothing',
    ]
    assert {item.message_index for item in result.timeline} == {3}
    start, end = messages[3]["start_seconds"], messages[3]["end_seconds"]
    assert all(start <= item.start_seconds <= end + 0.1 for item in result.timeline)


def test_spacing_is_no_error_but_an_unsaid_sentence_is(hearing, call):
    messages = call.untimed()
    messages[0]["content"] = messages[0]["content"].replace("harper valley", "HarperValley")
    assert accuracy(hearing, call.stereo(messages=messages), "agent").value == 0
    messages.insert(1, {"role": "agent", "content": "Calls are recorded."})
    result = accuracy(hearing, call.stereo(messages=messages), "agent")
    assert (result.details["insertions"], result.timeline[0].message_index) == (3, 1)


def test_an_agent_who_was_never_heard_is_all_wrong(hearing, call):
    mute = {"data": wav(call.user, call.agent * 0), "channels": ["user", "agent"]}
    assert accuracy(hearing, {"recordings": [mute], "messages": call.untimed()}, "agent").value == 1


def test_it_needs_a_transcript_and_that_partys_sound(hearing, call):
    agent_only = {"recordings": [{"data": wav(call.agent), "channels": ["agent"]}]}
    for conversation, cause in [
        (call.stereo(), "no transcript"),
        ({"messages": call.messages}, "no recording"),
        (agent_only | {"messages": call.messages}, "no recording holds the user"),
    ]:
        result = accuracy(hearing, conversation)
        assert result.status == "SKIPPED" and cause in result.reason
