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


def resume_voice(folder):
    """The POST's host is not allowed, so an attempt to send it shows as NOT_ALLOWED."""
    arguments = ("suite.yaml", "vapi.json", "recorded.json", "-o", "results.jsonl", "--resume")
    with StandIn() as model:
        run_cli("eval", *arguments, cwd=folder, **model.settings())
    lines = talkgauge.load_results(folder / "results.jsonl")
    assert [line.proto.version for line in lines] == [talkgauge.__version__] * 2
    posts = {line.conversation_id: line["post"].code or line["post"].status for line in lines}
    return len(model.requests), posts["vapi-1"], posts["recorded-1"]


def test_an_export_and_a_recording_resume_with_no_judge_asked_and_no_post_sent(folder):
    assert resume_voice(folder / "voice") == (0, "COMPLETED", "COMPLETED")
    for line in talkgauge.load_results(folder / "voice/results.jsonl"):
        assert line["greets"].proto.setup == talkgauge.__version__


def test_what_changed_across_the_upgrade_is_judged_again_but_not_posted(folder):
    export, recording = folder / "voice/vapi.json", folder / "voice/recorded.wav"
    export.write_text(export.read_text().replace("30 euros", "20 euros"))
    recording.write_bytes(recording.read_bytes()[:-100] + bytes(100))
    assert resume_voice(folder / "voice") == (2, "OUTCOME_UNKNOWN", "COMPLETED")


@pytest.mark.parametrize(("under_way", "second"), [(1, "NOT_ALLOWED"), (2, "OUTCOME_UNKNOWN")])
def test_posts_that_were_under_way_before_the_upgrade_are_not_sent(folder, under_way, second):
    results = folder / "voice/results.jsonl"
    digests = {e.conversation_id: e.conversation_hash for e in talkgauge.load_results(results)}
    notes = [f"+{digests[name][:16]}\n" for name in ("vapi-1", "recorded-1")[:under_way]]
    (folder / "voice/results.jsonl.begun").write_text("".join(notes))
    results.write_text("")
    assert resume_voice(folder / "voice") == (2, "OUTCOME_UNKNOWN", second)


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
