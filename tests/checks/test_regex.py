import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from talkgauge.v1.conversation_pb2 import Message
from talkgauge_checks.passages import Passage
from talkgauge_checks.pattern_filter import passage_filter
from talkgauge_checks.patterns import compile_pattern
from talkgauge_common.outcomes import Invalid

RUNAWAY, BAIT = r"(a|aa)+$", "a" * 60 + "b"


def rule(pattern, **more):
    return {"check": {"regex": {"pattern": pattern, **more}}}


def suite(**metrics):
    return {"metrics": [{"name": name, **metric} for name, metric in metrics.items()]}


def chat(*lines, timed=False):
    messages = []
    for at, line in enumerate(lines):
        role, _, text = line.partition(": ")
        times = {"start_seconds": at, "end_seconds": at + 0.5} if timed else {}
        messages.append({"role": role, "content": text, **times})
    return {"messages": messages}


CALL = chat("agent: [noise]", "agent: Hello", "user: Refund me", "agent: Bye", "agent: [laughs]")


@pytest.mark.parametrize(
    ("pattern", "options", "found"),
    [
        ("Refund", {}, True),
        ("Refund", {"role": "all"}, True),
        ("Refund", {"role": "agent"}, False),
        ("Refund", {"role": "persona"}, True),
        ("refund", {}, False),
        ("refund", {"case_insensitive": True}, True),
        ("^Hello$", {"role": "agent", "position": "first"}, True),
        ("Bye", {"role": "agent", "position": "first"}, False),
        ("Bye", {"role": "agent", "position": "last"}, True),
        (r"\[noise\]", {}, True),
        (".", {"role": "tool"}, False),
        (".", {"role": "tool", "position": "last"}, False),
    ],
)
def test_role_then_position_then_search(score, pattern, options, found):
    assert score(rule(pattern, **options), CALL).number == found
    assert score(rule(pattern, match_mode="absence", **options), CALL).number == (not found)


def test_no_messages_is_skipped_even_for_absence(score):
    assert score(rule("x", match_mode="absence"), {}).status == "SKIPPED"


def test_a_tool_call_is_not_the_first_message(score):
    call = chat("agent: Hello")
    call["messages"].insert(0, {"role": "agent", "tool_calls": [{"name": "f"}]})
    assert score(rule("Hello", position="first"), call).number == 1


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"\bcaf\u00e9\b", "un cafe\u0301 noir"),
        ("\\bcafe\u0301\\b", "un CAF\u00c9 noir"),
        (r"\bгарантия\b", "ГАРАНТИЯ есть"),
        (r"\p{Han}+", "to 東京"),
        ("istanbul", "İSTANBUL"),
        ("was", "waſ"),
    ],
)
def test_unicode(score, pattern, text):
    assert score(rule(pattern, case_insensitive=True), chat(f"agent: {text}")).number == 1


@pytest.mark.parametrize("pattern", ["x{e}", "x{id}", "x{}", "x{ 2 }"])
def test_braces_that_are_no_repeat_are_text(score, pattern):
    assert score(rule(pattern), chat(f"agent: {pattern}")).number == 1
    assert score(rule(pattern), chat("agent: xx y")).number == 0


def test_a_match_spans_timed_messages_only(score):
    lines = ("agent: Hi.", "agent: It may be ", "user: [noise]", "agent: recorded", "agent: Ok")
    [item] = score(rule("may be recorded"), chat(*lines, timed=True)).timeline
    assert (item.message_index, item.start_seconds, item.end_seconds) == (1, 1, 3.5)
    assert score(rule("may be recorded"), chat(*lines)).number == 0
    answered = chat("agent: may be", "user: no", "agent: recorded", timed=True)
    assert score(rule("may be recorded", role="agent"), answered).number == 0


def test_each_timed_message_is_still_searched_and_a_match_counts_once(score):
    call = chat("agent: yes", "agent:  no yes", "agent: yes", timed=True)
    assert [x.message_index for x in score(rule("yes"), call).timeline] == [0, 1, 2]
    assert [x.message_index for x in score(rule("^yes$"), call).timeline] == [0, 2]


def test_join_consecutive_widens_the_first_message(score):
    call = chat("agent: Hello.", "agent: We record calls.", "user: Fine", timed=True)
    assert score(rule("record", position="first"), call).number == 0
    assert score(rule("record", position="first", join_consecutive=True), call).number == 1


ATOMS = st.sampled_from(
    [*"abAB ", "ab", ".", r"\.", r"\b", "^", "$", "[ab]", r"\d", "(a|b1)", "(?:ab)", "(?!a)", "|"]
)
PIECES = st.tuples(ATOMS, st.sampled_from(["", "", "", "?", "+", "*", "{2}", "{0,2}"]))


@given(
    st.lists(PIECES, min_size=1, max_size=4),
    st.lists(st.text("abAB1. ", max_size=8), min_size=1, max_size=3),
    st.booleans(),
)
def test_agrees_with_the_standard_library(score, pieces, texts, ignore_case):
    plain = (r"\b", "^", "$", "|", "(?!a)")
    pattern = "".join(atom + ("" if atom in plain else repeat) for atom, repeat in pieces)
    expected = any(re.search(pattern, text, re.I if ignore_case else 0) for text in texts)
    assume(" " not in pattern or not any("  " in text for text in texts))
    call = chat(*(f"agent: {text}" for text in texts))
    assert score(rule(pattern, case_insensitive=ignore_case), call).number == expected


