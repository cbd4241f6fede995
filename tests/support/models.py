"""A strict stand-in for Anthropic's and OpenAI's APIs, on loopback.

    with StandIn() as model, talkgauge.local(**model.settings()) as client:
        model.answer = lambda question, request: "NO" if "refund" in question else "YES"
        model.script(Turn(status=429), Turn(stop="refusal"))    # the next two requests
        ...
        model.requests[0].text

`settings()` also suits `Server(...)` and `run_cli(...)`, so other processes can use it. To keep
its CPU time out of your own process, use `StandInProcess`.

The judge asks once more after a reply that it cannot use, so to make a metric fail that way, set
`answer` or `respond` rather than scripting one turn.
"""

import asyncio
import json
import re
import subprocess
import sys
import threading
import time
import urllib.request
from collections import deque
from dataclasses import dataclass, field

import psutil
from aiohttp import web

from tests.support import model_apis
from tests.support.data import ROOT
from tests.support.model_api_anthropic import Anthropic, Bedrock, Vertex
from tests.support.model_api_openai import ChatCompletions, Responses
from tests.support.model_apis import KEY, Rejected

_QUESTION = re.compile(r"^QUESTION \d+: ", re.MULTILINE)
# What a cache read and a cache write cost, as shares of the input price.
_READ_PRICE, _WRITE_PRICE = 0.1, 1.25


@dataclass
class Turn:
    """One reply. With nothing set, it answers the request's questions by `StandIn.answer`."""

    text: object = None
    """The reply's text. Anything but a string is sent as JSON."""
    calls: list = field(default_factory=list)
    """Tools to call, as (name, arguments)."""
    stop: str = "end_turn"
    """Or max_tokens, refusal, model_context_window_exceeded, schema_enforcement_failed."""
    status: int = 200
    message: str = "scripted error"
    retry_after: object = None
    error_body: object = None
    """Sent with `status`, in place of the API's usual error."""
    stall: bool = False
    """Never answer."""
    cut: bool = False
    """Drop the connection part of the way through."""
    stream_error: str = ""
    """Begin a stream, then send an error of this type."""


@dataclass
class Request:
    """One request, accepted or not."""

    provider: str
    path: str
    headers: dict
    body: dict
    arrived: float
    text: str = ""
    """All the text of its messages, without the system prompt."""
    audio: bytes = b""
    tool_results: list = field(default_factory=list)
    status: int = 200
    abandoned: bool = False
    """The caller hung up first."""
    truncated: bool = False
    """The model did not see all of it."""
    input_tokens: int = 0
    """Cache reads and writes included."""
    cache_read: int = 0
    cache_write: int = 0
    output_tokens: int = 0

    @property
    def questions(self):
        return _QUESTION.split(self.text)[1:]

    @property
    def billed(self):
        """Its input, in tokens at the full price."""
        plain = self.input_tokens - self.cache_read - self.cache_write
        return plain + self.cache_read * _READ_PRICE + self.cache_write * _WRITE_PRICE


def first_allowed(question, request):
    """YES, MET, the first category, or the bottom of the scale."""
    source = question if "\nAnswer " in question else request.text
    wanted = source.rpartition("\nAnswer ")[2].removeprefix("each ")
    found = re.match(r'with exactly one of "(.*?)"|with a whole number from (-?\d+)|(\w+)', wanted)
    return next(filter(None, found.groups()))


def _api(path):
    if path.endswith("/chat/completions"):
        return ChatCompletions()
    if path.endswith("/responses"):
        return Responses()
    if re.fullmatch(r"/model/[^/]+/invoke(-with-response-stream)?", path):
        return Bedrock()
    return Vertex() if re.search(r":(rawPredict|streamRawPredict)$", path) else Anthropic()


class _Address:
    url: str

    def settings(self, provider="anthropic", **more):
        """The judge's settings, as keywords. The `openai` ones include a model that hears.

        `openai` is a compatible server, and `responses` is OpenAI itself.
        """
        if provider == "responses":
            own = {"judge_model": "openai:gpt-5.6", "judge_platform": "openai"}
            return self.settings("openai", **own | more)
        models = {"judge_model": f"{provider}:stand-in"}
        if provider == "openai":
            models["judge_audio_model"] = "openai:stand-in-audio"
        url = self.url + "/v1" * (provider == "openai")
        return models | {"judge_base_url": url, "judge_api_key": KEY} | more


