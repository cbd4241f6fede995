"""Agreement with Praat and with public labels. Run with -s to see the figures in the docs."""

import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call
from pytest import approx

from talkgauge_audio.signal import periods
from talkgauge_audio.signal.speech import hear
from talkgauge_audio.signal.track import Extras, read_tracks
from talkgauge_audio.signal.voice import Voice
from tests.audio.sounds import (
    RATE,
    files,
    frames,
    labels,
    load,
    recording,
    spans,
    telephone,
    through_a_line,
    with_noise,
)
from tests.audio.trials import tidy


def voices(name, seconds):
    """Our analysis and Praat's sound, for the start of each file at its own rate."""
    for path in files(name):
        samples, rate = soundfile.read(path, dtype="float32")
        samples = samples[: seconds * rate]
        [track] = read_tracks([samples[:, None]], rate, [Extras.NONE])
        voice = Voice(track, hear([track])[0], np.ones(len(track.power), bool))
        yield voice, parselmouth.Sound(samples, rate)


def frames_at(analysis):
    return (analysis.xs() * 100).astype(int)


def stretches(mask):
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


@pytest.mark.parametrize("name", ["read-speech", "calls", "tts"])
def test_pitch_agrees_with_praat(name):
    pairs = []
    for voice, sound in voices(name, 30):
        praat = sound.to_pitch_ac(0.01, 60, pitch_ceiling=400)
        ours = voice.hearing.candidates.best_path(400)[0] * voice.speech
        pairs.append([ours[frames_at(praat)], praat.selected_array["frequency"]])
    ours, praat = np.hstack(pairs)
    both = (ours > 0) & (praat > 0)
    close = np.mean(abs(1200 * np.log2(ours[both] / praat[both])) < 50)
    voicing = np.mean((ours > 0) == (praat > 0))
    print(f"\n{name}: pitch within 50 cents {close:.1%}, same voicing {voicing:.1%}")
    assert close >= 0.97
    assert voicing >= 0.93


@pytest.mark.parametrize(("name", "seconds"), [("read-speech", 8), ("calls", 15), ("tts", 2)])
def test_intensity_harmonicity_and_pulses_agree_with_praat(name, seconds):
    levels, ratios, counts = [], [], []
    for voice, sound in voices(name, seconds):
        intensity = sound.to_intensity(60, 0.01)
        own = frames_at(intensity)
        # Praat's 0 dB is 20 micropascals, where full scale is 1 pascal.
        levels += list((voice.intensity[own] + 93.98 - intensity.values[0])[voice.pitch[own] > 0])
        harmonicity = sound.to_harmonicity_cc(0.01, 60, 0.1, 1.0)
        own, praat = frames_at(harmonicity), harmonicity.values[0]
        ours = periods.harmonicity(voice.track.samples, voice.pitch)[own]
        ratios += list((ours - praat)[(voice.pitch[own] > 0) & (praat > -200)])
        points = call(
            [sound, sound.to_pitch_ac(0.01, 60, pitch_ceiling=400)], "To PointProcess (cc)"
        )
        pulses = periods.pulses(voice.track.samples, voice.pitch)
        counts.append([len(pulses), call(points, "Get number of points")])
    level, ratio = np.median(np.abs(levels)), np.median(np.abs(ratios))
    share = np.divide(*np.sum(counts, axis=0))
    print(f"\n{name}: intensity {level:.2f} dB, harmonicity {ratio:.2f} dB, pulses {share:.1%}")
    assert level <= 1
    assert ratio <= 2
    assert share == approx(1, abs=0.07)


def test_speech_is_found_through_cross_talk(measure):
    right = []
    for path in files("overlap-ami"):
        clip = recording(path.read_bytes(), "user", "agent")
        for role in "user", "agent":
            found = frames(spans(measure("speaking_time", clip, role=role)), 900)
            right.append(np.mean(found == tidy(frames(labels(path)[role], 900))))
    print(f"\nframes right with cross-talk: {np.mean(right):.1%}")
    assert np.mean(right) >= 0.93


@pytest.mark.parametrize(("noise", "allowed"), [(None, 40), (10, 80)])
def test_pauses_have_their_labelled_lengths(measure, noise, allowed):
    errors, right = [], []
    for path in files("read-speech"):
        samples = with_noise(load(path), noise) if noise else load(path)
        found = frames(spans(measure("speaking_time", samples)), 6000)
        truth = tidy(frames(labels(path)["words"], 6000))
        right.append(np.mean(found == truth))
        ours = stretches(~found)
        for start, end in stretches(~truth):
            if end - start >= 30:
                shared = np.minimum(ours[:, 1], end) - np.maximum(ours[:, 0], start)
                length = np.ptp(ours[shared.argmax()]) if shared.max() > 0 else 0
                errors.append(10 * abs(length - (end - start)))
    error = np.median(errors)
    print(f"\nnoise {noise}: frames right {np.mean(right):.1%}; {len(errors)} pauses, {error} ms")
    assert error <= allowed


@pytest.mark.parametrize("band", ["full", "telephone"])
def test_overlaps_are_classed_from_audio_alone(measure, band):
    right = []
    for path in files("overlap-ami") + files("overlap-vapi"):
        truth = labels(path)
        clip = load(path)
        if band == "telephone":
            clip = telephone(np.column_stack([through_a_line(side) for side in clip.T]))
        result = measure("interruptions", recording(clip, "user", "agent"), role="user")
        found = any(abs(start - truth["onset_seconds"]) < 0.5 for start, _ in spans(result))
        right.append(found == (truth["kind"] == "interruption"))
    print(f"\noverlaps classed right, {band} band: {sum(right)} of {len(right)}")
    assert sum(right) >= (14 if band == "full" else 13)


def test_the_shipped_fry_weights_fit_the_cues(measure):
    """These speakers were in the fit. scripts/fit_creak.py reports on speakers left out."""
    hits = total = 0
    for path in files("read-speech"):
        count = int(labels(path)["creak_labelled_until_seconds"] * 100)
        truth = frames(labels(path)["creak"], count)
        found = frames(spans(measure("vocal_fry", load(path))), count)
        hits, total = hits + (found & truth).sum(), total + found.sum() + truth.sum()
    assert 2 * hits / total >= 0.75


def test_digital_silence_between_words_adds_no_fry(measure):
    plain = gated = 0
    for path in files("read-speech"):
        samples = load(path)
        power = np.convolve(samples**2, np.hanning(RATE // 25), "same")
        gain = np.clip(300 * power / np.quantile(power, 0.95) - 1, 0, 1)
        plain += measure("vocal_fry", samples).number
        gated += measure("vocal_fry", samples * gain).number
    assert 0.5 * plain < gated < plain
