"""Spans are gathered into one conversation, however they are spread over requests."""

import random

import talkgauge
from talkgauge import jsontext
from tests.monitor.running import POLITE, by_name, call
from tests.support.data import public

T0 = 1_790_000_000
LOOKED_UP = {"name": "looked_up", "check": {"tool_calls": {"expected": ["lookup_weather"]}}}
TOOL = {"function.name": "lookup_weather", "function.arguments": "{}"}


def request(number, name, attributes=None, trace="ab" * 16, root=False):
    span = {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": "" if root else "f" * 16,
        "name": name,
        "startTimeUnixNano": (T0 + number) * 10**9,
        "endTimeUnixNano": (T0 + number + 1) * 10**9,
        "attributes": [
            {"key": k, "value": {"stringValue": v}} for k, v in (attributes or {}).items()
        ],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


async def export(monitor, *requests):
    for each in requests:
        reply = await monitor.post("/v1/traces", json=each)
        assert (reply.status_code, reply.json()) == (200, {})


async def test_a_real_trace_in_any_order_reads_as_its_files_do(start, store):
    files = sorted(public("trace-livekit").glob("*.bin"))
    [expected] = talkgauge.load_conversations(files)
    twice = {"name": "looked_up", "check": {"tool_calls": {"expected": ["lookup_weather"] * 2}}}
    monitor = await start([twice])
    for file in random.Random(1).sample(files * 2, 2 * len(files)):
        assert (await monitor.post("/v1/traces", content=file.read_bytes())).status_code == 200
    assert by_name(await monitor.settled(expected.id))["looked_up"]["number"] == 1
    [whole] = await monitor.lines("/v1/conversations")
    assert len(whole["spans"]) == 133
    assert [m.get("content", "") for m in whole["messages"]] == [
        m.content for m in expected.messages
    ]
    assert await monitor.sql("SELECT count(*) FROM parts") == [(len(files),)]


async def test_an_open_call_waits_and_joins_its_transcript_once_it_is_named(start, store):
    monitor = await start([POLITE, LOOKED_UP])
    tool = request(1, "tool_call", TOOL)
    await export(monitor, tool)
    [line] = await monitor.score(call("session-1"))
    assert by_name(line)["looked_up"].get("number") != 1
    assert "results" not in await monitor.line("ab" * 16)

    await export(monitor, request(2, "turn", {"session.id": "session-1"}), tool)
    line = await monitor.settled("session-1")
    assert [result["number"] for result in line["results"]] == [1, 1]
    assert await monitor.line("ab" * 16) == line
    assert await monitor.sql("SELECT count(*) FROM conversations") == [(1,)]
    assert await monitor.sql("SELECT count(*) FROM parts") == [(3,)]

    assert (await monitor.delete("/v1/conversations/session-1")).is_success
    await export(
        monitor, request(3, "late"), request(4, "turn", {"session.id": "session-1"}, "cd" * 16)
    )
    assert (
        await monitor.sql("SELECT * FROM parts") == await monitor.sql("SELECT * FROM traces") == []
    )


async def test_a_quiet_call_is_scored_and_a_late_span_brings_it_up_to_date(start):
    monitor = await start([LOOKED_UP], monitor_quiet_seconds=0.01)
    await export(monitor, request(1, "llm"))
    assert by_name(await monitor.settled("ab" * 16))["looked_up"].get("number") != 1
    await export(monitor, request(2, "tool_call", TOOL))
    assert by_name(await monitor.settled("ab" * 16))["looked_up"]["number"] == 1


async def test_two_calls_in_one_request_stay_apart(start):
    monitor = await start([LOOKED_UP])
    both = [request(1, "tool_call", TOOL, trace * 16)["resourceSpans"][0] for trace in ("ab", "cd")]
    await export(monitor, {"resourceSpans": both}, {})
    assert await monitor.sql("SELECT id FROM conversations ORDER BY id") == [
        ("ab" * 16,),
        ("cd" * 16,),
    ]
    reply = await monitor.post("/v1/traces", content=jsontext.dumps(call("a")))
    assert (reply.status_code, "OTLP" in reply.text) == (400, True)
