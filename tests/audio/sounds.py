"""Real speech, arranged and damaged so that the right answer is known."""

import io
import json
from functools import cache

import numpy as np
import parselmouth
import soundfile
import soxr
from parselmouth.praat import call

from talkgauge.v1.conversation_pb2 import Channel, Conversation, Role
from tests.support.data import public

RATE = 16000
VOWEL = 0.4
"""The middle of a long, steady vowel in `speech()`."""


@cache
def load(path, rate=RATE):
    samples, recorded = soundfile.read(path, dtype="float32")
    return samples if recorded == rate else soxr.resample(samples, recorded, rate)


def labels(path):
    return json.loads(path.with_suffix(".labels").read_text())


def files(name):
    return sorted(public(name).glob("*.wav"))


def speech(seconds=10, speaker="049_F", start=0):
    """Read speech with no pause of half a second."""
    return load(public("read-speech") / f"{speaker}.wav")[at(start) : at(start + seconds)].copy()


def at(seconds):
    return round(seconds * RATE)


def hush(seconds, level=0.0):
    return np.random.default_rng(1).normal(0, level, at(seconds)).astype(np.float32)


def insert(samples, seconds, piece):
    return np.insert(samples, at(seconds), piece)


def with_noise(samples, ratio_db):
    noise = np.random.default_rng(0).normal(0, samples.std(), len(samples))
    return samples + noise * 10 ** (-ratio_db / 20)


def telephone(samples):
    return soxr.resample(soxr.resample(samples, RATE, 8000), 8000, RATE)


def through_a_line(samples):
    """Little is left outside 300 to 3400 Hz."""
    hertz = np.fft.rfftfreq(len(samples), 1 / RATE)
    gain = hertz**4 / np.hypot(hertz**4, 300.0**4) / np.hypot(1, (hertz / 3400) ** 8)
    return np.fft.irfft(np.fft.rfft(samples) * gain, len(samples))


def long_vowels(samples):
    """A time 100 ms into each long voiced stretch after the first 2 s, and Praat's pitch there."""
    track = parselmouth.Sound(samples, RATE).to_pitch_ac(0.01, 60, pitch_ceiling=400)
    hertz, times = track.selected_array["frequency"], track.xs()
    usual = abs(np.log2((hertz + 1) / np.median(hertz[hertz > 0]))) < 0.5
    edges = np.flatnonzero(np.diff(usual, prepend=False, append=False)).reshape(-1, 2)
    return [(times[a + 10], hertz[a + 10]) for a, b in edges if b - a >= 24 and times[a] > 2]


def repitch(samples, start, end, formula):
    """Resynthesis by Praat, with a formula of `self` (the pitch) between two times."""
    manipulation = call(parselmouth.Sound(samples, RATE), "To Manipulation", 0.01, 60, 400)
    tier = call(manipulation, "Extract pitch tier")
    call(tier, "Formula", f"if x > {start} and x < {end} then {formula} else self fi")
    call([tier, manipulation], "Replace pitch tier")
    return call(manipulation, "Get resynthesis (overlap-add)").values[0].copy()


def melody(seconds):
    """Plucked notes with harmonics, two and a half a second."""
    time = np.arange(at(0.4)) / RATE
    pitches = np.random.default_rng(2).choice([220, 262, 294, 330, 392], round(seconds / 0.4))
    notes = [sum(np.sin(2 * np.pi * k * hz * time) / k for k in (1, 2, 3, 4)) for hz in pitches]
    return 0.05 * np.concatenate([note * np.exp(-3 * time) for note in notes])


def talk(seconds, agent=(), user=()):
    """Two channels, on which each party speaks during the given (start, end) spans."""
    channels = np.zeros((at(seconds), 2), np.float32)
    for channel, speaker, spans in zip(channels.T, ("049_F", "061_M"), (agent, user), strict=True):
        for start, end in spans:
            channel[at(start) : at(end)] = _vowel_to_vowel(speaker, at(end) - at(start))
    return channels


@cache
def _vowel_to_vowel(speaker, size):
    """A piece that is loud at both ends, with no long lull, so that its edges are certain."""
    rows = speech(60, speaker).reshape(-1, 160)
    loud = rows.std(axis=1) > 0.7 * rows.std()
    kept = np.convolve(loud, np.ones(13), "same") > 0
    samples, loud = rows[kept].ravel(), loud[kept]
    frames, steady = size // 160, np.convolve(loud, np.ones(6), "valid") == 6
    first = next(i for i in range(6000) if steady[i] and steady[i + frames - 6])
    return samples[first * 160 :][:size]


def encode(samples, rate=RATE, container="WAV", subtype="FLOAT"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container)
    return file.getvalue()


def mp3(samples):
    """At 32 kbit/s."""
    file = io.BytesIO()
    options = {"bitrate_mode": "CONSTANT", "compression_level": 0.85}
    soundfile.write(file, samples, RATE, format="MP3", **options)
    return file.getvalue()


def recording(sound, *channels, rate=RATE, offset=0):
    """By default the agent alone, or the agent and then the user."""
    data = sound if isinstance(sound, bytes) else encode(sound, rate)
    channels = channels or ("agent", "user")[: getattr(sound, "ndim", 1)]
    numbers = [Channel.Value(f"CHANNEL_{name.upper()}") for name in channels]
    return {"data": data, "channels": numbers, "offset_seconds": offset}


def conversation(*recordings, said=()):
    """`said` has rows of a role, a start, an end and the words."""
    messages = [
        {
            "role": Role.Value(f"ROLE_{role.upper()}"),
            "start_seconds": start,
            "end_seconds": end,
            "content": text,
        }
        for role, start, end, text in said
    ]
    given = [r if isinstance(r, dict) else recording(r) for r in recordings]
    return Conversation(recordings=given, messages=messages)


def spans(result):
    return np.array([(i.start_seconds, i.end_seconds) for i in result.timeline]).reshape(-1, 2)


def found_at(result, seconds, slack=0.05):
    return [
        i for i in result.timeline if i.start_seconds - slack <= seconds <= i.end_seconds + slack
    ]


def frames(pairs, count):
    """Which 10 ms frames the spans cover."""
    mask = np.zeros(count, bool)
    for start, end in pairs:
        mask[round(start * 100) : round(end * 100)] = True
    return mask
