"""Mixes the sources into labelled two-channel calls. Step 2 of 3."""

import pickle
import sys
from pathlib import Path

import numpy as np
import soxr
from scipy import ndimage

from scripts.voice_activity import synthetic
from scripts.voice_activity.synthetic import (
    HOP,
    RATE,
    chance,
    equalised,
    filtered,
    gain,
    log_uniform,
    pick,
    reverberant,
    rng,
    uniform,
)
from talkgauge_common.voice_activity.features import FRAMES_PER_STEP, INPUTS, FeatureExtractor
from talkgauge_common.voice_activity.spectra import SpectrumAnalyser

FRAMES = 2000
SIZE = FRAMES * HOP
VOICE_SHARES = {
    "acted": 22,
    "prompts": 13,
    "words": 16,
    "monotone": 3,
    "read": 10,
    "sentences": 13,
    "calls": 14,
    "rooms": 6,
}
NOISE_SHARES = {"everyday": 36, "effects": 22, "cries": 18, "office": 8}
SYNTHETIC_SHARES = {"gusts": 4, "rumble": 4, "motor": 4, "howl": 6, "knocks": 5, "tones": 6}
voices, noises = {}, {}


def draw(shares):
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(shares), p=weights / weights.sum())]


def faster(samples, speed):
    return soxr.resample(samples, RATE * speed, RATE, "QQ")


