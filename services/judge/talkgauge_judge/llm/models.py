"""The models that the operator allows, and how one is asked: paced, retried and paid for."""

import asyncio
import importlib
import random
from collections.abc import Callable
from urllib.parse import urlsplit

from pydantic import SecretStr

from talkgauge.errors import MissingExtra
from talkgauge.v1 import result_pb2 as pb
from talkgauge_common import deadlines
from talkgauge_common.outcomes import Failure, Invalid
from talkgauge_common.single_flight import SingleFlight
from talkgauge_judge.llm import truncation
from talkgauge_judge.llm.prompts import Prompt, Reply, digest
from talkgauge_judge.llm.providers import Provider, Server, errors
from talkgauge_judge.llm.spending import Payer, expected_tokens
from talkgauge_judge.llm.throttle import Throttle, gave_up
from talkgauge_judge.settings import CLAUDE_CLOUDS, Settings

_PASSING_ATTEMPTS = 3
_SHORTEST_STALL_SECONDS = 60
_LONGEST_LEAD_SECONDS = 15
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_BAD_STOPS = {
    "refusal": (pb.ERROR_CODE_INVALID_REPLY, "the model refused to answer"),
    "max_tokens": (
        pb.ERROR_CODE_INVALID_REPLY,
        "the model's reply was cut off at its token limit: raise TALKGAUGE_JUDGE_MAX_OUTPUT_TOKENS",
    ),
    "schema_enforcement_failed": (
        pb.ERROR_CODE_INVALID_REPLY,
        "the provider could not hold the model's reply to the schema",
    ),
    "unfinished": (pb.ERROR_CODE_INVALID_REPLY, "the provider ended the model's reply early"),
    "model_context_window_exceeded": (pb.ERROR_CODE_LIMIT_EXCEEDED, str(errors.too_long())),
}


class CacheWarmup:
    """Requests with one prefix. A provider's cache holds it only once a reply has begun."""

    def __init__(self) -> None:
        self.taken = False
        self.began = asyncio.Event()


class Model:
    """One model on one server."""

    def __init__(
        self, name: str, server: Server, provider: Provider, throttle: Throttle, settings: Settings
    ) -> None:
        self.name = name
        self.id = name.partition(":")[2]
        self.max_output_tokens = settings.judge_max_output_tokens
        self._server = server
        self._provider = provider
        self._throttle = throttle
        self._settings = settings

    def setup(self, *, listening: bool) -> str:
        """The model's name, and a hash of any other settings that decide its answers."""
        settings, url = self._settings, urlsplit(self._server.base_url or "")
        # On Azure, or on a server of one's own, only the address says which model a name means.
        is_telling = self._server.platform in (None, "azure") and url.hostname not in _LOOPBACK
        deciding = (
            f"{url.hostname}{url.path.removesuffix('/v1')}" if is_telling else "",
            None if listening else settings.judge_effort,
            sorted(set(settings.judge_redact)),
            settings.judge_redact_patterns,
        )
        return f"{self.name} {digest(*deciding)[:8]}" if any(deciding) else self.name

    async def ask(self, prompt: Prompt, payer: Payer, warmup: CacheWarmup | None = None) -> Reply:
        """A whole reply, or a Failure. With a `warmup`, the first request goes before the rest."""
        if prompt.tokens > (limit := self._settings.judge_max_input_tokens):
            raise errors.too_long(f"the conversation is too long, at over {limit:,} tokens")
        since = self._throttle.pauses
        if warmup and not warmup.taken:
            warmup.taken = True
            try:
                reply = await self._send_with_retries(prompt, payer, since, warmup.began.set)
            finally:
                warmup.began.set()
        else:
            if warmup:
                await warmup.began.wait()
            reply = await self._send_with_retries(prompt, payer, since, None)
        if self._server.platform is None:
            await truncation.check(
                prompt, reply, lambda probe: self._send_with_retries(probe, payer, since, None)
            )
        if reply.stop in _BAD_STOPS:
            raise errors.Refusal(*_BAD_STOPS[reply.stop])
        return reply

    async def _send_with_retries(
        self, prompt: Prompt, payer: Payer, since: int, began: Callable[[], None] | None
    ) -> Reply:
        expected = expected_tokens(prompt)
        attempts = transient_failures = 0
        async with payer.budget.holding(expected):
            while True:
                try:
                    async with self._throttle.turn(payer.deadline, since):
                        reply = await self._attempt(prompt, payer, began)
                except errors.Refusal as refusal:
                    if refusal.kind == "final":
                        raise
                    attempts += 1
                    transient_failures += refusal.kind == "passing"
                    if (
                        attempts >= self._settings.judge_max_attempts
                        or transient_failures >= _PASSING_ATTEMPTS
                    ):
                        raise gave_up(str(refusal), f"still so after {attempts} attempts") from None
                    if refusal.kind == "passing":
                        await asyncio.sleep(random.uniform(0.1, 0.2) * 2**transient_failures)
                else:
                    # A server that reports no usage must not make a budget endless.
                    payer.budget.spent += reply.input_tokens + reply.output_tokens or expected
                    payer.charge(reply)
                    return reply

    async def _attempt(
        self, prompt: Prompt, payer: Payer, began: Callable[[], None] | None
    ) -> Reply:
        left = deadlines.remaining(payer.deadline)
        timer = None
        if began:
            # A stalled first request must not hold up the others for long. A slow tier is no stall.
            patience = left / 4
            if not self._settings.judge_tier:
                patience = min(patience, _LONGEST_LEAD_SECONDS)
            timer = asyncio.get_running_loop().call_later(patience, began)
        try:
            async with asyncio.timeout(max(left / 2, _SHORTEST_STALL_SECONDS)):
                return await self._provider.send(self.id, prompt, began)
        except (TimeoutError, asyncio.CancelledError) as error:
            # The provider may bill a request that we gave up on.
            payer.budget.spent += prompt.tokens
            if isinstance(error, asyncio.CancelledError):
                raise
            raise errors.broken("did not answer in time") from None
        finally:
            if timer:
                timer.cancel()


