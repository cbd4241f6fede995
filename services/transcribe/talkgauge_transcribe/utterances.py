"""Cuts each voice's speech into utterances, and has a speech model put words to them."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from talkgauge_transcribe.recognizer import Recognizer, Word
from talkgauge_transcribe.spectra import FPS, Floats
from talkgauge_transcribe.tracks import Mask, Span, Tracks, runs

_MARGIN_FRAMES = 30
"""The sound kept on each side of speech, for soft beginnings and endings."""
_PAUSE_FRAMES = 2 * _MARGIN_FRAMES
"""A silence this long ends an utterance."""
_WINDOW_FRAMES = 18 * FPS
"""Longer windows give more context, but cost more for each second."""
_LONGEST_FRAMES = 26 * FPS
_SENTENCE_FRAMES = FPS
"""Speech this long is more than a hesitation or a cough."""
_HESITATION_GAP_FRAMES = 150


@dataclass(frozen=True)
class Voice:
    """One speaker: the track that holds them, and the frames in which they speak."""

    track: str
    speech: Mask


@dataclass(eq=False)
class Utterance:
    """One voice's speech between two pauses. Its words are timed on the conversation's clock."""

    voice: str
    speech: Span
    clip: Span
    """The speech with its margins."""
    words: list[Word] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words).strip()


def find_utterances(tracks: Tracks, voices: Mapping[str, Voice]) -> list[Utterance]:
    """In order of their clips' starts, and as yet without words."""
    utterances = []
    for track, power in tracks.power.items():
        stretches = sorted(
            (start, end, name)
            for name, voice in voices.items()
            if voice.track == track
            for start, end in runs(voice.speech)
        )
        joined: list[tuple[int, int, str]] = []
        for start, end, name in stretches:
            if joined and joined[-1][2] == name and start - joined[-1][1] < _PAUSE_FRAMES:
                start = joined.pop()[0]
            joined.append((start, end, name))
        pieces = [(*piece, name) for a, b, name in joined for piece in _shortened(a, b, power)]
        for index, (start, end, name) in enumerate(pieces):
            # A margin stops halfway to the next speech, which may be another's.
            before = (pieces[index - 1][1] + start) // 2 if index else 0
            after = (end + pieces[index + 1][0]) // 2 if index + 1 < len(pieces) else len(power)
            clip = Span(
                max(start - _MARGIN_FRAMES, before), min(end + _MARGIN_FRAMES, after), track
            )
            utterances.append(Utterance(name, Span(start, end, track), clip))
    return sorted(utterances, key=lambda utterance: utterance.clip)


def add_words(
    utterances: Sequence[Utterance],
    tracks: Tracks,
    recognizer: Recognizer,
    language: str,
    threads: Executor,
    at_once: int,
) -> str:
    """Fill in the words, and return the language.

    No more than `at_once` batches wait for the threads, so a long call takes turns with others.
    """
    windows = _windows(utterances, tracks)
    waiting: deque[tuple[list[list[Utterance]], Future[tuple[list[list[Word]], str]]]] = deque()

    def collect() -> str:
        groups, future = waiting.popleft()
        found, heard_language = future.result()
        for group, words in zip(groups, found, strict=True):
            _share_out(words, group, tracks)
        return heard_language if any(found) else ""

    try:
        while batch := list(islice(windows, recognizer.windows_per_batch)):
            future = threads.submit(recognizer.recognize, [clips for _, clips in batch], language)
            waiting.append(([group for group, _ in batch], future))
            # The first words settle the language for the rest.
            if len(waiting) >= at_once or not language:
                detected = collect()
                language = language or detected
        while waiting:
            collect()
    finally:
        for _, future in waiting:
            future.cancel()
    return language


def skipped(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Those worth a second hearing: Whisper sometimes passes over part of a window."""
    if not any(utterance.words for utterance in utterances):
        return []
    return [u for u in utterances if not u.words and len(u.speech) >= _SENTENCE_FRAMES]


def tidied(utterances: Sequence[Utterance]) -> list[Utterance]:
    """In order. Wordless speech joins the same voice's words just before or after it.

    It is an "um" that the model left out, or part of a number that it wrote as one word.
    """
    ordered = sorted(utterances, key=lambda utterance: utterance.speech)
    for step in (1, -1):
        kept: list[Utterance] = []
        for utterance in ordered[::step]:
            if (
                not utterance.words
                and kept
                and kept[-1].words
                and kept[-1].voice == utterance.voice
            ):
                earlier, later = sorted((kept[-1].speech, utterance.speech))
                if later.start - earlier.end <= _HESITATION_GAP_FRAMES:
                    kept[-1].speech = replace(earlier, end=later.end)
                    continue
            kept.append(utterance)
        ordered = kept[::step]
    return ordered


def _shortened(start: int, end: int, power: Floats) -> Iterator[tuple[int, int]]:
    """Speech too long for one window is cut where it is quietest."""
    while end - start > _LONGEST_FRAMES - _PAUSE_FRAMES:
        first = start + _WINDOW_FRAMES // 2
        quiet = np.convolve(power[first : start + _WINDOW_FRAMES], np.hanning(31), "valid")
        yield start, (start := first + 15 + int(quiet.argmin()))
    yield start, end


def _windows(
    utterances: Sequence[Utterance], tracks: Tracks
) -> Iterator[tuple[list[Utterance], list[Floats]]]:
    """Each voice's utterances with their clips, in groups of about equal length."""
    left: dict[str, int] = defaultdict(int)
    for utterance in utterances:
        left[utterance.voice] += len(utterance.clip)
    filling: dict[str, tuple[list[Utterance], list[Floats]]] = defaultdict(lambda: ([], []))
    for utterance, clip in zip(utterances, tracks.cut(u.clip for u in utterances), strict=True):
        voice, length = utterance.voice, len(utterance.clip)
        filled = sum(len(earlier.clip) for earlier in filling[voice][0])
        fair = left[voice] / math.ceil(left[voice] / _WINDOW_FRAMES)
        if filled and (filled + length / 2 > fair or filled + length > _LONGEST_FRAMES):
            left[voice] -= filled
            yield filling.pop(voice)
        filling[voice][0].append(utterance)
        filling[voice][1].append(clip)
    yield from filling.values()


def _share_out(words: Sequence[Word], group: Sequence[Utterance], tracks: Tracks) -> None:
    """Give each of a window's words to the utterance whose speech it overlaps most."""
    clip_starts = np.cumsum([0, *(len(utterance.clip) for utterance in group[:-1])])
    shifts = np.array([utterance.clip.start for utterance in group]) - clip_starts
    starts, ends = np.array([(u.speech.start, u.speech.end) for u in group]).T - shifts
    for word in words:
        overlaps = np.minimum(ends, word.end * FPS) - np.maximum(starts, word.start * FPS)
        index = int(overlaps.argmax())
        frames = np.clip([word.start * FPS, word.end * FPS], starts[index], ends[index])
        start, end = map(tracks.seconds, (frames + shifts[index]).tolist())
        group[index].words.append(replace(word, start=start, end=end))
