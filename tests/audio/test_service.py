import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import soxr
from grpc_health.v1 import health_pb2, health_pb2_grpc
from pytest import approx

import talkgauge
from talkgauge.v1 import worker_pb2
from talkgauge.v1.audio_pb2 import Audio
from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_USER
from talkgauge_audio.metrics import METRICS
from talkgauge_audio.service import Worker
from talkgauge_audio.settings import Settings
from tests.audio.sounds import (
    RATE,
    at,
    conversation,
    encode,
    hush,
    recording,
    spans,
    speech,
    talk,
)
from tests.support.data import ROOT
from tests.support.processes import split_services


@pytest.fixture(scope="module")
def call():
    """Enough of everything for each metric but the speech rate to have a number."""
    samples = talk(30, agent=[(1, 8), (14, 18), (19, 24)], user=[(7, 12), (25, 28)])
    return (samples * 32768).round() / 32768


def values(evaluation):
    return {result.name: result.value for result in evaluation if result.name != "speech_rate"}


def test_the_table_is_the_oneof():
    arms = {field.name: field.message_type.name for field in Audio.DESCRIPTOR.fields}
    assert {row.measure.__name__: spec.__name__ for spec, row in METRICS.items()} == arms


def test_finds_the_example_calls_flaws(measure_all):
    [example] = talkgauge.load_conversations(ROOT / "examples/call.json")
    results = measure_all(example)
    assert spans(results["interruptions"]) == approx(np.array([[31.92, 33.42]]), abs=0.15)
    assert spans(results["dead_air"]) == approx(np.array([[19.86, 24.06]]), abs=0.2)


def test_a_lossless_container_changes_nothing(measure_all, call):
    flac = recording(encode(call, container="FLAC", subtype="PCM_16"), "agent", "user")
    assert measure_all(flac).proto.results == measure_all(call).proto.results


@pytest.mark.parametrize("gain", [0.05, 1.7])
def test_gain_moves_only_loudness(measure_all, call, gain):
    expected = values(measure_all(call))
    expected["loudness"] += 20 * np.log10(gain)
    assert values(measure_all(call * gain)) == approx(expected, rel=0.01, abs=0.05)


def test_leading_silence_moves_only_what_counts_it(measure_all, call):
    before = values(measure_all(call))
    after = values(measure_all(np.vstack([np.zeros((at(1.37), 2)), call])))
    assert after["time_to_first_audio"] == approx(before["time_to_first_audio"] + 1.37)
    for name in before.keys() - {"time_to_first_audio", "speaking_time", "interruptions"}:
        assert after[name] == approx(before[name], rel=0.01, abs=0.03), name


@pytest.mark.parametrize("rate", [8000, 22050, 48000])
def test_the_sample_rate_moves_little(measure_all, call, rate):
    before = values(measure_all(call))
    after = values(measure_all(recording(soxr.resample(call, RATE, rate), rate=rate)))
    for name in before.keys() - ({"spectrogram_pitch"} if rate < RATE else set()):
        assert after[name] == approx(before[name], rel=0.05, abs=0.03), name


def test_results_are_the_same_alone_and_under_load(client, catalogue, call):
    sounds = [conversation(call), conversation(speech(7, "057_M"))]
    alone = [client.evaluate(sound, catalogue).proto.results for sound in sounds]
    with talkgauge.local(audio_threads=4) as busy, ThreadPoolExecutor(8) as pool:
        loaded = pool.map(lambda sound: busy.evaluate(sound, catalogue).proto.results, sounds * 8)
        assert list(loaded) == alone * 8


@pytest.mark.parametrize(
    "samples",
    [hush(5), hush(5, 0.1), hush(0.003, 0.1), hush(0), np.cumsum(hush(5, 1e-3)), np.ones(RATE) / 2],
    ids=["silence", "hiss", "3 ms", "empty", "rumble", "offset"],
)
def test_with_no_speech_the_speech_metrics_are_skipped(measure_all, samples):
    for result in measure_all(np.column_stack([samples, samples[::-1] / 2])):
        if result.name == "speaking_time" and len(samples):
            assert result.value == 0
        else:
            assert result.status == "SKIPPED", result.to_dict()


def test_a_mix_with_no_times_says_what_it_needs(measure):
    assert "`channels`" in measure("vocal_fry", recording(speech(3), "mixed")).reason


def test_a_chat_is_skipped(measure_all):
    chat = conversation(said=[("user", None, None, "hi"), ("agent", None, None, "hello")])
    assert {result.status for result in measure_all(chat)} == {"SKIPPED"}


