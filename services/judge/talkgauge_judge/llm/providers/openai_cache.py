"""The prompt cache's fields, which both of OpenAI's APIs share.

From gpt-5.6 on, only a prefix that ends at a breakpoint is read, and a write costs extra.
"""

from typing import Any

from talkgauge_judge.llm.prompts import Prompt, digest
from talkgauge_judge.llm.providers import Fallback

_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def parts(prompt: Prompt, fallbacks: Fallback, kind: str) -> list[dict[str, Any]]:
    """The user's message, with a breakpoint after each part that will be read again."""
    mark = {} if Fallback.NO_CACHE_MARKS in fallbacks else _MARK
    *shared, (question, _) = prompt.parts
    if len(shared) > 1 and not prompt.cache_background:
        shared = [("\n\n".join(text for text, _ in shared), prompt.cache_material)]
    content = [
        {"type": kind, "text": f"{t}\n\n", **(mark if cached else {})} for t, cached in shared
    ]
    return [*content, {"type": kind, "text": question}]


def fields(prompt: Prompt, fallbacks: Fallback) -> dict[str, Any]:
    prefix = prompt.prefix
    body: dict[str, Any] = {}
    # The implicit breakpoint pays to write each question, which only an investigation reads again.
    if Fallback.NO_CACHE_MARKS not in fallbacks and not prefix.tools:
        body["prompt_cache_options"] = {"mode": "explicit"}
    if Fallback.NO_CACHE_KEY not in fallbacks:
        if prompt.cache_material:
            body["prompt_cache_key"] = prefix.digest
        elif prompt.cache_background:
            body["prompt_cache_key"] = digest(prefix.system, prefix.background)
    return body
