"""Runs the rendered Deployments as processes: a kubelet's work, with every port on loopback."""

import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.deploy.cluster import SERVICES, find, running, wait_for_start
from tests.support.ports import reserved_address
from tests.support.processes import environment


class Pod:
    def __init__(self, objects, secrets, service, root):
        self._objects, self._secrets, self._root = objects, secrets, root
        self._spec = find(objects, "Deployment", f"talkgauge-{service}")["spec"]["template"]["spec"]
        [self.container] = self._spec["containers"]
        self._addresses = {
            port["containerPort"]: reserved_address() for port in self.container["ports"]
        }
        self.log = root / "log"

    def address(self, port):
        """Where a port, given by its name or number, really listens."""
        names = {each["name"]: each["containerPort"] for each in self.container["ports"]}
        return self._addresses[names.get(port, port)]

    def passes(self, probe):
        action = self.container[probe]["grpc"]
        request = health_pb2.HealthCheckRequest(service=action.get("service", ""))
        with grpc.insecure_channel(self.address(action["port"])) as channel:
            try:
                reply = health_pb2_grpc.HealthStub(channel).Check(request, timeout=5)
            except grpc.RpcError:
                return False
        return reply.status == reply.SERVING

    def start(self, pods):
        self._mount()
        env = {name: self._localise(value, pods) for name, value in self._variables().items()}
        program, *arguments = self.container["command"]
        command = [Path(sys.executable).with_name(program), *arguments]
        return running(command, self.log, env=environment() | env)

    def _mount(self):
        volumes = {volume["name"]: volume for volume in self._spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            folder = Path(f"{self._root}{mount['mountPath']}")
            folder.mkdir(parents=True)
            match volumes[mount["name"]]:
                case {"configMap": {"name": "talkgauge-plugins", "optional": True}}:
                    # An overlay that supplies modules gives the name a suffix.
                    files = {}
                case {"configMap": {"name": name}}:
                    files = find(self._objects, "ConfigMap", name)["data"]
                case {"secret": {"secretName": name}}:
                    files = self._secrets[name]
                case _:
                    files = {}
            # As a kubelet lays them out: links through ..data to a hidden folder.
            (folder / "..1").mkdir()
            (folder / "..data").symlink_to("..1")
            for name, text in files.items():
                (folder / "..1" / name).write_text(text)
                (folder / name).symlink_to(f"..data/{name}")

    def _variables(self):
        variables = {}
        for source in self.container["envFrom"]:
            variables |= find(self._objects, "ConfigMap", source["configMapRef"]["name"])["data"]
        for each in self.container["env"]:
            if "value" in each:
                variables[each["name"]] = each["value"]
                continue
            reference = each["valueFrom"]["secretKeyRef"]
            secret = self._secrets[reference["name"]]
            if reference["key"] in secret or not reference.get("optional"):
                variables[each["name"]] = secret[reference["key"]]
        return variables

    def _localise(self, value, pods):
        host, _, port = value.partition(":")
        if host == "0.0.0.0":
            return self.address(int(port))
        if host.startswith("talkgauge-"):
            ports = find(self._objects, "Service", host)["spec"]["ports"]
            [target] = [each["targetPort"] for each in ports if each["port"] == int(port)]
            return pods[host.removeprefix("talkgauge-")].address(target)
        if value.startswith("/"):
            assert value.startswith(tuple(m["mountPath"] for m in self.container["volumeMounts"]))
            return f"{self._root}{value}"
        return value


@contextmanager
def start_pods(objects, secrets, folder):
    """One pod of each service, by name, once all have passed their startup probes."""
    pods = {name: Pod(objects, secrets, name, folder / name) for name in SERVICES}
    with ExitStack() as stack:
        processes = {pod: stack.enter_context(pod.start(pods)) for pod in pods.values()}
        for pod, process in processes.items():
            wait_for_start(lambda pod=pod: pod.passes("startupProbe"), process, pod.log)
        yield pods