class StandIn(_Address):
    """Its attributes may be changed at any time."""

    def __init__(self, **attributes):
        self.reset()
        vars(self).update(attributes)

    def reset(self):
        self.answer = first_allowed
        """(question, request) -> the answer, or a dict with `answer`, `explanation`, `evidence`."""
        self.respond = lambda request: None
        """(request) -> a Turn, or None to go by `answer`. Scripted turns come first."""
        self.begin_seconds = 0
        self.finish_seconds = 0
        """When a reply begins and ends, both counted from the request."""
        self.busy_every = 0
        """Answer every nth request with 429."""
        self.context_tokens = 200_000
        self.unsupported = ()
        """What to reject: parameters, "parts" for content as a list, or "/responses"."""
        self.truncates = False
        """Drop what is past the context, as Ollama does, instead of refusing."""
        self.fingerprint = None
        """Ollama's is "fp_ollama"."""
        self.tokens = model_apis.tokens
        """(text) -> its tokens, in OpenAI's APIs."""
        self.thinking_part = ""
        """Give chat content as a list, whose first part holds these thoughts."""
        self.azure = False
        """Serve OpenAI's APIs at Azure's paths."""
        self.requests = []
        self.peak_in_flight = 0
        self._in_flight = 0
        self._turns = deque()
        self._cache = set()

    def script(self, *turns):
        self._turns.extend(turns)

    def totals(self):
        served = [request for request in self.requests if request.status == 200]
        kinds = ("input_tokens", "cache_read", "cache_write", "output_tokens", "billed")
        sums = {kind: sum(getattr(request, kind) for request in served) for kind in kinds}
        return sums | {"requests": len(self.requests), "served": len(served)}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=32 << 20)
        app.router.add_post("/control", self._control)
        app.router.add_post("/{path:.*}", self._serve)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _control(self, http):
        totals = self.totals()
        if (attributes := await http.json()) is not None:
            self.reset()
            vars(self).update(attributes)
        return web.json_response(totals)

    async def _serve(self, http):
        api = _api(http.path)
        body = await http.json()
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(api.name, http.path, headers, body, time.monotonic())
        self.requests.append(request)
        number = len(self.requests)
        self._in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self._in_flight)
        try:
            prefixes = api.read(request, self)
            turn = self._turns.popleft() if self._turns else self.respond(request) or Turn()
            if self.busy_every and number % self.busy_every == 0:
                turn = Turn(status=429)
            if turn.status != 200:
                raise Rejected(turn.message, turn.status, turn.retry_after, turn.error_body)
            return await self._reply(http, api, request, turn, prefixes)
        except Rejected as error:
            request.status = error.status
            headers = {} if error.retry_after is None else {"retry-after": str(error.retry_after)}
            body = error.body or api.error(error)
            return web.json_response(body, status=error.status, headers=headers)
        except asyncio.CancelledError:
            request.abandoned = True
            raise
        finally:
            self._in_flight = max(self._in_flight - 1, 0)

    async def _reply(self, http, api, request, turn, prefixes):
        readable, written = prefixes
        request.cache_read = max((n for key, n in readable if key in self._cache), default=0)
        if api.charges_for_writes and written:
            request.cache_write = written[-1][1] - request.cache_read
        if turn.stall:
            await asyncio.sleep(600)
        text, calls = self._content(request, turn)
        request.output_tokens = model_apis.tokens(text + json.dumps(calls))
        response = web.StreamResponse(headers={"content-type": api.stream_type})
        for event in api.early_events if api.is_streamed(request) else ():
            await response.prepare(http)
            await response.write(api.frame(event))
        await asyncio.sleep(self.begin_seconds)
        # An entry can be read only once its first reply has begun.
        self._cache.update(key for key, _ in written)
        rest = max(self.finish_seconds - self.begin_seconds, 0)
        whole = api.whole(request, text, calls, turn.stop)
        if not api.is_streamed(request):
            await asyncio.sleep(rest)
            if turn.cut:
                http.transport.close()
            return web.json_response(whole)
        await response.prepare(http)
        first, *others = api.events(request, whole)
        await response.write(api.frame(first))
        await asyncio.sleep(rest)
        if turn.stream_error:
            others = [api.failure(turn.stream_error)]
        await response.write(b"".join(map(api.frame, others[:3] if turn.cut else others)))
        return response

    def _content(self, request, turn):
        if turn.text is not None or turn.calls:
            text = turn.text if turn.text is not None else ""
            return text if isinstance(text, str) else json.dumps(text), turn.calls
        if not request.questions:
            return json.dumps(model_apis.example(model_apis.schema_of(request.body))), []
        answers = []
        for number, question in enumerate(request.questions, 1):
            given = self.answer(question, request)
            given = given if isinstance(given, dict) else {"answer": str(given)}
            answers.append({"question": number, "explanation": "Scripted.", "evidence": []} | given)
        return json.dumps({"answers": answers}), []


class StandInProcess(_Address):
    """A stand-in in a process of its own. Only its plain attributes can be set."""

    def __init__(self, **attributes):
        command = [sys.executable, "-m", "tests.support.models"]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True)
        self.url = self.process.stdout.readline().strip()
        self.reset(**attributes)

    def totals(self):
        return self._control(None)

    def reset(self, **attributes):
        self._control(attributes)

    def cpu_seconds(self):
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def _control(self, attributes):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.url}/control", json.dumps(attributes).encode()) as response:
            return json.load(response)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=20)


if __name__ == "__main__":
    with StandIn() as server:
        print(server.url, flush=True)
        # It serves until its input is closed, so it cannot outlive the process that started it.
        sys.stdin.read()
