"""The monitor: the cost of a traced call, the rate that it keeps up with, and a million calls.

    python -m benchmarks.monitor [traces] [rate] [million] [--phoenix PYTHON]

PYTHON belongs to an environment of its own with arize-phoenix. Phoenix opens a port on every
interface, so with that option the benchmark must run in a network namespace:

    unshare --net sh -c 'ip link set lo up; python -m benchmarks.monitor traces --phoenix ...'
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
import httpx
import msgspec
import numpy as np
import psutil
import uvloop
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import talkgauge
from benchmarks.measure import heading, row
from talkgauge.results.evaluation import Evaluation
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store import columns
from talkgauge_monitor.store.database import Database
from talkgauge_monitor.store.schema import BLOCK_SIZE, pack
from tests.support.data import DATA, ROOT
from tests.support.ports import reserved_address
from tests.support.processes import Server
from tests.support.waiting import wait_until

STARTER = ROOT / "cli/talkgauge_cli/ready_made/starter.yaml"
TRACED_CALLS, WARM_UP_CALLS = 30, 3
RATE_SECONDS = 10
DAY = 86_400


@contextmanager
def monitor(folder: Path, suite: str) -> Iterator[tuple[Server, httpx.Client]]:
    """On SQLite, scoring in its own process."""
    (folder / "suites").mkdir(parents=True, exist_ok=True)
    (folder / "suites/default.yaml").write_text(suite)
    database = f"sqlite:///{folder}/calls.db"
    with (
        Server("monitor", suites_dir=folder / "suites", monitor_database=database) as server,
        httpx.Client(base_url=f"http://{server.address}", trust_env=False, timeout=300) as client,
    ):
        yield server, client


def count(database: Path, table: str) -> int:
    with closing(sqlite3.connect(database, timeout=60)) as db:
        return int(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def wait_for(database: Path, table: str, rows: int) -> None:
    wait_until(lambda: count(database, table) >= rows, 400)


def traced_call(number: int) -> list[bytes]:
    """The real trace, with ids of its own."""
    requests = []
    for file in sorted((DATA / "trace-livekit").glob("*.bin")):
        data = TracesData.FromString(file.read_bytes().replace(b"capture-1", b"%09d" % number))
        for span in (s for r in data.resource_spans for c in r.scope_spans for s in c.spans):
            for name in ("trace_id", "span_id", "parent_span_id"):
                if old := getattr(span, name):
                    setattr(span, name, number.to_bytes(2) + old[2:])
        requests.append(data.SerializeToString())
    return requests


def cost_of_a_trace(client: httpx.Client, pid: int, database: Path, table: str, rows: int) -> float:
    """The server's CPU milliseconds a call, until each call has its `rows` in the table."""
    server = psutil.Process(pid)
    spent = []
    for numbers in (range(WARM_UP_CALLS), range(WARM_UP_CALLS, WARM_UP_CALLS + TRACED_CALLS)):
        for request in (request for number in numbers for request in traced_call(number + 1)):
            headers = {"content-type": "application/x-protobuf"}
            client.post("/v1/traces", content=request, headers=headers).raise_for_status()
        wait_for(database, table, numbers.stop * rows)
        family = [server, *server.children(recursive=True)]
        spent.append(sum(sum(each.cpu_times()[:4]) for each in family))
    return (spent[1] - spent[0]) / TRACED_CALLS * 1000


def phoenix_cost(python: str, folder: Path) -> float:
    if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"]:
        raise SystemExit("Run Phoenix in a network namespace: see this benchmark's docstring.")
    host, _, port = reserved_address().partition(":")
    settings = {"HOST": host, "PORT": port, "WORKING_DIR": str(folder)}
    settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false"}
    env = {f"PHOENIX_{name}": value for name, value in settings.items()}
    env |= {"HOME": str(folder), "PATH": os.defpath}
    command = [python, "-m", "phoenix.server.main", "serve"]
    with (
        subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as server,
        httpx.Client(base_url=f"http://{host}:{port}", trust_env=False, timeout=300) as client,
    ):

        def is_up() -> bool:
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return client.get("/healthz").is_success
            return False

        try:
            wait_until(is_up, 600)
            return cost_of_a_trace(client, server.pid, folder / "phoenix.db", "spans", 133)
        finally:
            server.terminate()


