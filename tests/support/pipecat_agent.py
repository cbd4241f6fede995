"""A real Pipecat pipeline on fake services: `python -m tests.support.pipecat_agent FOLDER`."""

import asyncio
import json

from loguru import logger
from openai.types.chat import ChatCompletionChunk
from opentelemetry import trace
from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.adapters.llm.schemas.tools_schema import ToolsSchema
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.settings import STTSettings, TTSSettings
from pipecat.services.stt_service import SegmentedSTTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.utils.time import time_now_iso8601
from pipecat.utils.tracing.service_decorators import traced_stt, traced_tts
from pipecat.workers.runner import WorkerRunner

from tests.support import agent_script as script
from tests.support.agent_script import RATE, SECONDS

_AUDIO = TransportParams(audio_in_enabled=True, audio_out_enabled=True)


class Microphone(BaseInputTransport):
    def __init__(self, caller):
        super().__init__(_AUDIO)
        self._caller = caller

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)
        self._listening = self.create_task(self._listen())

    async def stop(self, frame):
        await self.cancel_task(self._listening)
        await super().stop(frame)

    async def _listen(self):
        async for data in self._caller.microphone():
            await self.push_audio_frame(frames.InputAudioRawFrame(data, RATE, 1))


class Speaker(BaseOutputTransport):
    def __init__(self, caller):
        super().__init__(_AUDIO)
        self._caller = caller

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        await asyncio.sleep(len(frame.audio) / 2 / RATE)
        return True

    async def push_frame(self, frame, direction=FrameDirection.DOWNSTREAM):
        if direction == FrameDirection.DOWNSTREAM:
            if isinstance(frame, frames.BotStartedSpeakingFrame):
                self._caller.agent_starts()
            elif isinstance(frame, frames.BotStoppedSpeakingFrame):
                self._caller.agent_stops()
        await super().push_frame(frame, direction)


class Vad(VADAnalyzer):
    def num_frames_required(self):
        return len(script.SILENCE) // 2

    def voice_confidence(self, buffer):
        return float(any(buffer))


class Stt(SegmentedSTTService):
    def __init__(self, caller):
        super().__init__(settings=STTSettings(model="fake", language=None), ttfs_p99_latency=0.4)
        self._caller = caller

    def can_generate_metrics(self):
        return True

    @traced_stt
    async def _handle_transcription(self, transcript, is_final, language=None):
        """Marks the class for tracing, as Pipecat's own services do."""

    async def run_stt(self, audio):
        await asyncio.sleep(SECONDS["transcription"])
        yield frames.TranscriptionFrame(self._caller.saying, "caller", time_now_iso8601())


class Llm(OpenAILLMService):
    def create_client(self, **_):
        return None

    async def get_chat_completions(self, context):
        await asyncio.sleep(SECONDS["model"])
        text = script.reply_to(context.get_messages()[-1]["content"])
        function = {"name": script.TOOL, "arguments": json.dumps(script.ARGUMENTS)}
        call = {"index": 0, "id": "call_1", "type": "function", "function": function}
        choice = {"index": 0, "delta": {"content": text} if text else {"tool_calls": [call]}}

        async def chunks():
            kind = "chat.completion.chunk"
            tokens = len(text.split()) + 1 if text else 20
            usage = {"prompt_tokens": 1, "completion_tokens": tokens, "total_tokens": tokens + 1}
            yield ChatCompletionChunk(
                id="r", created=0, model="m", object=kind, choices=[choice], usage=usage
            )

        return chunks()


class Tts(TTSService):
    def __init__(self):
        settings = TTSSettings(model="fake", voice="tone", language=None)
        super().__init__(push_start_frame=True, push_stop_frames=True, settings=settings)

    def can_generate_metrics(self):
        return True

    @traced_tts
    async def run_tts(self, text, context_id):
        await asyncio.sleep(SECONDS["synthesis"])
        yield frames.TTSAudioRawFrame(script.speech(text), RATE, 1, context_id=context_id)


async def get_weather(params):
    await asyncio.sleep(SECONDS["tools"])
    await params.result_callback(script.RESULT)


async def run_call(observers=()):
    """Make the call, and give the Caller. The observers see every frame."""
    caller, model = script.Caller(), Llm(api_key="dummy")
    model.register_function(script.TOOL, get_weather)
    turns = UserTurnStrategies(stop=[SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.4)])
    vad = Vad(params=VADParams(min_volume=0))
    tool = FunctionSchema(script.TOOL, "The weather in a city.", {"city": {"type": "string"}}, [])
    said = LLMContextAggregatorPair(
        LLMContext([{"role": "system", "content": script.INSTRUCTIONS}], ToolsSchema([tool])),
        user_params=LLMUserAggregatorParams(vad_analyzer=vad, user_turn_strategies=turns),
    )
    steps = [Microphone(caller), Stt(caller), said.user(), model, Tts(), Speaker(caller)]
    worker = PipelineWorker(
        Pipeline([*steps, said.assistant()]),
        params=PipelineParams(
            audio_out_sample_rate=RATE, enable_metrics=True, enable_usage_metrics=True
        ),
        conversation_id="forecast-1",
        enable_tracing=True,
        enable_rtvi=False,
        observers=list(observers),
    )
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await worker.queue_frame(frames.LLMRunFrame())
    await caller.call()
    await worker.queue_frame(frames.EndFrame())
    await running
    return caller


if __name__ == "__main__":
    logger.disable("pipecat")
    script.main(run_call, trace.set_tracer_provider)
