"""`python -m tests.deploy.footprint` measures what the manifests' requests and limits rest on."""

import io
import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile
import soxr

import talkgauge
from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.v1.audio_pb2 import Audio
from tests.support.data import ROOT
from tests.support.models import StandInProcess
from tests.support.processes import split_services

USUAL_CALLS = 40


def repeated_example(minutes, rate):
    """The example call, over and over, as a 16-bit stereo WAV."""
    call = json.loads((ROOT / "examples/call.json").read_text())
    sound, own_rate = soundfile.read(ROOT / "examples/call.ogg", dtype="int16")
    seconds = len(sound) / own_rate
    times = int(minutes * 60 / seconds)
    call["messages"] = [
        message | {key: message[key] + n * seconds for key in ("start_seconds", "end_seconds")}
        for n in range(times)
        for message in call["messages"]
    ]
    samples = np.tile(soxr.resample(sound, own_rate, rate), (times, 1))
    soundfile.write(file := io.BytesIO(), samples, rate, format="WAV")
    conversation = conversation_from_plain(call)
    conversation.recordings[0].data = file.getvalue()
    return conversation


def peak_mib(server):
    """The sum of its own peak and its children's. Linux only."""
    process, total = psutil.Process(server.process.pid), 0
    for each in (process, *process.children(recursive=True)):
        with suppress(OSError, TypeError):
            status = Path(f"/proc/{each.pid}/status").read_text()
            total += int(re.search(r"VmHWM:\s+(\d+)", status)[1]) // 1024
    return total


def main():
    suite = talkgauge.load_suite(ROOT / "examples/suite.yaml")
    next(m.sql for m in suite.metrics if m.HasField("sql")).query += " LIMIT 1000"
    for field in Audio.DESCRIPTOR.oneofs[0].fields:
        getattr(suite.metrics.add(name=f"all_{field.name}").audio, field.name).SetInParent()
    with (
        StandInProcess(context_tokens=10**6) as model,
        split_services(**model.settings(), audio_threads=2, sql_processes=2) as servers,
        talkgauge.connect(servers["gateway"].address) as client,
    ):

        def report(title, calls):
            spent = {name: server.cpu_seconds() for name, server in servers.items()}
            for scored in client.evaluate_many(calls, suite, no_cache=True, timeout_seconds=900):
                assert not scored.error, scored.error
                assert not (failed := [r.reason for r in scored if r.status == "FAILED"]), failed
            print(title)
            for name, server in servers.items():
                cpu = (server.cpu_seconds() - spent[name]) / max(len(calls), 1)
                print(f"  {name:8}{peak_mib(server):6} MiB {cpu * 1000:8.0f} ms of CPU a call")

        report("Idle", [])
        report("Five-minute calls", [repeated_example(5.2, 16_000)] * USUAL_CALLS)
        report("A four-hour call", [repeated_example(240, 8_000)])


if __name__ == "__main__":
    main()
