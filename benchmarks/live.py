"""Live scoring: how soon findings come, with many calls at once, and what a long call costs.

python -m benchmarks.live [CALLS ...]
"""

import asyncio
import random
import sys
import time
from collections import defaultdict

import numpy as np
import uvloop

import talkgauge
from benchmarks.measure import cpu_seconds
from talkgauge_cli import replay
from tests.support.data import public
from tests.support.processes import split_services

SECONDS = 40
WAIT_LIMIT, SILENCE_LIMIT = 1.5, 2
SUITE = {
    "metrics": [
        # Common words, so that there are many findings to time.
        {
            "name": "words",
            "check": {"regex": {"pattern": r"\b(you|is)\b", "match_mode": "absence"}},
        },
        {"name": "repeats", "check": {"repetition": {}}},
        {"name": "wait", "audio": {"response_latency": {}}, "target": {"lte": WAIT_LIMIT}},
        {"name": "silence", "audio": {"dead_air": {"min_silence_seconds": SILENCE_LIMIT}}},
        {"name": "cuts_in", "audio": {"interruptions": {"role": "user"}}},
    ]
}


class Script:
    """A call's updates, prepared once: when each is sent, and the method and arguments."""

    def __init__(self, conversation):
        self.steps = []
        for at, send in replay.steps(conversation, self):
            self._at = at
            send()
        self.seconds = self.steps[-1][0]

    def __getattr__(self, method):
        return lambda *values, **named: self.steps.append((self._at, method, values, named))


async def at_once(client, scripts, count):
    delays, sent = defaultdict(list), {}
    ticks = defaultdict(list)

    def timer(number, offset):
        def found(finding):
            now = time.monotonic()
            if finding.name == "words":
                delays["text"].append(now - sent[number, finding.message_index])
            elif finding.ongoing:
                limit = WAIT_LIMIT if finding.name == "wait" else SILENCE_LIMIT
                # One that words held back, as a goodbye does, was not settled by sound.
                if finding.end_seconds - finding.start_seconds < limit + 0.5:
                    delays["audio"].append(now - began - offset - finding.start_seconds - limit)

        return found

    calls = []
    for number in range(count):
        offset = round(random.Random(number).uniform(0, 5) / replay.FRAME_SECONDS)
        calls.append(client.live(SUITE, on_finding=timer(number, offset * replay.FRAME_SECONDS)))
        for at, *step in scripts[number % len(scripts)].steps:
            ticks[offset + int(np.ceil(at / replay.FRAME_SECONDS))].append((number, *step))
        await asyncio.sleep(0.1 / count)
    await asyncio.sleep(2)
    began, spent = time.monotonic(), cpu_seconds()
    for tick in range(round(SECONDS / replay.FRAME_SECONDS)):
        await asyncio.sleep(began + tick * replay.FRAME_SECONDS - time.monotonic())
        for number, method, values, named in ticks[tick]:
            index = getattr(calls[number], method)(*values, **named)
            if method == "add_message":
                sent[number, index] = time.monotonic()
    cores = (cpu_seconds() - spent) / (time.monotonic() - began)
    for call in calls:
        call.close()
    text, audio = (1000 * np.percentile(delays[kind], [50, 99]) for kind in ("text", "audio"))
    print(
        f"| {count} | {text[0]:.0f} ms, {text[1]:.0f} ms | {audio[0]:.0f} ms, {audio[1]:.0f} ms"
        f" | {cores:.2f} | {len(delays['text'])}, {len(delays['audio'])} |",
        flush=True,
    )


async def long_call(client, scripts, minutes, without=("words",)):
    """One call over and over, as fast as it is watched. Gives each part's CPU, and the wait."""
    costs, shift, mark = [], 0.0, 0
    seen = asyncio.Event()
    marker = {"pattern": "the marker", "match_mode": "absence"}
    metrics = [metric for metric in SUITE["metrics"] if metric["name"] not in without]
    suite = {"metrics": [*metrics, {"name": "marker", "check": {"regex": marker}}]}
    async with client.live(suite, on_finding=lambda f: f.name == "marker" and seen.set()) as call:
        while shift < 60 * minutes:
            script, spent = scripts[0], cpu_seconds()
            for _, method, values, named in script.steps:
                if method == "add_message":
                    message = type(values[0])()
                    message.CopyFrom(values[0])
                    message.start_seconds += shift
                    message.end_seconds += shift
                    message.content += f" in part {mark}"
                    call.add_message(message)
                    await asyncio.sleep(0.012)
                elif method == "add_audio":
                    start = named["start_seconds"]
                    call.add_audio(*values, **named | {"start_seconds": start and start + shift})
            shift, mark = shift + script.seconds, mark + 1
            seen.clear()
            call.add_message({"role": "tool", "content": "the marker"})
            await seen.wait()
            await asyncio.sleep(0.2)
            costs.append((cpu_seconds() - spent) / script.seconds)
        began = time.monotonic()
        assert not (await call.finish()).error
        return costs, time.monotonic() - began


async def main():
    scripts = list(map(Script, talkgauge.load_conversations(public("calls"))))
    with split_services("checks", "audio") as servers:
        async with talkgauge.connect(servers["gateway"].address) as client:
            await long_call(client, scripts, 1)
            print("\n## Live calls, in 20 ms frames through three processes\n")
            print("| Calls | Text: median, p99 | Audio: median, p99 | Cores | Findings timed |")
            print("| --- | --- | --- | --- | --- |")
            for count in map(int, sys.argv[1:] or (10, 100)):
                await at_once(client, scripts, count)
            _, seconds = await long_call(client, scripts, 5)
            print(f"\nA five-minute call was scored {1000 * seconds:.0f} ms after its end.")
            # The call is one recording over and over, so most of its turns are repeats.
            for often, without in (
                ("each minute", ("words", "repeats")),
                ("in most turns", ("words",)),
            ):
                costs, _ = await long_call(client, scripts, 60, without)
                first, last = (1000 * np.median(part) for part in (costs[:3], costs[-3:]))
                print(
                    f"CPU for a second of call, with a text finding {often}:"
                    f" {first:.1f} ms at first, {last:.1f} ms after an hour."
                )


if __name__ == "__main__":
    uvloop.run(main())
