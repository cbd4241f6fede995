"""The sample call in real voices, for tests whose answer depends on hearing speech."""

import numpy as np
import soxr

from tests.audio.sounds import RATE, talk
from tests.formats.samples import ENDED, SPEECH


def spoken(order=("user", "agent"), rate=RATE):
    """A channel for each of `order`: "agent", "user" or "mixed"."""
    spans = [[times for who, _, *times in SPEECH if who == role] for role in ("agent", "user")]
    agent, user = talk(ENDED, *spans).T
    channels = {"agent": agent, "user": user, "mixed": agent + user}
    return soxr.resample(np.column_stack([channels[name] for name in order]), RATE, rate)
