"""Describes a second of speech by a vector that depends on who speaks, and little on what is said.

The network is Resemblyzer's speaker encoder (Resemble AI, Apache-2.0; see encoder.LICENSE): three
LSTM layers trained with the loss of Wan et al., "Generalized End-to-End Loss for Speaker
Verification", 2018. scripts/convert_speaker_encoder.py made encoder.npz from its weights.
"""

from functools import cache
from pathlib import Path

import numpy as np

from talkgauge_transcribe.spectra import Floats

BANDS = 40
SIZE = 256
POWER = 0.002
"""The mean square that its input should have."""


def embed(spectra: Floats) -> Floats:
    """Unit vectors for mel powers shaped (windows, frames, BANDS)."""
    weights = _weights()
    steps = spectra.transpose(1, 0, 2)
    for layer in range(3):
        inputs = steps.reshape(-1, steps.shape[2]) @ weights[f"input_{layer}"]
        inputs += weights[f"bias_{layer}"]
        steps = np.empty((*steps.shape[:2], SIZE), np.float32)
        state = cell = np.zeros_like(steps[0])
        for step, given in enumerate(inputs.reshape(len(steps), -1, 4 * SIZE)):
            gates = given + state @ weights[f"state_{layer}"]
            keep_new, keep_old, new, show = np.split(gates, 4, axis=1)
            cell = _sigmoid(keep_old) * cell + _sigmoid(keep_new) * np.tanh(new)
            steps[step] = state = _sigmoid(show) * np.tanh(cell)
    return unit(np.maximum(state @ weights["output"] + weights["bias_output"], 0))


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
    return scaled


def _sigmoid(values: Floats) -> Floats:
    squashed: Floats = (1 + np.tanh(values / 2)) / 2
    return squashed


@cache
def _weights() -> dict[str, Floats]:
    with np.load(Path(__file__).with_suffix(".npz")) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}