class Models:
    """Finds the model that a metric names, and opens each server's connection once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._opened: SingleFlight[Server, tuple[Provider, Throttle]] = SingleFlight({})

    async def get(self, name: str = "", *, listening: bool = False) -> Model:
        """Raises Invalid if it is not allowed, and another Failure if it is not set up."""
        settings = self._settings
        default = settings.judge_audio_model if listening else settings.judge_model
        if default is None:
            raise Failure(pb.ERROR_CODE_NOT_CONFIGURED, _DEAF if listening else _OFF)
        allowed = [default] + [
            other
            for other in settings.judge_allowed_models
            if not listening or other.startswith("openai:")
        ]
        chosen = [m for m in allowed if not name or name in (m, m.partition(":")[2])]
        if not chosen:
            choices = f"TALKGAUGE_JUDGE_ALLOWED_MODELS leaves only {', '.join(allowed)}"
            raise Invalid("model", f"'{name}' is not allowed: {choices}")
        server = self._server(chosen[0].partition(":")[0], listening)
        opened = await self._opened.get(server, lambda: self._open(server))
        return Model(chosen[0], server, *opened, settings)

    async def close(self) -> None:
        await self._opened.settle()
        for provider, _ in self._opened.known.values():
            await provider.close()

    def _server(self, provider: str, listening: bool) -> Server:
        settings = self._settings
        url, key = settings.judge_base_url, settings.judge_api_key
        platform = settings.judge_platform
        if listening:
            url, key = _audio_server(settings)
            if platform in CLAUDE_CLOUDS or url != settings.judge_base_url:
                platform = None
        if not (url or key or platform in CLAUDE_CLOUDS):
            prefix = "TALKGAUGE_JUDGE_AUDIO" if listening else "TALKGAUGE_JUDGE"
            reason = f"set {prefix}_API_KEY, or {prefix}_BASE_URL for a server of your own"
            raise Failure(pb.ERROR_CODE_NOT_CONFIGURED, f"the judge has no key: {reason}")
        return Server.at(provider, url, key.get_secret_value().strip() if key else None, platform)

    async def _open(self, server: Server) -> tuple[Provider, Throttle]:
        settings = self._settings
        name = f"talkgauge_judge.llm.providers.{server.provider}"
        try:
            module = await asyncio.to_thread(importlib.import_module, name)
        except ModuleNotFoundError as error:
            raise Failure(pb.ERROR_CODE_NOT_CONFIGURED, str(MissingExtra("judge", error))) from None
        throttle = Throttle(settings.judge_concurrency, settings.judge_max_attempts)
        return module.Provider(server, settings), throttle


def _audio_server(settings: Settings) -> tuple[str | None, SecretStr | None]:
    """The judge's key goes only to the server that it was given for."""
    url, key = settings.judge_audio_base_url, settings.judge_audio_api_key
    if settings.judge_platform in CLAUDE_CLOUDS or url not in (None, settings.judge_base_url):
        return url, key
    if not settings.judge_base_url and (settings.judge_model or "").startswith("anthropic:"):
        return None, key
    return settings.judge_base_url, key or settings.judge_api_key


_OFF = (
    "the judge is off. To switch it on, set TALKGAUGE_JUDGE_MODEL to anthropic:<id> or"
    " openai:<id>, with TALKGAUGE_JUDGE_API_KEY or TALKGAUGE_JUDGE_BASE_URL"
)
_DEAF = "`listen` needs a model that hears: set TALKGAUGE_JUDGE_AUDIO_MODEL to openai:<id>"
