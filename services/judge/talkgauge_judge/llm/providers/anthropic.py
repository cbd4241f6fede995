"""Claude, at Anthropic, on Bedrock or on Vertex."""

from typing import Any

import anthropic
import httpx2
from botocore.exceptions import BotoCoreError
from google.auth.exceptions import GoogleAuthError

from talkgauge import jsontext
from talkgauge.v1.result_pb2 import ERROR_CODE_NOT_CONFIGURED
from talkgauge_judge.llm import providers
from talkgauge_judge.llm.prompts import Prompt, Reply, ToolRequest
from talkgauge_judge.llm.providers import Began, Fallback, Server, errors
from talkgauge_judge.settings import Settings

_MARK = {"cache_control": {"type": "ephemeral"}}
# Bedrock rejects it for some models, and Vertex unless an organisation's policy allows it.
_NAMES_OF_THE_SCHEMA = {"output_config", "output_format", "structured_outputs", "structured"}


class Provider(providers.Provider):
    """Asks through the Messages API."""

    def __init__(self, server: Server, settings: Settings) -> None:
        super().__init__()
        self._effort = settings.judge_effort
        tier = settings.judge_tier
        self._headers = {"X-Amzn-Bedrock-Service-Tier": tier} if tier else {}
        self._client = _client(server, settings)
        # ANTHROPIC_CUSTOM_HEADERS may hold secrets that are meant for another server. The SDK has
        # no public way to refuse them.
        self._client._custom_headers = {}

    async def close(self) -> None:
        await self._client.close()

    async def _send(
        self, model: str, prompt: Prompt, fallbacks: Fallback, began: Began | None
    ) -> Reply:
        body = self._body(model, prompt, fallbacks)
        try:
            # The SDK's plain `post` gives dicts. Its typed replies take far more CPU time.
            answer: Any = await self._client.post(
                "/v1/messages",
                body=body | {"stream": True} if began else body,
                options={"headers": self._headers},
                cast_to=object,
                stream=began is not None,
                stream_cls=anthropic.AsyncStream[object],
            )
            if began:
                async with answer as events:
                    answer = await _assemble(events, began)
            reply = _reply(answer)
        except anthropic.APIStatusError as error:
            raise errors.refusal(error.status_code, error.body, error.response.headers) from None
        except (anthropic.APIConnectionError, httpx2.TransportError):
            raise errors.unreachable() from None
        except (BotoCoreError, GoogleAuthError, RuntimeError) as error:
            reason = f"the cloud's credentials could not be had ({type(error).__name__})"
            raise errors.Refusal(ERROR_CODE_NOT_CONFIGURED, reason) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise errors.malformed() from None
        reply.schema_enforced = Fallback.NO_SCHEMA not in fallbacks
        return reply

    def _remedies(self, refusal: errors.Refusal) -> list[Fallback]:
        return [Fallback.NO_SCHEMA] if refusal.parameters & _NAMES_OF_THE_SCHEMA else []

    def _body(self, model: str, prompt: Prompt, fallbacks: Fallback) -> dict[str, Any]:
        prefix = prompt.prefix
        blocks = [
            {"type": "text", "text": text, **(_MARK if marked else {})}
            for text, marked in prompt.parts
        ]
        messages: list[dict[str, Any]] = [{"role": "user", "content": blocks}]
        for step in prompt.steps:
            results: list[dict[str, Any]] = [
                {"type": "tool_result", "tool_use_id": call.id, "content": result}
                for call, result in zip(step.reply.calls, step.results, strict=True)
            ]
            if step is prompt.steps[-1]:
                results[-1] |= _MARK
            messages.append({"role": "assistant", "content": step.reply.message})
            messages.append({"role": "user", "content": results})
        body = {
            "model": model,
            "max_tokens": prompt.max_tokens,
            "system": prefix.system,
            "messages": messages,
        }
        output: dict[str, Any] = {"effort": self._effort} if self._effort else {}
        if Fallback.NO_SCHEMA not in fallbacks:
            output["format"] = {"type": "json_schema", "schema": prefix.schema}
        if output:
            body["output_config"] = output
        if prefix.tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in prefix.tools
            ]
        return body


def _client(
    server: Server, settings: Settings
) -> anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex:
    common: dict[str, Any] = {
        "http_client": anthropic.DefaultAioHttpClient(follow_redirects=False),
        "max_retries": 0,
        "timeout": anthropic.Timeout(None, connect=5),
        "open_telemetry": False,
    }
    url, region = server.base_url, settings.judge_region or ""
    if settings.judge_platform == "bedrock":
        return anthropic.AsyncAnthropicBedrock(
            base_url=url, api_key=server.key, aws_region=region, **common
        )
    if settings.judge_platform == "vertex":
        project = settings.judge_project or ""
        return anthropic.AsyncAnthropicVertex(
            base_url=url, access_token=server.key, region=region, project_id=project, **common
        )
    # Left unset, the SDK would take a URL and a key from the environment.
    url = (url or "https://api.anthropic.com").removesuffix("/v1")
    return anthropic.AsyncAnthropic(base_url=url, api_key=server.key or "none", **common)


async def _assemble(events: Any, began: Began) -> dict[str, Any]:
    """A streamed message, as it would have come whole. Only a reply without tools is streamed."""
    message: dict[str, Any] = {}
    text = []
    async for event in events:
        if event["type"] == "message_start":
            message = event["message"]
            began()
        elif event["type"] == "content_block_start":
            text.append(event["content_block"].get("text", ""))
        elif event["type"] == "content_block_delta":
            text.append(event["delta"].get("text", ""))
        elif event["type"] == "message_delta":
            message["stop_reason"] = event["delta"]["stop_reason"]
            message["usage"] |= {name: n for name, n in event["usage"].items() if n is not None}
    if not message.get("stop_reason"):
        raise errors.broken("stopped in the middle of its reply")
    return message | {"content": [{"type": "text", "text": "".join(text)}]}


def _reply(message: Any) -> Reply:
    blocks, usage = message["content"], message["usage"]
    read = usage.get("cache_read_input_tokens") or 0
    return Reply(
        model=message["model"],
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        calls=[
            ToolRequest(block["id"], block["name"], jsontext.dumps(block["input"]))
            for block in blocks
            if block["type"] == "tool_use"
        ],
        stop=message["stop_reason"],
        message=blocks,
        input_tokens=usage["input_tokens"] + read + (usage.get("cache_creation_input_tokens") or 0),
        cached_tokens=read,
        output_tokens=usage["output_tokens"],
    )
