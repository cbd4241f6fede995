import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_SYSTEM, ROLE_TOOL, ROLE_USER, Message
from talkgauge_common.conversation.text import Edited
from talkgauge_common.conversation.transcript import (
    cut_sentences,
    finding,
    is_utterance,
    turn_indexes,
    words,
)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("don't pay $1,200.50", 3),
        ("well - yes — no", 3),
        ("well—yes", 2),
        ("wait...what, yes--no -- well...", 5),
        ("[noise] hi <unk> <UNK>", 1),
        ("see [the docs](x)", 3),
        ("東京に行く", 3),
        ("ok，谢谢！yes", 3),
        ("วันนี้อากาศดี", 4),
        ('<speak>We open <break time="1s"/>at <say-as interpret-as="time">9</say-as>.</speak>', 4),
        ("one<break/>two guar<emphasis>antee</emphasis> guar\xadantee", 4),
        ("cafe\u0301 नमस्ते दुनिया", 3),
        ("👍 ...", 0),
    ],
)
def test_words(text, count):
    assert len(words(text)) == count


@given(st.text(st.characters(max_codepoint=127)))
def test_a_word_of_another_script_leaves_the_others_as_they_were(text):
    assert words(text + " é") == [*words(text), "é"]


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("", True),
        ("[noise]", False),
        (" [noise] <unk>.", False),
        ("[noise] hi", True),
        ("[1]", True),
        ("...", False),
        ("…", False),
        ("... well", True),
        ('<break time="1s"/>', False),
        ("<speak>Hello</speak>", True),
    ],
)
def test_utterances(text, spoken):
    assert is_utterance(Message(content=text)) == spoken


def test_a_turn_is_what_the_user_said_and_all_of_the_reply():
    lines = [
        (ROLE_SYSTEM, "Be brief", 0),
        (ROLE_AGENT, "Hello", 0),
        (ROLE_USER, "I need", 1),
        (ROLE_AGENT, "[noise]", 1),
        (ROLE_USER, "a card", 1),
        (ROLE_TOOL, "{}", 1),
        (ROLE_USER, "[cough]", 1),
        (ROLE_AGENT, "Done", 1),
        (ROLE_USER, "Thanks", 2),
    ]
    messages = [Message(role=role, content=text) for role, text, _ in lines]
    assert turn_indexes(messages) == [turn for *_, turn in lines]


def test_a_finding_invents_no_time():
    item = finding(0, Message(role=ROLE_USER, start_seconds=0))
    assert (item.HasField("start_seconds"), item.HasField("end_seconds")) == (True, False)


@pytest.mark.parametrize(
    ("before", "after", "cut"),
    [("Yes, I", "promise.", True), ("One moment.", "it is", False), ("Let me see", "It is", False)],
)
def test_a_sentence_that_a_tool_call_cuts(before, after, cut):
    messages = [
        Message(role=ROLE_AGENT, content=before),
        Message(role=ROLE_AGENT, tool_calls=[{"name": "f"}]),
        Message(role=ROLE_TOOL, content="{}"),
        Message(role=ROLE_AGENT, content=after),
    ]
    assert cut_sentences(messages) == ({3: 0} if cut else {})


def test_edited_text_knows_where_its_parts_came_from():
    source = "<a>one&amp;two<b>"
    edited = Edited(source, [(0, 3, ""), (6, 11, "&"), (14, 17, "")])
    spans = [edited.source_span(*span) for span in [(0, 3), (3, 4), (4, 7), (2, 5)]]
    assert [source[start:end] for start, end in spans] == ["one", "&amp;", "two", "e&amp;t"]
