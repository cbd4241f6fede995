import pytest
from hypothesis import given
from hypothesis import strategies as st
from icu4py.messageformat import MessageFormat

from talkgauge_common.conversation.sensitive import mask, mask_json, sensitive_numbers
from talkgauge_common.conversation.spoken_numbers import LANGUAGES, digit_runs, with_digits

CARD = "4539148803436467"


def spelled(number, language):
    text = MessageFormat("{n, spellout}", language).format({"n": number})
    return text.replace("\xad", "").replace("\u200b", "")


@pytest.mark.parametrize(
    ("language", "text", "written"),
    [
        ("en", "one hundred and thirty-five dollars", "135 dollars"),
        ("en", "One thousand, two hundred, or $1,200.50", "1200, or $1200.50"),
        ("en", "oh, nine oh five", "oh, 9 05"),
        ("en", "2.5 million on the twenty first or 22nd", "2500000 on the 21º or 22º"),
        ("es-MX", "mil doscientos, o 1.200,50", "1200, o 1200.50"),
        ("fr", "quatre-vingt-dix-sept", "97"),
        ("de", "einhundertfünfunddreißig Euro", "135 Euro"),
        ("hi", "एक सौ पैंतीस रुपये या १२", "135 रुपये या 12"),
        ("zh", "两千零五元，3万", "2005元，30000"),
        ("ja", "八時三十分", "8時30分"),
        ("sw", "tano 5", "tano 5"),
    ],
)
def test_numbers_become_digits(language, text, written):
    assert with_digits(text, language).text == written


@pytest.mark.parametrize("language", LANGUAGES)
def test_reads_what_icu_spells(language):
    for number in (0, 7, 10, 15, 21, 40, 99, 100, 105, 110, 342, 1000, 2024, 15300, 250000):
        assert with_digits(spelled(number, language), language).text == str(number)


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("seven double oh, uh, two three", ["70023"]),
        ("(415) 555-0100 or forty one eleven", ["4155550100", "4111"]),
        ("zero zero one main street, flat 2", ["001", "2"]),
    ],
)
def test_digit_runs(text, runs):
    assert [run.digits for run in digit_runs(text)] == runs


@given(
    st.sampled_from(["", " ", "-", "‑", ", ", ".", "\u202f", " – ", "/", "... ", "\n", "\u200b"]),
    st.sampled_from([1, 2, 4, 8]),
)
def test_a_card_is_masked_with_any_separator(separator, size):
    number = separator.join(CARD[at : at + size] for at in range(0, 16, size))
    assert mask(f"It is {number}, thanks") == "It is [card ending 6467], thanks"


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_card_is_masked_in_words(language):
    joint = "" if language in ("ja", "zh") else " "
    number = joint.join(spelled(int(digit), language) for digit in CARD)
    assert mask(f"OK: {number}!") == "OK: [card ending 6467]!"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("4539 1488 0343 6467 12 27", "[card ending 6467] 12 27"),
        ("4539 1488 0343 6460", "[card ending 6460]"),
        ("3782 822463 10005", "[card ending 0005]"),
        ('4539<break time="1s"/>1488<break time="1s"/>0343 6467', "[card ending 6467]"),
        ("1234 5678 9012 3456", "[number ending 3456]"),
        ("it is 000‑12‑3456.", "it is [social security number]."),
        ("SSN 000123456", "SSN [social security number]"),
        ("oh oh oh, one two, three four five six", "[social security number]"),
        ("order 100123456", "order [number ending 3456]"),
    ],
)
def test_masks(text, masked):
    assert mask(text) == masked == mask(masked)


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-20, 2024-05-21 at 10:30:00",
        "$250, $300, $350, $400, $450",
        "call +1 (415) 555-0100",
        "0.4111111111111111 at 1790000000000",
        "one, two or three of the four",
    ],
)
def test_other_numbers_are_left(text):
    assert not sensitive_numbers(text)


def test_json_is_masked_at_any_depth():
    masked = "[card ending 6467]"
    assert mask_json({CARD: [int(CARD), {"a": CARD}, 7]}) == {masked: [masked, {"a": masked}, 7]}
