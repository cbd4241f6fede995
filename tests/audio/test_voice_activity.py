"""The streaming detector: its contract, and its accuracy on data that it was not trained on."""

import pickle

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from talkgauge_audio.signal.frames import runs
from talkgauge_audio.signal.speech import hear
from talkgauge_audio.signal.track import Extras, place, read_tracks
from talkgauge_common.voice_activity import MUSIC, SoundClassifier, VoiceActivityDetector
from talkgauge_common.voice_activity.spectra import TOTAL, SpectrumAnalyser
from tests.audio import trials
from tests.audio.sounds import RATE, at, hush, load, recording, spans, speech, talk
from tests.audio.trials import detect
from tests.support.data import public

RATES = st.sampled_from([4000, 8000, 11025, 16000, 22050, 48000])


def echoing_call(rate=RATE):
    call = talk(6, agent=[(0.5, 2.5)], user=[(2, 3), (4, 5.5)])
    call[at(0.2) :, 1] += 0.1 * call[: -at(0.2), 0] + hush(5.8, 1e-4)
    return soxr.resample(call, RATE, rate)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(RATES, st.lists(st.floats(0, 1), max_size=40))
def test_any_pieces_give_the_same_answer_within_300_ms(rate, cuts):
    call, detector = echoing_call(rate), VoiceActivityDetector(rate, 2)
    found, fed = [], 0
    for piece in np.split(call, sorted(int(cut * len(call)) for cut in cuts)):
        found.append(detector.feed(piece))
        fed += len(piece)
        assert fed / rate - sum(map(len, found)) / 100 <= 0.3
    assert np.array_equal(np.vstack([*found, detector.finish()]), detect(call, rate))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(RATES, st.integers(0, 3000), st.integers(1, 2))
def test_every_frame_is_decided_once(rate, size, channels):
    assert detect(np.ones((size, channels)), rate).shape == (-(-size * 100 // rate), channels)


@pytest.mark.parametrize("rate", [8000, 22050])
def test_a_recording_is_heard_as_it_was_live(rate):
    call = np.tile(echoing_call(rate), (6, 1))
    heard = hear(read_tracks([call], rate, [Extras.NONE] * 2))
    assert np.array_equal(np.column_stack([h.speech for h in heard]), detect(call, rate))


@pytest.mark.parametrize("first", [40, 41])
def test_a_late_recording_keeps_its_times(first):
    [track] = read_tracks([talk(4, agent=[(1, 3)])[:, :1]], RATE, [Extras.NONE])
    [alone], [late] = hear([track]), hear([place([(first, track)], 500)])
    assert runs(late.speech) - first == approx(runs(alone.speech), abs=1)


def test_a_silent_channel_is_the_same_as_none():
    call = np.column_stack([speech(), hush(10)])
    assert np.array_equal(detect(call)[:, :1], detect(call[:, :1]))


@pytest.mark.parametrize("rate", [8000, 11025, 44100])
def test_a_tone_has_its_power_at_any_rate(rate):
    tone = np.sin(2 * np.pi * 1000 * np.arange(rate, dtype=np.float32) / rate)
    spectra = SpectrumAnalyser(rate, 1).feed(tone[:, None] + 0.3)
    assert spectra[0, 2:, TOTAL] == approx(0.5, rel=0.01)


def test_memory_does_not_grow_with_the_call():
    detector, call = VoiceActivityDetector(RATE, 2), echoing_call()
    sizes = []
    for _ in range(12):
        detector.feed(call)
        sizes.append(len(pickle.dumps(detector)))
    assert sizes[-1] == approx(sizes[0], abs=16)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_sample_spoils_nothing_after_it(bad):
    call = echoing_call()
    call[100] = bad
    with np.errstate(invalid="ignore"):
        assert np.mean(detect(call) == detect(echoing_call())) > 0.99


def test_more_than_two_parties_are_refused():
    with pytest.raises(ValueError, match="one or two channels"):
        VoiceActivityDetector(RATE, 3)


def test_speech_amid_noise_and_music():
    assert trials.amid_noise(detect) > 0.92


def test_speech_in_meeting_rooms():
    assert trials.rooms(detect) > 0.83


@pytest.mark.parametrize("new_kinds", [True, False])
def test_noise_is_not_speech(new_kinds):
    assert trials.noise(detect, new_kinds) <= 0.02


def test_hold_music_is_music():
    assert trials.hold_music(detect) <= 0.01
    for tune in trials.tunes():
        assert np.mean(SoundClassifier(RATE, 1).feed(tune[: at(60), None]) == MUSIC) > 0.8


def test_noise_on_the_callers_channel_seldom_changes_the_timing():
    assert trials.planted_noise(detect) <= 0.1


def test_a_barking_dog_does_not_interrupt(measure):
    for path in sorted((public("noise") / "dog-bark").glob("4-*.ogg"))[:3]:
        call, bark = talk(12, agent=[(3, 11)], user=[(0, 2)]), load(path)
        call[at(4) :, 1][: len(bark)] += bark * call[:, 1].max() / bark.max()
        assert measure("interruptions", recording(call), role="user").value == 0


def test_noise_on_a_mute_agents_channel_is_seldom_the_agent_speaking(measure):
    """Five seconds of noise, 6 dB under the caller's voice, while the caller waits for a reply."""
    heard = []
    for path in trials.held_out("noise", "*/*.ogg"):
        call, sound = talk(10, user=[(0.5, 3)]) + hush(10, 1e-4)[:, None], load(path)[: at(5)]
        gain = trials.active_level(call[:, 1]) / trials.active_level(sound) / 2
        call[at(4) :, 0][: len(sound)] += gain * sound
        result = measure("speaking_time", recording(call))
        heard.append(np.diff(spans(result)).sum())
    print(f"\nagent heard in {np.count_nonzero(heard)} of {len(heard)}: {np.mean(heard) / 5:.1%}")
    assert np.mean(heard) / 5 <= 0.03
