import numpy as np
import pytest
from pytest import approx

from tests.audio.sounds import (
    RATE,
    at,
    hush,
    insert,
    load,
    melody,
    repitch,
    spans,
    speech,
    talk,
)
from tests.support.data import public


def test_is_a_percentage_of_the_call(measure):
    call = talk(10, agent=[(0, 2), (7, 9)], user=[(3, 6)])
    assert measure("speaking_time", call).value == approx(40, abs=1)
    assert measure("speaking_time", call, role="user").value == approx(30, abs=1)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_mute_agent_gets_zero(measure, noise):
    call = talk(6, user=[(1, 4)])
    call[:, 0] = hush(6, noise)
    assert measure("speaking_time", call).value == 0


@pytest.mark.parametrize(
    ("seconds", "under_db", "stretches"), [(0.4, 23, 2), (3, 23, 2), (0.4, 42, 1)]
)
def test_a_soft_word_is_speech_but_a_faint_one_is_not(measure, seconds, under_db, stretches):
    call = talk(12, agent=[(0, 5), (8, 8 + seconds)])
    call[at(7) :] *= 10 ** (-under_db / 20)
    starts = spans(measure("speaking_time", call))[:, 0]
    assert 1 + (starts > 7).any() == stretches


def test_a_monotone_voice_is_speech_not_music(measure):
    assert measure("speaking_time", repitch(speech(), 0, 10, "180")).value > 90


@pytest.mark.parametrize("speaker", ["057_M", "061_M"])
@pytest.mark.parametrize("gain_db", [-25, 20])
def test_a_change_of_level_takes_no_speech_away(measure, speaker, gain_db):
    samples = speech(12, speaker)
    before = measure("speaking_time", samples).value
    samples[at(4) : at(6)] *= 10 ** (gain_db / 20)
    assert measure("speaking_time", samples).value == pytest.approx(before, abs=4)


def test_gain_does_not_turn_a_faint_background_into_digital_silence(measure):
    samples = load(public("tts") / "clara.wav")
    loud, quiet = (spans(measure("speaking_time", samples * gain)) for gain in (1, 1 / 32))
    assert quiet == pytest.approx(loud)


@pytest.mark.parametrize("voice", ["clara", "sagar", "sid"])
def test_echo_without_its_bass_is_not_speech(measure, voice):
    user = load(public("tts") / f"{voice}.wav")[: at(12)]
    hertz = np.fft.rfftfreq(len(user), 1 / RATE)
    thin = np.fft.irfft(np.fft.rfft(user) * hertz**2 / np.hypot(hertz**2, 300**2))
    echo = 0.3 * insert(thin, 0, hush(0.12))[: len(user)] + hush(12, 1e-4)
    assert measure("speaking_time", np.column_stack([echo, user])).value == 0


@pytest.mark.parametrize("seconds", [0.1, 0.15])
def test_dialling_is_not_speech(measure, seconds):
    time = np.arange(at(seconds)) / RATE
    keys = [(697, 1209), (770, 1336), (852, 1477), (941, 1336)] * 4
    presses = [np.sin(2 * np.pi * np.outer(key, time)).sum(axis=0) for key in keys]
    dialling = np.concatenate([np.append(0.1 * press, hush(seconds)) for press in presses])
    assert measure("speaking_time", dialling).value == 0


def test_the_first_bar_of_music_is_not_speech_though_it_holds_no_note(measure):
    time = np.arange(at(0.4)) / RATE
    slide = 0.05 * sum(np.sin(2 * np.pi * k * (150 + 80 * time) * time) / k for k in (1, 2, 3, 4))
    samples = np.concatenate([speech(3), hush(1), slide, melody(6)])
    assert spans(measure("speaking_time", samples))[-1, 1] < 3.2
