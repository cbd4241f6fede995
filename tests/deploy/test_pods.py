"""The services, started with nothing but what the rendered manifests give them."""

import time
import urllib.request

import pytest
import trustme

import talkgauge
from tests.deploy.cluster import COMPONENTS, find
from tests.deploy.pods import start_pods
from tests.support.data import ROOT
from tests.support.models import StandIn

pytestmark = pytest.mark.cluster


def certificates(folder):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    files = {"ca.crt": authority.cert_pem, "tls.key": issued.private_key_pem}
    files["tls.crt"] = issued.cert_chain_pems[0]
    return {name: pem.bytes().decode() for name, pem in files.items()}


@pytest.mark.parametrize("components", [(), COMPONENTS], ids=["base", "components"])
def test_the_pods_score_a_call(cluster, tmp_path, components):
    [call] = talkgauge.load_conversations(ROOT / "examples/call.json")
    tls = {"tls_ca": tmp_path / "ca.crt"} if "tls" in components else {}
    with StandIn() as model:
        judge = model.settings()
        keys = {"caller-tokens": "first,second", "worker-token": "inner"}
        keys["judge-api-key"] = judge.pop("judge_api_key")
        secrets = {"talkgauge-keys": keys, "talkgauge-tls": certificates(tmp_path)}
        settings = [f"TALKGAUGE_{name.upper()}={value}" for name, value in judge.items()]
        merged = {"name": "talkgauge-settings", "behavior": "merge", "literals": settings}
        objects = cluster.render(components, namespace="talkgauge", configMapGenerator=[merged])

        with start_pods(objects, secrets, tmp_path) as pods:
            address = pods["gateway"].address("grpc")
            with talkgauge.connect(address, token="second", **tls) as client:
                example = talkgauge.load_suite(ROOT / "examples/suite.yaml")
                # The gateway may have started first, and takes a moment to try its workers again.
                deadline = time.monotonic() + 20
                while problems := client.validate(example).problems:
                    assert time.monotonic() < deadline, problems
                    time.sleep(0.1)
                assert [(s.name, s.error) for s in client.list_suites()] == [("starter", "")]
                for suite in ("starter", example):
                    statuses = {(r.status, r.reason) for r in client.evaluate(call, suite)}
                    assert statuses == {("COMPLETED", "")}

            for token in (None, "inner"):
                with (
                    talkgauge.connect(address, token=token, **tls) as stranger,
                    pytest.raises(talkgauge.RequestError) as refusal,
                ):
                    stranger.list_suites()
                assert refusal.value.code == "UNAUTHENTICATED"

            for pod in pods.values():
                assert pod.passes("readinessProbe") and pod.passes("livenessProbe")
            if "monitoring" in components:
                scraped = {name: scrape(pod) for name, pod in pods.items()}
                # The call had a transcript, so the transcriber has nothing to count.
                assert "# TYPE talkgauge_requests_total" in scraped.pop("transcribe")
                assert all("talkgauge_requests_total{" in page for page in scraped.values())
                assert f"\n{judge_scaling_metric(objects)}{{" in scraped["judge"]


def scrape(pod):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{pod.address('metrics')}/metrics") as page:
        return page.read().decode()


def judge_scaling_metric(objects):
    metrics = find(objects, "HorizontalPodAutoscaler", "talkgauge-judge")["spec"]["metrics"]
    return metrics[-1]["pods"]["metric"]["name"]
