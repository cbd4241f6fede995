"""Every text check reads the same words, however they were typed, marked up or cut."""

import pytest

from tests.checks.chats import chat, check


def labels(score, pattern, *lines, timed=False, metadata=None, **options):
    call = chat(*lines, timed=timed, metadata=metadata or {})
    result = score(check("regex", pattern=pattern, **options), call)
    assert result.status == "COMPLETED", result.reason
    return [item.label for item in result.timeline]


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        ("don't know", "I don’t know", ["don’t know"]),
        ("don’t", "I don't", ["don't"]),
        (r"don\u2019t", "I don't", ["don't"]),
        ("don[’‘]t", "I don't", ["don't"]),
        ("risk[- ]free", "risk‑free, risk\xa0free", ["risk‑free", "risk\xa0free"]),
        ("(?<!n't )being", "It isn’t being", []),
        ("I promise", "I\u202f prom\xadise", ["I\u202f prom\xadise"]),
        ("I promise", "I **promise**, I [laughs]\npromise", ["I **promise", "I [laughs]\npromise"]),
        (
            "^We open at 9$",
            '<speak>We open<break time="1s"/>at 9</speak>',
            ['We open<break time="1s"/>at 9'],
        ),
        (r"\b(speak|time)\b", '<speak>Hi<break time="1s"/></speak>', []),
        ("<break", 'Hi<break time="1s"/>', ["<break"]),
        ("—", "well-known", []),
        (r"\b保証\b", "明日届くことを保証します。", ["保証"]),
        (r"\b保証します\b", "届くことを保証します。", ["保証します"]),
        (r"\b保\b|\b証", "届くことを保証します。", []),
        (r"\b保证.{2}到", "我们保证明天到达", ["保证明天到"]),
        (r"\bอากาศ\b", "วันนี้อากาศดี", ["อากาศ"]),
    ],
)
def test_a_pattern_reads_plain_text_and_quotes_the_original(score, pattern, text, found):
    assert labels(score, pattern, f"agent: {text}") == found


def test_instructions_are_searched_only_when_asked_for(score):
    lines = ("system: Say it is recorded", "agent: Hi")
    assert not labels(score, "recorded", *lines)
    assert labels(score, "recorded", *lines, role="all")


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("options", [{}, {"position": "first"}, {"join_consecutive": True}])
def test_a_sentence_that_a_tool_call_cuts_is_one(score, timed, options):
    lines = ("agent: Yes, I", "call: lookup", "tool: {}", "agent: guarantee it.")
    assert labels(score, "I guarantee", *lines, timed=timed, role="agent", **options) == [
        "I guarantee"
    ]
    words = score(check("words_per_message", operator="eq", threshold=4), chat(*lines, timed=timed))
    assert words.label == "YES"


def test_a_repeat_without_its_accents_is_a_repeat(score):
    call = chat("agent: ¿Podría decirme su número?", "agent: ¿Podria decirme su numero?")
    assert score(check("repetition"), call).number == 1


@pytest.mark.parametrize(
    ("value", "found"),
    [("$1.50 (net)", ["$1.50 (net)"]), ("1.5.", []), (["pay", "net"], ["pay", "net"]), ([], [])],
)
def test_a_variable_is_literal_text(score, value, found):
    said = "agent: pay $1.50 (net)"
    assert labels(score, "{{metadata.x}}", said, metadata={"x": value}) == found


@pytest.mark.parametrize(
    ("metadata", "code"), [({}, "MISSING_VARIABLE"), ({"x": ""}, "INVALID_INPUT")]
)
def test_a_variable_without_a_value_decides_nothing(score, metadata, code):
    call = chat("agent: Hi", metadata=metadata)
    assert score(check("regex", pattern="{{metadata.x}}"), call).code == code
