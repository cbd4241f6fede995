"""Decodes and labels the training material. Step 1 of 3; README.md has the commands."""

import json
import pickle
import sys
from collections import defaultdict
from importlib.metadata import distribution
from pathlib import Path

import av
import numpy as np
import onnxruntime
import parselmouth
import soundfile
import soxr
from parselmouth.praat import call
from scipy import ndimage, signal

from tests.audio.held_out import is_held_out
from tests.support.data import DATA

RATE, HOP = 16000, 160
VOICES = {
    "asterisk-*": ("*.g722", "*.wav"),
    "fillets-ng-data-[cn]*": ("*.ogg",),
    "klettres-data": ("*.ogg",),
    "ktuberling-data": ("*.ogg", "*.wav"),
    "tuxpaint-stamps-default": ("*_desc_*.ogg",),
}
EFFECTS = {
    "hyperrogue-music": ("sounds/*.ogg",),
    "lincity-ng-data": ("sounds/*.wav",),
    "lomiri-sounds": ("notifications/*.ogg",),
    "megaglest-data": ("tilesets/*/sounds/*.*",),
    "scratch": tuple(f"{kind}/*.*" for kind in ("Effects", "Electronic", "Percussion")),
    "sonic-pi-samples": ("samples/*.flac",),
    "sound-theme-freedesktop": ("*.oga",),
    "wesnoth-1.16-data": ("*.ogg", "*.wav"),
    "tuxpaint-stamps-default": ("household/**/*.ogg", "vehicles/**/*.ogg", "town/**/*.ogg"),
}
CRIES = {
    "scratch": ("Animal/*.*", "Human/*.*"),
    "tuxpaint-stamps-default": ("animals/**/*.ogg",),
    "wesnoth-1.16-data": tuple(f"{a}-*.*" for a in ("wolf", "horse", "gryphon", "yeti", "bat")),
}
MUSIC = {
    "fillets-ng-data": ("music/*.ogg",),
    "hyperrogue-music": ("music/*.ogg",),
    "lincity-ng-data": ("music/*/*.ogg",),
    "lomiri-sounds": ("ringtones/*.ogg",),
    "scratch": ("Music*/*.*",),
    "singularity-music": ("*.ogg",),
}
HOLD_MUSIC = Path("/usr/share/asterisk/moh")
MOST_CLIPS_A_VOICE = 250

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
session = onnxruntime.InferenceSession(str(model), options)


