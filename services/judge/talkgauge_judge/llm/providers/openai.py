"""OpenAI, Azure OpenAI, and compatible servers such as Gemini, vLLM, Ollama and llama.cpp."""

from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from talkgauge_judge.llm import providers
from talkgauge_judge.llm.prompts import Prompt, Reply
from talkgauge_judge.llm.providers import (
    Began,
    Fallback,
    Server,
    errors,
    openai_chat,
    openai_responses,
)
from talkgauge_judge.settings import Settings

# The fallback to try when an error names one of these.
_REMEDIES = {
    Fallback.NO_CACHE_MARKS: {"prompt_cache_breakpoint", "prompt_cache_options"},
    Fallback.NO_CACHE_KEY: {"prompt_cache_key"},
    Fallback.MAX_COMPLETION_TOKENS: {"max_tokens"},
    Fallback.NO_ENCRYPTED_REASONING: {"encrypted"},
    Fallback.NO_SCHEMA: {"response_format", "json_schema", "text.format"},
    Fallback.NO_ANSWER_TOOL: {"tools", "tool_choice"},
}


class Provider(providers.Provider):
    """OpenAI and Azure are asked through Responses. Other servers, and all audio, through chat."""

    def __init__(self, server: Server, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._platform = server.platform
        # Left unset, the SDK would take a URL and a key from the environment.
        url, key = server.base_url or "https://api.openai.com", server.key or "none"
        self._client = openai.AsyncOpenAI(
            base_url=url if urlsplit(url).path else f"{url}/v1",
            api_key=key,
            http_client=openai.DefaultAioHttpClient(follow_redirects=False),
            max_retries=0,
            timeout=openai.Timeout(None, connect=5),
        )
        # These come from OPENAI_* variables, and may be secrets that are meant for another server.
        # The SDK has no public way to refuse the headers.
        self._client.organization = self._client.project = None
        self._client._custom_headers = {}
        # Azure's gateways want a key in this header. An Entra token, with its dots, is no key.
        self._headers = {"api-key": key} if server.platform == "azure" and "." not in key else {}

    async def close(self) -> None:
        await self._client.close()

    async def _send(
        self, model: str, prompt: Prompt, fallbacks: Fallback, began: Began | None
    ) -> Reply:
        effort, tier = self._settings.judge_effort, self._settings.judge_tier
        if self._platform:
            fallbacks |= Fallback.MAX_COMPLETION_TOKENS
        if prompt.prefix.sound:
            # OpenAI's audio models take function calls, but none of these.
            fallbacks |= Fallback.NO_SCHEMA | Fallback.NO_CACHE_MARKS | Fallback.NO_CACHE_KEY
            effort = tier = None
        responses = bool(self._platform) != (Fallback.OTHER_API in fallbacks)
        api = openai_responses if responses and not prompt.prefix.sound else openai_chat
        body = {"model": model, **api.body(prompt, fallbacks, effort)}
        if tier:
            body["service_tier"] = tier
        try:
            # The SDK's plain `post` gives dicts. Its typed replies take far more CPU time.
            answer: Any = await self._client.post(
                api.PATH,
                body=body | api.STREAM if began else body,
                options={"headers": self._headers},
                cast_to=object,
                stream=began is not None,
                stream_cls=openai.AsyncStream[object],
            )
            if began:
                async with answer as events:
                    answer = await api.assemble(events, began)
            reply: Reply = api.reply(answer)
        except openai.APIStatusError as error:
            raise errors.refusal(error.status_code, error.body, error.response.headers) from None
        except (openai.APIConnectionError, httpx2.TransportError):
            raise errors.unreachable() from None
        except openai.APIError as error:
            raise errors.refusal(200, error.body, {}) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise errors.malformed() from None
        reply.schema_enforced = Fallback.NO_SCHEMA not in fallbacks or "tool_choice" in body
        return reply

    def _remedies(self, refusal: errors.Refusal) -> list[Fallback]:
        named = refusal.parameters
        if self._platform:
            # Azure lacks Responses in some regions, and for some models.
            other_api = self._platform == "azure" and (
                refusal.status == 404 or "operation" in named
            )
        else:
            # A proxy passes on OpenAI's own advice.
            other_api = "responses" in named
        remedies = [Fallback.OTHER_API] * other_api
        remedies += [fallback for fallback, names in _REMEDIES.items() if names & named]
        if not self._platform and refusal.is_rejection:
            # Not every server says which field it does not know.
            remedies.append(Fallback.NO_CACHE_MARKS | Fallback.NO_CACHE_KEY)
        return remedies
