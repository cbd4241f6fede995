import json
import time

import pytest

from talkgauge.v1.conversation_pb2 import ROLE_USER, Conversation
from talkgauge_judge.prompting.redaction import Masker, patterns
from talkgauge_judge.settings import Settings
from tests.support.judges import BINARY, ask
from tests.support.models import Turn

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
        ("four triple one, double five double five, " + "double oh " * 3 + "one two", "CARD"),
        ("4111 1111 uh 1111 double one double 1", "CARD"),
        ("cuarenta y uno, once, veintidós, treinta y tres, doce, trece, noventa, quince", "CARD"),
        ("vier " + "eins zwei drei " * 4 + "neun", "CARD"),
        ("cuatro uno dos tres, five six seven eight, cuatro uno dos tres, 5678", "CARD"),
        ("四一二三五六七八九零一二三四五六", "CARD"),
        ("चार " + "एक दो तीन " * 4 + "नौ", "CARD"),
        ("zéro six douze trente-quatre cinquante-six soixante-dix-huit", "PHONE"),
        ("double five five oh one three two", "PHONE"),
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
    [
        "2024-05-20 15:00:00",
        "$1,200.50 for 2 of 3",
        "flight HAT136",
        "3.14159265358",
        "one or two",
        "from 12000 to 15000",
        "05/20/2024 - 05/27/2024",
    ],
)
def test_leaves_other_numbers_alone(text):
    assert masked(text) == text


def test_a_value_keeps_its_mask_and_different_values_differ():
    text = "4111-1111-1111-1111 or 5500005555555559 or 4111111111111111"
    assert masked(text) == "[CARD_1] or [CARD_2] or [CARD_1]"


@pytest.mark.parametrize("unit", ["a", "1 x", "one ", "a.", "a@", "1"])
def test_time_grows_with_the_text(unit):
    began = time.process_time()
    masked(unit * 20_000)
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


def turns(*texts):
    roles = ("user", "agent")
    return [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]


SPLIT = turns(
    "My card is 4539",
    "I have 4539. Now please read me the next four digits on the front of your card, slowly.",
    "Hold on.",
    "Of course.",
    "The next four are one four double eight.",
    "Go on.",
    "0343, okay?",
    "Yes.",
    "And 6467. That is all.",
)


def test_a_card_over_several_messages_is_masked_wherever_its_pieces_are(open_client, model):
    span = {"name": "stt", "attributes": {"transcript": "0343, okay?"}}
    model.script(Turn(calls=[("read_spans", {})]))
    chat = {"messages": SPLIT, "spans": [span]}
    ask(open_client(judge_redact="card"), BINARY | {"agentic": True}, chat)
    sent = json.dumps(model.requests[-1].body["messages"])
    assert not [piece for piece in ("4539", "double eight", "0343", "6467") if piece in sent]
    assert "My card is [CARD_1]" in sent and "And [CARD_1]. That is all." in sent


def test_key_presses_and_timed_words_do_not_give_a_card_away():
    card = "4539148803436467"
    conversation = Conversation()
    message = conversation.messages.add(role=ROLE_USER, content=" ".join(card))
    for digit in card:
        message.words.add(text=digit)
        message.tool_calls.add(name="send_dtmf", arguments_json=json.dumps({"keys": digit}))
        conversation.events.add(name="dtmf", attributes_json=json.dumps({"digit": digit}))
    sent = str(Masker(patterns(Settings(judge_redact="card"))).message(conversation))
    assert not any(map(str.isdigit, sent.replace("[CARD_1]", "")))


def test_short_numbers_in_a_row_are_left_alone(open_client, model):
    chat = turns(
        "Two bags, on 2024-05-20.", "That is $1,200.50.", "Seat 14.", "Flight 136 at 10:45."
    )
    events = [{"name": "dtmf", "attributes": {"digit": "2"}}]
    ask(open_client(**ALL), conversation={"messages": chat, "events": events})
    assert "_1]" not in model.requests[0].text


def test_results_hide_cards_and_social_security_numbers_by_default(judged, model):
    whole = "My card is 4111 1111 1111 1111 and my social is 078-05-1120"
    quotes = [{"message_index": 0, "quote": "4539"}, {"message_index": 9, "quote": whole}]
    model.answer = lambda *_: {"answer": "NO", "explanation": whole, "evidence": quotes}
    model.script(Turn(calls=[("search_transcript", {"text": "social"})]))
    chat = {"messages": [*SPLIT, {"role": "agent", "content": whole}]}
    result = ask(judged, BINARY | {"agentic": True}, chat)
    assert len(result.timeline) == 2 and "[card ending 1111]" in result.explanation
    shown = str([result.explanation, result.details, [item.label for item in result.timeline]])
    assert not [part for part in ("4111", "078-05", "4539") if part in shown]
