"""One webhook when a rule starts failing, and one when it recovers."""

import asyncio
import json
import time
from urllib.parse import parse_qsl

import pytest

from tests.monitor.running import CSAT, POLITE, call, until
from tests.support.web import WebServer

HOUR = 3600


@pytest.fixture
def slack():
    with WebServer() as server:
        server.texts = lambda: [json.loads(request.body)["text"] for request in server.requests]
        yield server


@pytest.fixture
def alerting(start, slack):
    """The rules are checked only when a test says, once it has started."""

    async def run(*metrics, **settings):
        own = {"monitor_alert_url": f"{slack.url}/hush", "monitor_alert_check_seconds": HOUR}
        return await start(metrics or [POLITE], **own | {"monitor_alert_min_calls": 4} | settings)

    return run


def calls(name, count, **options):
    return [call(f"{name}-{n}", **options) for n in range(count)]


async def test_two_replicas_send_one_failure_and_one_recovery(alerting, slack, store):
    replicas = monitor, _ = await alerting(), await alerting()

    async def check():
        await asyncio.gather(*(each.monitor.alerts.check() for each in replicas * 3))

    await monitor.score(*calls("rude", 3, polite=False))
    await check()
    assert slack.requests == []
    await monitor.score(call("good"))
    await check()
    [text] = slack.texts()
    assert text.startswith("Failing: polite in default: 3 of 4 missed the target")
    assert "zebra" not in text and "Hold on" not in text

    worst = await monitor.json("/pages/calls", **dict(parse_qsl(text.partition("#calls?")[2])))
    assert (worst["total"], worst["rows"][-1]["id"]) == (4, "good")
    assert [each["rule"] for each in (await monitor.json("/v1/status"))["failing"]] == [
        "gate default/polite"
    ]

    await monitor.score(*calls("better", 7))
    await check()
    assert len(slack.requests) == 1
    await monitor.score(call("twelfth"))
    await check()
    assert [text.split(":")[0] for text in slack.texts()] == ["Failing", "Recovered"]


async def test_a_rule_that_hovers_at_its_gate_is_soon_left_failing(alerting, slack):
    monitor = await alerting(monitor_alert_min_calls=1)
    for turn in range(6):
        await monitor.score(call("changing", polite=turn % 2, turn=turn))
        await monitor.monitor.alerts.check()
    assert "".join(text[0] for text in slack.texts()) == "FRFRF"


async def test_an_empty_window_is_no_recovery_but_silence(alerting, slack, store):
    monitor = await alerting()
    await monitor.monitor.alerts.check(time.time() + 2 * HOUR)
    await monitor.score(*calls("rude", 4, polite=False))
    for hours in (0, 2, 3):
        await monitor.monitor.alerts.check(time.time() + hours * HOUR)
    _, silence = slack.texts()
    assert silence.startswith("Failing: no call has arrived for 60 minutes")


async def test_a_backlog_alerts_and_recovers(alerting, slack, store):
    stuck = await alerting()
    await stuck.monitor.scorer.drain(0)
    await stuck.submit(call("a"))
    await stuck.monitor.alerts.check(time.time() + 500)
    await stuck.monitor.alerts.check(time.time() + 700)
    await (await alerting()).settled("a")
    await stuck.monitor.alerts.check(time.time() + 800)
    assert [text.splitlines()[0] for text in slack.texts()] == [
        "Failing: scoring is over 10 minutes behind, with 1 call waiting",
        "Recovered: scoring has caught up",
    ]


async def test_what_is_not_measured_does_not_pass(alerting, slack):
    gated = CSAT | {"name": "<!channel>", "gate": {"mean": {"gte": 3}}}
    monitor = await alerting(gated)
    await monitor.score(*calls("unrated", 4, csat=None), call("bad", start=1e12))
    await monitor.monitor.alerts.check()
    texts = sorted(slack.texts())
    assert texts[0].startswith("Failing: &lt;!channel&gt; in default: ")
    assert texts[1].startswith("Failing: 1 of 5 calls in the last 60 minutes could not be scored")


async def test_a_refused_alert_is_retried_and_one_in_doubt_is_not(alerting, slack):
    answers = iter([(429, b""), None])
    slack.answer = lambda _: next(answers)
    monitor = await alerting()
    await monitor.score(*calls("rude", 4, polite=False))

    async def is_given_up():
        await monitor.monitor.alerts.check()
        [alert] = (await monitor.json("/v1/status"))["alerts"]
        return alert["delivery"].startswith("given up on: outcome unknown")

    await until(is_given_up)
    await monitor.monitor.alerts.check()
    assert len(slack.requests) == 2
    assert "hush" not in (await monitor.get("/v1/status")).text
