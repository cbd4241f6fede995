"""Input that would cost far more than its size is refused within a cap on memory and CPU time."""

import io
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
import soundfile

import talkgauge
from talkgauge.inputs import formats
from talkgauge.limits import MIB
from talkgauge.v1.evaluator_pb2 import EvaluateRequest, EvaluateStreamRequest, ValidateRequest
from talkgauge.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from tests.support.metrics import field, suite
from tests.support.processes import Server, split_services

SUITE = suite(field("n"), {"name": "loud", "audio": {"loudness": {}}})
CHECK = suite(field("n"))
_STREAM = "/talkgauge.v1.EvaluatorService/EvaluateStream"
DEEP = "[" * MIB + "]" * MIB


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suites")
    with Server(suites_dir=folder) as started, grpc.insecure_channel(started.address) as channel:
        started.folder, started.stub = folder, EvaluatorServiceStub(channel)
        yield started


@contextmanager
def capped(server, mib=300, cpu_seconds=10):
    folder = Path(f"/proc/{server.process.pid}")
    if not folder.exists():
        pytest.skip("peak memory is read from /proc")

    def held(name):
        return int(re.search(rf"{name}:\s+(\d+)", (folder / "status").read_text())[1]) / 1024

    # Forget the peaks of earlier tests.
    (folder / "clear_refs").write_text("5")
    memory, seconds = held("VmRSS"), server.cpu_seconds()
    yield
    assert server.cpu_seconds() - seconds < cpu_seconds
    print(f"peak memory: {held('VmHWM'):.0f} MiB")
    assert held("VmHWM") - memory < mib


def evaluate(server, **conversation):
    return server.stub.Evaluate(EvaluateRequest(suite=SUITE, conversation=conversation))


def test_a_yaml_alias_bomb(server):
    lines = ["a0: &a0 [x, x]"] + [f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60)]
    with capped(server):
        (server.folder / "bomb.yaml").write_text("\n".join(lines))
        for _ in range(300):
            with pytest.raises(grpc.RpcError) as caught:
                server.stub.Validate(ValidateRequest(suite_name="bomb"))
            if "aliases" in caught.value.details():
                return
            time.sleep(0.1)
    pytest.fail("it was never refused")


@pytest.mark.parametrize("name", ["metadata_json", "observations_json", "payload_json"])
def test_deep_json(server, name):
    with capped(server), pytest.raises(grpc.RpcError, match="100 levels"):
        evaluate(server, **{name: DEEP})


@pytest.mark.parametrize("name", ["metadata_json", "payload_json"])
def test_json_of_millions_of_tiny_values(server, name):
    with capped(server), pytest.raises(grpc.RpcError, match="too many values"):
        evaluate(server, **{name: '{"messages": [' + "[]," * 7_000_000 + "[]]}"})


def test_silence_that_decodes_to_far_more_than_its_size(server):
    with soundfile.SoundFile(file := io.BytesIO(), "w", 8000, 1, format="FLAC") as flac:
        for _ in range(250):
            flac.write(np.zeros(8000 * 60, np.int16))
    assert len(file.getvalue()) < MIB
    with capped(server):
        reply = evaluate(server, recordings=[{"data": file.getvalue(), "channels": [1]}])
    assert "over 4 hours" in reply.results[1].reason


@pytest.mark.parametrize("form", ['{"messages": [%s]}', "[%s]"])
def test_a_payload_of_too_many_messages(server, form):
    payload = form % ",".join(['{"role": "user", "content": "a"}'] * 400_000)
    with capped(server, cpu_seconds=2), pytest.raises(grpc.RpcError, match="limit is 20,000"):
        evaluate(server, payload_json=payload)


def test_a_large_suite(server):
    judge = {"prompt": "YES if the agent is right, else NO.", "binary": {}}
    book = {"knowledge_base": [{"name": "book", "text": "word " * 4 * MIB}]}
    large = suite(*({"name": f"m{n}", "judge": judge} for n in range(500)), agent=book)
    with capped(server, mib=600, cpu_seconds=5):
        assert len(server.stub.Validate(ValidateRequest(suite=large)).definition_hashes) == 500


def test_other_calls_are_answered_while_a_large_payload_is_read(monkeypatch):
    reading, answered, unpack = threading.Event(), threading.Event(), formats.unpack

    def held_up(conversation):
        reading.set()
        assert answered.wait(30)
        unpack(conversation)

    monkeypatch.setattr(formats, "unpack", held_up)
    payload = json.dumps([{"role": "user", "content": "Hello"}] * 15_000)
    with talkgauge.local() as client, ThreadPoolExecutor(1) as pool:
        large = pool.submit(client.evaluate, talkgauge.Conversation(payload_json=payload), CHECK)
        assert reading.wait(30)
        assert client.validate(CHECK).valid
        answered.set()
        assert large.result()["n"].status == "SKIPPED"


def test_refused_requests_are_not_kept(server):
    with capped(server):
        for _ in range(20):
            with pytest.raises(grpc.RpcError, match="metadata"):
                evaluate(server, metadata_json="{", source="x" * 25 * MIB)


@pytest.mark.slow
def test_many_streams_with_large_inline_recordings():
    streams = 48
    start = EvaluateStreamRequest(start={"suite": SUITE}).SerializeToString()
    recording = {"data": bytes(50 * MIB), "channels": [1]}
    large = EvaluateStreamRequest(conversation={"recordings": [recording]}).SerializeToString()
    together = threading.Barrier(streams)

    def requests():
        yield start
        together.wait()
        yield large

    def send(address):
        with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            try:
                return len(list(channel.stream_stream(_STREAM)(requests())))
            except grpc.RpcError as error:
                return error.code()

    with split_services("checks", "audio") as servers, ThreadPoolExecutor(streams) as pool:
        gateway = servers["gateway"]
        with capped(gateway, mib=2500, cpu_seconds=60):
            outcomes = set(pool.map(send, [gateway.address] * streams))
    assert 1 in outcomes
    assert outcomes <= {1, grpc.StatusCode.RESOURCE_EXHAUSTED}
