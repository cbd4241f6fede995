"""Trials of a voice activity detector on held-out data, for the tests and the benchmark.

Each takes a function like `detect`, and gives a share from 0 to 1.
"""

import json
from pathlib import Path

import numpy as np

from talkgauge_audio.signal.frames import runs
from talkgauge_audio.signal.turns import take_turns
from talkgauge_common.voice_activity import VoiceActivityDetector
from tests.audio.held_out import NEW_NOISES, is_held_out
from tests.audio.sounds import RATE, at, files, frames, labels, load
from tests.support.data import need, public

HOLD_MUSIC = Path("/usr/share/asterisk/moh")


def detect(samples, rate=RATE):
    detector = VoiceActivityDetector(rate, samples.shape[1])
    return np.vstack([detector.feed(samples.astype(np.float32)), detector.finish()])


def tidy(mask):
    """Gaps under 200 ms closed, then blips under 100 ms dropped."""
    return frames(runs(mask, bridge=20, shortest=10) / 100, len(mask))


def held_out(name, pattern):
    return [path for path in sorted(public(name).glob(pattern)) if is_held_out(path)]


def tunes():
    need(HOLD_MUSIC.exists(), "Debian's asterisk-moh-opsound-wav")
    return [load(path) for path in sorted(HOLD_MUSIC.glob("*.wav")) if is_held_out(path)]


def calls():
    """Each call's agent and user at 8 kHz, on one clock."""
    found = []
    for path in held_out("calls", "*.json"):
        sides = [
            np.pad(load(path.parent / r["path"], 8000), (round(r["offset_seconds"] * 8000), 0))
            for r in json.loads(path.read_text())["recordings"]
        ]
        size = max(map(len, sides))
        found.append(np.column_stack([np.pad(side, (0, size - len(side))) for side in sides]))
    return found


def active_level(samples):
    """The root mean square of the frames within 20 dB of the loudest."""
    power = samples[: len(samples) // 160 * 160].reshape(-1, 160).var(axis=1)
    return np.sqrt(power[power >= power.max() / 100].mean())


def frames_right(found, spans):
    return np.mean(found == tidy(frames(spans, len(found))))


def amid_noise(detect):
    """Phrases of read speech with pauses between them, 0 to 15 dB above noise or music."""
    random, right = np.random.default_rng(0), []
    noises, music = held_out("noise", "*/*.ogg"), tunes()
    for path in held_out("read-speech", "*.wav"):
        voice, words = load(path), tidy(frames(labels(path)["words"], 6000))
        phrases = runs(words)
        for trial in range(16):
            samples, spans, now = np.zeros(at(15), np.float32), [], random.integers(200)
            for start, end in random.permutation(phrases):
                if now + end - start < 1500:
                    samples[now * 160 :][: (end - start) * 160] = voice[start * 160 : end * 160]
                    spans.append((now / 100, (now + end - start) / 100))
                    now += end - start + random.integers(40, 300)
            if trial % 4:
                sound = np.hstack([load(p) for p in random.choice(noises, 4)])[: len(samples)]
            else:
                sound = music[trial // 4 % len(music)][at(random.integers(50)) :][: len(samples)]
            gain = active_level(samples) / active_level(sound) / 10 ** (random.uniform(0, 15) / 20)
            right.append(frames_right(detect((samples + gain * sound)[:, None])[:, 0], spans))
    return np.mean(right)


def rooms(detect):
    paths = held_out("rooms", "*.flac")
    return np.mean(
        [frames_right(detect(load(p)[:, None])[:, 0], labels(p)["speech"]) for p in paths]
    )


def cross_talk(detect):
    right = []
    for path in files("overlap-ami"):
        user, agent = detect(load(path)).T
        right += (
            frames_right(user, labels(path)["user"]),
            frames_right(agent, labels(path)["agent"]),
        )
    return np.mean(right)


def noise(detect, new_kinds):
    paths = [p for p in held_out("noise", "*/*.ogg") if (p.parent.name in NEW_NOISES) == new_kinds]
    return np.mean([detect(load(path)[:, None]).mean() for path in paths])


def hold_music(detect):
    return np.vstack([detect(tune[:, None]) for tune in tunes()]).mean()


def planted_noise(detect):
    """Noise on the caller's channel, 6 dB under their voice, while the agent greets them.

    A call is changed if its interruptions differ, or its mean latency moves by over 0.1 s.
    """
    noises, changed = held_out("noise", "*/*.ogg"), []
    kinds = sorted({path.parent for path in noises})
    for number, call in enumerate(calls()):
        speech = detect(call, 8000)
        count, latency = _timing(speech)
        greeting = runs(speech[:, 0], shortest=50)[0, 0] * 80
        voice = call[np.repeat(speech[:, 1], 80)[: len(call)], 1].std()
        for kind in kinds:
            for path in [p for p in noises if p.parent == kind][2 * number :][:2]:
                sound, noisy = load(path, 8000), call.copy()
                noisy[greeting:, 1][: len(sound)] += sound * voice / active_level(sound) / 2
                new_count, new_latency = _timing(detect(noisy, 8000))
                changed.append(new_count != count or abs(new_latency - latency) > 0.1)
    return np.mean(changed)


def _timing(speech):
    """Each party's interruptions, and the agent's mean wait after the user's turns in seconds."""
    agent, user = take_turns((runs(speech[:, 0]), runs(speech[:, 1])), (lambda *_: None,) * 2)
    replies = agent.turns[:, 0].searchsorted(user.turns[:, 0])
    answered = replies < len(agent.turns)
    waits = agent.turns[replies[answered], 0] - user.turns[answered, 1]
    return (len(agent.interruptions), len(user.interruptions)), waits.clip(0).mean() / 100
