"""A monitor in this process, reached over HTTP, and the calls and suites that tests send it."""

import asyncio
import inspect
import json
import time
from urllib.parse import quote

import httpx

POLITE = {
    "name": "polite",
    "check": {"regex": {"pattern": "please", "role": "agent"}},
    "target": {"eq": 1},
    "gate": {"min_pass_rate": 0.75},
}
CSAT = {"name": "csat", "check": {"metadata_field": {"key": "csat", "type": "float"}}}
JUDGE = {"name": "helped", "judge": {"prompt": "YES if it helped.", "binary": {}}}


def call(id, polite=True, start=None, **metadata):
    words = "Hold on, please." if polite else "Hold on."
    messages = [
        {"role": "user", "content": "My zebra is ill."},
        {"role": "agent", "content": words},
    ]
    timed = {} if start is None else {"start_unix_seconds": start}
    return {"id": id, "messages": messages, "metadata": {"csat": 4} | metadata, **timed}


def by_name(line):
    return {result["name"]: result for result in line["results"]}


async def until(condition, seconds=120):
    """Gives the condition's value, once it is true. It may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.02)


class Running(httpx.AsyncClient):
    """An HTTP client of one monitor, whose parts are in `monitor`."""

    def __init__(self, monitor, address):
        self.monitor, self.address = monitor, f"http://{address}"
        super().__init__(base_url=self.address, trust_env=False, timeout=120, verify=False)

    async def submit(self, *calls, **query):
        for each in calls:
            reply = await self.post("/v1/conversations", json=each, params=query)
            assert reply.status_code == 202, reply.text
        return reply.json()

    async def line(self, id):
        return (await self.get(f"/v1/conversations/{quote(id, safe='')}")).json()

    async def settled(self, id):
        """Its line, once it has left the queue."""

        async def look():
            line = await self.line(id)
            return line["monitor"]["state"] != "waiting" and line

        return await until(look)

    async def score(self, *calls, **query):
        await self.submit(*calls, **query)
        return [await self.settled(each["id"]) for each in calls]

    async def json(self, path, **query):
        reply = await self.get(path, params=query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    async def lines(self, path, **query):
        reply = await self.get(path, params=query)
        assert reply.status_code == 200, reply.text
        return [json.loads(line) for line in reply.text.splitlines()]

    async def sql(self, query):
        return await self.monitor.database.read(lambda db: db.exec_driver_sql(query).all())
