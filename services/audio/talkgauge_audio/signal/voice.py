"""One speaker's voice. Each analysis is done when it is first read, and once."""

import numpy as np

from talkgauge_audio.signal.contour import contour
from talkgauge_audio.signal.frames import FPS, Floats, Mask, decibels, smooth
from talkgauge_audio.signal.lazy import lazy
from talkgauge_audio.signal.speech import Hearing
from talkgauge_audio.signal.track import Track

_INTENSITY_WINDOW = np.kaiser(107, 20)[3::10]


class Voice:
    """A track, what was heard on it, and the frames of it that are this speaker's."""

    def __init__(self, track: Track, hearing: Hearing, own: Mask) -> None:
        self.track = track
        self.hearing = hearing
        self.own = own
        """The frames in which the track holds nobody else."""
        self.speech = hearing.speech & own
        self.sounding = hearing.sounding & own

    @property
    def seconds(self) -> float:
        return int(np.count_nonzero(self.speech)) / FPS

    @lazy
    def pitch(self) -> Floats:
        """Hz, or 0 where there is no voiced speech."""
        return contour(self.hearing.candidates, self.speech)

    @lazy
    def intensity(self) -> Floats:
        return intensity(self.track.power)


def intensity(power: Floats) -> Floats:
    """dBFS, under a bell-shaped window long enough to hide the ripple of a 60 Hz voice."""
    return decibels(smooth(power, _INTENSITY_WINDOW))
