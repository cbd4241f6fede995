"""One scored call, and all that the five services say about it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from json import loads
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

import talkgauge
from talkgauge.v1.evaluator_pb2 import EvaluateRequest
from talkgauge.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from tests.support.data import ROOT
from tests.support.metrics import EACH_FAMILY, suite
from tests.support.model_apis import KEY
from tests.support.models import StandIn, Turn
from tests.support.ports import reserved_address
from tests.support.processes import WORKERS, Server
from tests.support.prometheus import scrape, total

pytestmark = pytest.mark.slow

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
PRIVATE, TOKEN = "my-pin-is-4321", "dummy-bearer"
# DuckDB's error quotes the value that it could not convert.
QUOTING = "SELECT 0 AS start_offset_milliseconds, content::INT AS value FROM transcript_messages"
SUITE = suite(*EACH_FAMILY, {"name": "quoting", "sql": {"query": QUOTING}})


@contextmanager
def collector():
    spans = []

    class Collector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            spans.extend(request.resource_spans)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"http://127.0.0.1:{port}", spans
    finally:
        server.stop(None)


def exercise(address, model):
    [call] = talkgauge.load_conversations(ROOT / "examples/call.json")
    call.messages[0].content = PRIVATE
    call.recordings[0].data = Path(call.recordings[0].path).read_bytes()
    bearer = ("authorization", f"Bearer {TOKEN}")
    request = EvaluateRequest(suite=SUITE, conversation=call, options={"no_cache": True})
    with grpc.insecure_channel(address) as channel:
        evaluate = EvaluatorServiceStub(channel).Evaluate
        evaluate(request, metadata=[bearer, ("traceparent", f"00-{TRACE_ID}-b7ad6b7169203331-01")])
        model.script(Turn(status=400, message=f"cannot process {PRIVATE} with {KEY}"))
        evaluate(request, metadata=[bearer])
        request.conversation.metadata_json = PRIVATE
        for metadata in ([bearer], [("authorization", f"Bearer {PRIVATE}")]):
            with pytest.raises(grpc.RpcError):
                evaluate(request, metadata=metadata)
    with talkgauge.connect(address, token=TOKEN) as client:
        assert next(client.evaluate_many([call], SUITE))["pitch"].status == "COMPLETED"


@pytest.fixture(scope="module")
def seen():
    with collector() as (endpoint, spans), StandIn() as model, ExitStack() as stack:
        settings = model.settings(
            otlp_endpoint=endpoint, log_level="DEBUG", auth_tokens=TOKEN, worker_token=TOKEN
        )
        counters = {name: reserved_address() for name in (*WORKERS, "gateway")}
        servers = []
        for name, address in counters.items():
            servers.append(stack.enter_context(Server(name, metrics_listen=address, **settings)))
            settings[f"{name}_address"] = servers[-1].address
        exercise(servers[-1].address, model)
        gateway, judge = counters["gateway"], counters["judge"]
        counts = {
            "served": total(gateway, "talkgauge_requests_total", method="Evaluate", code="OK"),
            "timed": total(gateway, "talkgauge_request_seconds_count", method="Evaluate"),
            "failed": total(gateway, "talkgauge_results_total", status="FAILED"),
            "in flight": total(judge, "talkgauge_work_in_flight", service="judge"),
            "tokens": total(judge, "talkgauge_tokens_total", kind="input"),
        }
        pages = [scrape(address) for address in counters.values()]
        for server in servers:
            server.stop()
        logs = [server.log for server in servers]
    return SimpleNamespace(spans=spans, counts=counts, pages=pages, logs=logs, model=model)


def test_one_trace_spans_caller_gateway_workers_and_metrics(seen):
    traced = {
        span.span_id: (attribute.value.string_value, span)
        for group in seen.spans
        for attribute in group.resource.attributes
        for scope in group.scope_spans
        for span in scope.spans
        if attribute.key == "service.name" and span.trace_id.hex() == TRACE_ID
    }
    assert {name for name, _ in traced.values()} == {
        f"talkgauge-{n}" for n in ("gateway", *WORKERS)
    }
    assert {span.name for _, span in traced.values()} >= {f"metric {m.name}" for m in SUITE.metrics}
    parents = {span.parent_span_id for _, span in traced.values()}
    assert {parent.hex() for parent in parents - traced.keys()} == {"b7ad6b7169203331"}


def test_prometheus_counts_requests_results_work_and_tokens(seen):
    tokens = seen.model.totals()["input_tokens"]
    assert seen.counts == {"served": 2, "timed": 4, "failed": 4, "in flight": 0, "tokens": tokens}


def test_every_log_line_is_json(seen):
    for log in seen.logs:
        assert all(loads(line).keys() >= {"time", "level", "message"} for line in log.splitlines())
    assert TRACE_ID in seen.logs[-1]


@pytest.mark.parametrize("secret", [PRIVATE, TOKEN, KEY])
def test_no_text_or_secret_reaches_logs_traces_or_metrics(seen, secret):
    assert not [text for text in (*seen.logs, *seen.pages, *map(str, seen.spans)) if secret in text]
