"""A small recurrent network that gives the probability of speech and of music.

Two dense layers encode each 40 ms step, and an LSTM remembers what came before. After each step
the network describes the last LAGS steps anew, from what it noted then and what it knows now. So
a frame's last description has the benefit of 240 ms of what followed it.

scripts/voice_activity trains it, and its README credits the training data.
"""

from functools import cache
from pathlib import Path

import numpy as np

from talkgauge_common.kernel import kernel
from talkgauge_common.voice_activity.features import FRAMES_PER_STEP
from talkgauge_common.voice_activity.spectra import Floats

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
HIDDEN, MEMORY, HEAD = 96, 64, 16
"""Units in the first layer, in the second and the LSTM, and in the last hidden layer."""
LAGS = 7
OUTPUTS = FRAMES_PER_STEP + 1
"""For each step, the log odds of speech in each of its frames, and then of music."""


class Network:
    """Runs the network over a stream of inputs, with a memory for each channel."""

    def __init__(self, channels: int) -> None:
        self._memory = np.zeros((channels, 2, MEMORY), np.float32)
        self._notes = np.zeros((channels, LAGS, HEAD), np.float32)

    def feed(self, inputs: Floats) -> Floats:
        """Log odds shaped (channels, steps, LAGS, OUTPUTS), with the oldest step first."""
        odds = np.empty((*inputs.shape[:2], LAGS, OUTPUTS), np.float32)
        work = np.empty((5, 4 * MEMORY), np.float32)
        _run(inputs, _weights(), self._memory, self._notes, work, odds)
        return odds


@cache
def _weights() -> tuple[Floats, ...]:
    """Each layer has a row for each input, and then one for its bias."""
    with np.load(WEIGHTS_PATH) as file:
        names = "first", "second", "lstm", "then", "now", "last"
        return tuple(np.ascontiguousarray(file[name]) for name in names)


@kernel("void(f4[::1], f4[:, ::1], f4[::1])")
def _dense(x: Floats, weights: Floats, out: Floats) -> None:
    """Eight inputs a pass, so that each output is loaded and stored once for all eight."""
    inputs, outputs = len(weights) - 1, weights.shape[1]
    for j in range(outputs):
        out[j] = weights[inputs, j]
    for block in range(inputs // 8):
        for j in range(outputs):
            total = out[j]
            for k in range(8):
                total += x[8 * block + k] * weights[8 * block + k, j]
            out[j] = total
    for i in range(inputs // 8 * 8, inputs):
        for j in range(outputs):
            out[j] += x[i] * weights[i, j]


@kernel("f4(f4)")
def _tanh(x: np.float32) -> np.float32:
    """A Padé approximant, within 1e-4. Unlike the library's tanh, it is vectorised."""
    x = min(max(x, np.float32(-4.97)), np.float32(4.97))
    s = x * x
    above = np.float32(135135) + s * (np.float32(17325) + s * (np.float32(378) + s))
    below = np.float32(62370) + s * (np.float32(3150) + s * np.float32(28))
    return x * above / (np.float32(135135) + s * below)


@kernel("f4(f4)")
def _sigmoid(x: np.float32) -> np.float32:
    half = np.float32(0.5)
    return half + half * _tanh(half * x)


@kernel(
    "void(f4[:, :, ::1], UniTuple(f4[:, ::1], 6), f4[:, :, ::1], f4[:, :, ::1], f4[:, ::1],"
    " f4[:, :, :, ::1])"
)
def _run(
    inputs: Floats,
    layers: tuple[Floats, ...],
    memories: Floats,
    notes: Floats,
    work: Floats,
    odds: Floats,
) -> None:
    first, second, lstm, then, now, last = layers
    hidden, both, gates, knowledge, head = work[0], work[1], work[2], work[3], work[4]
    zero = np.float32(0)
    for channel in range(len(inputs)):
        memory, cell, noted = memories[channel, 0], memories[channel, 1], notes[channel]
        for step in range(inputs.shape[1]):
            _dense(inputs[channel, step], first, hidden)
            for i in range(HIDDEN):
                hidden[i] = max(hidden[i], zero)
            _dense(hidden, second, both)
            for i in range(MEMORY):
                both[i], both[MEMORY + i] = max(both[i], zero), memory[i]
            _dense(both, lstm, gates)
            for i in range(MEMORY):
                added = _sigmoid(gates[i]) * _tanh(gates[2 * MEMORY + i])
                cell[i] = _sigmoid(gates[MEMORY + i]) * cell[i] + added
                both[MEMORY + i] = memory[i] = _sigmoid(gates[3 * MEMORY + i]) * _tanh(cell[i])
            for lag in range(LAGS - 1, 0, -1):
                for i in range(HEAD):
                    noted[lag, i] = noted[lag - 1, i]
            _dense(both, then, noted[0])
            _dense(memory, now, knowledge)
            for lag in range(LAGS):
                for i in range(HEAD):
                    head[i] = max(noted[lag, i] + knowledge[lag * HEAD + i], zero)
                _dense(head, last, odds[channel, step, LAGS - 1 - lag])
