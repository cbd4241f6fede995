"""Voice activity detection on a stream: spectra, features, a small network, and decisions."""

from talkgauge_common.voice_activity.detector import (
    MUSIC,
    NEITHER,
    SPEECH,
    SoundClassifier,
    VoiceActivityDetector,
)
from talkgauge_common.voice_activity.spectra import FRAMES_PER_SECOND

__all__ = [
    "FRAMES_PER_SECOND",
    "MUSIC",
    "NEITHER",
    "SPEECH",
    "SoundClassifier",
    "VoiceActivityDetector",
]
