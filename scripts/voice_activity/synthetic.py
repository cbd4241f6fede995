"""Made-up sounds that are not speech, and the rooms and lines that sound passes through."""

import io
from functools import cache

import numpy as np
import soundfile
import soxr
from scipy import fft, signal

RATE, HOP = 16000, 160
rng = np.random.default_rng()
uniform = rng.uniform


def chance(probability):
    return rng.random() < probability


def pick(items):
    return items[rng.integers(len(items))]


def log_uniform(low, high):
    return float(np.exp(uniform(np.log(low), np.log(high))))


def gain(low_db, high_db):
    return 10 ** (uniform(low_db, high_db) / 20)


def wander(size, points):
    """A smooth random curve of about unit size."""
    knots = rng.normal(size=max(2, int(points)))
    return np.interp(np.linspace(0, len(knots) - 1, size), np.arange(len(knots)), knots)


def equalised(samples, depth_db, tilt_db=0):
    """With random hills and valleys in its spectrum, and a tilt from bass to treble."""
    curve = depth_db * wander(257, rng.integers(4, 12)) + np.linspace(0, tilt_db, 257)
    response = 10 ** (np.interp(np.linspace(0, 1, 257) ** 0.45, np.linspace(0, 1, 257), curve) / 20)
    taps = np.roll(fft.irfft(response), 128)[:257] * np.hanning(257)
    return signal.oaconvolve(samples, taps.astype(np.float32), "same")


def filtered(samples, kind, hertz, order=2):
    sections = signal.butter(order, hertz, kind, fs=RATE, output="sos")
    # The offset keeps the filter's tail out of denormal numbers, which are very slow.
    return signal.sosfilt(sections, samples + np.float64(1e-20)).astype(np.float32)


def reverberant(samples, low_db, high_db):
    """In a room whose reverberation is this loud beside the direct sound."""
    size = int(RATE * log_uniform(0.12, 0.8))
    response = rng.normal(size=size) * 10 ** (-3 * np.arange(size) / size)
    response[: rng.integers(20, 200)] = 0
    response *= gain(low_db, high_db) / np.linalg.norm(response)
    response[0] = 1
    response /= np.linalg.norm(response)
    return signal.fftconvolve(samples, response.astype(np.float32))[: len(samples)]


def hiss(size):
    return np.resize(np.roll(_hiss(rng.integers(200)), rng.integers(RATE)), size)


@cache
def _hiss(number):
    white = rng.standard_normal(4 * RATE, np.float32)
    return white if number < 40 else equalised(white, 5, uniform(-45, 5))[HOP:-HOP]


def gusts(size):
    """Wind, breath, rustling and handling."""
    level_db = uniform(3, 14) * wander(size, size / RATE * log_uniform(1, 15))
    return equalised(hiss(size), 8) * 10 ** (level_db / 20)


def rumble(size):
    """Breath on a microphone, and bumps of the table."""
    return filtered(gusts(size), "low", log_uniform(50, 400), pick([1, 2]))


def harmonics(hertz, size):
    """A tone of random timbre that follows this pitch."""
    count = max(1, int(min(7000 / np.max(hertz), log_uniform(2, 60))))
    spectrum = np.zeros(513, complex)
    spectrum[1 : count + 1] = np.exp(rng.normal(0, 0.8, count) + 1j * uniform(0, 7, count))
    spectrum[1 : count + 1] /= np.arange(1, count + 1) ** uniform(0, 1.8)
    phase = np.cumsum(np.broadcast_to(hertz, size)) * (1024 / RATE)
    wave = fft.irfft(spectrum)
    return (wave / wave.std())[phase.astype(int) % 1024]


def motor(size):
    hertz = log_uniform(25, 400) * np.exp(log_uniform(0.001, 0.15) * wander(size, size / RATE))
    noise = hiss(size)
    return harmonics(hertz, size) + gain(-30, 3) * noise / noise.std()


