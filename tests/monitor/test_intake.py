"""What is sent to /v1/conversations is stored once, and scored."""

import asyncio
import base64
import gzip
import json

import pytest

from talkgauge.results_file import from_line
from talkgauge_monitor.store.database import StoreUnavailable
from tests.formats import samples
from tests.monitor.running import CSAT, POLITE, by_name, call, until
from tests.support.web import WebServer

SPOKE = {"name": "spoke", "check": {"regex": {"pattern": "120 euros", "role": "agent"}}}


async def test_a_call_gets_the_line_that_eval_would_write(start, store, client):
    monitor = await start()
    given = call("folder/call 1?é", polite=False, account=1234567890123456789)
    [line] = await monitor.score(given)
    direct = await client.aio.evaluate(given, {"metrics": [POLITE, CSAT]})
    stored = from_line(json.dumps(line).encode())
    assert stored.proto.results == direct.proto.results
    assert stored.conversation_hash == direct.to_record().conversation_hash
    assert (stored.conversation_id, stored.metadata) == (given["id"], given["metadata"])
    assert (await monitor.get("/v1/conversations/other")).status_code == 404


async def test_every_format_is_read(start):
    monitor = await start([SPOKE])
    for sample in samples.ALL:
        reply = await monitor.post("/v1/evaluate", json=sample())
        assert by_name(reply.json())["spoke"]["number"] == 1, sample.__name__
    assert await monitor.sql("SELECT * FROM conversations") == []
    id = (await monitor.submit(samples.openai()))["conversation_id"]
    assert by_name(await monitor.settled(id))["spoke"]["number"] == 1


async def test_repeats_are_stored_and_scored_once(start, store):
    monitor, other = await start(), await start()
    replies = await asyncio.gather(*(each.submit(call("a")) for each in [monitor, other] * 5))
    assert sorted(reply["repeated"] for reply in replies) == [False] + [True] * 9
    first = await monitor.settled("a")
    for body in (json.dumps(call("a"), indent=2).encode(e) for e in ("utf-8-sig", "utf-16")):
        assert (await monitor.post("/v1/conversations", content=body)).json()["repeated"]
    assert await monitor.line("a") == first
    assert await monitor.sql("SELECT count(*) FROM parts") == [(1,)]


async def test_a_late_part_updates_the_score_and_an_old_repeat_does_not_undo_it(start, store):
    monitor = await start()
    await monitor.score(call("a", polite=False, plan="free"))
    await monitor.score({"id": "a", "messages": call("a")["messages"]})
    await monitor.score({"id": "a", "metadata": {"csat": 2}})
    [line] = await monitor.score(call("a", polite=False, plan="free"))
    assert [result["number"] for result in line["results"]] == [1, 2]
    assert line["metadata"] == {"csat": 2, "plan": "free"}


async def test_tracks_may_come_inline_and_late(start, store):
    monitor = await start([POLITE])
    agent = {"data": base64.b64encode(b"agent's").decode(), "channels": ["agent"]}
    await monitor.score(*[call("a") | {"recordings": [agent]}] * 2)
    reply = await monitor.post("/v1/conversations/a/recording?channels=user", content=b"user's")
    assert reply.status_code == 202
    await monitor.settled("a")
    [whole] = await monitor.lines("/v1/conversations")
    heard = [(base64.b64decode(each["data"]), each["channels"]) for each in whole["recordings"]]
    assert heard == [(b"agent's", ["agent"]), (b"user's", ["user"])]
    await monitor.monitor.tidy()
    assert len(store.files()) == 2


async def test_a_path_is_never_opened(start, tmp_path):
    (tmp_path / "private.wav").write_bytes(b"private")
    monitor = await start()
    await monitor.score(call("a") | {"recordings": [{"path": str(tmp_path / "private.wav")}]})
    [whole] = await monitor.lines("/v1/conversations")
    assert "never opens a path" in whole["recordings"][0]["unreadable"]


