import numpy as np
import pytest
from pytest import approx

from tests.audio.sounds import (
    VOWEL,
    at,
    files,
    found_at,
    hush,
    load,
    mp3,
    recording,
    spans,
    speech,
)
from tests.support.data import public


def cut(seconds, room=0):
    samples = speech()
    samples[at(VOWEL) :][: at(seconds)] = hush(seconds, room)
    return samples


@pytest.mark.parametrize(("seconds", "room"), [(0.02, 0), (0.06, 5e-5), (0.38, 0)])
def test_finds_a_planted_cut_out(measure, seconds, room):
    result = measure("dropouts", cut(seconds, room))
    assert spans(result) == approx(np.array([[VOWEL, VOWEL + seconds]]), abs=0.006)
    assert result.value == approx(6, rel=0.03)


def test_the_bounds_act(measure):
    assert measure("dropouts", cut(0.06), min_duration_seconds=0.1).value == 0
    assert measure("dropouts", cut(0.06), max_duration_seconds=0.04).value == 0


def test_natural_stops_are_not_cut_outs(measure):
    clean = files("read-speech") + files("tts")
    assert sum(measure("dropouts", load(path)).details["count"] for path in clean) == 0


def test_finds_a_cut_out_that_is_filled_with_the_rooms_noise(measure):
    room = speech()[at(VOWEL) :][: at(0.1)].std() / 100
    assert spans(measure("dropouts", cut(0.06, room))) == approx(
        np.array([[VOWEL, VOWEL + 0.06]]), abs=0.006
    )


def test_a_word_that_fades_into_a_noise_gate_is_not_cut_out(measure):
    """Of this track's six holes of digital silence, only one begins at full level."""
    gated = (public("calls") / "0002f70f7386445b-agent.wav").read_bytes()
    assert spans(measure("dropouts", recording(gated)))[:, 0] == approx([21.6], abs=0.02)


def with_cuts(samples, random):
    """Cuts of 20 to 200 ms, a second or so apart, that begin and end in loud speech."""
    power = samples[: len(samples) // 160 * 160].reshape(-1, 160).var(axis=1)
    loud = power > np.quantile(power, 0.95) / 20
    samples, middles, frame = samples.copy(), [], 30
    while frame < len(power) - 60:
        length = random.choice([2, 3, 4, 6, 8, 12, 20])
        if loud[frame - 2 : frame + 1].all() and loud[frame + length :][:3].all():
            samples[frame * 160 + random.integers(80) :][: length * 160] = 0
            middles.append((frame + length / 2) / 100)
            frame += length + 80
        frame += 3
    return samples, middles


def test_finds_cut_outs_that_mp3_has_since_blurred(measure):
    """These speakers are not in the fit."""
    random, found, extra = np.random.default_rng(0), [], 0
    for speaker in "049_F", "057_M", "061_M", "064_F":
        samples, middles = with_cuts(speech(30, speaker), random)
        result = measure("dropouts", recording(mp3(samples)))
        # At this bit rate the file has no room to note the encoder's delay of 69 ms.
        found += [bool(found_at(result, middle + 0.069, 0.005)) for middle in middles]
        extra += measure("dropouts", recording(mp3(speech(30, speaker)))).details["count"]
    print(f"\ncut-outs found after MP3 at 32 kbit/s: {sum(found)} of {len(found)}")
    assert np.mean(found) >= 0.75
    assert extra == 0
