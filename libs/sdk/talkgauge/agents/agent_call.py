"""What the hooks for agent frameworks share: a clock, who is speaking, and the hang-up."""

import asyncio
import inspect
import json
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from talkgauge import jsontext
from talkgauge.client.aio import SuiteLike
from talkgauge.client.blocking import Client
from talkgauge.contract.proto_dict import to_plain
from talkgauge.live.call import log
from talkgauge.results.evaluation import Evaluation
from talkgauge.v1.live_pb2 import Finding

TICK_SECONDS = 0.1
_WAIT_FOR_WORDS_SECONDS = 2
"""Sound for which no words come in this time was not speech."""
_GAP_SECONDS = 0.15
"""Audio that is later than this follows a silence."""
_MONITOR_ATTEMPTS = 3


@dataclass
class _Speech:
    """A stretch of speech whose words have not all been added."""

    start: float
    end: float | None = None
    index: int | None = None
    text: str = ""
    interrupted: bool = False


class AgentCall:
    """A live call on the wall clock. Make it on the agent's event loop.

    `on_finding` runs on that loop, and may be a coroutine function. With `monitor`, a URL, the
    finished call is sent there too. Other keywords are as for `Client.live`.
    """

    def __init__(
        self,
        client: Client,
        suite: SuiteLike = None,
        *,
        on_finding: Callable[[Finding], object] | None = None,
        audio: bool = True,
        monitor: str = "",
        monitor_token: str = "",
        **known: Any,
    ) -> None:
        self.began = known.setdefault("start_unix_seconds", time.time())
        self.wants_audio = audio
        self._loop = asyncio.get_running_loop()
        self._on_finding = on_finding
        self._monitor, self._token = monitor, monitor_token
        self._speaking: dict[str, _Speech] = {}
        self._audio_ends: dict[str, float] = {}
        self._ending: asyncio.Task[Evaluation] | None = None
        self.call = client.live(suite, on_finding=self._found, tools_captured=True, **known)
        self._tick()

    @property
    def now(self) -> float:
        return max(time.time() - float(self.began), 0)

    def started(self, role: str, seconds_ago: float = 0) -> None:
        speech = self._speaking.get(role)
        # A pause in speech whose words are still to come does not end it.
        if (
            speech
            and speech.index is None
            and self.now - (speech.end or 0) < _WAIT_FOR_WORDS_SECONDS
        ):
            speech.end = None
        else:
            self._speaking[role] = _Speech(max(self.now - seconds_ago, 0))

    def stopped(self, role: str, seconds_ago: float = 0) -> None:
        if speech := self._speaking.get(role):
            speech.end = max(self.now - seconds_ago, speech.start)
            if speech.text:
                self.said(role, "")

    def said(self, role: str, words: str, *, interrupted: bool = False) -> None:
        """More words of the party's latest speech."""
        speech = self._speaking.setdefault(role, _Speech(self.now, self.now))
        speech.text = f"{speech.text} {words.strip()}".strip()
        times = {"start_seconds": speech.start, "end_seconds": speech.end}
        speech.interrupted |= interrupted
        message = {"role": role, "content": speech.text, "interrupted": speech.interrupted, **times}
        if speech.index is None:
            speech.index = self.call.add_message(message)
        else:
            self.call.correct_message(speech.index, message)

    def said_whole(self, role: str, text: str, *, interrupted: bool) -> None:
        """A whole message, for a framework that gives no parts."""
        if (speech := self._speaking.get(role)) and speech.index is not None:
            del self._speaking[role]
        self.said(role, text, interrupted=interrupted)

    def tool_called(self, name: str, arguments: Any, call_id: str, at: float | None = None) -> None:
        start = self.now if at is None else max(at - self.began, 0)
        self.call.add_tool_call(name, arguments, id=call_id, start_seconds=start)

    def tool_answered(self, name: str, result: Any, call_id: str, is_error: bool = False) -> None:
        content = result if isinstance(result, str) else json.dumps(result, default=str)
        answer = {"role": "tool", "name": name, "tool_call_id": call_id, "is_error": is_error}
        self.call.add_message(answer | {"content": content, "start_seconds": self.now})

    def expect_audio(self, role: str, rate: int) -> None:
        """From now on the party is heard to be silent, unless audio comes."""
        if self.wants_audio and role not in self._audio_ends:
            self._audio_ends[role] = 0
            self.call.add_audio(b"", channel=role, sample_rate_hz=rate, start_seconds=0)

    def heard(self, role: str, pcm16: bytes, rate: int, channels: int = 1) -> None:
        """Audio that has just ended."""
        if not self.wants_audio:
            return
        self.expect_audio(role, rate)
        mono = memoryview(pcm16).cast("h")[::channels].tobytes()
        seconds, follows = len(mono) / 2 / rate, self._audio_ends[role]
        start = self.now - seconds if self.now - seconds > follows + _GAP_SECONDS else None
        self._audio_ends[role] = (start or follows) + seconds
        self.call.add_audio(mono, channel=role, sample_rate_hz=rate, start_seconds=start)

    def finish(self) -> "asyncio.Task[Evaluation]":
        """Await it for the results. The hooks call it when the call ends."""
        if not self._ending:
            for role, speech in self._speaking.items():
                if speech.end is None:
                    self.stopped(role)
            self._ending = self._loop.create_task(asyncio.to_thread(self._hang_up, self.now))
        return self._ending

    def _tick(self) -> None:
        if self._ending:
            return
        now = self.now
        untold = [
            speech.start
            for speech in self._speaking.values()
            if speech.index is None and now - (speech.end or now) < _WAIT_FOR_WORDS_SECONDS
        ]
        self.call.advance(min([now, *untold]))
        self._loop.call_later(TICK_SECONDS, self._tick)

    def _found(self, finding: Finding) -> None:
        async def tell() -> None:
            try:
                if self._on_finding and inspect.isawaitable(work := self._on_finding(finding)):
                    await work
            except Exception:
                log.exception("on_finding raised")

        asyncio.run_coroutine_threadsafe(tell(), self._loop)

    def _hang_up(self, seconds: float) -> Evaluation:
        with self.call:
            evaluation = self.call.finish(end_seconds=seconds)
            if self._monitor:
                self._send_to_monitor()
        return evaluation

    def _send_to_monitor(self) -> None:
        for attempt in range(_MONITOR_ATTEMPTS):
            time.sleep(attempt)
            try:
                body = jsontext.dumps(to_plain(self.call.conversation())).encode()
                url = f"{self._monitor.rstrip('/')}/v1/conversations"
                request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
                if self._token:
                    request.add_unredirected_header("Authorization", f"Bearer {self._token}")
                urllib.request.urlopen(request, timeout=60).close()
                return
            except (OSError, ValueError) as error:
                cause = error
        self.call.note(f"the call could not be sent to the monitor: {cause}")
