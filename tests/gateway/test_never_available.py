"""A recording that only an export points to, and that could never be had, is no recording."""

import pytest

import talkgauge
from tests.support.web import WebServer

SUITE = {
    "metrics": [
        {"name": "wait", "audio": {"response_latency": {}}},
        {"name": "loud", "audio": {"loudness": {}}},
    ]
}
SAID = [
    {"role": "user", "content": "Hello?", "start_seconds": 0, "end_seconds": 1},
    {"role": "agent", "content": "Hello.", "start_seconds": 3, "end_seconds": 4},
]


def scored(client, **recording):
    return client.evaluate({"messages": SAID, "recordings": [recording]}, SUITE)


@pytest.mark.parametrize("kind", ["url", "path"])
def test_timing_comes_from_the_messages_unless_the_user_named_it(tmp_path, kind):
    with WebServer() as files:
        where = {kind: files.url + "/a.wav" if kind == "url" else str(tmp_path / "gone.wav")}
        with talkgauge.local() as client:
            exported, named = scored(client, from_export=True, **where), scored(client, **where)
    assert (exported["wait"].value, exported["loud"].status) == (2, "SKIPPED")
    assert {"url": "not an allowed host", "path": "not there"}[kind] in exported["loud"].reason
    assert {result.status for result in named} == {"FAILED"}
    assert files.requests == []


def test_an_allowed_fetch_that_fails_can_be_retried():
    with WebServer() as files, talkgauge.local(allowed_hosts=files.host) as client:
        files.answer = lambda request: (503, "busy")
        evaluation = scored(client, from_export=True, url=files.url + "/a.wav")
    assert {(result.status, result.retryable) for result in evaluation} == {("FAILED", True)}
