"""Where each channel of a recording holds speech or music."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from talkgauge_audio.signal import pitch
from talkgauge_audio.signal.frames import Mask, cover, decibels, highest, runs, smooth, spread
from talkgauge_audio.signal.lazy import lazy
from talkgauge_audio.signal.track import Track
from talkgauge_common.voice_activity import MUSIC, SPEECH
from talkgauge_common.voice_activity.detector import Labels, SpectrumClassifier
from talkgauge_common.voice_activity.spectra import FRAMES_PER_SPECTRUM, TOTAL

_SHORTEST_MUSIC_FRAMES = 200
"""A shorter sound is a chime or a mistake, and must not hide dead air."""
_LONGEST_REST_FRAMES = 100
"""Music goes on through a rest of up to this length."""
_OVER_BACKGROUND_DB = 4
"""Steady noise varies by less, so a frame this far above it holds something more."""
_BACKGROUND_REACH_FRAMES = 200
"""Speech nearly always has a lull this near, which shows the background."""
_UNDER_PEAK_DB = 35
"""The weakest consonants are about this far under the loudest vowel near them."""
_PEAK_REACH_FRAMES = 100
"""About a phrase, so that a softer passage is judged by its own vowels."""
_FRINGE_FRAMES = 5, 40
"""Before and after speech. Phrases start quickly, but can trail off in faint creak."""
_SPECTRA_AT_ONCE = 1000
"""This bounds the memory that a long call needs."""


@dataclass
class Hearing:
    """What one channel holds, frame by frame."""

    track: Track
    speech: Mask
    """Speech, with its gaps of under 200 ms."""
    sounding: Mask
    """The frames of speech that are not such a gap, or a faint edge."""
    fringe: Mask
    """Faint sound of the channel's own, next to speech, that may be the last of a word."""
    music: Mask

    @lazy
    def candidates(self) -> pitch.Candidates:
        """The likeliest pitches of the speech and its fringe."""
        return pitch.find_candidates(self.track.samples, self.speech | self.fringe)

    def rule_out(self, frames: Mask) -> None:
        """These frames are known not to be speech."""
        self.speech &= ~frames
        self.sounding &= ~frames
        self.fringe &= ~frames


def hear(tracks: Sequence[Track]) -> list[Hearing]:
    """Find the speech on one track, or on two of equal length that may leak into each other."""
    if not tracks:
        return []
    labels = _classify(tracks)
    anyone_speaks = np.logical_or.reduce([own == SPEECH for own in labels])
    return [_hearing(track, own, anyone_speaks) for track, own in zip(tracks, labels, strict=True)]


def _classify(tracks: Sequence[Track]) -> list[Labels]:
    classifier, count = SpectrumClassifier(len(tracks)), len(tracks[0].power)
    found = []
    for first in range(0, len(tracks[0].spectra), _SPECTRA_AT_ONCE):
        spectra = np.stack([track.spectra[first : first + _SPECTRA_AT_ONCE] for track in tracks])
        found.append(classifier.feed(spectra))
    labels = np.vstack([*found, classifier.finish(count)])
    return [
        np.pad(own, (t.spectra_start, 0))[:count] for t, own in zip(tracks, labels.T, strict=True)
    ]


def _hearing(track: Track, labels: Labels, anyone_speaks: Mask) -> Hearing:
    speech = labels == SPEECH
    playing = runs(labels == MUSIC, bridge=_LONGEST_REST_FRAMES, shortest=_SHORTEST_MUSIC_FRAMES)
    music = cover(playing, len(labels)) & ~speech
    power = np.repeat(track.spectra[:, TOTAL], FRAMES_PER_SPECTRUM)
    power = np.pad(power, (track.spectra_start, 0))[: len(labels)]
    # A spectrum reaches into its neighbours, but a frame of digital silence holds nothing.
    level = decibels(np.minimum(power, 2 * track.power))
    calm = decibels(smooth(power, 5))
    background = -highest(-calm, _BACKGROUND_REACH_FRAMES, _BACKGROUND_REACH_FRAMES)
    audible = level > background + _OVER_BACKGROUND_DB
    strong = level > highest(level, _PEAK_REACH_FRAMES, _PEAK_REACH_FRAMES) - _UNDER_PEAK_DB
    fringe = spread(speech, *_FRINGE_FRAMES) & audible & ~(anyone_speaks | music)
    return Hearing(track, speech, speech & audible & strong, fringe, music)
