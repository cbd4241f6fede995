"""Reading conversations, traces and audio, beside the usual way to do each in Python."""

import io
import json
import os
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from pydantic import BaseModel

from benchmarks.measure import best_cpu, heading, row
from talkgauge import read_conversations
from talkgauge.v1.conversation_pb2 import Recording
from talkgauge_common.recordings.decoding import Decoder
from tests.formats import samples
from tests.support.data import public
from tests.support.processes import COMMAND, environment


class _Message(BaseModel):
    role: str
    content: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Chat(BaseModel):
    messages: list[_Message]


def _drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


def _each(work: Callable[[], object], count: int, scale: float = 1e6) -> float:
    return best_cpu(work) / count * scale


def chats(folder: Path) -> None:
    from pydantic_evals import Dataset

    lines = (public("chats") / "airline.jsonl").read_text().splitlines() * 20
    (ours := folder / "chats.jsonl").write_text("\n".join(lines))
    cases = [{"name": str(n), "inputs": json.loads(line)} for n, line in enumerate(lines)]
    (theirs := folder / "cases.json").write_text(json.dumps({"name": "chats", "cases": cases}))
    row(
        "A tau-bench chat, beside pydantic-evals' Dataset.from_file",
        _each(lambda: _drain(read_conversations(ours)), len(lines)),
        _each(lambda: Dataset[_Chat, Any, Any].from_file(theirs), len(lines)),
        unit="µs",
        goal="2",
    )


def platforms(folder: Path) -> None:
    for sample in (*samples.TIMED[:3], samples.retell, samples.livekit, samples.elevenlabs):
        (file := folder / "calls.jsonl").write_text(f"{json.dumps(sample())}\n" * 3000)
        cost = _each(lambda file=file: _drain(read_conversations(file)), 3000)
        row(f"A call of 7 messages in the {sample.__name__} format", cost, unit="µs")
    trace = public("trace-livekit")
    cost = _each(lambda: _drain(read_conversations(trace)), 133)
    row("A span of a LiveKit trace", cost, unit="µs")


def audio() -> None:
    minutes = 20 * samples.ENDED / 60
    for format in ("WAV", "FLAC", "MP3"):
        data = samples.encoded(np.tile(samples.sound(), (20, 1)), format=format)
        row(
            f"A minute of 16 kHz stereo {format}, beside soundfile.read",
            best_cpu(lambda data=data: _drain(Decoder(Recording(), data).blocks())) / minutes * 1e3,
            best_cpu(lambda data=data: soundfile.read(io.BytesIO(data), dtype="float32"))
            / minutes
            * 1e3,
            unit="ms",
        )


def memory(folder: Path) -> None:
    suite = {"metrics": [{"name": "m", "check": {"regex": {"pattern": "recorded"}}}]}
    (folder / "suite.json").write_text(json.dumps(suite))
    line = json.dumps(samples.talkgauge())
    for count in (10_000, 100_000):
        with (folder / "many.jsonl").open("w") as file:
            file.writelines(f"{line.replace('call-1', str(n))}\n" for n in range(count))
        command = [*COMMAND, "eval", "suite.json", "many.jsonl", "--output", f"{count}.out"]
        process = subprocess.Popen(
            command, cwd=folder, env=environment(), stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        row(f"Peak memory of `eval` on {count:,} conversations", usage.ru_maxrss / 1024, unit="MiB")


if __name__ == "__main__":
    heading("Reading")
    with tempfile.TemporaryDirectory() as scratch:
        # First, as a child's peak counts what this process held when it forked.
        memory(Path(scratch))
        chats(Path(scratch))
        platforms(Path(scratch))
        audio()
