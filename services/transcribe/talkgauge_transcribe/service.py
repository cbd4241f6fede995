"""The transcribe worker. It has no metrics, and loads nothing heavy until a recording needs it."""

import asyncio
import contextvars
import hashlib
import importlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

from talkgauge.contract.needs import SPEAKERS
from talkgauge.errors import MissingExtra
from talkgauge.v1.conversation_pb2 import NEED_HEARD_WORDS, NEED_WORDS, Need, Transcript
from talkgauge_common.cpus import usable_cpus
from talkgauge_common.outcomes import Failure, Skip
from talkgauge_common.serving.capacity import WorkSlots
from talkgauge_common.serving.service import Workers
from talkgauge_common.single_flight import SingleFlight
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.runner import Task, WorkerService
from talkgauge_transcribe import models
from talkgauge_transcribe.recognizer import Recognizer
from talkgauge_transcribe.settings import Settings

_MOST_THREADS = 8
_RETRY_LOAD_SECONDS = 30
"""A model that failed to load fails a run's other conversations at once."""


class Worker(WorkerService[None]):
    """Each conversation has a thread, and they take turns at the speech model's threads."""

    name = "transcribe"

    def __init__(self, settings: Settings, peers: Workers) -> None:
        super().__init__(settings)
        self.setup = "" if settings.transcribe_model == "off" else settings.transcribe_model
        for module in ("ctranslate2", "soxr") if self.setup else ():
            if not find_spec(module):
                raise MissingExtra("transcribe", ModuleNotFoundError(name=module))
        self._settings = settings
        local = self.setup.startswith("whisper:")
        self._size = settings.transcribe_threads or (
            min(usable_cpus(), _MOST_THREADS) if local else _MOST_THREADS
        )
        # More conversations than threads, so that a few long calls leave room for short ones.
        at_once = self._size + 6
        self.slots = WorkSlots(at_once)
        self._conversations = ThreadPoolExecutor(at_once, "transcribe")
        self._model_threads = ThreadPoolExecutor(self._size, "speech-model")
        self._model: Future[Recognizer] | None = None
        self._load_ended = 0.0
        # Both needs of one conversation arrive together, and share one hearing.
        self._hearings: SingleFlight[bytes, Transcript] = SingleFlight(
            {}, keep=lambda _: False, stop_with_caller=True
        )

    async def run(self, tasks: Sequence[Task[None]], contexts: Sequence[Context]) -> None:
        for context in contexts:
            for need in context.item.produce:
                made: Transcript | Skip | Failure
                try:
                    made = await self._transcript(context, need)
                except (Skip, Failure) as outcome:
                    made = outcome
                context.produce(need, partial(_given, made))

    async def close(self) -> None:
        for threads in (self._conversations, self._model_threads):
            threads.shutdown(wait=False, cancel_futures=True)
        self._model = None

    async def _transcript(self, context: Context, need: Need.ValueType) -> Transcript:
        if not self.setup:
            raise Skip("transcription is off (TALKGAUGE_TRANSCRIBE_MODEL)")
        if not context.audio:
            raise Skip("the conversation has no recording")
        heard = await self._hearings.get(
            await asyncio.to_thread(_digest, context), partial(self._hear, context)
        )
        supplied = context.conversation.messages
        transcript = Transcript()
        if need == NEED_HEARD_WORDS:
            transcript.CopyFrom(heard)
        elif any(message.content for message in supplied if message.role in SPEAKERS):
            from talkgauge_transcribe.alignment import with_times

            transcript = await asyncio.to_thread(with_times, supplied, heard)
        else:
            from talkgauge_transcribe.alignment import with_other_entries

            transcript = with_other_entries(supplied, heard)
            if not heard.messages:
                transcript.gaps.add(need=NEED_WORDS, cause="no speech is heard in the recording")
        transcript.model = self.setup
        return transcript

    async def _hear(self, context: Context) -> Transcript:
        recognizer = await self._recognizer()
        hearing = await asyncio.to_thread(importlib.import_module, "talkgauge_transcribe.hearing")
        cancelled = threading.Event()
        work = partial(
            hearing.hear,
            context.conversation,
            context.audio,
            context.suite.transcription,
            recognizer,
            self._model_threads,
            self._size,
            cancelled,
        )
        try:
            loop, run = asyncio.get_running_loop(), contextvars.copy_context().run
            transcript: Transcript = await loop.run_in_executor(self._conversations, run, work)
            return transcript
        finally:
            cancelled.set()

    async def _recognizer(self) -> Recognizer:
        failed = self._model and self._model.done() and self._model.exception()
        if not self._model or (
            failed and time.monotonic() > self._load_ended + _RETRY_LOAD_SECONDS
        ):
            self._model = Future()
            # A caller that gives up leaves the download to the next, and Ctrl-C does not await it.
            self._model.set_running_or_notify_cancel()
            threading.Thread(target=self._load, args=(self._model,), daemon=True).start()
        return await asyncio.wrap_future(self._model)

    def _load(self, model: Future[Recognizer]) -> None:
        try:
            model.set_result(models.load(self._settings, self._size))
        except Exception as error:
            self._load_ended = time.monotonic()
            model.set_exception(error)


def _given(made: Transcript | Skip | Failure) -> Transcript:
    if isinstance(made, Exception):
        raise made.with_traceback(None)
    return made


def _digest(context: Context) -> bytes:
    messages = (context.conversation, context.suite.transcription)
    parts = (*(message.SerializeToString() for message in messages), *context.audio)
    return b"".join(hashlib.sha256(part).digest() for part in parts)
