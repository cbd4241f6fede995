"""Which parts of a conversation a metric shows the model."""

from dataclasses import dataclass

from talkgauge.v1.judge_pb2 import Scope
from talkgauge_judge.prompting.knowledge import Knowledge


@dataclass(frozen=True)
class PromptInputs:
    """What a metric shows the model. Metrics with the same one share a prompt's prefix."""

    scope_bytes: bytes
    transcript: bool
    traces: bool
    sound: bool
    tools: bool
    knowledge: Knowledge | None

    @property
    def scope(self) -> Scope:
        return Scope.FromString(self.scope_bytes)
