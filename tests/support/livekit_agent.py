"""A real LiveKit agent session on fake services: `python -m tests.support.livekit_agent FOLDER`."""

import asyncio
import json
import time

from livekit import rtc
from livekit.agents import Agent, AgentSession, function_tool, llm, stt, telemetry, tts, vad
from livekit.agents.types import DEFAULT_API_CONNECT_OPTIONS
from livekit.agents.voice import io

from tests.support import agent_script as script
from tests.support.agent_script import FRAME_SECONDS, RATE, SECONDS

_QUIET_SECONDS = 0.2


class Microphone(io.AudioInput):
    def __init__(self, caller):
        super().__init__(label="caller")
        self._frames = caller.microphone()

    async def __anext__(self):
        data = await anext(self._frames)
        return rtc.AudioFrame(data, RATE, 1, len(data) // 2)


class Speaker(io.AudioOutput):
    def __init__(self, caller):
        super().__init__(label="caller", capabilities=io.AudioOutputCapabilities(pause=False))
        self._caller = caller
        self._began = self._timer = None
        self._seconds = 0.0

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if self._began is None:
            self._began, self._seconds = time.time(), 0.0
            self._caller.agent_starts()
            self.on_playback_started(created_at=self._began)
        self._seconds += frame.duration

    def flush(self):
        super().flush()
        if self._began is not None and not self._timer:
            left = self._began + self._seconds - time.time()
            self._timer = asyncio.get_running_loop().call_later(left, self._finish, False)

    def clear_buffer(self):
        if self._timer:
            self._timer.cancel()
        if self._began is not None:
            self._finish(True)

    def _finish(self, interrupted):
        played, self._began, self._timer = time.time() - self._began, None, None
        self._caller.agent_stops()
        self.on_playback_finished(playback_position=played, interrupted=interrupted)


class Vad(vad.VAD):
    def __init__(self):
        super().__init__(capabilities=vad.VADCapabilities(update_interval=FRAME_SECONDS))

    def stream(self):
        return _VadStream(self)


class _VadStream(vad.VADStream):
    async def _main_task(self):
        speaking, spoken, quiet = False, 0.0, 0.0

        def send(kind, frame):
            event = vad.VADEvent(kind, 0, time.time(), spoken, quiet, [frame], speaking=speaking)
            event.raw_accumulated_speech = 0 if quiet else spoken
            event.raw_accumulated_silence = quiet
            self._event_ch.send_nowait(event)

        async for frame in self._input_ch:
            if not isinstance(frame, rtc.AudioFrame):
                continue
            loud = any(frame.data)
            spoken, quiet = spoken + loud * frame.duration, 0 if loud else quiet + frame.duration
            send(vad.VADEventType.INFERENCE_DONE, frame)
            if loud and not speaking:
                speaking = True
                send(vad.VADEventType.START_OF_SPEECH, frame)
            elif speaking and quiet >= _QUIET_SECONDS:
                speaking = False
                send(vad.VADEventType.END_OF_SPEECH, frame)
                spoken = 0.0


class Stt(stt.STT):
    def __init__(self, caller):
        super().__init__(capabilities=stt.STTCapabilities(streaming=False, interim_results=False))
        self._caller = caller

    async def _recognize_impl(self, buffer, *, language=None, conn_options):
        await asyncio.sleep(SECONDS["transcription"])
        heard = stt.SpeechData(language="en", text=self._caller.saying)
        return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[heard])


class Llm(llm.LLM):
    def chat(self, *, chat_ctx, tools=None, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return _LlmStream(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options)


class _LlmStream(llm.LLMStream):
    async def _run(self):
        await asyncio.sleep(SECONDS["model"])
        last = self._chat_ctx.items[-1]
        text = script.reply_to(getattr(last, "output", "") or getattr(last, "text_content", ""))
        arguments = json.dumps(script.ARGUMENTS)
        call = llm.FunctionToolCall(name=script.TOOL, arguments=arguments, call_id="call_1")
        delta = llm.ChoiceDelta(role="assistant", content=text, tool_calls=[] if text else [call])
        self._event_ch.send_nowait(llm.ChatChunk(id="reply", delta=delta))


class Tts(tts.TTS):
    def __init__(self):
        capabilities = tts.TTSCapabilities(streaming=False)
        super().__init__(capabilities=capabilities, sample_rate=RATE, num_channels=1)

    def synthesize(self, text, *, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        return _TtsStream(tts=self, input_text=text, conn_options=conn_options)


class _TtsStream(tts.ChunkedStream):
    async def _run(self, emitter):
        await asyncio.sleep(SECONDS["synthesis"])
        emitter.initialize(request_id="r", sample_rate=RATE, num_channels=1, mime_type="audio/pcm")
        emitter.push(script.speech(self._input_text))
        emitter.flush()


class Forecaster(Agent):
    def __init__(self):
        super().__init__(instructions=script.INSTRUCTIONS)

    async def on_enter(self):
        self.session.generate_reply()

    @function_tool
    async def get_weather(self, city: str):
        """The weather in a city."""
        await asyncio.sleep(SECONDS["tools"])
        return script.RESULT


async def run_call(before_start=lambda session: None):
    """Make the call, and give the Caller. `before_start` may attach things to the session."""
    caller = script.Caller()
    session = AgentSession(
        vad=Vad(),
        stt=Stt(caller),
        llm=Llm(),
        tts=Tts(),
        aec_warmup_duration=None,
        turn_handling={
            "turn_detection": "vad",
            "endpointing": {"min_delay": 0.6},
            "interruption": {"mode": "vad", "resume_false_interruption": False},
            "preemptive_generation": {"enabled": False},
        },
    )
    session.input.audio, session.output.audio = Microphone(caller), Speaker(caller)
    before_start(session)
    await session.start(Forecaster(), record=False)
    await caller.call()
    await session.aclose()
    return caller


if __name__ == "__main__":
    script.main(run_call, telemetry.set_tracer_provider)
