"""Fits the network that finds cut-outs which noise or MP3 has blurred.

    python -m scripts.fit_holes SOURCES

SOURCES is the file of voices that scripts/voice_activity/README.md says how to make.
"""

import io
import pickle
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch

from talkgauge_audio.signal import holes
from talkgauge_audio.signal.frames import HOP, RATE

SOURCE_RATE = 16000
UNITS, STEPS, CLEAN_WEIGHT = 32, 2500, 4
random = np.random.default_rng(0)


def with_cuts(samples):
    """The samples with cuts in loud speech, and each cut's first and last block."""
    power = samples.reshape(-1, 160).var(axis=1)
    loud = power > np.quantile(power, 0.95) / 40
    samples, cuts, frame = samples.copy(), [], 5
    while frame < len(power) - 40:
        length = random.choice([2, 2, 3, 4, 5, 6, 8, 12, 20])
        if loud[frame - 1 : frame + 1].all() and loud[frame + length :][:2].all():
            start = frame * 160 + random.integers(160)
            level = samples[start - 160 : start].std() * 10 ** random.uniform(-3, -1.4)
            noise = random.normal(0, level * (random.random() < 0.25), length * 160)
            samples[start : start + len(noise)] = noise
            cuts.append((start / 40, (start + len(noise)) / 40))
            frame += length + 10
        frame += random.integers(1, 4)
    return samples, np.reshape(cuts, (-1, 2))


def through_mp3(samples):
    """At RATE, after encoding at a bit rate from 16 to about 64 kbit/s."""
    rate, file = random.choice([8000, 16000, 16000, 22050, 24000]), io.BytesIO()
    options = {"bitrate_mode": random.choice(["CONSTANT", "CONSTANT", "AVERAGE"])}
    options["compression_level"] = random.uniform(0.3 if rate == 8000 else 0.65, 0.9)
    given = soxr.resample(0.7 * samples / abs(samples).max(), SOURCE_RATE, rate)
    soundfile.write(file, given, rate, format="MP3", **options)
    decoded = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]
    # Small frames have no room to note the encoder's delay, and then the decoder leaves it in.
    decoded = soxr.resample(decoded[1105 * (len(decoded) > len(given)) :], rate, RATE)
    return np.pad(decoded, (0, HOP))[: len(samples) // 2]


def examples(voices):
    """Inputs for every dip, and whether it was planted."""
    # The calls are left out, because they have real cut-outs.
    for kind in "prompts", "acted", "words", "read", "sentences":
        for clips in voices[kind]:
            samples, speech = (np.concatenate(parts) for parts in zip(*clips, strict=True))
            samples = samples[: len(speech) * 160]
            narrow = soxr.resample(samples, SOURCE_RATE, RATE)
            speeds = (1, 0.8, 0.9, 1.13) if kind in ("read", "sentences") else (1,)
            for speed in speeds:
                changed = soxr.resample(narrow, RATE * speed, RATE)
                vowels = speech[(np.arange(len(changed) // HOP) * speed).astype(int)]
                level = holes.block_levels(changed[: len(vowels) * HOP], vowels)
                yield (shapes := holes.find_dips(level)[1]), np.zeros(len(shapes))
            frames = {"read": 6000, "words": 600}.get(kind, 2500)
            cut, cuts = with_cuts(samples[: frames * 160])
            for version in (
                through_mp3(cut),
                through_mp3(cut),
                soxr.resample(cut, SOURCE_RATE, RATE),
            ):
                dips, shapes = holes.find_dips(holes.block_levels(version, speech[:frames]))
                distance = abs(dips[:, None] - cuts)
                planted = (distance.max(axis=2) < 4).any(axis=1)
                clear = planted | ~(distance < 8).any(axis=(1, 2))
                yield shapes[clear], planted[clear]


def main(sources):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    voices, _ = pickle.loads(sources.read_bytes())
    shapes, planted = (
        torch.tensor(np.concatenate(parts), dtype=torch.float32)
        for parts in zip(*examples(voices), strict=True)
    )
    print(f"{len(planted)} dips, of which {planted.sum():.0f} were planted")
    mean = shapes.mean(0)
    hidden, output = torch.nn.Linear(shapes.shape[1], UNITS), torch.nn.Linear(UNITS, 1)
    network = torch.nn.Sequential(hidden, torch.nn.ReLU(), output)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    for step in range(STEPS):
        rows = torch.randint(len(shapes), (1024,))
        weights = torch.where(planted[rows] > 0, 1, CLEAN_WEIGHT)
        odds = network(shapes[rows] - mean)[:, 0]
        optimiser.param_groups[0]["lr"] = 0.03 * (1 - step / STEPS)
        optimiser.zero_grad()
        torch.binary_cross_entropy_with_logits(odds, planted[rows], weights).mean().backward()
        optimiser.step()
    with torch.no_grad():
        first = torch.vstack([hidden.weight.T, hidden.bias - hidden.weight @ mean])
        last = torch.cat([output.weight[0], output.bias])
        np.savez(holes.WEIGHTS, hidden=first.numpy(), output=last.numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