def traces(folder: Path, phoenix: str | None) -> None:
    with monitor(folder, STARTER.read_text()) as (server, client):
        ours = cost_of_a_trace(client, server.process.pid, folder / "calls.db", "results", 1)
        lines = [json.loads(line) for line in client.get("/v1/results").text.splitlines()]
    assert len(lines) == WARM_UP_CALLS + TRACED_CALLS
    assert {result["status"] for line in lines for result in line["results"]} == {"COMPLETED"}
    peer = phoenix_cost(phoenix, folder) if phoenix else None
    work = "A LiveKit trace, received, stored and scored; Phoenix only stores it"
    row(work, ours, peer, unit="ms CPU", goal="10")


def chats() -> list[dict[str, Any]]:
    return [json.loads(line) for line in (DATA / "chats/airline.jsonl").read_text().splitlines()]


async def offer(address: str, bodies: list[bytes], rate: int) -> list[float]:
    """The seconds to each acknowledgement, from when it was due to be sent."""

    async def send(body: bytes, due: float) -> float:
        async with session.post(f"http://{address}/v1/conversations", data=body) as reply:
            assert reply.status == 202, await reply.text()
        return time.perf_counter() - due

    async with aiohttp.ClientSession() as session:
        began, tasks = time.perf_counter(), []
        for index, body in enumerate(bodies):
            due = began + index / rate
            await asyncio.sleep(due - time.perf_counter())
            tasks.append(asyncio.create_task(send(body, due)))
        return await asyncio.gather(*tasks)


def rate(folder: Path) -> None:
    pool, sent = chats(), 0
    with monitor(folder, STARTER.read_text()) as (server, _):
        for per_second, seconds in ((50, 1), (100, RATE_SECONDS), (200, RATE_SECONDS)):
            numbers = range(sent, sent := sent + per_second * seconds)
            bodies = [msgspec.json.encode(pool[n % len(pool)] | {"id": str(n)}) for n in numbers]
            before = server.cpu_seconds()
            waits = uvloop.run(offer(server.address, bodies, per_second))
            ended = time.perf_counter()
            wait_for(folder / "calls.db", "results", sent)
            behind, cpu = time.perf_counter() - ended, server.cpu_seconds() - before
            at = f"{per_second} chats a second with the starter suite"
            if seconds == RATE_SECONDS:
                p99 = statistics.quantiles(waits, n=100)[-1] * 1000
                row(f"{at}: acknowledged, p99", p99, unit="ms", goal="50" * (per_second == 100))
                row(f"{at}: the last is scored after", behind, unit="s")
                row(f"{at}: each costs", cpu / len(bodies) * 1000, unit="ms CPU")


