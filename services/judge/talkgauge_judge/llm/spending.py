"""Who pays for a request, and whether a run can afford it."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED, ModelUsage
from talkgauge_common.outcomes import Failure
from talkgauge_judge.llm.prompts import Prompt, Reply


class Budget:
    """The tokens that one run may spend. A request is sent only if it is expected to fit."""

    def __init__(self, limit: float = math.inf, name: str = "token budget") -> None:
        self.spent = 0
        self._limit = limit
        self._name = name
        self._held = 0
        self._settled = asyncio.Event()

    @asynccontextmanager
    async def holding(self, tokens: int) -> AsyncIterator[None]:
        """Set tokens aside while a request is out, so that requests sent together still fit."""
        while self.spent + self._held + tokens > self._limit:
            if self.spent + tokens > self._limit:
                reason = f"the {self._name} of {self._limit:,} does not cover this question"
                raise Failure(ERROR_CODE_LIMIT_EXCEEDED, f"{reason}: {self.spent:,} are spent")
            self._settled.clear()
            await self._settled.wait()
        self._held += tokens
        try:
            yield
        finally:
            self._held -= tokens
            self._settled.set()


def expected_tokens(prompt: Prompt) -> int:
    """On the high side, as JSON and numbers take more tokens than prose does."""
    return prompt.tokens * 4 // 3 + prompt.max_tokens // 32


@dataclass
class Payer:
    """The results that one request serves, and the limits that it is under."""

    usages: Sequence[ModelUsage]
    budget: Budget
    deadline: float

    def charge(self, reply: Reply) -> None:
        """Share the tokens out, so that a sum over results counts each of them once."""
        for kind in ("input_tokens", "cached_tokens", "output_tokens"):
            each, left = divmod(getattr(reply, kind), len(self.usages))
            for position, usage in enumerate(self.usages):
                setattr(usage, kind, getattr(usage, kind) + each + (position < left))
        for usage in self.usages:
            usage.model = reply.model or usage.model
