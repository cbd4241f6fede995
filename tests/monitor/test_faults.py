"""Real processes, killed under load."""

import asyncio
import json
import random
import sqlite3
import ssl
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

import aiohttp
import httpx
import pytest
import trustme

from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store.database import Database
from tests.monitor.running import CSAT, POLITE, call, until
from tests.support.data import ROOT
from tests.support.ports import reserved_address
from tests.support.processes import Server, environment
from tests.support.web import WebServer

pytestmark = pytest.mark.slow

CALLS = 10_000
RUDE = 1000


def suites(folder, *metrics):
    (folder / "suites").mkdir()
    (folder / "suites/default.yaml").write_text(json.dumps({"metrics": metrics}))
    return folder / "suites"


async def deliver(session, addresses, body, choose):
    """As a platform does: until some replica acknowledges it."""
    while True:
        with suppress(aiohttp.ClientError, TimeoutError):
            url = f"http://{choose.choice(addresses)}/v1/conversations"
            async with session.post(url, json=body) as reply:
                if reply.status == 202:
                    return
                assert reply.status == 503, await reply.text()
        await asyncio.sleep(0.2)


@pytest.mark.timeout(1500)
async def test_no_acknowledged_call_is_lost_or_doubled(store, request, tmp_path):
    choose, acknowledged = random.Random(5), []
    with WebServer() as slack, WebServer(lambda _: (200, 1)) as api, ExitStack() as stack:
        post = {"url": api.url + "/{{metadata.n}}", "method": "POST", "expected": 1}
        posting = {"name": "post", "check": {"api_state": post}, "sample_rate": 0.05}
        scoring = {"suites_dir": suites(tmp_path, POLITE, CSAT, posting), "allowed_hosts": api.host}
        scoring["checks_address"] = stack.enter_context(Server("checks", **scoring)).address
        gateway, *addresses = (reserved_address() for _ in range(3))
        own = {k: json.dumps(x) if isinstance(x, dict) else x for k, x in store.settings.items()}
        own |= {"gateway_address": gateway, "monitor_alert_url": slack.url}
        own |= {"monitor_alert_check_seconds": 3}
        everyone = []

        def start(address):
            name, settings = ("gateway", scoring) if address == gateway else ("monitor", own)
            everyone.append(stack.enter_context(Server(name, address, **settings)))
            return everyone[-1]

        servers = {address: start(address) for address in (gateway, *addresses)}

        def kill(address, seconds=0):
            assert servers[address].address
            servers[address].process.kill()
            servers[address].process.wait()
            time.sleep(seconds)
            servers[address] = start(address)

        def take_the_database_away():
            if store.file:
                with closing(sqlite3.connect(store.file, timeout=60)) as holder:
                    holder.execute("BEGIN IMMEDIATE")
                    time.sleep(7)
            else:
                (server := request.getfixturevalue("postgresql")).crash()
                time.sleep(7)
                server.start()

        faults = [lambda: kill(choose.choice(addresses))] * 6
        faults += [lambda: kill(gateway, 4), take_the_database_away]
        choose.shuffle(faults)
        moments = sorted(choose.sample(range(CALLS - 500), len(faults)))
        healed = 0

        async def break_things():
            nonlocal healed
            for moment, fault in zip(moments, faults, strict=True):
                await until(lambda moment=moment: len(acknowledged) >= moment, 900)
                await asyncio.to_thread(fault)
                healed += 1

        async def send(session, numbers):
            for n in numbers:
                # The senders keep pace with the faults, so that each falls while calls are coming.
                await until(lambda n=n: healed == len(faults) or n < moments[healed] + 500, 900)
                for _ in range(1 + (n % 10 == 0)):
                    await deliver(session, addresses, call(str(n), n >= RUDE, n=n), choose)
                acknowledged.append(str(n))

        async with aiohttp.ClientSession() as session:
            numbers = iter(range(CALLS))
            await asyncio.gather(break_things(), *(send(session, numbers) for _ in range(16)))

        database = Database(Settings(**store.settings))
        stack.callback(database.close)

        async def sql(query):
            return await database.read(lambda db: db.exec_driver_sql(query).all())

        async def is_done():
            await asyncio.sleep(1)
            waiting = await sql("SELECT 1 FROM conversations WHERE due_at IS NOT NULL LIMIT 1")
            last = await sql(
                "SELECT failing, due_at FROM alerts WHERE rule LIKE 'gate%%polite' ORDER BY at"
            )
            return not waiting and last and tuple(last[-1]) == (False, None)

        await until(is_done, 600)
        assert await sql("SELECT count(*) FROM parts") == [(CALLS,)]
        exported = httpx.get(
            f"http://{servers[addresses[0]].address}/v1/results", trust_env=False, timeout=120
        )
        alerts = await sql("SELECT text, delivery FROM alerts")
        logs = "".join(server.log for server in everyone)

    lines = [json.loads(line) for line in exported.text.splitlines()]
    assert sorted(line["conversation_id"] for line in lines) == sorted(acknowledged)
    assert all(x["results"][0]["passed"] == (int(x["conversation_id"]) >= RUDE) for x in lines)
    assert set(Counter(each.path for each in api.requests).values()) == {1}
    texts = (json.loads(each.body)["text"].splitlines()[0] for each in slack.requests)
    received = Counter(text.partition(": ")[2] for text in texts)
    assert Counter(text for text, how in alerts if how == "sent") <= received
    assert received and received <= Counter(text for text, _ in alerts)
    assert "crashed" not in logs and "zebra" not in logs


def test_it_serves_tls_and_stops_cleanly_with_no_other_service(tmp_path):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "pem"
    )
    authority.configure_trust(context := ssl.create_default_context())
    settings = {"suites_dir": suites(tmp_path, POLITE), "tls_cert": pem, "tls_key": pem}
    settings |= {
        "monitor_database": f"sqlite:///{tmp_path}/calls.db",
        "health_listen": reserved_address(),
    }
    with (
        Server("monitor", **settings) as server,
        httpx.Client(verify=context, trust_env=False) as client,
    ):
        reply = client.post(f"https://{server.address}/v1/evaluate", json=call("a"), timeout=60)
        assert reply.json()["results"][0]["passed"]
        assert client.get(f"http://{settings['health_listen']}/healthz").json() == {}
        assert client.get(f"http://{settings['health_listen']}/").status_code == 404
        assert server.stop() == 0
        assert [json.loads(line)["message"] for line in server.log.splitlines()][-1] == "stopping"


def test_the_demo_shows_a_regression_its_alert_and_its_replay(tmp_path):
    command = [sys.executable, ROOT / "examples/monitor_demo.py", "127.0.0.1:0"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment(), stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            address = (
                next(line for line in demo.stdout if "http://" in line).partition("#")[0].strip()
            )
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                [alert] = client.get("/v1/status").json()["failing"]
                listed = client.get(alert["link"].replace("#", "/pages/")).json()
                worst = listed["rows"][0]
                assert (listed["metrics"][0], worst["cells"][0][0]) == ("no_promises", "missed")
                assert client.get("/pages/audio", params={"id": worst["id"]}).json()["seconds"] > 40
        finally:
            demo.terminate()