def howl(size):
    """Sirens, birds and animals: gliding pitch, mostly above a voice's."""
    out, pitch, length = np.zeros(size), log_uniform(380, 2500), log_uniform(0.08, 2)
    start = 0
    while (count := min(size - start, int(RATE * length * uniform(0.6, 1.4)))) > HOP:
        arch = np.sin(np.linspace(0, np.pi, count)).clip(0) ** uniform(0.2, 1)
        glide = uniform(0, 0.3) * arch + uniform(0, 0.12) * wander(count, uniform(2, 10))
        out[start : start + count] = arch * harmonics(pitch * np.exp(glide), count)
        start += count + int(RATE * log_uniform(0.03, 1))
    return equalised(out * (1 + uniform(0, 0.6) * wander(size, size / 40)), 8)


def knocks(size):
    """Keys, clocks, steps and crockery."""
    time = np.arange(min(size, RATE // 2)) / RATE
    out, every, ring = np.zeros(size), log_uniform(0.08, 1.2), log_uniform(0.003, 0.15)
    modes = [np.sin(2 * np.pi * log_uniform(90, 6000) * time) * gain(-20, 0) for _ in range(4)]
    burst = hiss(len(time))
    strike = (sum(modes) * gain(-25, 10) + burst / burst.std()) * np.exp(-time / ring)
    start, unevenness = 0, pick([0, 0.8])
    while start < size:
        out[start : start + len(strike)] += strike[: size - start] * gain(-10 * unevenness, 0)
        start += int(RATE * every * (1 + unevenness * uniform(-1, 1)))
    return out


def tones(size):
    """Ringing, beeps and key presses."""
    out, start = np.zeros(size), 0
    on, off, keys = log_uniform(0.06, 2), log_uniform(0.05, 1), chance(0.4)
    pair = pick([(440, 480), (350, 440), (480, 620), (425,), (400, 450), (log_uniform(300, 3000),)])
    time = np.arange(int(RATE * (min(on, uniform(0.06, 0.3)) if keys else on))) / RATE
    while start < size:
        if keys:
            pair = pick([697, 770, 852, 941]), pick([1209, 1336, 1477])
        tone = np.sin(2 * np.pi * np.outer(pair, time)).sum(axis=0)
        out[start : start + len(time)] = tone[: size - start]
        start += len(time) + int(RATE * (off / 3 if keys else off))
    return out


def tune(size):
    """One or two instruments that play held or plucked notes."""
    out, beat = np.zeros(size), log_uniform(0.15, 0.7)
    for _ in range(rng.integers(1, 3)):
        base, decay, start = log_uniform(110, 500), log_uniform(0.3, 8), 0
        note, vibrato = harmonics(RATE / 1024 / 8, 8192), pick([0, 0, 0.01])
        note = fft.irfft(fft.rfft(note)[: rng.integers(3, 12)], 8192)
        while (count := min(size - start, int(RATE * beat * pick([1, 1, 1, 2])))) > 0:
            time = np.arange(count) / RATE
            hertz = base * 2 ** (rng.integers(13) / 12) * (1 + vibrato * np.sin(35 * time))
            phase = (np.cumsum(hertz) * 8192 / RATE).astype(int) % 8192
            out[start : start + count] += note[phase] * np.exp(-decay * time)
            start += count
    return out


def transmitted(samples, rate):
    """Through a microphone and a line, and resampled to this rate."""
    if chance(0.6):
        samples = equalised(samples, 3, uniform(-10, 10))
    if chance(0.5 if rate < RATE else 0.25):
        samples = filtered(samples, "high", uniform(120, 380), rng.integers(2, 6))
    if chance(0.35):
        top = uniform(2000, 3800) if rate < RATE else uniform(3300, 7500)
        samples = filtered(samples, "low", top, pick([4, 8, 14]))
    if rate < RATE or chance(0.1):
        samples = soxr.resample(samples, RATE, 8000, "MQ")
        samples = samples if rate == 8000 else soxr.resample(samples, 8000, rate, "MQ")
    samples = samples / (abs(samples).max() + 1e-9)
    if chance(0.07):
        samples = (samples * gain(3, 15)).clip(-1, 1)
    if chance(0.5 if rate < RATE else 0.2):
        file, codec = io.BytesIO(), pick(["ULAW", "ALAW", "PCM_16", "GSM610"][: 3 + (rate < RATE)])
        soundfile.write(file, samples * gain(-22, -1), rate, codec, format="WAV")
        samples = soundfile.read(io.BytesIO(file.getvalue()), len(samples), dtype="float32")[0]
    return samples
