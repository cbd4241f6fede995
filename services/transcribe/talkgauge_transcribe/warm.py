"""`python -m talkgauge_transcribe.warm` fetches the speech model and fills numba's cache."""

import sys

import numpy as np

from talkgauge_common.launcher import settings_class
from talkgauge_common.outcomes import Failure
from talkgauge_common.voice_activity import VoiceActivityDetector
from talkgauge_transcribe.spectra import RATE
from talkgauge_transcribe.whisper.store import model_folder


def main() -> None:
    for channels in (1, 2):
        detector = VoiceActivityDetector(RATE, channels)
        detector.feed(np.zeros((RATE, channels), np.float32))
        detector.finish()
    kind, _, name = settings_class("transcribe")().transcribe_model.partition(":")
    if kind == "whisper":
        try:
            print(model_folder(name))
        except Failure as failure:
            sys.exit(str(failure))


if __name__ == "__main__":
    main()
