"""What a real API server makes of the manifests, and how their parts fit together."""

import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from talkgauge import __version__
from talkgauge_common.launcher import settings_class
from tests.deploy.cluster import COMPONENTS, SERVICES, find
from tests.support.data import ROOT

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def everything(cluster):
    return cluster.render(COMPONENTS)


def pod(objects, service):
    return find(objects, "Deployment", f"talkgauge-{service}")["spec"]["template"]


def selected(objects, selector):
    """The services whose pods a label selector picks."""

    def matches(labels):
        return selector.get("matchLabels", {}).items() <= labels.items() and all(
            rule["operator"] == "In" and labels.get(rule["key"]) in rule["values"]
            for rule in selector.get("matchExpressions", [])
        )

    return {name for name in SERVICES if matches(pod(objects, name)["metadata"]["labels"])}


def rules(objects, service, direction):
    policies = [
        each["spec"]
        for each in objects
        if each["kind"] == "NetworkPolicy"
        and direction.title() in each["spec"]["policyTypes"]
        and service in selected(objects, each["spec"]["podSelector"])
    ]
    assert policies, f"no policy limits the {direction} of {service}"
    return [rule for policy in policies for rule in policy.get(direction, [])]


def peers(objects, service, direction):
    """The services that this one may talk to on the gRPC port."""
    found = set()
    for rule in rules(objects, service, direction):
        if {"port": 50051} in rule["ports"]:
            for peer in rule.get("from") or rule.get("to") or [{"podSelector": {}}]:
                found |= selected(objects, peer["podSelector"])
    return found


@pytest.mark.parametrize("components", [(), *zip(COMPONENTS), COMPONENTS], ids="+".join)
def test_the_server_takes_them_without_a_warning(cluster, components):
    objects = cluster.render(components)
    applied = cluster.apply(objects)
    assert (applied.returncode, applied.stderr) == (0, "")
    assert len(applied.stdout.splitlines()) == len(objects)
    assert {o["metadata"].get("namespace") for o in objects[1:]} == {"talkgauge"}


def test_the_overlay_in_the_docs_works(cluster):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)[1]
    overlay = YAML(typ="safe").load(text)
    components = [Path(each).name for each in overlay.pop("components")]
    objects = cluster.render(components, files={"support-line.yaml": "name: mine"}, **overlay)
    assert cluster.apply(objects).returncode == 0
    assert {"support-line.yaml": "name: mine"} in [each.get("data") for each in objects]
    assert set(re.findall(r'"image": "([^/"]*)', json.dumps(objects))) == {"registry.example.com"}


@pytest.mark.parametrize(
    ("change", "complaint"), [({"hostPID": True}, "PodSecurity"), ({"volumez": []}, "volumez")]
)
def test_the_server_would_object(cluster, change, complaint):
    objects = cluster.render()
    assert cluster.apply(objects).returncode == 0
    pod(objects, "sql")["spec"] |= change
    applied = cluster.apply(objects, "--dry-run=server")
    assert applied.returncode and complaint in applied.stderr


@pytest.mark.parametrize("service", SERVICES)
def test_each_object_picks_its_own_service(everything, service):
    def spec(kind):
        return find(everything, kind, f"talkgauge-{service}")["spec"]

    assert spec("HorizontalPodAutoscaler")["scaleTargetRef"]["name"] == f"talkgauge-{service}"
    assert (spec("Service").get("clusterIP") == "None") == (service != "gateway")
    for selector in (
        spec("Deployment")["selector"],
        {"matchLabels": spec("Service")["selector"]},
        spec("PodDisruptionBudget")["selector"],
        spec("NetworkPolicy")["podSelector"],
        pod(everything, service)["spec"]["topologySpreadConstraints"][0]["labelSelector"],
    ):
        assert selected(everything, selector) == {service}


@pytest.mark.parametrize("service", SERVICES)
def test_a_pod_agrees_with_the_code(everything, service):
    spec = pod(everything, service)["spec"]
    [container] = spec["containers"]
    fields = settings_class(service).model_fields
    names = {each["name"] for each in container["env"]} - {"NUMBA_CACHE_DIR", "HF_ASSETS_CACHE"}
    assert names <= {f"TALKGAUGE_{name.upper()}" for name in fields}
    images = {each["image"] for each in [container, *spec.get("initContainers", [])]}
    assert images == {f"talkgauge-{service}:{__version__}"}
    pause = container["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert spec["terminationGracePeriodSeconds"] > pause + fields["shutdown_grace_seconds"].default


def test_the_network_allows_just_the_calls_that_services_are_set_to_make(everything):
    configured = {
        (caller, each["value"].removeprefix("talkgauge-").removesuffix(":50051"))
        for caller in SERVICES
        for each in pod(everything, caller)["spec"]["containers"][0]["env"]
        if each["name"].endswith("_ADDRESS")
    }
    allowed = {
        (caller, called)
        for caller in SERVICES
        for called in peers(everything, caller, "egress")
        if caller in peers(everything, called, "ingress")
    }
    assert allowed == configured
    assert len(allowed) == 6


@pytest.mark.parametrize("service", ["sql", "audio"])
def test_services_that_run_callers_input_have_no_egress(everything, service):
    assert rules(everything, service, "egress") == []
