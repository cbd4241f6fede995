import random
import time
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz import process


def rule(**spec):
    return {"check": {"repetition": spec}}


def agent(*texts):
    return {"messages": [{"role": "agent", "content": text} for text in texts]}


def test_counts_near_repeats_but_not_short_replies(score):
    call = agent(
        "Sorry, I didn't catch that. Could you say it again?",
        "Okay.",
        "Your balance is $1.50.",
        "okay",
        "I’m sorry — I didn’t catch that; could you say it again",
        "Your balance is $150.",
    )
    [item] = score(rule(), call).timeline
    assert (item.message_index, item.label) == (4, "repeats message 0")
    assert score(rule(min_words=1), call).number == 2
    assert score(rule(role="user"), call).status == "SKIPPED"


def shared_in_order(a, b):
    row = [0] * (len(b) + 1)
    for word in a:
        above, row = row, [0]
        for at, other in enumerate(b):
            row.append(above[at] + 1 if word == other else max(above[at + 1], row[at]))
    return row[-1]


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=8), min_size=2, max_size=6),
    st.sampled_from(["0.3", "0.5", "0.6", "0.75", "0.8", "0.9", "1"]),
)
def test_agrees_with_comparing_every_pair(score, texts, threshold):
    assert_agrees(score, texts, threshold)


def assert_agrees(score, texts, threshold):
    expected = [
        at
        for at, text in enumerate(texts)
        if any(
            Fraction(2 * shared_in_order(text, other), len(text + other)) >= Fraction(threshold)
            for other in texts[:at]
        )
    ]
    spec = rule(similarity_threshold=float(threshold), min_words=1)
    timeline = score(spec, agent(*map(" ".join, texts))).timeline
    assert [item.message_index for item in timeline] == expected


@pytest.mark.parametrize("threshold", ["0.6", "0.75", "0.85", "0.9"])
def test_agrees_with_comparing_every_pair_in_a_long_conversation(score, threshold):
    draw = random.Random(threshold)
    texts = [draw.choices("abcdefgh", k=draw.randint(3, 20)) for _ in range(100)]
    for text in draw.sample(texts, 80):
        kept = [word for word in text if draw.random() > 0.1] or text
        for _ in range(draw.randint(0, 3)):
            kept.insert(draw.randint(0, len(kept)), draw.choice("abcdefgh"))
        texts.append(kept)
    assert_agrees(score, texts, threshold)


def test_a_loop_as_long_as_a_conversation_may_be(score):
    texts = [f"Your order {n} has been shipped and it will arrive soon" for n in range(20_000)]
    assert score(rule(), agent(*texts)).number == 19_999


@pytest.mark.parametrize("threshold", ["0.7", "0.85"])
def test_agrees_with_comparing_every_pair_where_no_word_is_rare(score, threshold):
    draw = random.Random(threshold)
    texts = [["a", "b", *draw.choices("abc", k=draw.randint(6, 11))] for _ in range(300)]
    texts += [[*"abc" * 21, *draw.choices("abcdef", k=30)] for _ in range(10)]
    assert_agrees(score, texts, threshold)


def test_thousands_of_near_misses_need_few_comparisons(score, monkeypatch):
    compared, extract = [], process.extractOne

    def counting(text, choices, **options):
        compared.append(len(choices))
        return extract(text, choices, **options)

    monkeypatch.setattr(process, "extractOne", counting)
    monkeypatch.delattr(process, "cdist")
    # Any two share 10 words of 12, which is 0.83, and the last shares 11 with the eighth.
    texts = [f"Your order a{n} b{n} has been shipped and it will arrive soon" for n in range(5000)]
    [item] = score(rule(), agent(*texts, texts[7].replace("b7", "c"))).timeline
    assert (item.message_index, item.label) == (5000, "repeats message 7")
    assert sum(compared) < 20 * len(texts)


def test_one_long_conversation_costs_no_other_its_result_and_stops(client, monkeypatch):
    calls, extract = [], process.extractOne

    def slow(*arguments, **options):
        calls.append(time.sleep(0.01))
        return extract(*arguments, **options)

    monkeypatch.setattr(process, "extractOne", slow)
    long = agent(*(f"Your order {n} has been shipped and it will arrive" for n in range(2000)))
    pattern = {"name": "hi", "check": {"regex": {"pattern": "order|Hi"}}}
    suite = {"metrics": [{"name": "m", **rule()}, pattern]}
    first, *rest = client.evaluate_many(
        [long, *[agent("Hi there you")] * 20], suite, timeout_seconds=3
    )
    assert (first["m"].code, first["hi"].number) == ("TIMEOUT", 1)
    assert {(each["m"].number, each["hi"].number) for each in rest} == {(0, 1)}
    made = len(calls)
    time.sleep(0.1)
    assert len(calls) == made