def silero(samples):
    """Silero's probability of speech in each 10 ms frame."""
    padded = np.pad(0.5 * samples / abs(samples).max(), (64 + 2560, 1024)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 576)[::512].copy()
    state = np.zeros((1, 1, 128), np.float32)
    found = session.run(None, {"input": windows, "h": state, "c": state})[0][5:]
    return found[np.arange(len(samples) // HOP) * HOP // 512]


def decode(path, seconds=120):
    if path.suffix == ".g722":
        with av.open(path, format="g722") as file:
            samples = np.hstack([frame.to_ndarray()[0] for frame in file.decode()]) / 32768
    else:
        with soundfile.SoundFile(path) as file:
            samples = file.read(seconds * file.samplerate, "float32", always_2d=True)[:, 0]
            samples = soxr.resample(samples, file.samplerate, RATE, "MQ")
    return samples[: len(samples) // HOP * HOP].astype(np.float32)


def decode_all(paths, seconds=120):
    for path in paths:
        try:
            samples = decode(path, seconds)
        except (soundfile.LibsndfileError, ValueError):
            print("unreadable:", path)
            continue
        if len(samples) > 10 * HOP and samples.std() > 1e-4:
            yield samples


def find(root, packages):
    for package, patterns in packages.items():
        for folder in sorted(root.glob(package)):
            for pattern in patterns:
                for path in sorted(folder.rglob(pattern)):
                    if path.is_file() and ("_desc" in pattern or "_desc" not in path.name):
                        yield path


def label(samples):
    """Speech is what stands out of the clip's background near frames that Silero accepts."""
    filtered = signal.sosfilt(signal.butter(2, 120, "high", fs=RATE, output="sos"), samples)
    level = 10 * np.log10(filtered.reshape(-1, HOP).var(axis=1) + 1e-12)
    peaks = ndimage.maximum_filter1d(level, 200)
    floor = np.minimum(np.quantile(level, 0.05), peaks - 28)
    loud = (level > floor + 7) & (level > peaks - 38)
    accepted = silero(samples) > 0.4
    if len(level) < 250:
        # Silero misses some lone syllables.
        accepted |= level > level.max() - 12
    return ndimage.binary_opening(loud & ndimage.maximum_filter1d(accepted, 15), np.ones(3))


def covered(spans, samples, margin=0):
    mask = np.zeros(len(samples) // HOP, bool)
    for start, end in spans:
        mask[max(0, round((start - margin) * 100)) : round((end + margin) * 100)] = True
    return mask


def voice_of(path):
    """Clips of one voice, as far as the packages' layouts tell."""
    if "fillets" in str(path):
        role = [*path.stem.split("-"), ""][1]
        return "acted", path.parent.name + (role if role in ("m", "v") else path.parts[-3][0])
    if "_desc_" in path.name:
        return "words", path.stem.split("_desc")[1]
    for kind, folder in ("words", "klettres"), ("words", "sounds"):
        if folder in path.parts:
            name = folder + path.parts[path.parts.index(folder) + 1]
            return "prompts" if "asterisk" in path.parts else kind, name
    raise ValueError(path)


def monotone(samples, hertz):
    """Some synthetic voices hold one pitch, as an instrument does."""
    manipulation = call(parselmouth.Sound(samples, RATE), "To Manipulation", 0.01, 60, 400)
    tier = call(manipulation, "Extract pitch tier")
    call(tier, "Formula", str(hertz))
    call([tier, manipulation], "Replace pitch tier")
    return call(manipulation, "Get resynthesis (overlap-add)").values[0].astype(np.float32)


def packaged_voices(root, rng):
    paths, voices = defaultdict(list), defaultdict(list)
    for path in find(root, VOICES):
        if not any(word in str(path) for word in ("silence", "beep", "tone", "monkeys")):
            paths[voice_of(path)].append(path)
    for (kind, _), own in paths.items():
        own = rng.permutation(own)[: MOST_CLIPS_A_VOICE // (3 if kind == "words" else 1)]
        clips = [(samples, label(samples)) for samples in decode_all(own, 20)]
        if len(clips := [clip for clip in clips if clip[1].sum() > 10]) >= 8:
            voices[kind].append(clips)
            hertz = rng.uniform(90, 240)
            if kind != "words":
                voices["monotone"].append([(monotone(x, hertz), y) for x, y in clips[:3]])
    return voices


def public(pattern):
    return [path for path in sorted(DATA.glob(pattern)) if not is_held_out(path)]


def add_public_voices(voices, noises):
    for path in public("read-speech/*.wav"):
        words = json.loads(path.with_suffix(".labels").read_text())["words"]
        voices["read"].append([(samples := decode(path), covered(words, samples))])
    for path in public("rooms/*.flac"):
        spans = json.loads(path.with_suffix(".labels").read_text())["speech"]
        samples = decode(path)
        # These labels run on through long pauses, which would teach that breathing is speech.
        heard = ndimage.maximum_filter1d(silero(samples) > 0.25, 25)
        voices["rooms"].append([(samples, covered(spans, samples) & heard)])
        if len(between := samples[np.repeat(~covered(spans, samples, 0.2) & ~heard, HOP)]) > RATE:
            noises["office"].append(between)
    for samples in decode_all(public("tts/*.wav") + public("languages/*.ogg")):
        voices["sentences"].append([(samples, label(samples))])
    for path in public("calls/*.json"):
        conversation = json.loads(path.read_text())
        for recording in conversation["recordings"]:
            samples, late = decode(path.parent / recording["path"]), recording.get("offset_seconds")
            spans = [
                np.array([message["start_seconds"], message["end_seconds"]]) - (late or 0)
                for message in conversation["messages"]
                if message["role"] in recording["channels"] and message["content"][-1] != "]"
            ]
            voices["calls"].append([(samples, label(samples) & covered(spans, samples, 0.3))])
            between = samples[np.repeat(~covered(spans, samples, 0.6), HOP)]
            noises["office"].append(between)


def main(root, out):
    voices, noises = packaged_voices(root, np.random.default_rng(0)), defaultdict(list)
    add_public_voices(voices, noises)
    # Some sound effects have words in them.
    effects = decode_all(find(root, EFFECTS), 20)
    noises["effects"] = [x for x in effects if (silero(x) > 0.8).sum() < 25]
    noises["cries"] = list(decode_all(find(root, CRIES)))
    noises["everyday"] = list(decode_all(public("noise/*/*.ogg")))
    noises["music"] = list(decode_all(find(root, MUSIC), 90))
    hold = (path for path in sorted(HOLD_MUSIC.glob("*.wav")) if not is_held_out(path))
    noises["hold"] = list(decode_all(hold, 300))
    for kind, own in voices.items():
        minutes = sum(mask.sum() for clips in own for _, mask in clips) / 6000
        print(f"{kind}: {len(own)} voices, {minutes:.0f} minutes of speech")
    for kind, clips in noises.items():
        print(f"{kind}: {len(clips)} clips, {sum(map(len, clips)) / RATE / 60:.0f} minutes")
    out.write_bytes(pickle.dumps((dict(voices), dict(noises))))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
