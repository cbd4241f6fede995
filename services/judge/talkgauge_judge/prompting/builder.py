"""Builds all that the model is shown of one conversation. This runs off the event loop."""

from dataclasses import dataclass, field
from functools import cached_property

from talkgauge.v1.conversation_pb2 import ROLE_SYSTEM, Conversation
from talkgauge_common.outcomes import NotApplicable, Skip
from talkgauge_common.worker.context import Context
from talkgauge_judge.llm.prompts import Prefix
from talkgauge_judge.prompting import answers, knowledge, rendering, scope, tools
from talkgauge_judge.prompting.inputs import PromptInputs
from talkgauge_judge.prompting.knowledge import Passage
from talkgauge_judge.prompting.redaction import Masker
from talkgauge_judge.prompting.remarks import RemarkMasker

_CONVERSATION_PASSAGES = 12
_QUESTION_PASSAGES = 2
# An investigator is handed a transcript up to this long, and reads a longer one with its tools.
_HANDED_CHARACTERS = 60_000


@dataclass(eq=False)
class PromptMaterial:
    """The part of a prompt that comes before the question."""

    prefix: Prefix
    shown: list[int]
    """The positions of the messages that the model can quote."""
    passages: list[Passage] = field(default_factory=list)


class PromptBuilder:
    """Builds one conversation's material, once for each different set of inputs."""

    def __init__(self, context: Context, masker: Masker) -> None:
        self.context = context
        self.masker = masker
        self.remarks = RemarkMasker(context.conversation.messages)
        self._built: dict[PromptInputs, PromptMaterial] = {}

    @cached_property
    def conversation(self) -> Conversation:
        """Masked. Nothing that is sent may come from any other copy."""
        return self.masker.message(self.context.conversation)

    def get(self, inputs: PromptInputs) -> PromptMaterial:
        if inputs not in self._built:
            self._built[inputs] = self._build(inputs)
        return self._built[inputs]

    def further_passages(self, inputs: PromptInputs, question: str) -> list[Passage]:
        """What the agent should have said, and did not, is found only by the question's words."""
        if not inputs.knowledge or inputs.knowledge.is_small or inputs.tools:
            return []
        found = inputs.knowledge.search([question], _QUESTION_PASSAGES)
        return [passage for passage in found if passage not in self.get(inputs).passages]

    def _build(self, inputs: PromptInputs) -> PromptMaterial:
        conversation = self.conversation
        chosen = scope.select(conversation.messages, inputs.scope)
        self._require_something(inputs, chosen)
        background, material, passages, sound = [], [], [], None
        if about := self.context.suite.agent.context.strip():
            background.append(rendering.quoted(f"ABOUT THE AGENT: {about}"))
        if inputs.sound:
            from talkgauge_judge.prompting import listening

            sound, description = listening.excerpt(self.context, inputs.scope, chosen)
            material.append(description)
        shown = chosen if inputs.transcript else []
        if shown:
            text = rendering.transcript(conversation, shown)
            if inputs.tools and len(text) > _HANDED_CHARACTERS:
                span = f"{len(shown)} messages, numbered from {shown[0]} to {shown[-1]}"
                text = f"TRANSCRIPT: too long to show here. Read its {span}, with your tools."
            material.append(text)
        elif inputs.sound:
            material.append("There are no messages to quote, so leave the evidence empty.")
        if inputs.traces:
            material.append(rendering.trace(conversation))
        if (base := inputs.knowledge) and not inputs.tools:
            if base.is_small:
                passages = base.whole
                background.append(knowledge.render(passages, "KNOWLEDGE BASE:"))
            else:
                messages = (self.context.conversation.messages[index] for index in chosen)
                said = [rendering.body(m) for m in messages if m.role != ROLE_SYSTEM]
                passages = base.search(said, _CONVERSATION_PASSAGES)
                extracts = knowledge.render(passages, "KNOWLEDGE BASE (extracts):")
                material.append(self.masker.text(extracts))
        prefix = Prefix(
            answers.INSTRUCTIONS + tools.INSTRUCTIONS * inputs.tools,
            answers.SCHEMA,
            background=self.masker.text("\n\n".join(background)),
            material="\n\n".join(filter(None, material)),
            sound=sound,
            tools=tools.offered(inputs) if inputs.tools else (),
        )
        # Worked out here, as they take a while for audio.
        _ = prefix.digest, prefix.tokens
        return PromptMaterial(prefix, shown, passages)

    def _require_something(self, inputs: PromptInputs, chosen: list[int]) -> None:
        conversation = self.conversation
        if inputs.sound and not conversation.recordings:
            raise Skip("the conversation has no recording")
        if chosen:
            return
        if inputs.sound and not conversation.messages and not inputs.scope.WhichOneof("range"):
            return
        if not scope.is_whole(inputs.scope):
            # A party who never speaks may be a fault of the call, or of its transcript.
            is_missing = scope.lacks_a_speaker(conversation.messages, inputs.scope)
            raise (Skip if is_missing else NotApplicable)("no message is in the metric's scope")
        if not inputs.sound and not (
            inputs.tools and (conversation.recordings or conversation.spans)
        ):
            raise Skip("the conversation has no messages to judge")
