import pytest

from tests.checks.chats import chat, check


@pytest.mark.parametrize(
    ("value", "right", "wrong"),
    [
        ("8:30 AM", "We open at eight thirty.", "We open at nine thirty a m"),
        ("8:30 AM", "It's 8:30am", "It's eight thirty p.m."),
        ("8:30 AM", "It's 830 am", "It's gate 830"),
        ("8:30", "half past eight in the evening", "that is $8.30"),
        ("8:45 AM", "a quarter to nine", "a quarter past nine"),
        ("9:05 AM", "nine oh five", "nine fifty"),
        ("17:00", "five o'clock", "five dollars"),
        ("8:00 AM", "Come at eight.", "Come at eight thirty."),
        ("12:00 PM", "at noon", "at midnight"),
        ("8:30 am to 5:00 pm", "eight thirty to five", "nine thirty am to five p m"),
        ("10am-5pm", "We're open ten to five", "It is ten to five"),
        (135, "one hundred and thirty-five dollars", "one hundred and thirty five thousand"),
        (135, "It comes to $135.00", "It comes to $135.50"),
        (5, "five seats", "at five p m on May 5"),
        (30, "thirty of them", "eight thirty"),
        (-20, "minus twenty", "twenty"),
        (2.5, "two point five", "twenty five"),
        ("$1,200.50", "twelve hundred dollars and fifty cents", "1,200.50 euros"),
        ("$12.50", "that's twelve fifty", "twelve dollars"),
        ("$135", "one thirty-five dollars", "135 cents"),
        ("2025-03-21", "March twenty-first, twenty twenty-five", "March 21, 2024"),
        ("March 5", "the fifth of March", "March fifteenth"),
        ("2025-03-05", "on 3/5/2025", "on 5/3/2025"),
        ("415-555-0100", "four one five, triple five, oh one, uh, double oh", "415 555 0101"),
        ("00123", "zero zero one two three", "one two three"),
        ("70023", "seven zero zero two three", "seven zero zero two three four"),
        ("Monday", "on monday!", "on Mondays"),
        ("Forest Ranch, California", "forest ranch california", "forest california"),
        ("AB12", "a b one two", "a b one two three"),
        (["Monday", "11 AM"], "monday at eleven a m", "monday at ten a m"),
    ],
)
def test_however_it_is_spoken(score, value, right, wrong):
    rule = check("said", value=value)
    assert [score(rule, chat(f"agent: {text}")).number for text in (right, wrong)] == [1, 0]


@pytest.mark.parametrize(
    ("language", "value", "right", "wrong"),
    [
        ("es", "8:30", "a las ocho y media", "a las ocho y cuarto"),
        ("es", 1200.5, "son 1.200,50 €", "son mil doscientos euros"),
        ("es", "2025-03-05", "el cinco de marzo", "el 3/5/2025"),
        ("fr", "20:30", "à vingt heures trente", "à 20h15"),
        ("de", "8:30", "um halb neun", "um halb acht"),
        ("pt", 135, "cento e trinta e cinco reais", "cento e trinta reais"),
        ("ja", "8:30 AM", "午前八時半です", "午後8時30分です"),
        ("zh", "2025-03-05", "三月五日见", "五月三日见"),
        ("hi", 135, "एक सौ पैंतीस रुपये", "एक सौ तीस रुपये"),
    ],
)
def test_in_other_languages(score, language, value, right, wrong):
    rule = check("said", value=value, language=language)
    assert [score(rule, chat(f"agent: {text}")).number for text in (right, wrong)] == [1, 0]


def test_a_miss_shows_what_was_said_instead(score):
    call = chat("user: Eight thirty?", "agent: No, nine thirty a m")
    call["test_case"] = {"expected_output": {"time": "8:30 AM"}}
    result = score(check("said", value="{{expected_output.time}}"), call)
    assert [(item.message_index, item.label) for item in result.timeline] == [
        (1, "nine thirty a m")
    ]
    assert score(check("said", value="{{expected_output.time}}", role="user"), call).number == 1


def test_a_value_may_span_timed_messages(score):
    call = chat("agent: We open at eight", "agent: thirty", timed=True)
    assert [score(check("said", value=v), call).number for v in ("8:30", "8:00")] == [1, 0]


def test_margins(score):
    call = chat("agent: about 134 dollars, at eight thirty-five")
    for value, tolerance in ((135, {"margin": 1}), ("8:30", {"margin_seconds": 300})):
        assert score(check("said", value=value), call).number == 0
        assert score(check("said", value=value, tolerance=tolerance), call).number == 1


@pytest.mark.parametrize(
    "spec", [{"value": ""}, {"value": "soon", "kind": "time"}, {"value": 1, "language": "xx"}]
)
def test_a_value_that_cannot_be_listened_for_is_refused(score, spec):
    assert score(check("said", **spec), chat("agent: 1")).code == "INVALID_DEFINITION"
