"""A speech model behind an OpenAI-compatible transcription endpoint."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import openai
import soundfile

from talkgauge import jsontext
from talkgauge.v1 import result_pb2 as codes
from talkgauge_common.outcomes import Failure
from talkgauge_transcribe.recognizer import Window, Word
from talkgauge_transcribe.spectra import RATE, Floats

_OPENAI_URL = "https://api.openai.com/v1"
_TIMEOUT_SECONDS = 120
# OpenAI's Whisper names the language that it detected, where other servers give its code.
_CODES = {
    "english": "en", "spanish": "es", "french": "fr", "german": "de", "portuguese": "pt",
    "italian": "it", "dutch": "nl", "danish": "da", "hindi": "hi", "japanese": "ja",
    "chinese": "zh", "russian": "ru", "thai": "th",
}  # fmt: skip


class Endpoint:
    """A Recognizer. Only speech is sent, so silence is not paid for.

    A model that does not time its words is sent each clip alone, and the clip gives the times.
    """

    windows_per_batch = 1

    def __init__(self, model: str, base_url: str | None, api_key: str | None) -> None:
        if not base_url and not api_key:
            reason = f"openai:{model} needs TALKGAUGE_TRANSCRIBE_API_KEY or _BASE_URL"
            raise Failure(codes.ERROR_CODE_NOT_CONFIGURED, reason)
        self._model = model
        self._client = openai.OpenAI(
            base_url=base_url or _OPENAI_URL, api_key=api_key or "none", timeout=_TIMEOUT_SECONDS
        )
        self._times_words = True

    def recognize(self, windows: Sequence[Window], language: str) -> tuple[list[list[Word]], str]:
        [window] = windows
        try:
            if self._times_words and (timed := self._with_times(window, language)):
                return timed
            return [self._clip_by_clip(window, language)], language
        except openai.APIError as error:
            raise _failure(error) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            reason = "the transcription endpoint's answer is not a transcription"
            raise Failure(codes.ERROR_CODE_INVALID_REPLY, reason) from None

    def _with_times(self, window: Window, language: str) -> tuple[list[list[Word]], str] | None:
        form = {"response_format": "verbose_json", "timestamp_granularities": ["word"]}
        try:
            reply = self._ask(np.concatenate(window), language, **form)
        except (openai.BadRequestError, openai.UnprocessableEntityError):
            # If the request was at fault in another way, this raises and nothing is concluded.
            words = self._clip_by_clip(window, language)
            self._times_words = False
            return [words], language
        nested = [w for segment in reply.get("segments") or () for w in segment.get("words") or ()]
        timed = reply.get("words") or nested
        if reply["text"].strip() and not timed:
            self._times_words = False
            return None
        detected = (reply.get("language") or "").lower()
        code = detected if len(detected) <= 3 else _CODES.get(detected, "")
        return [_punctuated(timed, reply["text"])], language or code

    def _clip_by_clip(self, window: Window, language: str) -> list[Word]:
        words, start = [], 0.0
        for clip in window:
            end = start + len(clip) / RATE
            if text := self._ask(clip, language, response_format="json")["text"].strip():
                words.append(Word(f" {text}", start, end, timed=False))
            start = end
        return words

    def _ask(self, sound: Floats, language: str, **form: Any) -> Any:
        file = io.BytesIO()
        soundfile.write(file, sound.clip(-1, 1), RATE, "PCM_16", format="WAV")
        reply = self._client.audio.transcriptions.with_raw_response.create(
            file=("speech.wav", file.getvalue(), "audio/wav"),
            model=self._model,
            language=language or openai.omit,
            **form,
        )
        return jsontext.loads(reply.text)


def _punctuated(timed: list[Any], text: str) -> list[Word]:
    """The timed words come bare, so each takes its part of the text."""
    text, at = f" {text.strip()}", 0
    starts: list[int] = []
    for entry in timed:
        word = entry["word"].strip()
        if (found := text.find(word, at)) < 0:
            return [
                Word(f" {e['word'].strip()}", float(e["start"]), float(e["end"])) for e in timed
            ]
        space = text.rfind(" ", at, found)
        starts.append((found if space < 0 else space) if starts else 0)
        at = found + len(word)
    return [
        Word(text[first:last], float(entry["start"]), float(entry["end"]))
        for entry, first, last in zip(timed, starts, [*starts[1:], None], strict=False)
    ]


def _failure(error: openai.APIError) -> Failure:
    """The server's own words are left out, as they may quote the key or the speech."""
    if not isinstance(error, openai.APIStatusError):
        reason = "the transcription endpoint did not answer: check TALKGAUGE_TRANSCRIBE_BASE_URL"
        return Failure(codes.ERROR_CODE_UNAVAILABLE, reason, retryable=True)
    status = error.status_code
    reason = f"the transcription endpoint answered HTTP {status}"
    if status in (401, 403):
        return Failure(
            codes.ERROR_CODE_NOT_ALLOWED, f"{reason}: check TALKGAUGE_TRANSCRIBE_API_KEY"
        )
    if status in (408, 429) or status >= 500:
        return Failure(codes.ERROR_CODE_UNAVAILABLE, reason, retryable=True)
    advice = "check TALKGAUGE_TRANSCRIBE_MODEL, its _BASE_URL and the language"
    return Failure(codes.ERROR_CODE_NOT_CONFIGURED, f"{reason}: {advice}")