def levelled(samples):
    """With its louder frames at a power of about 1, as speech is here."""
    power = samples[: len(samples) // HOP * HOP].reshape(-1, HOP).var(axis=1)
    return (samples / np.sqrt(power[power >= power.mean()].mean() + 1e-12)).astype(np.float32)


def add(target, start, piece):
    target[start : start + len(piece)] += piece[: len(target) - start]


def tidy(mask):
    """Gaps under 200 ms closed, then blips under 100 ms dropped."""
    closed = ndimage.minimum_filter1d(ndimage.maximum_filter1d(np.pad(mask, 20), 19), 19)
    return ndimage.maximum_filter1d(ndimage.minimum_filter1d(closed, 9), 9)[20:-20]


class Talker:
    """One voice, at its own speed, and what it has said so far."""

    def __init__(self):
        self.kind = draw(VOICE_SHARES)
        self.clips, self.speed = pick(voices[self.kind]), log_uniform(0.82, 1.15)
        self.samples, self.speech = np.zeros(SIZE, np.float32), np.zeros(FRAMES, bool)

    def phrase(self, frames):
        samples, speech = pick(self.clips)
        if len(speech) > frames + 100 or chance(0.15):
            # Mostly from one pause to another, but lines and agents also cut speech short.
            spoken = np.flatnonzero(speech)
            start = end = pick(spoken)
            end += frames
            if chance(0.75):
                lulls = np.flatnonzero(~ndimage.maximum_filter1d(speech, 7))
                before, after = lulls[lulls <= start], lulls[lulls >= end]
                start = before[-1] if len(before) and before[-1] > start - 150 else start
                end = after[0] if len(after) and after[0] < end + 150 else end
                start, end = max(0, start - rng.integers(40)), end + rng.integers(40)
            samples, speech = samples[start * HOP : end * HOP], speech[start:end]
        samples = faster(samples, self.speed)
        places = (np.arange(len(samples) // HOP) + 0.5) * self.speed
        return samples, speech[places.astype(int).clip(0, len(speech) - 1)]

    def say(self, start, frames):
        """Talk for about so long, and give the frame at which that ends."""
        end, loudness = start + frames, gain(-22, -6) if chance(0.12) else gain(-4, 4)
        while start < min(end, FRAMES):
            samples, speech = self.phrase(end - start + 15)
            if frames < 50 and chance(0.3):
                # A murmur, such as "mm-hm".
                samples = 1.5 * filtered(samples, "low", uniform(300, 700), pick([1, 2]))
            if chance(0.05):
                samples[rng.integers(len(samples)) :][: 2 * RATE] *= gain(-26, 18)
            if start == 0 and chance(0.6):
                # A recording can begin in the middle of a word.
                cut = pick(np.flatnonzero(speech)) if speech.any() else 0
                samples, speech = samples[cut * HOP :], speech[cut:]
            add(self.samples, start * HOP, samples * loudness)
            add(self.speech, start, speech)
            start += len(speech) + (int(log_uniform(5, 90)) if chance(0.4) else 0)
        return start


def converse(parties):
    turn, now = rng.integers(2), 0 if chance(0.25) else int(log_uniform(10, 700))
    mute = pick([0, 1]) if chance(0.25) else None
    while now < FRAMES:
        length = int(log_uniform(20, 900))
        end = now + length // 3 if turn == mute else parties[turn].say(now, length)
        if 1 - turn != mute and end - now > 150 and chance(0.45):
            parties[1 - turn].say(rng.integers(now + 30, end - 60), int(log_uniform(15, 70)))
        gap = uniform(150, 700) if chance(0.15) else uniform(-110, 110)
        turn, now = 1 - turn, max(now + 20, end + int(gap))


def monologue_or_mix(talker, mixed):
    talker.samples[:], talker.speech[:] = 0, False
    if chance(0.15):
        return talker
    converse([talker, other := Talker() if mixed else talker])
    if mixed:
        talker.samples += other.samples * gain(-12, 3)
        talker.speech |= other.speech
    return talker


def excerpt(clip, size, spread):
    speed = log_uniform(1 / spread, spread)
    start = rng.integers(max(1, len(clip) - size))
    if clip[start : start + size].std() < clip.std() / 3:
        start = max(0, abs(clip).argmax() - rng.integers(size // 2))
    return faster(clip[start : start + int(size * speed) + HOP], speed)[:size]


def noise(size):
    kind = draw(NOISE_SHARES | SYNTHETIC_SHARES)
    if kind in SYNTHETIC_SHARES:
        samples = getattr(synthetic, kind)(size).astype(np.float32)
    else:
        samples = excerpt(pick(noises[kind]), size, 1.1 if kind == "office" else 1.4)
        samples = samples[:: -1 if chance(0.1) else 1]
    samples = np.pad(samples, (0, 4 * HOP))
    samples = equalised(samples, 5) if chance(0.5) else samples
    return levelled(reverberant(samples, -12, 6) if chance(0.25) else samples)


def music(size):
    if chance(0.15):
        return levelled(synthetic.tune(size))
    samples = excerpt(pick(noises["hold" if chance(0.25) else "music"]), size, 1.35)
    return levelled(equalised(samples, 4))


def crowd():
    out = np.zeros(SIZE // 2, np.float32)
    for _ in range(rng.integers(3, 8)):
        (talker := Talker()).say(0, FRAMES // 2)
        out += levelled(talker.samples[: SIZE // 2]) * gain(-4, 0)
    out = np.roll(np.tile(out, 2), rng.integers(SIZE))
    return levelled(reverberant(out, -15, 10))


def distant_voice(start):
    (talker := Talker()).say(start, int(log_uniform(30, 600)))
    samples = reverberant(talker.samples, -2, 12)
    return filtered(samples, "high", uniform(500, 1500)) if chance(0.3) else samples


def surround(talker, first_speech):
    """The talker in their surroundings, and the frames that have music."""
    samples, playing = talker.samples, np.zeros(FRAMES, bool)
    if talker.kind != "rooms" and chance(0.35):
        samples = reverberant(samples, -20, 5)
    samples = equalised(samples, 3) if chance(0.3) else samples.copy()
    if chance(0.12):
        samples += crowd() * gain(-32, -10)
    elif chance(0.14):
        samples += np.resize(music(SIZE), SIZE) * (level := gain(-26, 0))
        playing[:] = level > 0.08
    elif chance(0.3):
        samples += np.resize(noise(SIZE // 2), SIZE) * gain(-35, 0)
    for event in range(rng.poisson(pick([0.3, 2, 4]) if talker.speech.any() else 5)):
        # A sound is hardest to judge with no voice before it to compare it with.
        start = pick([0, rng.integers(RATE)]) if not event and chance(0.3) else rng.integers(SIZE)
        add(samples, start, noise(int(RATE * uniform(0.5, 6))) * gain(-22, 6))
    # Music plays on hold, while the party is silent.
    silences = np.flatnonzero(np.diff(~talker.speech, prepend=False, append=False)).reshape(-1, 2)
    for start, end in silences:
        if end - start > 350 and not playing.any() and chance(0.3):
            start += pick([0, rng.integers(100)])
            piece = music((end - start - pick([0, rng.integers(100)])) * HOP)
            add(samples, start * HOP, piece * gain(-16, 3))
            playing[start : start + len(piece) // HOP] = True
    if first_speech < FRAMES - 200 and chance(0.2):
        samples += distant_voice(rng.integers(first_speech + 100, FRAMES)) * gain(-42, -24)
    return samples, playing


def leak(source, in_room):
    """Cross-talk in a room, or an echo on the line, which a canceller may let through at times."""
    delay = int(RATE * (uniform(0, 0.012) if in_room else log_uniform(0.005, 1.45)))
    samples = equalised(np.pad(source, (delay, 0))[:SIZE], pick([0, 2, 4]))
    if in_room or chance(0.3):
        samples = reverberant(samples, -10, 6)
    if chance(0.3):
        samples = filtered(samples, "high", uniform(150, 600))
    if not in_room and chance(0.25):
        samples *= 10 ** (np.minimum(0, synthetic.wander(SIZE, uniform(10, 40))) * 1.5)
    return samples * source.std() / (samples.std() + 1e-9) * gain(-32, -7)


def gated(samples, speech):
    """Digital silence in place of what is faint, as a noise gate leaves."""
    power = samples.reshape(-1, HOP).var(axis=1)
    opened = ndimage.maximum_filter1d(power > gain(-35, -18) ** 2, rng.integers(3, 30))
    return samples * np.repeat(opened | speech, HOP)


def scene():
    """Inputs and labels (speech, music) for two channels."""
    converse(parties := [Talker(), Talker()])
    stereo, rate = chance(0.62), pick([8000, RATE])
    if not stereo and chance(0.75):
        parties = [monologue_or_mix(party, chance(0.5)) for party in parties]
    heard = [party.speech | (stereo & (parties[0].speech | parties[1].speech)) for party in parties]
    firsts = [np.append(mask, True).argmax() for mask in heard]
    sounds, playing = zip(*map(surround, parties, firsts), strict=True)
    leaks = stereo and chance(0.6)
    in_room, channels = chance(0.5), []
    for party, own, other, tune in zip(parties, sounds, sounds[::-1], playing, strict=True):
        if leaks and (in_room or chance(0.7)):
            own = own + leak(other, in_room)
        if chance(0.85):
            own = own + levelled(synthetic.hiss(SIZE)) * gain(*pick([(-70, -30), (-45, -6)]))
        own = gated(own, party.speech | tune) if chance(0.12) else own
        if chance(0.15):
            late = min(rng.integers(300), np.append(party.speech, True).argmax())
            own[: late * HOP], tune[:late] = 0, False
        sent = synthetic.transmitted(own := own.astype(np.float32), rate)
        level = gain(-22, 8) if not leaks and chance(0.15) else gain(-4, 4)
        channels.append(sent * np.float32(level * own.std() / (sent.std() + 1e-9)))
    if stereo and not leaks and chance(0.04):
        # Some files repeat one sound on both channels.
        channels[1], parties[1], playing = channels[0], parties[0], playing[:1] * 2
    analyser = SpectrumAnalyser(rate, 2)
    spectra = np.hstack([analyser.feed(np.column_stack(channels) / 20), analyser.finish()])
    groups = [spectra] if stereo else [spectra[:1], spectra[1:]]
    inputs = np.vstack([FeatureExtractor(len(group)).feed(group) for group in groups])
    return inputs, np.stack([[tidy(party.speech) for party in parties], playing], axis=-1)


def main(sources, folder, count):
    for table, loaded in zip((voices, noises), pickle.loads(sources.read_bytes()), strict=True):
        table.update(loaded)
    for own in voices.values():
        for clips in own:
            clips[:] = [(x / x[np.repeat(y, HOP)].std(), y) for x, y in clips if y.any()]
    folder.mkdir(exist_ok=True)
    for _ in range(count // 250):
        inputs = np.zeros((250, 2, FRAMES // FRAMES_PER_STEP, INPUTS), np.float16)
        labels = np.zeros((250, 2, FRAMES, 2), bool)
        for i in range(250):
            inputs[i], labels[i] = scene()
        name = folder / f"{rng.integers(1 << 60):x}.npz"
        np.savez(name, inputs=np.concatenate(inputs), labels=np.concatenate(labels))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
