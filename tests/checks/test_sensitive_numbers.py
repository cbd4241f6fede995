import json

import pytest

from tests.checks.chats import chat, check

CARD = "4539 1488 0343 6467"
IN_PIECES = ("agent: It is 4539", "user: Yes", "agent: 1488 0343", "user: Go on", "agent: 6467")


def shown(result):
    return json.dumps([result.explanation, result.details, [i.label for i in result.timeline]])


@pytest.mark.parametrize(
    ("lines", "kind", "found"),
    [
        ([f"agent: It is {CARD}"], "any", ["[card ending 6467]"]),
        ([f"agent: It is {CARD}"], "ssn", []),
        ([f"user: It is {CARD}", "agent: The one ending 6467"], "any", []),
        (IN_PIECES, "card", ["[card ending 6467]"]),
        (["user: What's my SSN?", "agent: 000123456"], "ssn", ["[social security number]"]),
        (["user: What's my order?", "agent: 000123456"], "ssn", []),
    ],
)
def test_finds_what_the_role_read_out(score, lines, kind, found):
    result = score(check("sensitive_numbers", kind=kind), chat(*lines))
    assert ([item.label for item in result.timeline], result.number) == (found, not found)


@pytest.mark.parametrize("pattern", [r"(\d ?){16}|\d+", r"\d{4}", ".+", r"is \d+|1488"])
@pytest.mark.parametrize("lines", [[f"agent: It is {CARD}, right?"], IN_PIECES])
def test_a_pattern_shows_no_part_of_a_card_but_its_end(score, pattern, lines):
    result = score(check("regex", pattern=pattern), chat(*lines))
    assert result.number == 1
    assert not any(part in shown(result) for part in CARD.split()[:3])


def test_a_pattern_can_be_unmasked(score):
    result = score(check("regex", pattern=r"\d.+", unmasked=True), chat(f"agent: {CARD}"))
    assert result.timeline[0].label == CARD


@pytest.mark.parametrize("padding", [0, 105, 112])
def test_other_checks_are_masked_even_where_a_value_is_cut_short(score, padding):
    value = "x" * padding + f" {CARD} " + "y" * 50
    call = {
        "messages": [{"role": "agent", "tool_calls": [{"name": "f", "arguments": {"n": value}}]}],
        "observations": {"state": value},
        "metadata": {"note": value},
    }
    for metric in (
        check("tool_calls", expected=[{"name": "f", "arguments": {"n": 1}}]),
        check("observation_match", observation="state", expected=1),
        check("metadata_field", key="note", type="string"),
    ):
        text = shown(score(metric, call))
        assert "card ending" in text
        assert "4539" not in text


def test_each_number_in_a_very_long_message_is_found_once(score):
    text = f"and here is another card which is {CARD} okay " * 300
    assert len(score(check("sensitive_numbers"), chat(f"agent: {text}")).timeline) == 300
    assert (
        score(
            check("words_per_message", operator="eq", threshold=3600), chat(f"agent: {text}")
        ).label
        == "YES"
    )
