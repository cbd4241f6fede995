"""Retries, giving up, rescoring, and the promise that no POST is sent twice."""

import time

from talkgauge_monitor.store import queue
from tests.monitor.running import CSAT, POLITE, by_name, call, until
from tests.support.web import WebServer


def state(api, method):
    spec = {"url": api.url + "/{{metadata.csat}}", "method": method, "expected": 1}
    return {"name": method, "check": {"api_state": spec}}


def methods(api):
    return [request.method for request in api.requests]


async def test_only_what_failed_is_tried_again_and_never_a_post(start, store):
    with WebServer(lambda request: (503 if request.method == "GET" else 200, 1)) as api:
        metrics = [state(api, "GET"), state(api, "POST")]
        monitor = await start(metrics, allowed_hosts=[api.host], monitor_attempts=2)
        [line] = await monitor.score(call("a"))
        assert (line["monitor"]["state"], by_name(line)["GET"]["status"]) == ("given_up", "FAILED")
        [problem] = (await monitor.json("/v1/status"))["problems"]
        assert (problem["id"], problem["given_up"], "503" in problem["problem"]) == (
            "a",
            True,
            True,
        )
        assert methods(api).count("GET") >= 2

        api.answer = lambda _: (200, 1)
        await monitor.post("/v1/rescore?given_up=true")
        assert [result["number"] for result in (await monitor.settled("a"))["results"]] == [1, 1]
        await monitor.score(call("a", polite=False))
        assert methods(api).count("POST") == 1
        assert (await monitor.json("/v1/status"))["problems"] == []


async def test_the_work_of_a_dead_replica_is_taken_over_without_its_post(start, store):
    with WebServer(lambda _: (200, 1)) as api:
        metrics = [state(api, "GET"), state(api, "POST")]
        dead = await start(metrics, allowed_hosts=[api.host])
        await dead.monitor.scorer.drain(0)
        await dead.submit(call("begun"))
        database = dead.monitor.database
        [job] = await database.write(queue.claim, time.time(), 1, ())
        await database.write(queue.begin, [job])
        await database.write(queue.renew, [job], time.time() - queue.CLAIM_SECONDS)

        monitor = await start(metrics, allowed_hosts=[api.host])
        results = by_name(line := await monitor.settled("begun"))
    assert (results["GET"]["number"], results["POST"]["code"]) == (1, "OUTCOME_UNKNOWN")
    assert methods(api) == ["GET"]
    assert await database.write(queue.finish, [queue.Outcome(job, problem="too late")]) == [False]
    assert await monitor.line("begun") == line


async def test_a_call_that_is_wrong_as_a_whole_costs_the_others_nothing(start, store):
    monitor = await start()
    bad, good = await monitor.score(call("bad", start=1e12), call("good"))
    assert "start_unix_seconds" in bad["error"]["reason"] and bad["monitor"]["state"] == "given_up"
    assert by_name(good)["polite"]["passed"]


async def test_a_call_waits_for_a_suite_that_is_not_there(start, store):
    monitor = await start(monitor_attempts=1)
    [line] = await monitor.score(call("a"), suite="defualt")
    assert "results" not in line and "Did you mean 'default'" in line["monitor"]["problem"]
    assert (await monitor.post("/v1/rescore?given_up=true&with_suite=nope")).status_code == 404
    await monitor.post("/v1/rescore?given_up=true&with_suite=default")
    assert (await monitor.settled("a"))["suite_name"] == "default"


async def test_chosen_calls_are_scored_again_with_another_suite(start, store):
    monitor = await start(suites={"strict": [POLITE, CSAT | {"target": {"gte": 5}}]})
    await monitor.score(call("a", plan="free"), call("b", plan="paid"))
    assert (await monitor.post("/v1/rescore?feild=plan")).status_code == 400
    reply = await monitor.post("/v1/rescore?field=plan&value=paid&with_suite=strict")
    assert reply.json() == {"queued": 1}
    assert by_name(await monitor.settled("b"))["csat"]["passed"] is False
    exported = await monitor.lines("/v1/results", suite="default")
    assert [line["conversation_id"] for line in exported] == ["a"]


async def test_new_calls_go_before_those_to_score_again(start, store):
    monitor = await start()
    await monitor.score(call("old"))
    await monitor.monitor.scorer.drain(0)
    await monitor.post("/v1/rescore")
    await monitor.submit(call("new"))
    status = await monitor.json("/v1/status")
    assert (status["waiting"], status["rescoring"]) == (1, 1)
    jobs = await monitor.monitor.database.write(queue.claim, time.time(), 9, ())
    assert [job.id for job in jobs] == ["new", "old"]


async def test_a_callers_own_suite_gets_none_of_the_operators_secrets(start, monkeypatch):
    with WebServer(lambda _: (200, 1)) as api:
        secret = f'[{{"url_prefix": "{api.url}/", "headers": {{"x-key": "hush"}}}}]'
        monkeypatch.setenv("TALKGAUGE_API_CREDENTIALS", secret)
        monitor = await start([state(api, "GET")], allowed_hosts=[api.host])
        own = {"conversation": call("a"), "suite": {"metrics": [state(api, "GET")]}}
        for body in (call("a"), own):
            assert by_name((await monitor.post("/v1/evaluate", json=body)).json())["GET"]["number"]
    assert [request.headers["x-key"] for request in api.requests] == ["hush", None]
    assert (await monitor.post("/v1/evaluate?suite=nope", json=call("a"))).status_code == 404


async def test_scores_reach_prometheus(start):
    monitor = await start(suites={"counted": [POLITE]})
    await monitor.score(call("a"), call("b", polite=False), call("c"), suite="counted")
    await monitor.monitor.alerts.check()

    async def is_counted():
        text = (await monitor.get("/metrics")).text
        return (
            'results_total{metric="polite",outcome="passed",suite="counted"} 2.0' in text and text
        )

    window = 'window{metric="polite",statistic="pass_rate",suite="counted"} 0.666'
    assert window in await until(is_counted)
