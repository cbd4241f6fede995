"""The wire form of OpenAI's Responses API."""

from typing import Any

from talkgauge_judge.llm.prompts import Prompt, Reply, ToolRequest
from talkgauge_judge.llm.providers import Began, Fallback, errors, openai_cache

PATH = "/responses"
STREAM = {"stream": True}

_STOPS = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def body(prompt: Prompt, fallbacks: Fallback, effort: str | None) -> dict[str, Any]:
    prefix = prompt.prefix
    items = [{"role": "user", "content": openai_cache.parts(prompt, fallbacks, "input_text")}]
    for step in prompt.steps:
        items += step.reply.message
        items += [
            {"type": "function_call_output", "call_id": call.id, "output": result}
            for call, result in zip(step.reply.calls, step.results, strict=True)
        ]
    request = openai_cache.fields(prompt, fallbacks) | {
        "instructions": prefix.system,
        "input": items,
        "max_output_tokens": prompt.max_tokens,
        # Otherwise OpenAI keeps the conversation for 30 days or more.
        "store": False,
    }
    if effort:
        request["reasoning"] = {"effort": effort}
    if Fallback.NO_SCHEMA not in fallbacks:
        shape = {"name": "reply", "strict": True, "schema": prompt.exact_schema or prefix.schema}
        request["text"] = {"format": {"type": "json_schema", **shape}}
    if prefix.tools:
        request["tools"] = [{"type": "function", "strict": True, **vars(t)} for t in prefix.tools]
        if Fallback.NO_ENCRYPTED_REASONING not in fallbacks:
            request["include"] = ["reasoning.encrypted_content"]
    return request


async def assemble(events: Any, began: Began) -> Any:
    """A stream's last event holds the whole response."""
    async for event in events:
        # The events before this one come before the prompt has been read, and so cached.
        if event["type"] == "response.output_item.added":
            began()
        elif event["type"] == "error":
            raise errors.refusal(200, event, {})
        elif event["type"] in _LAST_EVENTS:
            return event["response"]
    raise errors.broken("stopped in the middle of its reply")


def reply(response: Any) -> Reply:
    if response.get("error"):
        raise errors.refusal(200, response["error"], {})
    output, usage = response["output"], response.get("usage") or {}
    # Messages before the last are remarks that the model made on the way.
    messages = [item["content"] for item in output if item["type"] == "message"]
    parts = messages[-1] if messages else []
    stop = "refusal" if any(part["type"] == "refusal" for part in parts) else ""
    if response["status"] != "completed":
        stop = _STOPS.get(
            (response.get("incomplete_details") or {}).get("reason", ""), "unfinished"
        )
    return Reply(
        model=response.get("model") or "",
        text="".join(part["text"] for part in parts if part["type"] == "output_text"),
        calls=[
            ToolRequest(item["call_id"], item["name"], item["arguments"])
            for item in output
            if item["type"] == "function_call"
        ],
        stop=stop,
        message=output,
        input_tokens=usage.get("input_tokens") or 0,
        cached_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
        output_tokens=usage.get("output_tokens") or 0,
    )
