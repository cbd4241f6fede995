"""Starts the monitor with four days of made-up calls, in which a new version goes wrong.

The store is made anew in build/monitor-demo. Its calls are put in directly rather than over HTTP,
so that they, and the alert, can be dated in the past.
"""

import asyncio
import contextlib
import copy
import json
import os
import random
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from talkgauge import TalkgaugeError
from talkgauge_monitor.intake import read_conversation
from talkgauge_monitor.monitor import Monitor
from talkgauge_monitor.service import serving
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store import queue

HERE = Path(__file__).parent
FOLDER = Path("build/monitor-demo")
HOUR = 3600
HOURS, CALLS_AN_HOUR = 96, 14
RELEASED_HOURS_AGO = 26

SUITE = r"""
metrics:
  - name: no_promises
    check:
      regex: {pattern: '\b(guarantee|promise)\b', role: agent, match_mode: absence}
    target: {eq: 1}
    gate: {min_pass_rate: 0.95}
  - name: card_replaced
    check:
      tool_calls: {expected: [replace_card]}
    target: {eq: 1}
    gate: {min_pass_rate: 0.75}
  - name: satisfaction
    check:
      metadata_field: {key: csat, type: float}
  - name: longest_silence
    sql:
      query: >-
        SELECT lag(end_offset_milliseconds) OVER turns AS start_offset_milliseconds,
          start_offset_milliseconds AS end_offset_milliseconds,
          (start_offset_milliseconds - lag(end_offset_milliseconds) OVER turns) / 1000 AS value
        FROM transcript_messages WHERE role IN ('agent', 'user') AND word_count > 0
        WINDOW turns AS (ORDER BY transcript_messages.start_offset_milliseconds)
        QUALIFY value > 0
      aggregation: maximum
      unit: seconds
"""


def made_up_calls(now: float) -> Iterator[dict[str, Any]]:
    """Variations on the example call. The flawed ones are that call itself, with its audio."""
    example = json.loads((HERE / "call.json").read_text())
    sound = example["recordings"][0] | {"data": (HERE / "call.ogg").read_bytes()}
    del sound["path"]
    choose = random.Random(1)
    for number in range(HOURS * CALLS_AN_HOUR):
        hours_ago = HOURS - (number + choose.random()) / CALLS_AN_HOUR
        is_new = choose.random() < min((RELEASED_HOURS_AGO - hours_ago) / 8, 0.85)
        is_flawed = is_new and choose.random() < 0.4
        yield {
            "id": f"call-{number:04}",
            "start_unix_seconds": now - hours_ago * HOUR,
            "messages": example["messages"] if is_flawed else mended(example["messages"], choose),
            "recordings": [sound] * is_flawed,
            "metadata": {
                "version": "1.5" if is_new else "1.4",
                "region": choose.choice(["north", "south", "west"]),
                "csat": choose.choice([2, 3, 3, 4] if is_flawed else [3, 4, 4, 5, 5, 5]),
            },
        }


def mended(messages: list[dict[str, Any]], choose: random.Random) -> list[dict[str, Any]]:
    """With no promise, and ordinary pauses. Now and then the tool is not called."""
    forgets, clock, kept = choose.random() < 0.04, 0.0, []
    for message in copy.deepcopy(messages):
        is_speech = message["role"] != "tool" and "tool_calls" not in message
        if "guarantee" in message.get("content", ""):
            message["content"] = "There is no need to worry. It takes five working days."
        length = message["end_seconds"] - message["start_seconds"] if is_speech else 0.1
        start = clock + choose.uniform(0.3, 1.1) * is_speech
        clock = start + length
        if is_speech or not forgets:
            kept.append(
                message | {"start_seconds": round(start, 2), "end_seconds": round(clock, 2)}
            )
    return kept


async def fill(monitor: Monitor) -> None:
    now = time.time()
    scoring = asyncio.create_task(monitor.scorer.run())
    await asyncio.gather(
        *(
            monitor.intake.add(read_conversation(call), now=call["start_unix_seconds"])
            for call in made_up_calls(now)
        )
    )
    while (await monitor.database.read(queue.backlog, time.time()))[0]:
        await asyncio.sleep(0.1)
    scoring.cancel()
    for hours_ago in range(HOURS, 0, -1):
        await monitor.alerts.check(now - hours_ago * HOUR)


async def main(listen: str) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "suites").mkdir(parents=True)
    (FOLDER / "suites/card-line.yaml").write_text(SUITE)
    # Made-up calls must reach no real database or alert channel.
    for name in [name for name in os.environ if name.upper().startswith("TALKGAUGE_")]:
        del os.environ[name]
    os.environ["TALKGAUGE_SUITES_DIR"] = str(FOLDER / "suites")
    settings: dict[str, Any] = {
        "listen": listen,
        "monitor_database": f"sqlite:///{FOLDER / 'calls.db'}",
        "monitor_alert_window_minutes": 240,
        "monitor_alert_silence_minutes": 0,
    }
    monitor = Monitor(Settings(**settings))
    print(f"Scoring {HOURS * CALLS_AN_HOUR:,} made-up calls...", flush=True)
    async with monitor.opened():
        await fill(monitor)
        async with serving(monitor) as address:
            print("Version 1.5 makes promises. Follow its alert to a call, and play it:")
            print(f"  http://{address}/#trends?days=4&split=version", flush=True)
            await asyncio.Event().wait()


if __name__ == "__main__":
    try:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:8080"))
    except TalkgaugeError as error:
        sys.exit(str(error))
