import numpy as np
import pytest
from pytest import approx

from tests.audio.sounds import (
    conversation,
    spans,
    speech,
)

HNR = "harmonics_to_noise_ratio_"


@pytest.fixture(scope="module")
def creaky():
    return conversation(speech(16))


@pytest.mark.parametrize(
    ("parameter", "less", "more"),
    [
        ("low_pitch_threshold_multiplier", 0.3, 0.9),
        ("jitter_threshold_multiplier", 30, 1),
        (f"{HNR}threshold_offset_db", -25, 0),
        (f"{HNR}silence_threshold", 0.8, 0),
        ("min_fry_segment_seconds", 0.3, 0),
    ],
)
def test_each_threshold_acts_in_its_direction(measure, creaky, parameter, less, more):
    low, high = (measure("vocal_fry", creaky, **{parameter: v}).value for v in (less, more))
    assert low < measure("vocal_fry", creaky).value <= high
    assert low < 0.9 * high


def test_the_step_sets_the_grid(measure, creaky):
    edges = spans(measure("vocal_fry", creaky, sample_rate_seconds=0.1)) * 10
    assert len(edges) > 3
    assert edges == approx(edges.round())
    fine = spans(measure("vocal_fry", creaky, sample_rate_seconds=0.002)) * 100
    assert fine != approx(fine.round())


def test_the_pitch_range_bounds_what_is_tracked(measure, creaky):
    def median(**parameters):
        return measure("vocal_fry", creaky, **parameters).details["median_hz"]

    assert median(pitch_ceiling=150) < 150 < median() < 220 < median(pitch_floor=220)


def test_the_harmonicity_floor_acts(measure, creaky):
    raised = measure("vocal_fry", creaky, **{f"{HNR}minimum_pitch": 160})
    assert spans(raised).tolist() != spans(measure("vocal_fry", creaky)).tolist()


def test_the_harmonicity_window_acts(measure, creaky):
    longer = measure("vocal_fry", creaky, **{f"{HNR}periods_per_window": 4.5})
    assert spans(longer).tolist() != spans(measure("vocal_fry", creaky)).tolist()


def test_the_baseline_is_the_voice_above_the_multiplier(measure, creaky):
    def fry(multiplier):
        return measure("vocal_fry", creaky, baseline_calculation_multiplier=multiplier)

    assert fry(0).value != fry(1.1).value
    assert "too little clear voice" in fry(2).reason


def test_a_clear_voice_has_next_to_none(measure):
    assert measure("vocal_fry", speech(19, "050_M")).details["percent_of_speech"] < 4


def test_gain_changes_nothing_where_speech_has_digital_silences(measure):
    samples = speech(20, "064_F")
    samples[np.arange(len(samples)) % 16000 < 2400] = 0
    loud, quiet = (measure("vocal_fry", samples * gain).value for gain in (4, 0.05))
    assert quiet == approx(loud, abs=0.03)
