"""Voice activity beside Silero, on public data that the network was never trained on.

Silero is measured if SILERO_ONNX names its silero_vad.onnx and onnxruntime is installed.
"""

import os
from functools import partial

import numpy as np
import soxr

from benchmarks.measure import best_cpu, heading, row
from talkgauge_common.voice_activity import VoiceActivityDetector
from tests.audio import trials
from tests.audio.sounds import RATE


def load_silero(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def channel(samples, rate):
        size, state, chances = rate * 32 // 1000, np.zeros((2, 1, 128), np.float32), []
        padded = np.pad(samples.astype(np.float32), (size // 8, 2 * size))
        for start in range(0, len(samples) + size, size):
            window = padded[None, start : start + size + size // 8]
            chance, state = session.run(
                None, {"input": window, "state": state, "sr": np.array(rate)}
            )
            chances.append(chance[0, 0])
        frames = np.arange(-(-len(samples) * 100 // rate))
        return trials.tidy(np.array(chances)[((frames + 0.5) / 3.2).astype(int)] > 0.5)

    return lambda samples, rate=RATE: np.column_stack([channel(x, rate) for x in samples.T])


def in_telephone_band(detect):
    return lambda samples: detect(soxr.resample(samples, RATE, 8000), 8000)


def accuracy(detectors):
    print(f"\n## Voice activity\n\n| Held-out data | {' | '.join(detectors)} |")
    print("| --- " * (1 + len(detectors)) + "|")
    for name, trial in {
        "Frames right: speech amid noise and music": trials.amid_noise,
        "The same at 8 kHz": lambda detect: trials.amid_noise(in_telephone_band(detect)),
        "Frames right: meeting rooms": trials.rooms,
        "Frames right: cross-talk": trials.cross_talk,
        "Taken for speech: kinds of noise never trained on": partial(trials.noise, new_kinds=True),
        "Taken for speech: other clips of trained kinds": partial(trials.noise, new_kinds=False),
        "Taken for speech: hold music": trials.hold_music,
        "Calls changed by planted noise": trials.planted_noise,
    }.items():
        figures = " | ".join(f"{trial(detect):.1%}" for detect in detectors.values())
        print(f"| {name} | {figures} |", flush=True)


def speed(peer):
    heading("Voice activity's speed, beside Silero")
    call = np.vstack(trials.calls())[: 60 * 8000]
    theirs = 1000 * best_cpu(partial(peer, call, 8000), 1) if peer else None
    ours = 1000 * best_cpu(partial(trials.detect, call, 8000), 10)
    row("A minute of a two-channel call at 8 kHz", ours, theirs, unit="ms")
    detector, pieces = VoiceActivityDetector(8000, 2), np.split(call, 600)
    live = best_cpu(lambda: [detector.feed(piece) for piece in pieces], 5)
    row("A piece of 100 ms, live", 1000 * live / 600, theirs and theirs / 600, unit="ms")


if __name__ == "__main__":
    silero = load_silero(path) if (path := os.environ.get("SILERO_ONNX")) else None
    accuracy({"talkgauge": trials.detect} | ({"Silero": silero} if silero else {}))
    speed(silero)