async def test_a_link_is_fetched_once_it_works_and_only_from_an_allowed_host(start, store):
    answers = iter([(503, b""), (404, b""), (200, b"sound")])
    with WebServer(lambda _: next(answers)) as allowed, WebServer() as other:
        monitor = await start(allowed_hosts=[allowed.host])
        links = [{"url": f"{allowed.url}/a?signature=hush"}], [{"url": other.url}]
        await monitor.submit(
            call("a") | {"recordings": links[0]}, call("b") | {"recordings": links[1]}
        )
        await until(lambda: monitor.sql("SELECT 1 FROM downloads WHERE recording IS NOT NULL"))
        await monitor.settled("a"), await monitor.settled("b")
        a, b = await monitor.lines("/v1/conversations")
    assert a["recordings"] == [{"data": base64.b64encode(b"sound").decode()}]
    assert b["recordings"] == links[1]
    assert (len(allowed.requests), other.requests) == (3, [])


async def test_an_expired_link_is_shown_and_can_be_tried_again(start, store):
    with WebServer(lambda _: (403, b"")) as files:
        monitor = await start(allowed_hosts=[files.host])
        [line] = await monitor.score(
            call("a") | {"recordings": [{"url": f"{files.url}/?key=hush"}]}
        )
        assert by_name(line)["polite"]["passed"]
        [problem] = (await monitor.json("/v1/status"))["problems"]
        assert problem["given_up"] and "403" in problem["problem"] and "hush" not in str(problem)
        files.answer = lambda _: (200, b"sound")
        assert (await monitor.post("/v1/rescore?given_up=true")).json() == {"queued": 1}
        await until(lambda: monitor.sql("SELECT 1 FROM downloads WHERE problem IS NULL"))


async def test_bad_input_is_named(start):
    monitor = await start(monitor_max_body_mib=1)
    zipped = {"Content-Encoding": "gzip"}
    for body, headers, status, cause in [
        (b"{", {}, 400, "not JSON"),
        (b"{}", {}, 400, "empty"),
        (b"[" * 500 + b"]" * 500, {}, 400, "nested"),
        (b'{"colour": 1}', {}, 400, "known format"),
        (json.dumps(call("a\0b")), {}, 400, "id: must have"),
        (json.dumps(call("a" * 300)), {}, 400, "id: must have"),
        (json.dumps(call("a") | {"recordings": [{"data": "a.wav"}]}), {}, 400, "base64"),
        (b" " * (2 << 20), {}, 413, "over 1 MiB"),
        (gzip.compress(b" " * (20 << 20)), zipped, 413, "over 1 MiB"),
        (b"not gzip", zipped, 400, ""),
    ]:
        reply = await monitor.post("/v1/conversations", content=body, headers=headers)
        assert (reply.status_code, cause in reply.text) == (status, True), reply.text
    assert await monitor.sql("SELECT * FROM conversations") == []
    body = gzip.compress(json.dumps(call("a")).encode())
    assert (await monitor.post("/v1/conversations", content=body, headers=zipped)).is_success


async def test_what_cannot_be_stored_is_not_acknowledged(start, tmp_path):
    (tmp_path / "taken").write_text("a file, where the folder should be")
    monitor = await start(monitor_recordings=str(tmp_path / "taken"))
    reply = await monitor.post("/v1/conversations/a/recording", content=b"sound")
    assert (reply.status_code, "Retry-After" in reply.headers) == (503, True)
    assert (await monitor.get("/v1/conversations/a")).status_code == 404


async def test_a_full_disk_is_told_as_an_outage(start):
    database = (await start()).monitor.database

    def fill(db):
        db.exec_driver_sql("PRAGMA max_page_count = 1")
        db.exec_driver_sql("INSERT INTO erased VALUES (hex(randomblob(100000)))")

    with pytest.raises(StoreUnavailable, match="full"):
        await database.write(fill)