@pytest.mark.parametrize("pattern", [r"\b[A-Z]{2}\d+\b", r"\b[A-Z0-9]*1|x", r"\b[A-]?\b"])
def test_a_pattern_for_a_code_matches_as_in_python(pattern):
    text = "AB1 xAB12 AB12x éAB1 (CD34)-A- 1"
    compiled = compile_pattern(pattern, "", ignore_case=False)
    assert [m.span() for m in compiled.finditer(text)] == [
        m.span() for m in re.finditer(pattern, text)
    ]


SYNTAX = [*"aabbAkK ()()|||?*+^$.[]", r"\b", r"\.", r"\|", "(?:", "(?!", "(?<=", "(?i)", "(?x)"]
SYNTAX += ["{0}", "{2}", "{,1}", "{e<=1}", "[)|]", "(?#|)", "(?P<n>", r"\K", "\u212a"]


def test_the_filter_drops_only_what_cannot_match():
    draw = random.Random(0)
    texts = ["".join(draw.choices("aabbABkK .|ſ", k=draw.randrange(5))) for _ in range(60)]
    passages = [Passage(0, Message(), text) for text in texts]
    dropped = 0
    for _ in range(20_000):
        text, fold = "".join(draw.choices(SYNTAX, k=draw.randint(1, 7))), draw.random() < 0.3
        with suppress(Invalid):
            pattern = compile_pattern(text, "", ignore_case=fold)
            kept = passage_filter(text, ignore_case=fold)(passages)
            for passage in set(passages).difference(kept):
                assert not pattern.search(passage.text), (text, passage.text)
                dropped += 1
    assert dropped > 50_000


@pytest.mark.parametrize(
    "pattern",
    [
        *("(", "a{2,1}", "(" * 3000, "[" * 9999, "(?fi)a", "(?R)", "(a|(?1))"),
        *(
            "(?:a{500}){500}",
            "(?x)(a{500} # (\n) {500}",
            "a{999999999}",
            "(" * 16 + "a" + ")+" * 16,
        ),
    ],
    ids=lambda pattern: pattern[:20],
)
def test_a_bad_pattern_fails_alone(client, pattern):
    results = client.evaluate(CALL, suite(bad=rule(pattern), good=rule("Bye")))
    assert (results["bad"].code, results["good"].number) == ("INVALID_DEFINITION", 1)
    assert "check.regex.pattern" in results["bad"].reason


@pytest.mark.parametrize(
    ("pattern", "warned"),
    [
        (r"\b(promise|100%)\b", True),
        (r"\b(100%|promise)\b", True),
        (r"\b\$5", True),
        ("/promise/i", True),
        (r"\b(promise|100% safe)\b", False),
        (r"\b\d{3}-\d{4}\b", False),
    ],
)
def test_validation_points_out_a_boundary_that_cannot_match(client, pattern, warned):
    answer = client.validate(suite(m=rule(pattern)))
    assert answer.valid
    assert bool(answer.problems) == warned


def test_a_runaway_pattern_fails_and_holds_up_no_other_request(client, score):
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(score, rule(RUNAWAY, match_mode="absence"), chat(f"agent: {BAIT}"))
        answered = 0
        while not slow.done():
            answered += score(rule("Bye"), CALL).number
            time.sleep(0.01)
    assert (slow.result().code, slow.result().number) == ("TIMEOUT", None)
    assert answered > 10


def test_a_runaway_pattern_leaves_the_rest_of_its_batch_their_time(client):
    calls = [chat(f"agent: {BAIT}") for _ in range(40)]
    later = rule("b$") | {"when": {"metric": "sound", "eq": 1}}
    metrics = suite(runaway=rule(RUNAWAY), sound=rule("ab"), later=later)
    for results in client.evaluate_many(calls, metrics, timeout_seconds=6):
        assert [result.code or result.number for result in results] == ["TIMEOUT", 1, 1]


def test_a_pattern_fails_only_where_it_runs_away(client):
    calls = [chat(f"agent: {text}") for text in ("aa", BAIT, "aa", "b")]
    results = [each["m"] for each in client.evaluate_many(calls, suite(m=rule(RUNAWAY)))]
    assert [result.code or result.number for result in results] == [1, "TIMEOUT", 1, 0]


@pytest.mark.parametrize("pattern", ["\bBye\b", "{{metdata.word}}"])
def test_a_slip_that_would_match_nothing_is_not_a_pass(score, pattern):
    assert score(rule(pattern, match_mode="absence"), CALL).code == "INVALID_DEFINITION"


def test_a_template_that_leaked_into_a_reply_can_be_found(score):
    leaked = chat("agent: Hello {{user.name}}")
    for pattern in (r"\{\{user.name}}", "{{.*}}"):
        assert score(rule(pattern), leaked).number == 1


@pytest.mark.parametrize("text", ["caf\u00e9", "cafe\u0301"])
def test_an_accent_may_be_written_as_an_escape(score, text):
    metric = {"check": {"regex": {"pattern": r"cafe\u0301"}}}
    assert score(metric, {"messages": [{"role": "agent", "content": text}]}).number == 1
