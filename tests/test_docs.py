"""The manual's examples run, and what it names exists."""

import re
import shlex
import subprocess
import sys

import click
import pytest

import talkgauge
from talkgauge.contract import SERVICES
from talkgauge_cli.main import main
from talkgauge_common.launcher import settings_class
from tests.support.data import ROOT
from tests.support.models import StandIn
from tests.support.processes import Server, environment, run_cli

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_variables_exist(page):
    known = {
        f"TALKGAUGE_{field.upper()}"
        for s in (*SERVICES, "monitor")
        for field in settings_class(s).model_fields
    }
    named = set(re.findall(r"TALKGAUGE_[A-Z_]*[A-Z]\b", page.read_text()))
    assert named <= known | {"TALKGAUGE_TOKEN", "TALKGAUGE_TEST_DATA"}


@each_page
def test_commands_and_their_options_exist(page):
    lines = re.findall(r"(?:`|^ *)talkgauge ([a-z-]+)([^`\n#]*)", page.read_text(), re.MULTILINE)
    for name, rest in lines:
        options = set(re.findall(r"--[a-z-]+", rest))
        if command := main.get_command(click.Context(main), name):
            assert options <= {option for param in command.params for option in param.opts}, name
        else:
            assert not options, name


@each_page
def test_suites_are_valid(page, client, tmp_path):
    for text in blocks(page, "yaml"):
        if re.search("^metrics:", text, re.MULTILINE):
            (tmp_path / "suite.yaml").write_text(text)
            report = client.validate(talkgauge.load_suite(tmp_path / "suite.yaml"))
            assert report.valid, report.problems


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """A folder as Getting started leaves it, a judge, and a gateway."""
    folder = tmp_path_factory.mktemp("reader")
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "suite.yaml").write_text(blocks(ROOT / "docs/getting-started.md", "yaml")[0])
    with StandIn() as model, Server(**model.settings()) as server:
        yield folder, model.settings(), server.address


def test_the_commands_of_getting_started(reader):
    folder, settings, _ = reader
    for line in "".join(blocks(ROOT / "docs/getting-started.md", "sh")).splitlines():
        _, name, *arguments = shlex.split(line)
        ended = run_cli(name, *arguments, cwd=folder, **settings)
        assert ended.returncode == (name == "eval"), ended.stdout + ended.stderr
    assert {"report.html", "junit.xml"} <= {file.name for file in folder.iterdir()}


@pytest.mark.parametrize(
    "program",
    [
        block
        for name in ("getting-started", "api", "live")
        for block in blocks(ROOT / f"docs/{name}.md", "python")
    ],
    ids=lambda _: "program",
)
def test_python_examples(reader, program):
    folder, _, address = reader
    command = [sys.executable, "-c", program.replace("127.0.0.1:50051", address)]
    ended = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