@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (recording(b"RIFF, but not a recording at all"), "cannot be decoded"),
        (recording(np.full(RATE, np.nan)), "NaN"),
        (recording(np.full(RATE, 1e30) * np.resize([1, -1], RATE)), "far out of range"),
        (recording(hush(1), rate=100), "sample rate"),
    ],
    ids=["corrupt", "NaN", "huge", "slow"],
)
def test_a_bad_recording_fails_clearly_and_spares_other_families(client, catalogue, sound, cause):
    check = {"name": "csat", "check": {"metadata_field": {"key": "csat", "type": "float"}}}
    bad = conversation(sound)
    bad.metadata_json = '{"csat": 4}'
    *audio, other = client.evaluate(bad, {"metrics": [*catalogue["metrics"], check]})
    assert other.value == 4
    assert {(r.code, cause in r.reason) for r in audio} == {("INVALID_INPUT", True)}


def test_tracks_hours_apart_are_refused(measure):
    far = conversation(recording(hush(1), "agent"), recording(hush(1), "user", offset=1.7e9))
    assert "offset_seconds" in measure("pauses", far).reason


@pytest.mark.parametrize(
    ("metric", "parameters", "field"),
    [
        ("pauses", {"role": "tool"}, "role"),
        ("volume_variance", {"soft_threshold_db": -2}, "soft_threshold_db"),
        ("vocal_fry", {"pitch_floor": 200, "pitch_ceiling": 150}, "pitch_floor"),
        ("dropouts", {"min_duration_seconds": 2}, "min_duration_seconds"),
    ],
)
def test_contradictory_parameters_are_named(client, metric, parameters, field):
    [problem] = client.validate(
        {"metrics": [{"name": "m", "audio": {metric: parameters}}]}
    ).problems
    assert problem.field.endswith(f"{metric}.{field}")


async def activity(sound):
    audio = [recording.data for recording in sound.recordings]
    request = worker_pb2.ScoreRequest(items=[{"conversation": sound, "produce": ["NEED_ACTIVITY"]}])
    worker = Worker(Settings(), {})
    response = await worker.score(request, time.monotonic() + 60, audio)
    await worker.close()
    return response.items[0].products[0]


async def test_activity_cuts_the_recording_up_with_no_gaps():
    samples = talk(8, agent=[(1, 4)], user=[(3, 6)])
    found = (await activity(conversation(recording(samples, offset=10)))).activity
    assert [stretch.role for stretch in found.speech] == [ROLE_AGENT, ROLE_USER]
    assert [s.kind for s in found.segments] == ["silence", "agent", "overlap", "user", "silence"]
    starts, ends = zip(*((s.start_seconds, s.end_seconds) for s in found.segments), strict=True)
    assert (*starts, 18) == (10, *ends) == approx((10, 11, 13, 14, 16, 18), abs=0.03)
    assert not found.segments[0].HasField("level_dbfs")
    level = 20 * np.log10(samples[at(1) : at(3), 0].std())
    assert found.segments[1].level_dbfs == approx(level, abs=0.2)


async def test_activity_says_why_there_is_none():
    assert "channels" in (await activity(conversation(recording(speech(2), "mixed")))).unavailable
    assert "decoded" in (await activity(conversation(recording(b"not audio")))).error.reason


@pytest.mark.slow
def test_half_an_hour_passes_every_hop_while_health_answers(catalogue, call):
    long = encode(np.tile(call.astype(np.float32), (60, 1)), subtype="PCM_16")
    with (
        split_services("audio") as servers,
        talkgauge.connect(servers["gateway"].address) as client,
        grpc.insecure_channel(servers["audio"].address) as channel,
        ThreadPoolExecutor(1) as pool,
    ):
        scoring = pool.submit(
            client.evaluate, conversation(recording(long, "agent", "user")), catalogue
        )
        while not scoring.done():
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), 10)
            assert health.status == health.SERVING
            time.sleep(0.1)
    assert scoring.result()["response_latency"].details["count"] == 119
    assert scoring.result()["vocal_fry"].status == "COMPLETED"


@pytest.mark.slow
def test_no_kernel_reads_or_writes_out_of_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "talkgauge_audio.warm"], env=checked, check=True)
    cached = sorted(tmp_path.rglob("*.nbc"))
    command = [sys.executable, "-m", "pytest", "-q", "tests/audio/test_signal.py"]
    run = subprocess.run(command, env=checked, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert cached, "warming fills the cache"
    assert sorted(tmp_path.rglob("*.nbc")) == cached, "and leaves nothing to compile"
