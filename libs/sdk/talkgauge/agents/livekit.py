"""Scores a LiveKit agent session's call while it happens."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from livekit import rtc
from livekit.agents import AgentSession
from livekit.agents.voice import io

from talkgauge import jsontext
from talkgauge.agents.agent_call import TICK_SECONDS, AgentCall
from talkgauge.client.aio import SuiteLike
from talkgauge.client.blocking import Client

_ROLES = {"assistant": "agent", "user": "user"}


def attach(
    session: AgentSession[Any], client: Client, suite: SuiteLike = None, **options: Any
) -> AgentCall:
    """Call it before `session.start`. Keywords are as for AgentCall."""
    call, tapped = AgentCall(client, suite, **options), False

    def tap_audio() -> None:
        """A room gives the session its audio only as it starts."""
        nonlocal tapped
        if call.wants_audio and not tapped and session.input.audio and session.output.audio:
            tapped = True
            session.input.audio = _Microphone(call, session.input.audio)
            session.output.audio = _Speaker(call, session.output.audio)

    def state_changed(role: str, event: Any) -> None:
        tap_audio()
        if event.new_state == "speaking":
            call.started(role, time.time() - event.created_at)
        elif event.old_state == "speaking":
            call.stopped(role, time.time() - event.created_at)

    def item_added(event: Any) -> None:
        item = event.item
        if item.type == "agent_handoff" and item.old_agent_id:
            call.call.add_event({"name": "handoff", "start_seconds": call.now})
        elif item.type == "message" and item.role in _ROLES and item.text_content:
            call.said_whole(_ROLES[item.role], item.text_content, interrupted=item.interrupted)

    def tools_executed(event: Any) -> None:
        for request, output in event.zipped():
            arguments = request.arguments
            with suppress(ValueError):
                arguments = jsontext.loads(arguments)
            call.tool_called(request.name, arguments, request.call_id, request.created_at)
            if output:
                call.tool_answered(request.name, output.output, request.call_id, output.is_error)

    tap_audio()
    session.on("user_state_changed", lambda event: state_changed("user", event))
    session.on("agent_state_changed", lambda event: state_changed("agent", event))
    session.on("conversation_item_added", item_added)
    session.on("function_tools_executed", tools_executed)
    session.on("close", lambda _: call.finish())
    return call


class _Microphone(io.AudioInput):
    def __init__(self, call: AgentCall, source: io.AudioInput) -> None:
        super().__init__(label="talkgauge", source=source)
        self._call = call

    async def __anext__(self) -> rtc.AudioFrame:
        frame = await super().__anext__()
        self._call.heard("user", frame.data.tobytes(), frame.sample_rate, frame.num_channels)
        return frame


class _Speaker(io.AudioOutput):
    """Speech is made faster than it is played, so it is passed on as the user hears it."""

    def __init__(self, call: AgentCall, sink: io.AudioOutput) -> None:
        super().__init__(
            label="talkgauge",
            capabilities=io.AudioOutputCapabilities(pause=True),
            next_in_chain=sink,
            sample_rate=sink.sample_rate,
        )
        self._call = call
        self._unplayed = bytearray()
        self._rate, self._channels = sink.sample_rate or 0, 1
        self._played_until: float | None = None
        self._paused = False
        self.on("playback_started", lambda _: self._play())
        self.on("playback_finished", self._finished)
        if self._rate:
            call.expect_audio("agent", self._rate)

    @property
    def _sink(self) -> io.AudioOutput:
        assert self.next_in_chain
        return self.next_in_chain

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        self._rate, self._channels = frame.sample_rate, frame.num_channels
        self._unplayed += frame.data.tobytes()
        await super().capture_frame(frame)
        await self._sink.capture_frame(frame)

    def flush(self) -> None:
        super().flush()
        self._sink.flush()

    def clear_buffer(self) -> None:
        self._sink.clear_buffer()

    def pause(self) -> None:
        self._pass_on()
        self._paused = True
        super().pause()

    def resume(self) -> None:
        self._pass_on()
        self._paused = False
        super().resume()

    def _play(self) -> None:
        self._played_until = self._played_until or time.monotonic()
        self._keep_passing_on()

    def _keep_passing_on(self) -> None:
        if self._played_until:
            self._pass_on()
            asyncio.get_running_loop().call_later(TICK_SECONDS / 2, self._keep_passing_on)

    def _pass_on(self) -> None:
        if self._played_until:
            samples = int((time.monotonic() - self._played_until) * self._rate)
            self._played_until += samples / self._rate
            size = 0 if self._paused else samples * 2 * self._channels
            if played := bytes(self._unplayed[:size]):
                self._call.heard("agent", played, self._rate, self._channels)
                del self._unplayed[:size]

    def _finished(self, _: object) -> None:
        self._pass_on()
        self._unplayed.clear()
        self._played_until = None
