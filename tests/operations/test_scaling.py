import json
import time
from functools import partial

import pytest

import talkgauge
from tests.support.dns import name_server
from tests.support.metrics import field, numbered, suite
from tests.support.ports import reserved_address
from tests.support.processes import Server
from tests.support.prometheus import total
from tests.support.waiting import wait_until
from tests.support.web import WebServer


def test_a_replica_added_while_running_gets_traffic():
    hosts, counters = ["127.0.0.1"], reserved_address()
    with name_server(hosts) as name, Server("checks", max_connection_age_seconds=1) as first:
        port = first.address.rpartition(":")[2]
        with (
            Server("gateway", checks_address=f"{name}:{port}") as gateway,
            talkgauge.connect(gateway.address) as client,
        ):
            assert client.evaluate({"metadata": {"n": 1}}, suite(field("n")))["n"].number == 1
            with Server("checks", f"127.0.0.2:{port}", metrics_listen=counters) as second:
                hosts.append(second.address.rpartition(":")[0])
                for conversation in numbered(300):
                    assert (
                        client.evaluate(conversation, suite(field("n")))["n"].status == "COMPLETED"
                    )
                    if total(counters, "talkgauge_requests_total", method="Score"):
                        return
                    time.sleep(0.1)
    raise AssertionError("the new replica got no traffic")


@pytest.mark.slow
def test_a_name_that_did_not_resolve_is_asked_for_again_without_backing_off():
    hosts, metrics = [], suite(field("n"))
    with name_server(hosts, asked := []) as name, Server("checks") as checks:
        target = f"{name}:{checks.address.rpartition(':')[2]}"
        with (
            Server("gateway", checks_address=target) as gateway,
            talkgauge.connect(gateway.address) as client,
        ):

            def works():
                return client.evaluate({"metadata": {"n": 1}}, metrics)["n"].number == 1

            # Left to its own back-off, gRPC takes over two minutes to ask this often.
            wait_until(lambda: not works() and len(asked) >= 11, 60)
            hosts.append("127.0.0.1")
            wait_until(works)


def test_a_large_suite_is_sent_only_to_a_replica_that_lacks_it():
    address, counters = reserved_address(), reserved_address()
    with WebServer() as api, Server("gateway", checks_address=address) as gateway:
        api.answer = lambda request: (200, 1)
        post = {"api_state": {"url": api.url, "method": "POST", "expected": "{{agent.n}}"}}
        large = suite({"name": "post", "check": post})
        large.agent.attributes_json = json.dumps({"n": 1, "notes": "x" * 100_000})
        # The first replica is asked to validate the suite. The one after it never is.
        for misses in (0, 1):
            with (
                Server(
                    "checks", address, metrics_listen=counters, allowed_hosts=api.host
                ) as checks,
                talkgauge.connect(gateway.address) as client,
            ):
                assert checks.address
                assert [client.evaluate({}, large)["post"].number for _ in range(5)] == [1] * 5
                calls = partial(total, counters, "talkgauge_requests_total", method="Score")
                assert (calls(code="OK"), calls(code="NOT_FOUND")) == (5, misses)
        assert len(api.requests) == 10
