"""The wire form of OpenAI's Chat Completions API."""

from typing import Any

from talkgauge_common.templating.paths import as_text
from talkgauge_judge.llm.prompts import Prompt, Reply, Tool, ToolRequest
from talkgauge_judge.llm.providers import Began, Fallback, errors, openai_cache

PATH = "/chat/completions"
STREAM = {"stream": True, "stream_options": {"include_usage": True}}

_ANSWER_TOOL = "submit_answer"
_STOPS = {
    "length": "max_tokens",
    "model_length": "model_context_window_exceeded",
    "content_filter": "refusal",
}


def body(prompt: Prompt, fallbacks: Fallback, effort: str | None) -> dict[str, Any]:
    prefix = prompt.prefix
    messages = [
        {"role": "system", "content": prefix.system},
        {"role": "user", "content": _content(prompt, fallbacks)},
    ]
    for step in prompt.steps:
        messages.append(step.reply.message)
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": result}
            for call, result in zip(step.reply.calls, step.results, strict=True)
        ]
    # Ollama reads only the old name, and OpenAI's reasoning models refuse it.
    limit = "max_completion_tokens" if Fallback.MAX_COMPLETION_TOKENS in fallbacks else "max_tokens"
    request = openai_cache.fields(prompt, fallbacks) | {
        "messages": messages,
        limit: prompt.max_tokens,
    }
    if effort:
        request["reasoning_effort"] = effort
    # On many servers a response format leaves the model no way to call a tool.
    if not prefix.tools and Fallback.NO_SCHEMA not in fallbacks:
        shape = {"name": "reply", "strict": True, "schema": prompt.exact_schema or prefix.schema}
        request["response_format"] = {"type": "json_schema", "json_schema": shape}
    elif prefix.tools or Fallback.NO_ANSWER_TOOL not in fallbacks:
        tools = [*prefix.tools, Tool(_ANSWER_TOOL, "Gives your final reply.", prefix.schema)]
        request["tools"] = [{"type": "function", "function": vars(tool)} for tool in tools]
        if not prefix.tools:
            request["tool_choice"] = {"type": "function", "function": {"name": _ANSWER_TOOL}}
    return request


def _content(prompt: Prompt, fallbacks: Fallback) -> Any:
    """One string, which every server takes, unless there is audio or a breakpoint."""
    parts = openai_cache.parts(prompt, fallbacks, "text")
    if sound := prompt.prefix.sound:
        audio = {"data": sound.base64, "format": sound.format}
        return [*parts[:-1], {"type": "input_audio", "input_audio": audio}, parts[-1]]
    if any("prompt_cache_breakpoint" in part for part in parts):
        return parts
    return "".join(part["text"] for part in parts)


async def assemble(chunks: Any, began: Began) -> Any:
    """A streamed completion, as it would have come whole. Its only tool is the answer."""
    whole: dict[str, Any] = {}
    text: list[str] = []
    refusal, arguments, finish = [], [], None
    async for chunk in chunks:
        whole |= {n: chunk[n] for n in ("model", "usage", "system_fingerprint") if chunk.get(n)}
        for choice in chunk.get("choices") or ():
            if not text:
                began()
            delta = choice.get("delta") or {}
            text.append(_text(delta.get("content")))
            refusal.append(delta.get("refusal") or "")
            for call in delta.get("tool_calls") or ():
                arguments.append(call.get("function", {}).get("arguments") or "")
            finish = choice.get("finish_reason") or finish
    if not finish:
        raise errors.broken("stopped in the middle of its reply")
    message = {"content": "".join(arguments or text), "refusal": "".join(refusal)}
    return whole | {"choices": [{"message": message, "finish_reason": finish}]}


def reply(whole: Any) -> Reply:
    choice, usage = whole["choices"][0], whole.get("usage") or {}
    message = choice["message"]
    calls = [
        ToolRequest(
            call.get("id") or "", call["function"]["name"], as_text(call["function"]["arguments"])
        )
        for call in message.get("tool_calls") or ()
    ]
    text = _text(message.get("content"))
    # An answer given beside other calls was given before their results were seen.
    if calls and all(call.name == _ANSWER_TOOL for call in calls):
        text, calls = "".join(call.arguments for call in calls), []
    sent = usage.get("prompt_tokens") or 0
    return Reply(
        model=whole.get("model") or "",
        text=text,
        calls=calls,
        stop="refusal" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"), ""),
        message={name: value for name, value in message.items() if value is not None},
        input_tokens=sent,
        cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        # Some servers count thinking only in the total.
        output_tokens=max(
            usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - sent
        ),
        from_ollama=whole.get("system_fingerprint") == "fp_ollama",
    )


def _text(content: Any) -> str:
    """Some servers give a list of parts, in which the thinking has a type of its own."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] in ("text", "output_text"))
