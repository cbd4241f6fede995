"""Trends and lists, against the same figures worked out plainly from the calls that were sent."""

import random
import statistics

import pytest

from talkgauge_monitor import intake
from talkgauge_monitor.store import blocks
from tests.monitor.running import CSAT, POLITE, call, until

DAY = 86_400
T0 = 20_000 * DAY
PERIOD = {"from": T0, "to": T0 + 30 * DAY}
RATED = CSAT | {"target": {"gte": 2, "lte": 4}}
TOPIC = {"name": "topic", "check": {"metadata_field": {"key": "topic", "type": "string"}}}


def made_up(count):
    choose = random.Random(7)
    return [
        call(
            f"call-{n}",
            polite=choose.random() < 0.7,
            start=T0 + choose.uniform(-1, 4) * DAY,
            csat=choose.choice([None, *[round(choose.uniform(0, 6), 3)] * 9]),
            topic=choose.choice(["card", "card", "loan"]),
            agent={"version": choose.choice(["1.0", "1.1", None])},
        )
        for n in range(count)
    ]


@pytest.fixture
async def filled(start, store, monkeypatch):
    """Small blocks, so that some are built, one has changed since, and one never was."""
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 32)
    monkeypatch.setattr(blocks, "_PIECE_SIZE", 8)
    monitor, calls = await start([POLITE, RATED, TOPIC]), made_up(150)
    for each in calls:
        await monitor.monitor.intake.add(intake.read_conversation(each))

    async def is_done():
        return not (await monitor.json("/v1/status"))["waiting"]

    await until(is_done)
    await monitor.monitor.tidy()
    assert await monitor.sql("SELECT 1 FROM block_columns")
    calls[3]["metadata"]["csat"] = 9
    await monitor.score(calls[3])
    return monitor, [each for each in calls if each["start_unix_seconds"] >= T0]


def is_polite(each):
    return "please" in each["messages"][1]["content"]


def rating(each):
    return each["metadata"]["csat"]


async def test_points_and_their_calls(filled):
    monitor, calls = filled
    split = PERIOD | {"split": "agent.version"}
    auto, median = [
        await monitor.json("/v1/trends", **split, statistic=s) for s in ("auto", "median")
    ]
    assert (auto["step"], [group["value"] for group in auto["groups"]]) == (DAY, ["", "1.0", "1.1"])
    assert "agent.version" in auto["fields"]
    polite, _, topic = auto["metrics"]
    assert (polite["shows"], polite["limits"], polite["changes"]) == ("pass rate", [0.75], [])
    for group, version in enumerate([None, "1.0", "1.1"]):
        ratings = median["metrics"][1]["lines"][group]
        for day in range(4):
            own = [
                each
                for each in calls
                if each["metadata"]["agent"]["version"] == version
                and (each["start_unix_seconds"] - T0) // DAY == day
            ]
            rated = [rating(each) for each in own if rating(each) is not None]
            assert polite["lines"][group]["values"][day] == sum(map(is_polite, own)) / len(own)
            assert ratings["values"][day] == pytest.approx(statistics.median(rated))
            assert ratings["measured"][day] == len(rated)
            cards = sum(each["metadata"]["topic"] == "card" for each in own)
            assert topic["lines"][group]["values"][day] == cards / len(own)
        assert (ratings["values"][5], ratings["measured"][5]) == (None, 0)

    means = (await monitor.json("/v1/trends", **PERIOD, statistic="mean"))["metrics"][1]["lines"][0]
    first = [
        rating(c) for c in calls if c["start_unix_seconds"] < T0 + DAY and rating(c) is not None
    ]
    assert means["values"][0] == pytest.approx(statistics.mean(first))

    kindness = (await monitor.json("/v1/trends", **PERIOD, statistic="mean"))["metrics"][0]
    early = [is_polite(each) for each in calls if each["start_unix_seconds"] < T0 + DAY]
    assert kindness["lines"][0]["values"][0] == pytest.approx(statistics.mean(early))

    async def listed(**query):
        found = await monitor.json("/pages/calls", **PERIOD, limit=10, **query)
        return [row["id"] for row in found["rows"]], found["total"]

    rated = [each for each in calls if rating(each) is not None]
    worst = [each["id"] for each in sorted(rated, key=lambda each: -abs(rating(each) - 3))]
    assert await listed(metric="csat") == (worst[:10], len(calls))
    assert (await listed(metric="csat", offset=10))[0] == worst[10:20]
    lowest = [each["id"] for each in sorted(rated, key=rating)]
    assert (await listed(sort="metric:csat"))[0] == lowest[:10]
    assert (await listed(sort="metric:csat", order="descending"))[0] == lowest[::-1][:10]
    both = {each["id"] for each in rated if not is_polite(each) and not 2 <= rating(each) <= 4}
    assert len(both) >= 10 and set((await listed())[0]) <= both
    assert (await listed(metric="polite", outcome="missed"))[1] == sum(
        not is_polite(c) for c in calls
    )
    unversioned = [c["id"] for c in calls if c["metadata"]["agent"]["version"] is None]
    exported = await monitor.lines("/v1/results", **PERIOD, field="agent.version", value="")
    assert [line["conversation_id"] for line in exported] == unversioned


async def test_a_change_of_definition_is_marked(start):
    before = await start([POLITE, CSAT])
    await before.score(call("a", start=T0), call("b", start=T0 + DAY))
    await before.monitor.scorer.drain(0)
    stricter = POLITE | {"check": {"regex": {"pattern": "kindly"}}}
    after = await start([stricter, RATED])
    await after.score(call("c", start=T0 + 3 * DAY))
    polite, csat = (await after.json("/v1/trends", **PERIOD))["metrics"]
    assert polite["changes"] == [{"step": 3, "what": ["definition"]}]
    assert csat["changes"] == [{"step": 3, "what": ["target"]}]
    assert sum((await after.json("/v1/trends"))["groups"][0]["calls"]) == 3


async def test_a_field_with_many_values_keeps_every_call(start):
    monitor = await start()
    assert (await monitor.json("/v1/trends", split="caller"))["metrics"] == []
    await monitor.score(*(call(str(n), start=T0, caller=n, **{"\0": "\0"}) for n in range(12)))
    groups = (await monitor.json("/v1/trends", **PERIOD, split="caller"))["groups"]
    assert [(len(groups), groups[-1]["value"], sum(groups[-1]["calls"]))] == [(9, None, 4)]
    for query in ("from=soon", "days=nan", "statistic=mode", "from=9&to=1", "value=1"):
        assert (await monitor.get(f"/v1/trends?{query}")).status_code == 400
