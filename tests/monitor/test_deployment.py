"""The monitor's component, as kustomize renders it with all the others."""

import pytest

from talkgauge import __version__
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.web.access import require_authentication
from tests.deploy.cluster import COMPONENTS, Cluster, find

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """Rendering asks nothing of an API server."""
    (folder := tmp_path_factory.mktemp("render")).joinpath("kubeconfig").touch()
    return Cluster(folder, 0).render(COMPONENTS)


def test_the_required_keys_of_its_secret_are_enough_to_start(objects):
    pod = find(objects, "Deployment", "talkgauge-monitor")["spec"]["template"]["spec"]
    [container] = pod["containers"]
    secret = {"database": "postgresql://db/calls", "recordings": "s3://calls"}
    given = {}
    for each in container["env"]:
        name = each["name"].removeprefix("TALKGAUGE_").lower()
        assert name in Settings.model_fields
        source = each.get("valueFrom", {}).get("secretKeyRef", {})
        if not source.get("optional"):
            given[name] = each.get("value") or secret.get(source["key"], source["key"])
    require_authentication(settings := Settings(**given))
    assert (settings.auth_tokens[0].get_secret_value(), settings.tls_client_ca) == (
        "submit-tokens",
        None,
    )
    assert settings.tls_cert and settings.worker_tls_ca and settings.metrics_listen

    assert container["image"] == f"talkgauge-monitor:{__version__}"
    find(objects, "ConfigMap", container["envFrom"][0]["configMapRef"]["name"])
    [served] = find(objects, "Service", "talkgauge-monitor")["spec"]["ports"]
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    assert settings.listen.endswith(f":{ports[served['targetPort']]}")
    assert settings.health_listen.endswith(f":{container['readinessProbe']['httpGet']['port']}")
    assert pod["terminationGracePeriodSeconds"] > settings.shutdown_grace_seconds + 25


def test_of_the_services_it_may_call_only_the_gateway(objects):
    policy = find(objects, "NetworkPolicy", "talkgauge-monitor")["spec"]
    [[peer]] = [rule["to"] for rule in policy["egress"] if {"port": 50051} in rule["ports"]]
    assert "matchLabels" not in peer["podSelector"]
    assert peer["podSelector"]["matchExpressions"][-1]["values"] == ["gateway"]
