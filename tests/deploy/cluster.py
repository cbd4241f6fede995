"""Starts etcd and kube-apiserver, and renders the manifests."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import trustme
from ruamel.yaml import YAML

from tests.support.data import ROOT, need
from tests.support.ports import reserved_address
from tests.support.waiting import wait_until

MANIFESTS = ROOT / "deploy/k8s"
SERVICES = ("gateway", "checks", "audio", "sql", "judge", "transcribe")
COMPONENTS = tuple(sorted(path.name for path in (MANIFESTS / "components").iterdir()))


def program(name):
    path = ROOT / ".tools/cluster/bin" / name
    need(path.exists(), f"{name} (`make test-cluster` installs it)")
    return path


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for_start(started, process, log):
    wait_until(lambda: process.poll() is not None or started(), 300, log.read_text)
    assert process.poll() is None, log.read_text()


class Cluster:
    def __init__(self, folder, port):
        self._folder = folder
        self._flags = [f"--kubeconfig={folder}/kubeconfig", f"--server=https://127.0.0.1:{port}"]

    def kubectl(self, *arguments, text=None):
        command = [program("kubectl"), *self._flags, *arguments]
        env = {"HOME": str(self._folder)}
        return subprocess.run(command, input=text, env=env, capture_output=True, text=True)

    def render(self, components=(), files=None, **overlay):
        """The objects of an overlay on the base, as an operator would write one."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        manifests = os.path.relpath(MANIFESTS, folder)
        overlay["resources"] = [f"{manifests}/base"]
        overlay["components"] = [f"{manifests}/components/{name}" for name in components]
        for name, text in ({"kustomization.yaml": json.dumps(overlay)} | (files or {})).items():
            (folder / name).write_text(text)
        rendered = self.kubectl("kustomize", folder)
        assert (rendered.returncode, rendered.stderr) == (0, "")
        return list(YAML(typ="safe").load_all(rendered.stdout))

    def apply(self, objects, *flags):
        text = "\n".join(map(json.dumps, objects))
        strict = "--validate=strict", "--warnings-as-errors"
        return self.kubectl("apply", *strict, *flags, "--filename=-", text=text)


def find(objects, kind, name):
    [found] = [o for o in objects if (o["kind"], o["metadata"]["name"]) == (kind, name)]
    return found


@contextmanager
def start_cluster(folder):
    store, peer = f"http://{reserved_address()}", f"http://{reserved_address()}"
    port = reserved_address().rpartition(":")[2]
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    (folder / "tokens.csv").write_text("dummy,admin,1,system:masters\n")
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "clusters": [{"name": "test", "cluster": {"certificate-authority": "ca.crt"}}],
        "users": [{"name": "admin", "user": {"token": "dummy"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))

    etcd = [
        program("etcd"),
        "--data-dir=etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    api = [
        program("kube-apiserver"),
        f"--etcd-servers={store}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=test",
        "--service-account-key-file=tls.key",
        "--service-account-signing-key-file=tls.key",
    ]
    cluster, log = Cluster(folder, port), folder / "api.log"
    with (
        running(etcd, folder / "etcd.log", cwd=folder, env={}),
        running(api, log, cwd=folder, env={}) as server,
    ):
        wait_for_start(lambda: cluster.kubectl("get", "--raw=/readyz").stdout == "ok", server, log)
        yield cluster
