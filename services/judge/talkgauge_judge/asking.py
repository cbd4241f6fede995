"""Puts questions to a model and checks its answers. Every kind of metric comes this way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_common.outcomes import Failure
from talkgauge_judge.agentic.toolbox import Toolbox
from talkgauge_judge.llm.models import CacheWarmup, Model
from talkgauge_judge.llm.prompts import Prefix, Prompt, Reply, Step, digest
from talkgauge_judge.llm.providers.errors import Refusal
from talkgauge_judge.llm.spending import Payer, expected_tokens
from talkgauge_judge.prompting import answers
from talkgauge_judge.prompting.answers import Answer, BadAnswer, Question
from talkgauge_judge.response_cache import Response

_TOKENS_PER_FURTHER_ANSWER = 256
_LAST_STEP = "\n\nYou have no tool calls left. Give your final reply now."


@dataclass(eq=False)
class Request:
    """Some questions that go to the model together, with a second try for unusable answers."""

    model: Model
    prefix: Prefix
    questions: Sequence[Question]
    payer: Payer
    toolbox: Toolbox | None = None
    warmup: CacheWarmup | None = None
    cache_background: bool = False
    key: str = field(init=False)
    _steps: list[Step] = field(default_factory=list)
    _spent: int = 0
    _schema_enforced: bool = True

    def __post_init__(self) -> None:
        self.key = digest(self.model.name, self.prefix.digest, answers.numbered(self.questions))

    async def ask(self) -> Response:
        """Raises the failures that are this caller's alone, such as its budget's."""
        try:
            found = await self._answers(self.questions, "")
        except Refusal as refusal:
            if refusal.retryable:
                raise
            found = [refusal] * len(self.questions)
        bad = {at: item for at, item in enumerate(found) if isinstance(item, BadAnswer)}
        if bad:
            # One more try. The model is told what was wrong, but is not shown its reply.
            faults = " It ".join(dict.fromkeys(f"{item.fault}." for item in bad.values()))
            note = f"\n\nYour last reply could not be used. It {faults}"
            try:
                again = await self._answers([self.questions[at] for at in bad], note)
            except Failure:
                again = list(bad.values())
            for at, item in zip(bad, again, strict=True):
                found[at] = item
        return Response(self.payer.usages[0].model, found, self._schema_enforced)

    async def _answers(self, questions: Sequence[Question], note: str) -> list[Answer | Failure]:
        prompt = Prompt(
            self.prefix,
            answers.numbered(questions) + note,
            self.model.max_output_tokens + _TOKENS_PER_FURTHER_ANSWER * (len(questions) - 1),
            cache_background=self.cache_background,
            cache_material=bool(self.warmup or self.toolbox),
            exact_schema=answers.exact_schema(questions) if note else None,
        )
        if self.toolbox:
            reply = await self._investigate(prompt, self.toolbox)
        else:
            reply = await self.model.ask(prompt, self.payer, self.warmup)
        self._schema_enforced = reply.schema_enforced
        return answers.read(reply.text, questions)

    async def _investigate(self, prompt: Prompt, toolbox: Toolbox) -> Reply:
        spec = toolbox.spec
        while True:
            prompt = replace(prompt, steps=tuple(self._steps))
            if self._spent + expected_tokens(prompt) > spec.max_tokens:
                raise _exhausted(f"{spec.max_tokens:,} tokens", "max_tokens")
            reply = await self.model.ask(prompt, self.payer)
            self._spent += reply.input_tokens + reply.output_tokens or expected_tokens(prompt)
            if not reply.calls:
                return reply
            if len(self._steps) == spec.max_steps:
                raise _exhausted(f"{spec.max_steps} steps", "max_steps")
            results = await toolbox.run(reply.calls)
            if len(self._steps) + 1 == spec.max_steps:
                results[-1] += _LAST_STEP
            self._steps.append(Step(reply, results))


def _exhausted(limit: str, option: str) -> Failure:
    reason = f"the investigation reached no answer within {limit}: raise `{option}`"
    return Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
