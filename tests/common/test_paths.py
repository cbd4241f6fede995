from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talkgauge_common.outcomes import Failure
from talkgauge_common.templating.paths import MISSING, Path

DATA = {
    "a": {"b": [10, 20, None], "first name": "Ada", "7": "seven"},
    "flat.key": 1,
    "items": [
        "stray",
        {"id": True, "n": 0},
        {"id": 1, "n": 1, "by": {"name": "a.b"}},
        {"id": 7.0, "n": 2},
        {"id": "007", "n": 3},
        {"id": 1234567890123456789, "n": 4},
    ],
}
VARIABLES = {"metadata": {"key": "b", "at": 1, "id": 7, "field": "id", "odd": "b[0]"}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", DATA),
        ("$", DATA),
        ("$.a.b[0]", 10),
        ("a.b.1", 20),
        ("a.b[-1]", None),
        ("a.first name", "Ada"),
        ("a[7]", "seven"),
        ("flat.key", 1),
        ("['flat.key']", 1),
        ("items[id=1].n", 1),
        ("items[id=true].n", 0),
        ("items[ id = 7 ].n", 2),
        ("items[id=007].n", 3),
        ("items[id=1234567890123456789].n", 4),
        ('items[by.name="a.b"].n', 1),
        ("a[metadata.key][metadata.at]", 20),
        ("a.{{metadata.key}}[0]", 10),
        ("items[id= {{ metadata.id }} ].n", 2),
        ("items[metadata.field=metadata.id].n", 2),
        ("a.{{metadata.odd}}", MISSING),
        ("items[id=1234567890123456788]", MISSING),
        ("a.b[3]", MISSING),
        ("a.b[0].c", MISSING),
        ("a[id=7]", MISSING),
        ("a.first name[0]", MISSING),
    ],
)
def test_finds(text, expected):
    assert Path.parse(text).find(DATA, VARIABLES) == expected


@pytest.mark.parametrize(
    "text", ["a..b", "a.", "a[0", "a]", "a[]", "a[*]", "a[0:2]", "a[?(@.b)]", "{{nope.a}}"]
)
def test_refuses(text):
    with pytest.raises(ValueError, match=r"unexpected|closed|supported|known"):
        Path.parse(text)


def test_a_missing_variable_fails_even_past_a_dead_end():
    with pytest.raises(Failure, match=r"metadata\.nope"):
        Path.parse("x.y[metadata.nope]").find(DATA, VARIABLES)


@given(st.lists(st.integers(0, 3) | st.text("ab.[]{}= *é"), min_size=1, max_size=5))
def test_any_place_can_be_named(keys):
    value = "here"
    for key in reversed(keys):
        value = {key: value} if isinstance(key, str) else [*range(key), value]
    text = "".join(f'["{key}"]' if isinstance(key, str) else f"[{key}]" for key in keys)
    assert Path.parse(text).find(value, {}) == "here"


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*"a.[]=0'\" $", "{{", "}}", "metadata", "items", "id"])))
def test_any_text_is_a_path_or_is_refused(pieces):
    try:
        path = Path.parse("".join(pieces))
    except ValueError:
        return
    with suppress(Failure):
        found = path.find(DATA, VARIABLES)
        assert found is MISSING or repr(found) in repr(DATA)
