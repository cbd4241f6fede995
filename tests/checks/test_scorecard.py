import pytest

from tests.checks.chats import check, suite

PARTS = ["a", {"name": "b", "weight": 3}, {"name": "vital", "weight": 0, "must_pass": True}]


def field(key, **more):
    return check("metadata_field", key=key, type="float") | more


def card(client, **metadata):
    metrics = suite(
        card=check("scorecard", parts=PARTS),
        a=field("a", when={"metadata": "applies", "eq": True}),
        b=field("b", target={"gte": 10}),
        vital=field("vital"),
    )
    known = {"a": 0.5, "b": 10, "vital": 1, "applies": True} | metadata
    return client.evaluate({"metadata": known}, metrics)["card"]


@pytest.mark.parametrize(
    ("metadata", "value"),
    [
        ({}, 3.5 / 4),
        ({"b": 9}, 0.5 / 4),
        ({"applies": False}, 1),
        ({"vital": 0}, 0),
        ({"vital": 0, "b": "broken"}, 0),
    ],
)
def test_weighted_mean(client, metadata, value):
    assert card(client, **metadata).number == value


def test_a_part_that_was_not_measured_gives_no_score(client):
    assert card(client, a="broken").code == "DEPENDENCY_FAILED"
    assert card(client, vital=None).status == "SKIPPED"
    assert "needs a target" in card(client, a=7).reason


def test_an_unknown_part_is_invalid(client):
    assert not client.validate(suite(card=check("scorecard", parts=["nowhere"]))).valid
