"""Any server that speaks OpenAI's chat completions: OpenAI, Gemini, vLLM, Ollama, llama.cpp."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from talkgauge_common.templating.paths import as_text
from talkgauge_judge.llm.prompts import Prompt, Reply, Tool, ToolRequest
from talkgauge_judge.llm.providers import Server, errors
from talkgauge_judge.settings import Settings

_ANSWER_TOOL = "submit_answer"
_STOPS = {"length": "max_tokens", "content_filter": "refusal"}
# Servers differ in how they can be held to a schema. When one rejects a way by naming one of its
# parameters, the next is tried. The last relies on the prompt, which always describes the reply.
_FALLBACKS = {
    "schema": ({"response_format", "json_schema"}, "tool"),
    "tool": ({"tools", "tool_choice"}, "prompt"),
}
_SMALLEST_CONTEXT = 2000


class Provider:
    def __init__(self, server: Server, settings: Settings) -> None:
        self._effort = settings.judge_effort
        self._ways: dict[tuple[str, bool], str] = {}
        # Left unset, the SDK would take a URL and a key from the environment.
        url = server.base_url or "https://api.openai.com"
        self._client = openai.AsyncOpenAI(
            base_url=url if urlsplit(url).path else f"{url}/v1",
            api_key=server.key or "none",
            http_client=openai.DefaultAioHttpClient(follow_redirects=False),
            max_retries=0,
            timeout=openai.Timeout(None, connect=5),
        )
        # These come from OPENAI_* variables, and may be secrets that are meant for another server.
        self._client.organization = self._client.project = None
        self._client._custom_headers = {}

    async def send(self, model: str, prompt: Prompt, began: Callable[[], None] | None) -> Reply:
        if prompt.prefix.tools:
            # On many servers a response format leaves the model no way to call a tool.
            return await self._send(model, prompt, "tool", began)
        key = model, prompt.prefix.sound is not None
        # OpenAI's audio models take function calls, but no response format.
        way = self._ways.get(key, "tool" if prompt.prefix.sound else "schema")
        while True:
            try:
                reply = await self._send(model, prompt, way, began)
            except errors.Refusal as refusal:
                parameters, way = _FALLBACKS.get(way, (set(), way))
                if prompt.exact_schema or not parameters & refusal.parameters:
                    raise
            else:
                self._ways[key] = way
                return reply

    async def close(self) -> None:
        await self._client.close()

    async def _send(
        self, model: str, prompt: Prompt, way: str, began: Callable[[], None] | None
    ) -> Reply:
        # The SDK's plain `post` gives dicts. Its typed replies would double our CPU time.
        body = self._body(model, prompt, way)
        try:
            if began is None:
                whole = await self._client.post("/chat/completions", body=body, cast_to=object)
            else:
                chunks = await self._client.post(
                    "/chat/completions",
                    body=body | {"stream": True, "stream_options": {"include_usage": True}},
                    cast_to=object,
                    stream=True,
                    stream_cls=openai.AsyncStream[object],
                )
                async with chunks:
                    whole = await _assemble(chunks, began)
            reply = _reply(whole)
        except openai.APIStatusError as error:
            raise errors.refusal(error.status_code, error.body, error.response.headers) from None
        except (openai.APIConnectionError, httpx2.TransportError):
            raise errors.unreachable() from None
        except openai.APIError as error:
            raise errors.refusal(200, error.body, {}) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise errors.malformed() from None
        if _was_cut(prompt, reply):
            reply.stop = "model_context_window_exceeded"
        return reply

    def _body(self, model: str, prompt: Prompt, way: str) -> dict[str, Any]:
        prefix = prompt.prefix
        text = "\n\n".join(filter(None, [prefix.background, prefix.material]))
        content: Any = f"{text}\n\n{prompt.question}".lstrip()
        if sound := prefix.sound:
            content = [
                {"type": "text", "text": text},
                {
                    "type": "input_audio",
                    "input_audio": {"data": sound.base64, "format": sound.format},
                },
                {"type": "text", "text": prompt.question},
            ]
        messages = [
            {"role": "system", "content": prefix.system},
            {"role": "user", "content": content},
        ]
        for step in prompt.steps:
            messages.append(step.reply.message)
            messages += [
                {"role": "tool", "tool_call_id": call.id, "content": result}
                for call, result in zip(step.reply.calls, step.results, strict=True)
            ]
        body = {"model": model, "messages": messages, "max_completion_tokens": prompt.max_tokens}
        if self._effort and not sound:
            body["reasoning_effort"] = self._effort
        if way == "schema":
            shape = {
                "name": "reply",
                "strict": True,
                "schema": prompt.exact_schema or prefix.schema,
            }
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        elif way == "tool":
            tools = [*prefix.tools, Tool(_ANSWER_TOOL, "Gives your final reply.", prefix.schema)]
            body["tools"] = [{"type": "function", "function": vars(tool)} for tool in tools]
            if not prefix.tools:
                body["tool_choice"] = {"type": "function", "function": {"name": _ANSWER_TOOL}}
        return body


async def _assemble(chunks: Any, began: Callable[[], None]) -> dict[str, Any]:
    """A streamed completion, as it would have come whole. Its only tool is the answer."""
    whole: dict[str, Any] = {}
    text, refusal, arguments, finish = [], [], [], None
    async for chunk in chunks:
        began()
        whole |= {name: chunk[name] for name in ("model", "usage") if chunk.get(name)}
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            text.append(delta.get("content") or "")
            refusal.append(delta.get("refusal") or "")
            for call in delta.get("tool_calls") or ():
                arguments.append(call.get("function", {}).get("arguments") or "")
            finish = choice.get("finish_reason") or finish
    if not finish:
        raise errors.broken("stopped in the middle of its reply")
    message = {"content": "".join(arguments or text), "refusal": "".join(refusal)}
    return whole | {"choices": [{"message": message, "finish_reason": finish}]}


def _reply(whole: Any) -> Reply:
    choice, usage = whole["choices"][0], whole.get("usage") or {}
    message = choice["message"]
    calls = [
        ToolRequest(
            call.get("id") or "", call["function"]["name"], as_text(call["function"]["arguments"])
        )
        for call in message.get("tool_calls") or ()
    ]
    text = message.get("content") or ""
    # An answer given beside other calls was given before their results were seen.
    if calls and all(call.name == _ANSWER_TOOL for call in calls):
        text, calls = "".join(call.arguments for call in calls), []
    if not isinstance(text, str):
        raise errors.malformed()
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
    )


def _was_cut(prompt: Prompt, reply: Reply) -> bool:
    """Some servers drop what does not fit, and say nothing. Then they count too few tokens."""
    if not _SMALLEST_CONTEXT <= reply.input_tokens < prompt.tokens * 0.75:
        return False
    # No tokenizer in common use has fewer tokens than words.
    texts = prompt.prefix.background, prompt.prefix.material, prompt.question
    return reply.input_tokens < sum(len(text.split()) for text in texts)
