"""Trains the voice activity network on the scenes, and writes its weights. Step 3 of 3."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad, relu

from talkgauge_common.voice_activity.features import FRAMES_PER_STEP, INPUTS
from talkgauge_common.voice_activity.network import HEAD, HIDDEN, LAGS, MEMORY, WEIGHTS_PATH

BATCH, LEARNING_RATE, WEIGHT_DECAY = 24, 0.012, 0.03


class Network(nn.Module):
    """The twin of talkgauge_common/voice_activity/network.py, which describes it."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(INPUTS, HIDDEN), nn.Linear(HIDDEN, MEMORY)
        self.lstm = nn.LSTM(MEMORY, MEMORY, batch_first=True)
        self.then, self.now = nn.Linear(2 * MEMORY, HEAD), nn.Linear(MEMORY, LAGS * HEAD)
        self.last = nn.Linear(HEAD, FRAMES_PER_STEP + 1)
        with torch.no_grad():
            self.lstm.bias_hh_l0[MEMORY : 2 * MEMORY] = torch.linspace(0, 4, MEMORY)

    def forward(self, inputs, state=None):
        """Log odds shaped (batch, the step described, steps heard since, frames and music)."""
        encoded = relu(self.second(relu(self.first(inputs))))
        memory, state = self.lstm(encoded, state)
        then = self.then(torch.cat([encoded, memory], 2))
        now = self.now(pad(memory, (0, 0, 0, LAGS - 1))).split(HEAD, 2)
        later = torch.stack([now[lag][:, lag : lag + then.shape[1]] for lag in range(LAGS)], 2)
        return self.last(relu(later + then[:, :, None]))[:, : 1 - LAGS], state


def loss_of(odds, labels):
    labels = labels.unflatten(1, (-1, FRAMES_PER_STEP))[:, : odds.shape[1], None].float()
    speech, music = labels[..., 0], labels[..., :1, 1]
    # Music under speech does not matter, and the final decision matters most.
    weights = torch.cat([torch.ones_like(speech), 1 - speech[..., :1]], 3)
    weights = weights * torch.tensor([0.4] * (LAGS - 2) + [1, 4])[:, None]
    targets = torch.cat([speech, music], 3).expand_as(odds)
    return binary_cross_entropy_with_logits(odds, targets, weights)


def orthogonalised(update):
    """The Muon optimiser's step (Jordan et al., 2024). Torch's is slow without bfloat16."""
    if len(update) > update.shape[1]:
        return orthogonalised(update.T).T * (len(update) / update.shape[1]) ** 0.5
    x = update / (update.norm() + 1e-9)
    for _ in range(5):
        square = x @ x.T
        x = 3.4445 * x + (2.0315 * square @ square - 4.775 * square) @ x
    return x


def export(network, mean, scale):
    """With the inputs' normalisation folded in, and each layer's bias as its last row."""
    p = {name: value.numpy() for name, value in network.state_dict().items()}
    p["first.weight"] = p["first.weight"] / scale.numpy()
    p["first.bias"] = p["first.bias"] - p["first.weight"] @ mean.numpy()
    p["lstm.weight"] = np.hstack([p["lstm.weight_ih_l0"], p["lstm.weight_hh_l0"]])
    p["lstm.bias"] = p["lstm.bias_ih_l0"] + p["lstm.bias_hh_l0"]
    names = [name for name, _ in network.named_children()]
    np.savez(WEIGHTS_PATH, **{n: np.vstack([p[f"{n}.weight"].T, p[f"{n}.bias"]]) for n in names})


def main(folder, updates):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    files = [np.load(path) for path in sorted(folder.glob("*.npz"))]
    inputs, labels = (
        [row for file in files for row in torch.from_numpy(file[name])]
        for name in ("inputs", "labels")
    )
    network, checkpoint = Network(), folder / "checkpoint.pt"
    sample = torch.cat(inputs[:500]).float()
    mean, scale = sample.mean((0,)), sample.std((0,)) + 0.05
    if checkpoint.exists():
        weights, mean, scale = torch.load(checkpoint)
        network.load_state_dict(weights)
    matrices = {p: torch.zeros_like(p) for p in network.parameters() if p.ndim == 2}
    del matrices[network.last.weight]
    adam = torch.optim.Adam([p for p in network.parameters() if p not in matrices])
    losses, state = [], None
    for update in range(updates):
        chosen = np.random.randint(len(inputs), size=BATCH)
        batch = (torch.stack([inputs[i] for i in chosen]).float() - mean) / scale
        odds, state = network(batch, state)
        # Some scenes inherit another's memory, so that it stays sound in a long call.
        inherits = (torch.rand(1, BATCH, 1) < 0.15).float()
        state = tuple(part.detach() * inherits for part in state)
        loss = loss_of(odds, torch.stack([labels[i] for i in chosen]))
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        rate = LEARNING_RATE * min((update + 1) / 50, 1, 1.25 * (1 - update / updates))
        adam.param_groups[0]["lr"] = rate / 3
        adam.step()
        with torch.no_grad():
            for matrix, momentum in matrices.items():
                momentum.lerp_(matrix.grad, 0.07)
                step = orthogonalised(matrix.grad.lerp(momentum, 0.93))
                matrix -= rate * (step + WEIGHT_DECAY * matrix)
        losses.append(loss.item())
        if (update + 1) % 250 == 0:
            print(f"update {update + 1}: loss {np.mean(losses[-250:]):.4f}")
            torch.save((network.state_dict(), mean, scale), checkpoint)
            export(network, mean, scale)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
