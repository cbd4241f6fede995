"""The scripted call that the LiveKit and Pipecat agents make, and what running either takes."""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

RATE = 16_000
FRAME_SECONDS = 0.02
SILENCE = bytes(round(RATE * FRAME_SECONDS) * 2)
SOUND = (b"\x00\x30" * 20 + b"\x00\xd0" * 20) * (len(SILENCE) // 80)

SECONDS = {"transcription": 0.15, "model": 0.3, "tools": 0.5, "synthesis": 0.2}
"""How long each fake service takes."""
SECONDS_PER_WORD = 0.15

INSTRUCTIONS = "You tell callers the weather."
GREETING = "Hello, how can I help?"
QUESTION, ANSWER = "What is the weather in Oslo?", "It is raining in Oslo."
TOOL, ARGUMENTS, RESULT = "get_weather", {"city": "Oslo"}, "rain"
FOLLOW_UP = "And for the rest of the week?"
MONOLOGUE = "I guarantee " + "sun and then more " * 10 + "sun."
PROTEST, FAREWELL = "Stop, that is all I need.", "Goodbye then."


def reply_to(last):
    """What the model says after the last text in its context. None is a call to the tool."""
    replies = {QUESTION: None, RESULT: ANSWER, FOLLOW_UP: MONOLOGUE, PROTEST: FAREWELL}
    return replies.get(last.strip('" '), GREETING)


def speech(text):
    """A tone as long as the text takes to say, as 16-bit samples."""
    return SOUND * round(len(text.split()) * SECONDS_PER_WORD / FRAME_SECONDS)


class Caller:
    """Plays the user, and notes by the wall clock when each party is heard."""

    def __init__(self):
        self.saying = ""
        self.heard = []
        """A role, a start and an end for each stretch of speech."""
        self._talking = False
        self._agent_started, self._agent_stopped = asyncio.Event(), asyncio.Event()

    async def microphone(self):
        """Frames of sound or silence, in real time."""
        due = time.monotonic()
        while True:
            due += FRAME_SECONDS
            await asyncio.sleep(due - time.monotonic())
            yield SOUND if self._talking else SILENCE

    def agent_starts(self):
        self._agent = ["agent", time.time(), None]
        self.heard.append(self._agent)
        self._agent_started.set()

    def agent_stops(self):
        self._agent[2] = time.time()
        self._agent_stopped.set()

    async def call(self):
        for line in (QUESTION, FOLLOW_UP):
            await self._agent_stopped.wait()
            await self._say(line)
        await self._agent_started.wait()
        await self._say(PROTEST)
        self._agent_stopped.clear()
        await self._agent_stopped.wait()
        await asyncio.sleep(0.5)

    async def _say(self, line):
        await asyncio.sleep(0.6)
        self._agent_started.clear()
        self._agent_stopped.clear()
        self.saying, self._talking = line, True
        self.heard.append(own := ["user", time.time(), None])
        await asyncio.sleep(1.2)
        self._talking, own[2] = False, time.time()


def main(run_call, use_provider):
    """Make the call, and write `call.otlp` and `heard.json` to the folder in the arguments."""
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    sys.addaudithook(_stay_offline)
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    use_provider(provider)
    caller = asyncio.run(run_call())
    folder = Path(sys.argv[1])
    spans = encode_spans(exporter.get_finished_spans())
    (folder / "call.otlp").write_bytes(spans.SerializeToString())
    (folder / "heard.json").write_text(json.dumps(caller.heard))


def _stay_offline(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise PermissionError("the scripted call uses no network")


def record(framework, folder):
    """Run a framework's call in a process of its own, and give what the caller heard."""
    command = [sys.executable, "-m", f"tests.support.{framework}_agent", folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], env={}, check=True, timeout=300)
    return json.loads((folder / "heard.json").read_text())
