"""Makes the transcribe service's speakers/encoder.npz from Resemblyzer's weights.

Resemblyzer's package depends on torch, so its weights ship with talkgauge instead. With torch and
Resemblyzer 0.1.4 installed in another environment, run this with the path of its pretrained.pt.
"""

import sys
from pathlib import Path

import numpy as np
import torch

TARGET = Path(__file__).parents[1] / "services/transcribe/talkgauge_transcribe/speakers/encoder.npz"


def main() -> None:
    state = torch.load(sys.argv[1], map_location="cpu", weights_only=True)["model_state"]
    weights = {"output": state["linear.weight"].T, "bias_output": state["linear.bias"]}
    for layer in range(3):
        weights[f"input_{layer}"] = state[f"lstm.weight_ih_l{layer}"].T
        weights[f"state_{layer}"] = state[f"lstm.weight_hh_l{layer}"].T
        biases = state[f"lstm.bias_ih_l{layer}"], state[f"lstm.bias_hh_l{layer}"]
        weights[f"bias_{layer}"] = sum(biases)
    halved = {name: np.ascontiguousarray(values, np.float16) for name, values in weights.items()}
    np.savez_compressed(TARGET, **halved)


if __name__ == "__main__":
    main()
