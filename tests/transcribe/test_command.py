"""`talkgauge transcribe`, and resuming `talkgauge eval` on bare recordings."""

import json

import pytest
from click.testing import CliRunner

import talkgauge
from talkgauge_cli.main import main
from tests.transcribe.calls import wav

SUITE = "metrics: [{name: lost, check: {regex: {pattern: lost my credit card, role: user}}}]"


@pytest.fixture
def run(endpoint, call, tmp_path, monkeypatch):
    for name, value in endpoint.settings().items():
        monkeypatch.setenv(f"TALKGAUGE_{name.upper()}", value)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.wav").write_bytes(wav(call.user, call.agent))
    (tmp_path / "suite.yaml").write_text(SUITE)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_what_it_saves_is_scored_without_transcribing_again(run, endpoint, hearing, tmp_path):
    assert run("transcribe in --output out/calls.jsonl").exit_code == 0
    endpoint.requests.clear()
    [saved] = talkgauge.load_conversations(tmp_path / "out/calls.jsonl")
    assert "a.wav" in saved.id
    assert json.loads(saved.metadata_json)["transcription"]["model"] == "openai:stand-in"
    suite = talkgauge.load_suite(tmp_path / "suite.yaml")
    suite.metrics.add(name="loudness").audio.loudness.SetInParent()
    assert {result.status for result in hearing.evaluate(saved, suite)} == {"COMPLETED"}
    assert not endpoint.requests


def test_resume_redoes_only_what_is_cut_off_or_changed(run, endpoint, call, tmp_path):
    output = tmp_path / "calls.jsonl"
    run("transcribe in -o calls.jsonl")
    once, whole = len(endpoint.requests), output.read_text()
    output.write_text(whole + whole[:50])
    assert "1 of them from before" in run("transcribe in -o calls.jsonl --resume").output
    assert (len(endpoint.requests), output.read_text()) == (once, whole)

    (tmp_path / "in/a.wav").write_bytes(wav(call.agent, call.user))
    run("transcribe in -o calls.jsonl --resume")
    assert json.loads(output.read_text())["recordings"][0]["channels"] == ["agent", "user"]


@pytest.mark.slow
def test_nothing_is_lost(run, tmp_path):
    assert run("transcribe in -o suite.yaml").exit_code == 2
    assert (tmp_path / "suite.yaml").read_text() == SUITE
    run("transcribe in -o calls.jsonl")
    (tmp_path / "in/b.wav").write_bytes(b"RIFF")
    again = run("transcribe in -o calls.jsonl")
    assert again.exit_code == 3 and "b.wav: FAILED" in again.output
    assert (tmp_path / "calls.jsonl.bak").read_text() == (tmp_path / "calls.jsonl").read_text()


@pytest.mark.slow
def test_eval_resumes_unless_the_model_has_changed(run, endpoint, monkeypatch):
    run("eval suite.yaml in -o results.jsonl")
    once = len(endpoint.requests)
    assert once and run("eval suite.yaml in -o results.jsonl --resume").exit_code == 0
    assert len(endpoint.requests) == once
    monkeypatch.setenv("TALKGAUGE_TRANSCRIBE_MODEL", "openai:another")
    run("eval suite.yaml in -o results.jsonl --resume")
    assert len(endpoint.requests) == 2 * once
