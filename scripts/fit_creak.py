"""Fits the vocal fry network, and reports its accuracy on speakers left out of the fit.

    .venv/bin/python scripts/fit_creak.py FOLDER [--write]

FOLDER holds NAME.wav and NAME.labels for each speaker. A labels file is JSON, with `creak`, a
list of [start, end] in seconds, and `creak_labelled_until_seconds`.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from talkgauge import contract
from talkgauge.v1.audio_pb2 import VocalFry
from talkgauge_audio.metrics.vocal_fry import criteria, stretches
from talkgauge_audio.signal import creak
from talkgauge_audio.signal.frames import FPS, HOP, RATE, cover, spread
from talkgauge_audio.signal.speech import hear
from talkgauge_audio.signal.track import Extras, read_tracks
from talkgauge_audio.signal.voice import Voice

DEFAULTS = contract.with_defaults(VocalFry())
NETWORKS, UNITS, STEPS, BATCH, DECAY = 3, 12, 600, 512, 3e-3
CREAK_WEIGHT = 2


@dataclass
class Example:
    speaker: str
    version: str
    evidence: creak.Evidence
    truth: np.ndarray
    """For each frame up to the end of the labels."""
    count: int


def versions(samples, creaky, random):
    """The recording, and as other voices and lines would give it: name, samples, time scale."""
    yield "as recorded", samples, 1
    for scale in 0.85, 1.15:
        yield f"stretched to {scale}", soxr.resample(samples, RATE, RATE * scale), scale
    hertz = np.fft.rfftfreq(len(samples), 1 / RATE)
    band = np.clip((hertz - 200) / 150, 0, 1) * np.clip((3600 - hertz) / 200, 0, 1)
    yield "telephone band", np.fft.irfft(np.fft.rfft(samples) * band), 1
    noise = random.normal(size=len(samples)) * samples.std() * 10 ** (-25 / 20)
    yield "noise at 25 dB", samples + noise, 1
    yield "noise gate", gated(samples, creaky), 1


def gated(samples, creaky):
    """With digital silence between the words, as synthetic voices have. The creak is spared."""
    rows = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
    power = (rows**2).mean(axis=1)
    kept = (power > np.quantile(power, 0.95) / 1000) | cover(creaky, len(power))
    ramp = np.full(HOP // 2, 2 / HOP)
    return rows.ravel() * np.convolve(np.repeat(spread(kept, 1, 1), HOP), ramp, "same")


def examples(folder):
    random = np.random.default_rng(0)
    for path in sorted(folder.glob("*.wav")):
        labels = json.loads(path.with_suffix(".labels").read_text())
        recorded, rate = soundfile.read(path, dtype="float32")
        frames = np.reshape(labels["creak"], (-1, 2)) * FPS
        narrow = soxr.resample(recorded, rate, RATE)
        for version, samples, scale in versions(narrow, frames.round().astype(int), random):
            [track] = read_tracks([samples[:, None]], RATE, [Extras.NONE])
            voice = Voice(track, hear([track])[0], np.ones(len(track.power), bool))
            spans = (frames * scale).round().astype(int)
            truth = cover(spans, int(labels["creak_labelled_until_seconds"] * scale * FPS))
            evidence = creak.gather(voice, criteria(DEFAULTS))
            yield Example(path.stem, version, evidence, truth, len(track.power))


def fit(known):
    """The mean of a few small networks, as one."""
    labelled = [(e, e.evidence.frames < len(e.truth)) for e in known]
    cues = np.vstack([e.evidence.cues.T[kept] for e, kept in labelled])
    shortfall = np.concatenate([e.evidence.shortfall[kept] for e, kept in labelled])
    truth = np.concatenate([e.truth[e.evidence.frames[kept]] for e, kept in labelled])
    mean, deviation = cues.mean(axis=0), cues.std(axis=0)
    inputs = np.column_stack([(cues - mean) / deviation, np.ones(len(cues))])
    parts = [descend(inputs, shortfall, truth, seed) for seed in range(NETWORKS)]
    hidden = np.vstack([layer for layer, _ in parts])
    hidden[:, :-1] /= deviation
    hidden[:, -1] -= hidden[:, :-1] @ mean
    output = np.concatenate([*(last[:-1] for _, last in parts), [sum(p[1][-1] for p in parts)]])
    return creak.Network(hidden.astype(np.float32), (output / NETWORKS).astype(np.float32))


def descend(inputs, shortfall, truth, seed):
    """Adam, on the weighted log loss."""
    random = np.random.default_rng(seed)
    layers = [random.normal(0, 0.1, (UNITS, inputs.shape[1])), random.normal(0, 0.1, UNITS + 1)]
    moments = [np.zeros((2, *layer.shape)) for layer in layers]
    hidden, output = layers
    for step in range(STEPS):
        rows = random.integers(len(inputs), size=BATCH)
        units = np.column_stack([np.maximum(inputs[rows] @ hidden.T, 0), np.ones(BATCH)])
        chance = 0.5 + 0.5 * np.tanh((units @ output - shortfall[rows]) / 2)
        error = (chance - truth[rows]) * np.where(truth[rows], CREAK_WEIGHT, 1) / BATCH
        back = np.outer(error, output[:-1]) * (units[:, :-1] > 0)
        slopes = back.T @ inputs[rows], error @ units
        for layer, slope, (first, second) in zip(layers, slopes, moments, strict=True):
            slope[..., :-1] += DECAY * layer[..., :-1]
            first += 0.1 * (slope - first)
            second += 0.01 * (slope**2 - second)
            layer -= 0.02 * (1 - step / STEPS) * first / (np.sqrt(second) + 1e-8)
    return hidden, output


def tally(network, example):
    """Frames rightly found, found, and labelled."""
    spans = stretches(DEFAULTS, network.log_odds(example.evidence, example.count))
    found = cover(spans.round().astype(int), len(example.truth))
    return np.array([(found & example.truth).sum(), found.sum(), example.truth.sum()])


def report(known):
    tallies = {example.version: 0 for example in known}
    for speaker in sorted({example.speaker for example in known}):
        network = fit([example for example in known if example.speaker != speaker])
        for example in (example for example in known if example.speaker == speaker):
            tallies[example.version] += tally(network, example)
    print("| Speakers left out | Precision | Recall | F1 |\n| --- | --- | --- | --- |")
    for version, (right, found, labelled) in tallies.items():
        scores = right / found, right / labelled, 2 * right / (found + labelled)
        print(f"| {version} | " + " | ".join(f"{score:.2f}" for score in scores) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="fit on all, and save the weights")
    arguments = parser.parse_args()
    known = list(examples(arguments.folder))
    report(known)
    if arguments.write:
        layers = vars(fit(known))
        plain = {name: layer.astype(float).round(5).tolist() for name, layer in layers.items()}
        creak.WEIGHTS.write_text(json.dumps(plain).replace("], ", "],\n") + "\n")


if __name__ == "__main__":
    main()
