import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkgauge_cli.comparing.statistics import interval, p_values, wilson
from tests.cli.simulation import ALIKE, SHIFTED, rates

# Student's own data, from "The probable error of a mean" (1908).
FIRST_DRUG = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
SECOND_DRUG = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])


def test_intervals_match_the_published_ones():
    assert interval(FIRST_DRUG, SECOND_DRUG, True) == pytest.approx((0.7001, 2.4599), abs=1e-3)
    assert interval(FIRST_DRUG, SECOND_DRUG, False) == pytest.approx((-0.2055, 3.3655), abs=1e-3)
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)


@pytest.mark.parametrize(("count", "quantile"), [(2, 12.706), (3, 4.303), (100_000, 1.960)])
def test_the_margin_follows_students_table(count, quantile):
    after = np.arange(count) + 5.0
    low, high = interval(np.zeros(count), after, True)
    error = after.std(ddof=1) / math.sqrt(count)
    assert (high - low) / 2 / error == pytest.approx(quantile, abs=1e-3)


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(("was", "now"), [(0.5, 0.4), (0.98, 0.9)])
def test_the_interval_of_a_share_covers_the_truth(paired, was, now):
    random = np.random.default_rng(1)
    bounds = [
        interval(1.0 * (random.random(30) < was), 1.0 * (random.random(30) < now), paired)
        for _ in range(1000)
    ]
    assert sum(low <= now - was <= high for low, high in bounds) >= 935


def test_p_values_match_exact_counts():
    # Nine differences are positive and one is 0, so 2 of the 512 ways to sign them are as large.
    [paired] = p_values([(FIRST_DRUG, SECOND_DRUG)], True, 200_000)
    assert paired == pytest.approx(2 / 512, rel=0.1)
    # Fisher's tea tasting: 2 of the 70 ways to pick four cups are all right or all wrong.
    [unpaired] = p_values([(np.zeros(4), np.ones(4))], False, 200_000)
    assert unpaired == pytest.approx(2 / 70, rel=0.05)


@given(st.lists(st.floats(-1e12, 1e12) | st.just(math.nan), min_size=1, max_size=20), st.booleans())
def test_a_run_does_not_differ_from_itself(values, paired):
    [p_value] = p_values([(np.array(values), np.array(values))], paired)
    assert p_value > 0.9


def test_rounding_is_not_a_change():
    values = np.linspace(1, 2, 50)
    assert p_values([(values, np.nextafter(values, 3))], True) == [1]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ALIKE, ids=str)
def test_false_alarms_are_rare(scenario):
    trials = 200 if scenario.metrics * scenario.first < 100 else 40
    alarms, _ = rates(scenario, trials)
    assert alarms <= 0.05 + (0 if trials == 200 else 1 / trials)


@pytest.mark.parametrize("scenario", SHIFTED, ids=str)
@pytest.mark.slow
def test_a_real_shift_is_found(scenario):
    alarms, _ = rates(scenario, 20)
    assert alarms >= 0.7
