"""Signals with known answers, and odd ones. test_service.py reruns this with bounds checks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from talkgauge.v1.conversation_pb2 import CHANNEL_AGENT, CHANNEL_USER, Conversation, Recording
from talkgauge_audio.signal import creak, frames, periods, pitch
from talkgauge_audio.signal.speech import hear
from talkgauge_audio.signal.track import Extras, read_tracks
from talkgauge_audio.signal.turns import take_turns
from talkgauge_audio.signal.voice import Voice
from talkgauge_common.recordings.speaker_roles import channel_roles

EVERYTHING = Extras.WIDEBAND | Extras.LOUDNESS | Extras.CLIPPING
masks = st.lists(st.booleans(), max_size=60).map(lambda values: np.array(values, bool))


def buzz(hertz, seconds=1, rate=8000):
    phase = 2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate
    harmonics = range(1, int(1800 / hertz) + 1)
    return (0.1 * sum(np.sin(k * phase) / k for k in harmonics)).astype(np.float32)


def track_pitch(samples):
    return pitch.find_candidates(samples, np.ones(len(samples) // 80, bool)).best_path()[0]


@pytest.mark.parametrize("hertz", [62, 97.3, 220, 333, 590])
def test_pitch_and_pulses_of_a_steady_tone(hertz):
    found = track_pitch(buzz(hertz))
    assert found[5:-5] == approx(hertz, rel=0.005)
    pulses = periods.pulses(buzz(hertz), found)
    assert np.diff(pulses)[5:-5] == approx(8000 / hertz, rel=0.005)
    assert np.nanmedian(periods.jitter(pulses, found)) < 0.003


@pytest.mark.parametrize("ratio", [5, 15, 25])
def test_harmonicity_is_the_ratio_of_added_noise(ratio):
    tone = buzz(137)
    noisy = tone + np.random.default_rng(0).normal(0, tone.std() * 10 ** (-ratio / 20), 8000)
    found = periods.harmonicity(noisy.astype(np.float32), np.full(100, 137, np.float32))
    assert np.median(found) == approx(ratio, abs=1)


def test_jitter_of_periods_that_alternate():
    times = np.cumsum(np.resize([78.0, 82.0], 90))
    found = periods.jitter(times, np.full(100, 100, np.float32))
    assert np.nanmedian(found) == approx(4 / 82)


@given(masks, st.integers(0, 9), st.integers(0, 9))
def test_sliding_windows_match_their_definitions(mask, before, after):
    windows = [mask[max(0, i - before) : i + after + 1] for i in range(len(mask))]
    expected = [window.any() for window in windows]
    assert frames.spread(mask, after, before).tolist() == expected
    assert (frames.highest(mask, before, after) > 0).tolist() == expected
    counts = [mask[max(0, i - after) : i + after + 1].sum() for i in range(len(mask))]
    assert frames.count_near(mask, after).tolist() == counts
    assert frames.cover(frames.runs(mask), len(mask)).tolist() == mask.tolist()


@given(masks, masks)
def test_turns_are_ordered_and_hold_their_pauses(one, other):
    speech = frames.runs(one) * 20, frames.runs(other) * 20
    for own, side in zip(speech, take_turns(speech, (lambda *_: None,) * 2), strict=True):
        assert (np.diff(side.turns.ravel()) > 0).all()
        in_turn, pausing = frames.cover(side.turns, 1200), frames.cover(side.pauses, 1200)
        assert not (pausing & ~in_turn).any()
        assert not (in_turn & ~pausing & ~frames.cover(own, 1200)).any()


@settings(max_examples=25)
@given(st.sampled_from([8000, 11025, 44100]), st.lists(st.integers(0, 300_000), max_size=4))
def test_how_the_decoder_cuts_its_blocks_changes_nothing(rate, cuts):
    samples = np.random.default_rng(0).normal(0, 0.1, (300_001, 1)).astype(np.float32)
    [whole], [cut] = (
        read_tracks(blocks, rate, [EVERYTHING])
        for blocks in ([samples], np.split(samples, sorted(cuts)))
    )
    assert len(whole.power) == -(-len(samples) * 100 // rate)
    for name in "samples", "power", "weighted", "spectra":
        assert np.array_equal(getattr(whole, name), getattr(cut, name))


@settings(max_examples=120)
@given(
    rate=st.sampled_from([4000, 8000, 11025, 16000, 48000]),
    size=st.integers(0, 700) | st.integers(0, 12_000),
    hertz=st.floats(31, 900),
    gain=st.sampled_from([0, 1e-7, 1, 1e4]),
    floor=st.sampled_from([30, 60, 300]),
    window=st.sampled_from([(30, 10), (60, 1), (600, 0.5)]),
)
def test_any_sound_of_any_length_is_analysed_to_its_very_ends(
    rate, size, hertz, gain, floor, window
):
    samples = buzz(hertz, size / rate, rate) * np.float32(gain)
    [track] = read_tracks([samples[:, None]], rate, [EVERYTHING])
    every = np.ones(count := len(track.power), bool)
    hearing, _ = hear([track, track])
    hearing.speech, hearing.candidates = every, pitch.find_candidates(track.samples, every)
    voice = Voice(track, hearing, every)
    assert np.isfinite([voice.pitch, voice.intensity]).all()
    assert track.wide_rows(np.arange(count)).shape == (count, 160)
    if evidence := creak.gather(
        voice, creak.Criteria(floor, 600, 0.6, 2, -10, window[0], 0.1, window[1], 0.8)
    ):
        assert np.isfinite(creak.fitted().log_odds(evidence, count)).all()


@pytest.mark.filterwarnings("error")
def test_an_empty_stereo_file_keeps_its_stated_channels():
    stated = [CHANNEL_AGENT, CHANNEL_USER]
    empty = np.zeros((2, 0), np.float32)
    assert channel_roles(Recording(channels=stated), Conversation(), empty) == stated
