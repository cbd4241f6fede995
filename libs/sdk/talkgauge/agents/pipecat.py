"""Scores a Pipecat pipeline's call while it happens."""

from typing import Any

from pipecat.frames import frames
from pipecat.observers.base_observer import BaseObserver, FramePushed
from pipecat.processors.frame_processor import FrameDirection
from pipecat.transports.base_output import BaseOutputTransport

from talkgauge.agents.agent_call import AgentCall
from talkgauge.client.aio import SuiteLike
from talkgauge.client.blocking import Client
from talkgauge.results.evaluation import Evaluation


class Observer(BaseObserver):
    """Add it to a pipeline's `observers`. Keywords are as for AgentCall."""

    def __init__(self, client: Client, suite: SuiteLike = None, **options: Any) -> None:
        super().__init__()
        self.agent_call = AgentCall(client, suite, **options)
        self._sentence, self._sentence_heard = "", False

    async def finish(self) -> Evaluation:
        """The results for the whole call."""
        return await self.agent_call.finish()

    async def on_push_frame(self, data: FramePushed) -> None:
        # What the output transport passes on has been played, so words cut off are left out.
        downstream = data.direction == FrameDirection.DOWNSTREAM
        if downstream and isinstance(data.source, BaseOutputTransport):
            self._played(data.frame, data.source.sample_rate)
        if data.first_push:
            self._happened(data.frame, downstream)

    def _played(self, frame: frames.Frame, rate: int) -> None:
        call = self.agent_call
        match frame:
            case frames.StartFrame() if rate:
                call.expect_audio("agent", rate)
            case frames.OutputAudioRawFrame():
                self._sentence_heard = True
                call.heard("agent", frame.audio, frame.sample_rate, frame.num_channels)
            case frames.BotStartedSpeakingFrame():
                call.started("agent")
            case frames.BotStoppedSpeakingFrame():
                if self._sentence and self._sentence_heard:
                    # Without word times, Pipecat drops all the words of a sentence that is cut off.
                    call.said("agent", self._sentence, interrupted=True)
                self._sentence = ""
                call.stopped("agent")
            case frames.TTSTextFrame():
                self._sentence = ""
                call.said("agent", frame.text)
            case frames.AggregatedTextFrame() if frame.will_be_spoken:
                self._sentence, self._sentence_heard = frame.text, False
            case frames.EndFrame() | frames.CancelFrame():
                call.finish()

    def _happened(self, frame: frames.Frame, downstream: bool) -> None:
        call = self.agent_call
        match frame:
            case frames.TranscriptionFrame():
                call.said("user", frame.text)
            case _ if not downstream:
                # The rest are sent both ways, or downstream only.
                return
            case frames.InputAudioRawFrame():
                call.heard("user", frame.audio, frame.sample_rate, frame.num_channels)
            case frames.VADUserStartedSpeakingFrame():
                call.started("user", frame.start_secs)
            case frames.VADUserStoppedSpeakingFrame():
                call.stopped("user", frame.stop_secs)
            case frames.FunctionCallInProgressFrame():
                call.tool_called(frame.function_name, frame.arguments, frame.tool_call_id)
            case frames.FunctionCallResultFrame():
                call.tool_answered(frame.function_name, frame.result, frame.tool_call_id)
            case frames.InputDTMFFrame():
                key = {"digits": frame.button.value}
                call.call.add_event({"name": "dtmf", "start_seconds": call.now, "attributes": key})
