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

    def __init__(self) -> None:
        # Each of _run's vectors, for two channels.
        self._state = _aligned(np.zeros((9, 2, 4 * MEMORY), np.float32))

    def feed(self, inputs: Floats) -> Floats:
        """Log odds shaped (channels, steps, LAGS, OUTPUTS), with the oldest step first."""
        odds = np.empty((*inputs.shape[:2], LAGS, OUTPUTS), np.float32)
        _run(inputs, _weights(), self._state, odds)
        return odds


@cache
def _weights() -> tuple[Floats, ...]:
    """Each layer has a row for each input, and then one for its bias. The last is transposed."""
    with np.load(WEIGHTS_PATH) as file:
        layers = [file[name] for name in ("first", "second", "lstm", "then", "now")]
        return tuple(map(_aligned, [*layers, file["last"].T]))


def _aligned(values: Floats) -> Floats:
    """A copy that starts on a cache line, so that no vector load straddles two."""
    room = np.empty(values.size + 16, np.float32)
    copy = room[-room.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
    copy[:] = values
    return copy


@kernel("void(f4[:, ::1], f4[:, ::1], f4[:, ::1])")
def _dense(x: Floats, weights: Floats, out: Floats) -> None:
    """One layer. Loads limit its speed, so each pass serves both channels and four inputs."""
    inputs, outputs = len(weights) - 1, weights.shape[1]
    left, right = out[0], out[1]
    for j in range(outputs):
        left[j] = right[j] = weights[inputs, j]
    for block in range(inputs // 4):
        i = 4 * block
        a0, a1, a2, a3 = x[0, i], x[0, i + 1], x[0, i + 2], x[0, i + 3]
        b0, b1, b2, b3 = x[1, i], x[1, i + 1], x[1, i + 2], x[1, i + 3]
        for j in range(outputs):
            w0, w1, w2, w3 = weights[i, j], weights[i + 1, j], weights[i + 2, j], weights[i + 3, j]
            left[j] += a0 * w0 + a1 * w1 + a2 * w2 + a3 * w3
            right[j] += b0 * w0 + b1 * w1 + b2 * w2 + b3 * w3
    for i in range(inputs // 4 * 4, inputs):
        for j in range(outputs):
            left[j] += x[0, i] * weights[i, j]
            right[j] += x[1, i] * weights[i, j]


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


@kernel("void(f4[::1], f4[::1], f4[::1])")
def _update_memory(gates: Floats, cell: Floats, memory: Floats) -> None:
    """The LSTM's gates are in torch's order: input, forget, candidate, output."""
    for i in range(MEMORY):
        added = _sigmoid(gates[i]) * _tanh(gates[2 * MEMORY + i])
        cell[i] = _sigmoid(gates[MEMORY + i]) * cell[i] + added
        memory[i] = _sigmoid(gates[3 * MEMORY + i]) * _tanh(cell[i])


@kernel("void(f4[::1], f4[::1], f4[::1], f4[:, ::1], f4[:, ::1])")
def _describe(note: Floats, notes: Floats, knowledge: Floats, last: Floats, odds: Floats) -> None:
    """Add this step's note to the earlier ones, and read each with what is known now."""
    for i in range((LAGS - 1) * HEAD - 1, -1, -1):
        notes[i + HEAD] = notes[i]
    for i in range(HEAD):
        notes[i] = note[i]
    for i in range(LAGS * HEAD):
        knowledge[i] = max(knowledge[i] + notes[i], np.float32(0))
    for lag in range(LAGS):
        for j in range(OUTPUTS):
            total = last[j, HEAD]
            for i in range(HEAD):
                total += knowledge[lag * HEAD + i] * last[j, i]
            odds[LAGS - 1 - lag, j] = total


@kernel("void(f4[:, :, ::1], UniTuple(f4[:, ::1], 6), f4[:, :, ::1], f4[:, :, :, ::1])")
def _run(inputs: Floats, layers: tuple[Floats, ...], state: Floats, odds: Floats) -> None:
    first, second, lstm, then, now, last = layers
    memory, cell, notes = state[0], state[1], state[2]
    x, hidden, both = state[3], state[4], state[5]
    gates, note, knowledge = state[6], state[7], state[8]
    for step in range(inputs.shape[1]):
        for channel in range(len(inputs)):
            for i in range(inputs.shape[2]):
                x[channel, i] = inputs[channel, step, i]
        _dense(x, first, hidden)
        for channel in range(len(inputs)):
            for i in range(HIDDEN):
                hidden[channel, i] = max(hidden[channel, i], np.float32(0))
        _dense(hidden, second, both)
        for channel in range(len(inputs)):
            for i in range(MEMORY):
                both[channel, i] = max(both[channel, i], np.float32(0))
        _dense(both, lstm, gates)
        for channel in range(len(inputs)):
            _update_memory(gates[channel], cell[channel], memory[channel])
            for i in range(MEMORY):
                both[channel, MEMORY + i] = memory[channel, i]
        _dense(both, then, note)
        _dense(memory, now, knowledge)
        for channel in range(len(inputs)):
            _describe(note[channel], notes[channel], knowledge[channel], last, odds[channel, step])