def fill(database: Path, templates: list[Evaluation], total: int, now: float) -> None:
    """Bulk inserts one block of real results again and again, spread over 30 days."""
    choose = random.Random(1)
    records = []
    for index in range(BLOCK_SIZE):
        record = templates[index % len(templates)].to_record()
        metadata = {"version": f"1.{choose.randrange(4)}", "caller": str(choose.getrandbits(40))}
        record.metadata_json = json.dumps(metadata)
        records.append(record)
    packed = columns.build((n, 0, 0, record) for n, record in enumerate(records)).packed
    _, _, _, *same = msgspec.msgpack.decode(packed[columns.ROWS])
    blocks, apart = -(-total // BLOCK_SIZE), 30 * DAY / (total + BLOCK_SIZE)
    with closing(sqlite3.connect(database)) as db, db:
        db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            " CREATE TEMP TABLE block (n INTEGER PRIMARY KEY, record BLOB)"
        )
        db.executemany("INSERT INTO block VALUES (?, ?)", enumerate(map(pack, records)))
        for number in range(blocks):
            first = number * BLOCK_SIZE
            given = {"first": first, "at": now - 30 * DAY + first * apart, "apart": apart}
            db.execute(
                "INSERT INTO conversations (serial, id, received_at, wanted_suite, ended,"
                " rescoring, revision, attempts, claimed_until, begun) SELECT :first + n,"
                " printf('%08d', :first + n), :at + n * :apart, '', 1, 0, 1, 1, 0, 0 FROM block",
                given,
            )
            db.execute(
                "INSERT INTO results"
                " SELECT :first + n, :at + n * :apart, :at + n * :apart, record FROM block",
                given,
            )
            times = given["at"] + np.arange(BLOCK_SIZE) * apart
            # As while calls are coming, the newest block has no columns.
            is_built = number < blocks - 1
            db.execute(
                "INSERT INTO blocks VALUES (?, 1, ?, ?, ?)", (number, is_built, *times[[0, -1]])
            )
            own = (first + np.arange(BLOCK_SIZE)).tobytes(), times.tobytes(), times.tobytes()
            packed[columns.ROWS] = msgspec.msgpack.encode([*own, *same])
            rows = [(number, name, data) for name, data in packed.items() if is_built]
            db.executemany("INSERT INTO block_columns VALUES (?, ?, ?)", rows)


def million(folder: Path) -> None:
    words = "flight refund baggage seat cancel upgrade insurance payment cabin transfer"
    metrics: list[dict[str, Any]] = [
        {
            "name": word,
            "check": {"regex": {"pattern": word, "position": "last"}},
            "target": {"eq": 0},
        }
        for word in words.split()
    ]
    metrics += [
        {"name": key, "check": {"metadata_field": {"key": key, "type": "float"}}} for key in "abcde"
    ]
    choose, suite = random.Random(1), json.dumps({"metrics": metrics})
    pool = [chat | {"metadata": {key: choose.random() for key in "abcde"}} for chat in chats()[:50]]
    with talkgauge.local() as local:
        templates = list(local.evaluate_many(pool, {"name": "default", "metrics": metrics}))
    assert all(result.value is not None for result in templates[0])
    database = folder / "calls.db"
    with closing(Database(Settings(monitor_database=f"sqlite:///{database}"))) as empty:
        asyncio.run(empty.migrate())
    views = {
        "the 30-day trend of all 15 metrics by version": "/v1/trends?days=30&split=version",
        "the worst calls": "/pages/calls",
        "the worst calls by one metric": "/pages/calls?metric=a",
    }
    for total in (10_000, 1_000_000):
        (own := folder / str(total)).mkdir()
        fill(Path(shutil.copy(database, own)), templates, total, time.time())
        with monitor(own, suite) as (server, client):
            at = f"{count(own / 'calls.db', 'results'):,} calls"
            # The monitor reads its newest block as it starts.
            wait_until(lambda: psutil.Process(server.process.pid).cpu_percent(1) < 2, 120)
            for view, path in views.items():
                began, before = time.perf_counter(), server.cpu_seconds()
                client.get(path).raise_for_status()
                row(f"{at}: {view}", time.perf_counter() - began, unit="s", goal="1")
                row("... of which CPU", server.cpu_seconds() - before, unit="s")
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            row(f"{at}: peak memory", int(status.split("VmHWM:")[1].split()[0]) / 1024, unit="MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["traces", "rate", "million"])
    parser.add_argument("--phoenix", metavar="PYTHON")
    given = parser.parse_args()
    heading("Monitor")
    parts = {"traces": lambda f: traces(f, given.phoenix), "rate": rate, "million": million}
    for name in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
