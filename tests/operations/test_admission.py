import asyncio
import queue
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from hypothesis import given
from hypothesis import strategies as st

import talkgauge
from talkgauge.limits import MIB
from talkgauge.v1 import evaluator_pb2 as pb
from talkgauge.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from talkgauge_common.serving.capacity import Capacity, Claim
from tests.support.metrics import field, numbered, suite
from tests.support.processes import Server, split_services
from tests.support.waiting import wait_until

SUITE = suite(field("n"))


@pytest.fixture(scope="module")
def small():
    with (
        Server("checks") as checks,
        Server("gateway", checks_address=checks.address, max_requests=2, max_request_mib=4) as one,
        grpc.insecure_channel(one.address) as channel,
    ):
        yield EvaluatorServiceStub(channel)


class OpenStream:
    """A stream that the gateway has taken on, and that stays open."""

    def __init__(self, stub):
        self.requests = queue.Queue()
        self.answers = stub.EvaluateStream(iter(self.requests.get, None))
        self.send(start={"suite": SUITE})
        self.send(conversation={})
        next(self.answers)

    def send(self, **item):
        self.requests.put(pb.EvaluateStreamRequest(**item))

    def finish(self):
        self.requests.put(None)
        return list(self.answers)


def retry_hint(stub, size=0):
    """None if the call is served, else the seconds after which it may be tried again."""
    try:
        stub.Evaluate(pb.EvaluateRequest(suite=SUITE, conversation={"source": "x" * size}))
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        trailer = dict(error.trailing_metadata())["grpc-status-details-bin"]
        hint = error_details_pb2.RetryInfo()
        assert status_pb2.Status.FromString(trailer).details[0].Unpack(hint)
        return hint.retry_delay.ToTimedelta().total_seconds()


def test_past_the_count_a_call_is_refused_with_a_hint(small):
    streams = [OpenStream(small), OpenStream(small)]
    assert 0 < retry_hint(small) < 1
    assert [stream.finish() for stream in streams] == [[], []]
    assert retry_hint(small) is None


def test_past_the_bytes_only_large_calls_are_refused(small):
    stream = OpenStream(small)
    for _ in range(8):
        stream.send(chunk={"data": bytes(MIB)})
    assert any(retry_hint(small, MIB) for _ in range(2000))
    assert retry_hint(small) is None
    stream.send(conversation={"recordings": [{}]})
    assert stream.finish()[0].HasField("response")
    assert retry_hint(small, 8 * MIB) is None


async def test_the_client_and_the_gateway_wait_their_turn():
    with split_services("checks", max_requests=2) as servers:
        async with talkgauge.connect(servers["gateway"].address) as client:
            answers = await asyncio.gather(*(client.evaluate(c, SUITE) for c in numbered(20)))
    assert [answer["n"].number for answer in answers] == list(range(20))


@given(st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=6), max_size=8))
def test_uploads_of_any_size_all_get_in_and_only_one_passes_the_limit(uploads):
    capacity = Capacity(100, 6 * MIB)
    largest = max(map(sum, uploads), default=0) * MIB

    async def upload(chunks):
        claim = Claim(capacity)
        for size in chunks:
            await claim.wait(size * MIB)
            assert capacity.bytes <= capacity.max_bytes + largest
            await asyncio.sleep(0)
        claim.release()

    async def together():
        await asyncio.wait_for(asyncio.gather(*map(upload, uploads)), 10)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(together())
    assert capacity.bytes == 0


async def test_a_burst_is_read_a_few_at_a_time_and_none_is_refused():
    capacity, open_reads = Capacity(100, MIB), set()

    async def arrive(number):
        open_reads.add(number)
        await asyncio.sleep(0.06)
        at_once = len(open_reads)
        open_reads.remove(number)
        return at_once

    assert max(await asyncio.gather(*(capacity.read(partial(arrive, n)) for n in range(40)))) == 8


@pytest.mark.parametrize(("held", "stalled"), [(0, 8), (MIB, 5)], ids=["crowded", "full"])
async def test_stalled_uploads_make_way_for_a_small_request(held, stalled):
    capacity, arrived = Capacity(100, MIB), asyncio.Event()
    Claim(capacity).take(held)
    slow = [asyncio.create_task(capacity.read(arrived.wait)) for _ in range(stalled)]
    await asyncio.sleep(0)
    assert await capacity.read(partial(asyncio.sleep, 0, "small")) == "small"
    [refused, *_], _ = await asyncio.wait(slow, return_when=asyncio.FIRST_COMPLETED)
    assert refused.exception().retry_after
    arrived.set()
    assert (await asyncio.gather(*slow, return_exceptions=True))[:4] == [True] * 4


def test_a_stalled_upload_gives_its_room_to_one_that_waits(small):
    stalled = OpenStream(small)
    for _ in range(8):
        stalled.send(chunk={"data": bytes(MIB)})
    assert any(retry_hint(small, MIB) for _ in range(2000))
    waiting = OpenStream(small)
    waiting.send(chunk={"data": bytes(MIB)})
    waiting.send(conversation={"metadata_json": '{"n": 7}', "recordings": [{}]})
    assert waiting.finish()[0].response.results[0].number == 7
    with pytest.raises(grpc.RpcError, match="stalled"):
        stalled.finish()


def test_a_wait_for_room_ends_at_the_callers_timeout(small):
    trickling = OpenStream(small)
    for _ in range(8):
        trickling.send(chunk={"data": bytes(MIB)})
    assert any(retry_hint(small, MIB) for _ in range(2000))
    items = [
        {"start": {"suite": SUITE, "options": {"timeout_seconds": 0.2}}},
        {"chunk": {"data": bytes(MIB)}},
        {"conversation": {"recordings": [{}]}},
    ]
    with ThreadPoolExecutor(1) as pool:
        requests = (pb.EvaluateStreamRequest(**item) for item in items)
        answers = pool.submit(list, small.EvaluateStream(requests))
        wait_until(lambda: trickling.send(chunk={"data": b"x"}) or answers.done())
    [result] = answers.result()[0].response.results
    assert ("no room" in result.reason, result.retryable) == (True, True)
    trickling.finish()
