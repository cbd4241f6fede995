"""Voice activity detection on a stream of audio."""

from talkgauge_common.voice_activity.detector import FRAMES_PER_SECOND, VoiceActivityDetector

__all__ = ["FRAMES_PER_SECOND", "VoiceActivityDetector"]
