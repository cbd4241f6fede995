import json
import time

import pytest

from talkgauge_judge.prompting.redaction import Masker, patterns
from talkgauge_judge.settings import Settings
from tests.support.judges import ask

ALL = {"judge_redact": "card,email,phone", "judge_redact_patterns": "ACCT-\\d+\n(?i)project zeta"}


def masked(text):
    return Masker(patterns(Settings(**ALL))).text(text)


@pytest.mark.parametrize(
    ("value", "mask"),
    [
        ("4111111111111111", "CARD"),
        ("4111 1111 1111 1111", "CARD"),
        ("3782-822463-10005", "CARD"),
        ("4111\u00a01111\u00a01111\u00a01111", "CARD"),
        ("4111, 1111, 1111, 1111", "CARD"),
        ("four " + "one " * 14 + "one", "CARD"),
        ("mia.li+bank@mail.example.co.uk", "EMAIL"),
        ("josé@exämple.com", "EMAIL"),
        ("+44 20 7946 0958", "PHONE"),
        ("+49 151 2345 67890", "PHONE"),
        ("(415) 555-0132", "PHONE"),
        ("415.555.0132", "PHONE"),
        ("4155550132", "PHONE"),
        ("020 7946 0958", "PHONE"),
        ("555-0132", "PHONE"),
        ("five five five oh one three two", "PHONE"),
        ("ACCT-991", "REDACTED"),
        ("Project Zeta", "REDACTED"),
    ],
)
def test_masks(value, mask):
    assert masked(f"It is {value}, thanks.") == f"It is [{mask}_1], thanks."


@pytest.mark.parametrize("before", ["card-", "no.", "exp 12/27 ", "tel-", "on 2024-05-20 ", "1. "])
@pytest.mark.parametrize("value", ["4111111111111111", "3782 822463 10005", "415-555-0132"])
def test_what_stands_before_a_number_does_not_expose_it(before, value):
    assert value[-4:] not in masked(before + value)


@pytest.mark.parametrize(
    "text",
    ["2024-05-20 15:00:00", "$1,200.50 for 2 of 3", "flight HAT136", "3.14159265358", "one or two"],
)
def test_leaves_other_numbers_alone(text):
    assert masked(text) == text


def test_a_value_keeps_its_mask_and_different_values_differ():
    text = "4111-1111-1111-1111 or 5500005555555559 or 4111111111111111"
    assert masked(text) == "[CARD_1] or [CARD_2] or [CARD_1]"


@pytest.mark.parametrize("unit", ["a", "1 x", "one ", "a.", "a@", "1"])
def test_time_grows_with_the_text(unit):
    began = time.process_time()
    masked(unit * 100_000)
    assert time.process_time() - began < 5


def test_nothing_unmasked_reaches_the_provider(open_client, model):
    email, card = "mia@example.com", 4111111111111111
    call = {"id": "c", "name": "pay", "arguments": {"card": card, "to": email}}
    conversation = {
        "messages": [
            {"role": "user", "content": f"Write to {email}"},
            {"role": "agent", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": '{"to": "mia\\u0040example.com"}'},
        ],
        "spans": [{"name": "pay", "tool_call": call}],
        "metadata": {"email": email},
    }
    judge = {
        "prompt": "YES if it went to {{metadata.email}}",
        "binary": {},
        "include_traces": True,
        "knowledge_base": True,
    }
    agent = {"context": f"Serves {email}", "knowledge_base": [{"text": f"Card {card}"}]}
    quote = {"message_index": 0, "quote": "Write to [EMAIL_1]"}
    model.answer = lambda *_: {"answer": "YES", "evidence": [quote]}
    result = ask(open_client(**ALL), judge, conversation, agent=agent)
    sent = json.dumps(model.requests[0].body)
    assert "mia" not in sent and "4111" not in sent
    assert "YES if it went to [EMAIL_1]" in sent and "[EMAIL_2]" not in sent
    assert len(result.timeline) == 1


def test_a_pattern_may_name_a_key_of_a_tools_arguments(open_client, model):
    call = {"name": "verify", "arguments": {"pin": 90210}}
    chat = {"messages": [{"role": "agent", "tool_calls": [call]}]}
    assert ask(open_client(judge_redact_patterns=r'"pin":\d+'), conversation=chat).label == "YES"
    assert "90210" not in model.requests[0].text
