"""Files that version 0.1.0 wrote or read still work. None of them is ever to be edited."""

import shutil
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

import talkgauge
from talkgauge import contract
from talkgauge.v1.suite_pb2 import Metric
from tests.support.data import ROOT
from tests.support.models import StandIn
from tests.support.processes import run_cli


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "run"))


def values(path):
    return {
        (each.conversation_id, result.name): (result.status, result.value, result.passed)
        for each in talkgauge.load_results(path)
        for result in each
    }


def test_the_suite_gives_the_same_values_under_the_same_hashes(folder):
    stored = talkgauge.load_results(folder / "results.jsonl")
    suite = talkgauge.load_suite(folder / "suite.yaml")
    with StandIn() as model, talkgauge.local(**model.settings()) as client:
        calls = talkgauge.load_conversations(folder / "calls.jsonl")
        fresh = list(client.evaluate_many(calls, suite))
    for old, new in zip(sorted(stored, key=lambda e: e.conversation_id), fresh, strict=True):
        assert [(r.name, r.value, r.definition_hash) for r in old] == [
            (r.name, r.value, r.definition_hash) for r in new
        ]
        assert old.scored_unix_seconds is None


def test_results_are_reported_and_compared(folder):
    assert run_cli("report", "results.jsonl", "-o", "page.html", cwd=folder).returncode == 0
    assert "call-2" in (folder / "page.html").read_text()
    with StandIn() as model:
        run_cli(
            "eval", "suite.yaml", "calls.jsonl", "-o", "new.jsonl", cwd=folder, **model.settings()
        )
    compared = run_cli("compare", "results.jsonl", "new.jsonl", cwd=folder)
    assert compared.returncode == 0, compared.stdout + compared.stderr
    assert "definition" not in compared.stdout + compared.stderr


def test_a_resumed_run_asks_no_judge_again(folder):
    before = values(folder / "results.jsonl")
    arguments = ("suite.yaml", "calls.jsonl", "--output", "results.jsonl", "--resume")
    with StandIn() as model:
        run = run_cli("eval", *arguments, cwd=folder, **model.settings())
    assert model.requests == [], run.stderr
    assert values(folder / "results.jsonl") == before


def test_a_new_field_with_a_default_is_marked_so_that_it_changes_no_hash():
    released = set()

    def note(prefix, messages):
        for message in messages:
            released.update(f"{prefix}.{message.name}.{field.name}" for field in message.field)
            note(f"{prefix}.{message.name}", message.nested_type)

    def check(kind):
        for field in kind.fields:
            if field.full_name not in released:
                assert contract.default(field) is None or contract.param(field).added, field.name
            elif field.message_type and field.message_type.file.package == "talkgauge.v1":
                check(field.message_type)

    for file in FileDescriptorSet.FromString((ROOT / "protos/released.binpb").read_bytes()).file:
        note(file.package, file.message_type)
    check(Metric.DESCRIPTOR)
