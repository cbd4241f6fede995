"""A POST may change outside state, so no fault may have it sent twice."""

import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest

import talkgauge
from tests.support.metrics import numbered, suite
from tests.support.ports import reserved_address
from tests.support.processes import Server
from tests.support.web import WebServer

pytestmark = pytest.mark.slow

COUNT = 100


def run(method, victim, how):
    """Stream conversations, and signal a service while the 40th request is being answered."""
    with WebServer() as api, ExitStack() as stack:

        def start(name, **settings):
            return stack.enter_context(Server(name, allowed_hosts=api.host, **settings))

        replicas = [start("checks"), start("checks")]
        workers = {"checks_address": ",".join(replica.address for replica in replicas)}
        gateway = start("gateway", listen=reserved_address(), **workers)
        once = threading.Lock()

        def answer(request):
            if len(api.requests) >= 40 and once.acquire(blocking=False):
                (gateway if victim == "gateway" else replicas[0]).process.send_signal(how)
            time.sleep(0.1)
            return 200, 1

        def replace_gateway():
            gateway.process.wait()
            start("gateway", listen=gateway.address, **workers)

        api.answer = answer
        spec = {"url": api.url + "/{{metadata.n}}", "method": method, "expected": 1}
        metrics = suite({"name": "state", "check": {"api_state": spec}})
        with talkgauge.connect(gateway.address) as client:
            if victim == "gateway":
                threading.Thread(target=replace_gateway).start()
            results = [each["state"] for each in client.evaluate_many(numbered(COUNT), metrics)]
    return Counter(r.code or r.number for r in results), Counter(r.path for r in api.requests)


@pytest.mark.parametrize("victim", ["worker", "gateway"])
def test_an_interrupted_post_is_outcome_unknown_and_not_sent_again(victim):
    outcomes, sent = run("POST", victim, signal.SIGKILL)
    assert outcomes.keys() == {1, "OUTCOME_UNKNOWN"}
    assert outcomes.total() == COUNT
    assert set(sent.values()) == {1}


def test_an_interrupted_get_is_asked_again():
    outcomes, _ = run("GET", "worker", signal.SIGKILL)
    assert outcomes == {1: COUNT}


def test_a_gateway_that_stops_gracefully_interrupts_no_post():
    outcomes, sent = run("POST", "gateway", signal.SIGTERM)
    assert outcomes == {1: COUNT}
    assert set(sent.values()) == {1}
