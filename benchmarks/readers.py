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
from unittest.mock import patch

import numpy as np
import soundfile
from pydantic import BaseModel

from benchmarks.measure import best_cpu, heading, row
from talkgauge import load_conversations, read_conversations
from talkgauge.contract.proto_dict import to_plain
from talkgauge.v1.conversation_pb2 import Recording
from talkgauge_common.recordings.decoding import Decoder
from tests.formats import samples, transcript_samples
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


def _per_message(file: Path) -> float:
    messages = sum(len(each.messages) for each in load_conversations(file))
    return _each(lambda: _drain(read_conversations(file)), messages)


def formats(folder: Path) -> None:
    """Each format beside our own, on the same conversations with the same times and facts."""
    # A call of usual length: the sample's turns, six times over.
    turns = [
        (role, text, start + lap * samples.ENDED, end + lap * samples.ENDED)
        for lap in range(6)
        for role, text, start, end in samples.SPEECH
    ]
    skipped = (samples.talkgauge, samples.vapi_webhook, samples.retell_webhook)
    with patch.object(samples, "SPEECH", turns), patch.object(transcript_samples, "SPEECH", turns):
        texts = {
            sample.__name__: ("calls.jsonl", f"{json.dumps(sample())}\n" * 200)
            for sample in (*samples.ALL[:-1], *transcript_samples.JSON)
            if sample not in skipped
        }
        header, rows = transcript_samples.csv_table().split("\n", 1)
        table = "".join(rows.replace("call-1", str(n)) for n in range(200))
        texts["CSV"] = "calls.csv", f"{header}\n{table}"
        texts["SRT"] = "call.srt", transcript_samples.srt() * 200
    for name, (file_name, text) in texts.items():
        (file := folder / file_name).write_text(text)
        lines = (json.dumps(to_plain(each)) for each in load_conversations(file))
        (own := folder / "own.jsonl").write_text("\n".join(lines))
        what = f"A message in the {name} format, beside our own"
        row(what, _per_message(file), _per_message(own), unit="µs", goal="0.5")


def files(folder: Path) -> None:
    (many := folder / "many").mkdir()
    for number in range(1000):
        (many / f"{number}.json").write_text(json.dumps(samples.retell()))
    row(
        "A small file in a folder", _each(lambda: _drain(read_conversations(many)), 1000), unit="µs"
    )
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
        formats(Path(scratch))
        files(Path(scratch))
        audio()
