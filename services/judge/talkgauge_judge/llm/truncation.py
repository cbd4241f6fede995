"""Catches a server that drops what does not fit its context, with no error, as Ollama does.

No estimate of a prompt's tokens is good enough in every language. So where there is cause for
doubt, the prompt is sent again with padding as long as the reply. If the server's count grows by
that much, the prompt and the reply both fitted. A count that was cut stays where it was.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_judge.llm.prompts import Prompt, Reply
from talkgauge_judge.llm.providers.errors import Refusal, too_long

_ONE_TOKEN = " the"
_MARGIN_TOKENS = 32
_SHORT_REPLY_TOKENS = 16
_SMALLEST_CUT_TOKENS = 500
_MOST_CHARACTERS_PER_TOKEN = 5


async def check(prompt: Prompt, reply: Reply, send: Callable[[Prompt], Awaitable[Reply]]) -> None:
    """Raises Refusal if the model that gave this reply did not see all of the prompt."""
    count = reply.input_tokens
    padding = reply.output_tokens + _MARGIN_TOKENS
    if reply.from_ollama:
        probe = replace(_padded(prompt, padding), max_tokens=_SHORT_REPLY_TOKENS)
    elif 0 < count < _characters(prompt) // _MOST_CHARACTERS_PER_TOKEN:
        probe = _padded(prompt, padding)
    elif _is_at_a_limit(count):
        # No whole message was dropped, so the padding can go last and leave the cache in use.
        probe = replace(prompt, question=prompt.question + _ONE_TOKEN * padding)
    else:
        return
    try:
        grown = (await send(probe)).input_tokens - count
    except Refusal as refusal:
        if refusal.code != ERROR_CODE_LIMIT_EXCEEDED:
            raise
        return  # A server that refuses a long prompt does not cut one.
    if grown < padding - _MARGIN_TOKENS // 2:
        raise too_long(
            "the model's server cut the prompt to fit its context"
            " (in Ollama, raise OLLAMA_CONTEXT_LENGTH)"
        )


def _padded(prompt: Prompt, tokens: int) -> Prompt:
    """Padded in its first part, as Ollama makes a message of each and drops the oldest."""
    prefix, padding = prompt.prefix, _ONE_TOKEN * tokens
    if prompt.cache_background:
        prefix = replace(prefix, background=prefix.background + padding)
    else:
        prefix = replace(prefix, material=prefix.material + padding)
    return replace(prompt, prefix=prefix)


def _characters(prompt: Prompt) -> int:
    results = (result for step in prompt.steps for result in step.results)
    return sum(len(text) for text, _ in prompt.parts) + sum(map(len, results))


def _is_at_a_limit(count: int) -> bool:
    """Contexts are round numbers, and a cut leaves all or half of one, give or take a few."""
    return count >= _SMALLEST_CUT_TOKENS and any((count + 1) % unit < 6 for unit in (500, 512))
