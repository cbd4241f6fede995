"""Decides, as audio arrives, in which 10 ms frames each party speaks."""

import earshot
import numpy as np
import soxr
from numpy.typing import NDArray

FRAMES_PER_SECOND = 100
_RATE, _BLOCK, _FRAME = 16000, 256, 160


class VoiceActivityDetector:
    """Finds speech in one stream, which has a channel for each party."""

    def __init__(self, rate: int, channels: int) -> None:
        self._rate, self._samples, self._frames = rate, 0, 0
        self._resampler = soxr.ResampleStream(rate, _RATE, channels)
        self._detectors = [earshot.Detector() for _ in range(channels)]
        self._waiting = np.zeros((0, channels), np.float32)
        self._decided = np.zeros((0, channels), np.bool_)

    def feed(self, samples: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Take samples shaped (samples, channels), and give the decisions that became final."""
        self._samples += len(samples)
        return self._decide(self._resampler.resample_chunk(np.ascontiguousarray(samples)))

    def finish(self) -> NDArray[np.bool_]:
        """The remaining decisions. A last, partial frame counts as one."""
        left = -(-self._samples * FRAMES_PER_SECOND // self._rate) - self._frames
        silence = np.zeros((self._rate // 2, len(self._detectors)), np.float32)
        return self._decide(self._resampler.resample_chunk(silence, last=True))[:left]

    def _decide(self, samples: NDArray[np.float32]) -> NDArray[np.bool_]:
        joined = np.concatenate([self._waiting, samples.clip(-1, 1)])
        whole, self._waiting = np.split(joined, [len(joined) // _BLOCK * _BLOCK])
        speech = np.zeros(whole.shape, np.bool_)
        for start in range(0, len(whole), _BLOCK):
            for channel, detector in enumerate(self._detectors):
                block = whole[start : start + _BLOCK, channel].copy()
                speech[start : start + _BLOCK, channel] = detector.predict_f32(block) > 0.5
        speech = np.concatenate([self._decided, speech])
        final, self._decided = np.split(speech, [len(speech) // _FRAME * _FRAME])
        self._frames += len(final) // _FRAME
        return final[_FRAME // 2 :: _FRAME]
