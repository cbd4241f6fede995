"""Runs Whisper on windows of speech.

Whisper is usually given 30 s, however little of it is speech. Here the encoder gets only the speech
and a second of silence, which is where most of the speed comes from.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from talkgauge.errors import suggest
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_DEFINITION
from talkgauge_common.outcomes import Failure
from talkgauge_transcribe.recognizer import Window, Word
from talkgauge_transcribe.spectra import FPS, HOP, RATE, Floats, mel_power
from talkgauge_transcribe.whisper.vocabulary import read_tokens, split_words

_FULL_FRAMES = 30 * FPS
_LEAST_FRAMES = 8 * FPS
"""Given less, Whisper often repeats itself."""
_STATES_PER_SECOND = 50
_MOST_TOKENS = 440
# Rates that no speech reaches, which cut a loop short. Some scripts take several tokens a letter.
_MOST_TOKENS_PER_SECOND = dict.fromkeys(("en", "es", "fr", "de", "pt", "it", "nl"), 9)
_MOST_IN_OTHER_LANGUAGES = 30
_ATTENTION_LEAD_SECONDS = 0.1
"""Whisper attends to a word about this long before it is said."""
_FIRST_WORD_SECONDS = 0.6
_QUIET_PEAK = 0.1
_FEW_TOKENS = 12
# Whisper's authors take a window for silence when both of these are passed.
_NO_SPEECH_PROBABILITY, _DOUBTFUL_LOG_PROBABILITY = 0.6, -1.0


class Whisper:
    """A Recognizer that holds one model's weights, which its threads share."""

    windows_per_batch = 6

    def __init__(self, folder: Path, device: str, threads: int) -> None:
        self._model = ctranslate2.models.Whisper(
            str(folder),
            device,
            compute_type="int8" if device == "cpu" else "auto",
            inter_threads=threads if device == "cpu" else 1,
            intra_threads=1,
        )
        self._tokens = read_tokens(folder)
        self._end = self._tokens.index("<|endoftext|>")
        self._special = {t[2:-2]: i for i, t in enumerate(self._tokens) if i > self._end}
        codes = [name for name in self._special if name.isalpha() and len(name) <= 3]
        self._languages = codes if self._model.is_multilingual else ["en"]

    def recognize(self, windows: Sequence[Window], language: str) -> tuple[list[list[Word]], str]:
        if language and language not in self._languages:
            reason = f"the speech model does not know the language '{language}': give a code"
            advice = f"such as en. {suggest(language, self._languages)}"
            raise Failure(ERROR_CODE_INVALID_DEFINITION, f"{reason} {advice}".strip())
        sounds = [np.concatenate(window) for window in windows]
        states = _stack([self._encode(sound, len(sound) // HOP + FPS) for sound in sounds])
        language = language or self._detect(states, sounds)
        found = self._decode(states, sounds, language)
        return [
            self._again(sound, language) if words is None or _has_derailed(words) else words
            for sound, words in zip(sounds, found, strict=True)
        ], language

    def _again(self, sound: Floats, language: str) -> list[Word]:
        """With the 30 s that Whisper is used to, and no way to loop."""
        states = _stack([self._encode(sound, _FULL_FRAMES)])
        words = self._decode(states, [sound], language, no_repeat_ngram_size=4)[0] or []
        return list(filter(_takes_time, words)) if _has_derailed(words) else words

    def _encode(self, sound: Floats, frames: int) -> Floats:
        """One window at a time, as a batch would be padded to its longest and spill the cache."""
        frames = min(max(frames // 2 * 2, _LEAST_FRAMES), _FULL_FRAMES)
        sound = sound * max(1.0, _QUIET_PEAK / (float(np.abs(sound).max()) + 1e-6))
        power = mel_power(np.pad(sound, (0, frames * HOP - len(sound))), self._model.n_mels)
        levels = np.log10(np.maximum(power, 1e-10))
        features = np.ascontiguousarray((np.maximum(levels, levels.max() - 8).T[None] + 4) / 4)
        states = self._model.encode(ctranslate2.StorageView.from_array(features), to_cpu=True)
        encoded: Floats = np.array(states.to(ctranslate2.DataType.float32))[0]
        return encoded

    def _detect(self, states: Any, sounds: Sequence[Floats]) -> str:
        if not self._model.is_multilingual:
            return "en"
        votes: Counter[str] = Counter()
        for sound, guesses in zip(sounds, self._model.detect_language(states), strict=True):
            votes.update({token[2:-2]: chance * len(sound) for token, chance in guesses})
        return votes.most_common(1)[0][0]

    def _decode(
        self, states: Any, sounds: Sequence[Floats], language: str, **search: int
    ) -> list[list[Word] | None]:
        """None for a window whose text never ends."""
        task = (language, "transcribe") if self._model.is_multilingual else ()
        start = [self._special[name] for name in ("startoftranscript", *task)]
        pace = _MOST_TOKENS_PER_SECOND.get(language, _MOST_IN_OTHER_LANGUAGES)
        most = min((max(map(len, sounds)) // RATE + 2) * pace, _MOST_TOKENS)
        results = self._model.generate(
            states,
            [[*start, self._special["notimestamps"]]] * len(sounds),
            # CTranslate2 keeps half of the length for a prompt.
            max_length=2 * most,
            beam_size=1,
            return_scores=True,
            return_no_speech_prob=True,
            **search,
        )
        texts = [
            []
            if _is_silence(result) or len(result.sequences_ids[0]) >= most
            else [i for i in result.sequences_ids[0] if i < self._end]
            for result in results
        ]
        unwritten: list[list[Word] | None] = [
            None if len(result.sequences_ids[0]) >= most else [] for result in results
        ]
        if not any(texts):
            return unwritten
        frames = [len(sound) // HOP for sound in sounds]
        paths = self._model.align(states, start, [ids or [0] for ids in texts], frames)
        return [
            self._words(ids, path.alignments, language) if ids else otherwise
            for ids, path, otherwise in zip(texts, paths, unwritten, strict=True)
        ]

    def _words(self, ids: list[int], path: list[tuple[int, int]], language: str) -> list[Word]:
        """`path` pairs tokens with states, from the first of each to the last."""
        tokens, states = np.array(path or [(0, 0)]).T
        entered = np.searchsorted(tokens, np.arange(len(ids) + 1)).clip(max=len(states) - 1)
        times = (states[entered] / _STATES_PER_SECOND + _ATTENTION_LEAD_SECONDS).tolist()
        split = split_words([self._tokens[i] for i in ids], language)
        words = [Word(text, times[first], times[last]) for text, first, last in split]
        if words:
            # The path must begin at the window's start, whatever noise comes before the first word.
            words[0] = replace(
                words[0], start=max(words[0].start, words[0].end - _FIRST_WORD_SECONDS)
            )
        return words


def _stack(encoded: Sequence[Floats]) -> Any:
    """Windows are decoded together, so the shorter are lengthened with their closing silence."""
    length, width = max(map(len, encoded)), encoded[0].shape[1]
    padded = [np.vstack([s, np.resize(s[-35:-5], (length - len(s), width))]) for s in encoded]
    return ctranslate2.StorageView.from_array(np.stack(padded))


def _is_silence(result: Any) -> bool:
    """Noise that passed for speech gives a few doubtful words. Hard speech gives many."""
    count = len(result.sequences_ids[0])
    # The score is a mean that does not count the closing token.
    doubtful: bool = result.scores[0] * count / (count + 1) < _DOUBTFUL_LOG_PROBABILITY
    return doubtful and (count < _FEW_TOKENS or result.no_speech_prob > _NO_SPEECH_PROBABILITY)


def _takes_time(word: Word) -> bool:
    return word.end - word.start > 0.03


def _has_derailed(words: Sequence[Word]) -> bool:
    """Whether many words take no time to say, as when Whisper is caught in a loop.

    Repetition alone shows nothing, as agents really do repeat themselves.
    """
    instant = sum(not _takes_time(word) for word in words)
    return instant > max(2, len(words) / 5) or any(len(word.text) > 80 for word in words)
