"""The Dockerfile's own commands, run without a container engine. Each image has one extra."""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from string import Template

import pytest

import talkgauge
from tests.deploy.cluster import SERVICES, running, wait_for_start
from tests.install.environments import run
from tests.support.data import ROOT
from tests.support.models import StandIn
from tests.support.ports import reserved_address
from tests.support.processes import environment

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1800)]
OWN_LIBRARIES = {
    "audio": {"numba"},
    "sql": {"duckdb"},
    "judge": {"anthropic"},
    "transcribe": {"numba", "ctranslate2"},
}


class Image:
    """The Dockerfile with /opt in a folder. The steps that know no SERVICE are run only once."""

    def __init__(self, folder, service):
        self.root, self.env = folder / service, {}
        text = re.sub(r"\\\n|^#.*", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
        text = re.sub(r"/opt/(\w+)", lambda m: str(self._place(m[1])), text)
        python = Path(sys.base_prefix, "bin")
        self._base = {"PATH": f"{python}:{os.defpath}", "SERVICE": service, "MODEL": ""}
        for line in filter(str.strip, text.splitlines()):
            self._follow(*line.split(maxsplit=1))

    def _place(self, name):
        return (self.root.parent if name == "installer" else self.root) / name

    def _follow(self, instruction, rest):
        match instruction, shlex.split(rest):
            case "FROM", _:
                self.env = {"PATH": self._base["PATH"]}
            case "RUN", _ if "SERVICE" in rest or not self._place("installer").exists():
                run("sh", "-c", rest, env=os.environ | self._base | self.env, cwd=self.root.parent)
            case "COPY", [".", destination]:
                _copy_context(Path(destination))
            case "COPY", [*_, source, destination]:
                assert source == destination and Path(source).exists()
            case "ENV", pairs:
                for name, _, value in (pair.partition("=") for pair in pairs):
                    self.env[name] = Template(value).substitute(self._base)
            case "CMD", _:
                self.command = json.loads(rest)
                shutil.rmtree(self._place("source"))


def _copy_context(destination):
    destination.mkdir(parents=True)
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, destination / name, ignore=caches)
        else:
            shutil.copy(ROOT / name, destination)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    yield {service: Image(folder, service) for service in SERVICES}
    shutil.rmtree(folder)


def test_an_image_holds_no_other_services_libraries(images):
    for service, image in images.items():
        heavy = {"torch"}.union(*OWN_LIBRARIES.values())
        found = {n for n in heavy if any(image.root.glob(f"*/lib/*/*/{n}"))}
        assert found == OWN_LIBRARIES.get(service, set())


def test_the_images_score_a_call_and_compile_nothing(images, tmp_path):
    def kernels():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}

    # From a copy of the cache, as in a pod.
    run("cp", "-R", images["audio"].env["NUMBA_CACHE_DIR"], tmp_path)
    images["audio"].env["NUMBA_CACHE_DIR"] = str(tmp_path / "numba")
    warmed = kernels()
    places = {name: reserved_address() for name in SERVICES}
    peers = {f"{name}_address": places[name] for name in SERVICES if name != "gateway"}
    with StandIn() as model, ExitStack() as stack:
        for name, image in images.items():
            settings = environment(listen=places[name], **peers, **model.settings())
            env = image.env | {k: v for k, v in settings.items() if k.startswith("TALKGAUGE_")}
            log = image.root / "log"
            process = stack.enter_context(running(image.command, log, env=env, cwd=image.root))
            wait_for_start(lambda log=log: '"serving"' in log.read_text(), process, log)
        [call] = talkgauge.load_conversations(ROOT / "examples/call.json")
        with talkgauge.connect(places["gateway"]) as client:
            results = client.evaluate(call, talkgauge.load_suite(ROOT / "examples/suite.yaml"))
    assert {(result.status, result.reason) for result in results} == {("COMPLETED", "")}
    assert warmed and kernels() == warmed
