"""The noise estimates, against simulations whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit

from truerate.monitoring.alerts import noise
from truerate.monitoring.alerts.cadence import Dated, mean_overlap, overlap_days
from truerate.monitoring.alerts.rate import RATE, log_odds_gap


def simulated(day_effects, n, rng):
    """Return the sums of series that predict a half, from log-odds as days by series."""
    rows = np.full(day_effects.shape, float(n))
    return np.stack([rows, rows / 2, rows / 4, rng.binomial(n, expit(day_effects))])


def daily(sums):
    return Dated(np.arange(sums.shape[1]), sums)


def between_days(sums, reference=None, overlap=1, family_size=1):
    reference = sums[:, :0] if reference is None else reference
    (own,), (borrowed,) = (
        noise.pairs_of(RATE, daily(each), overlap=np.full(sums.shape[2], overlap), lags=(3,))
        for each in (sums, reference)
    )
    return noise.between_day_variance(own, borrowed, prior_sd=0.4, family_size=family_size).mean()


def moving_mean(rng, sd, n_days):
    """Return effects of this standard deviation, each the mean of those of `n_days` days."""
    running = rng.normal(0, sd * np.sqrt(n_days), (120 + n_days, 200)).cumsum(axis=0)
    return (running[n_days:] - running[:-n_days]) / n_days


def test_the_gap_of_a_sharp_model_is_the_shift_of_each_rows_log_odds():
    log_odds = np.repeat([-3.0, 1.0], 50_000)
    p, shifted = expit(log_odds), expit(log_odds + 0.1)

    sums = np.array([len(p), p.sum(), (p * (1 - p)).sum(), shifted.sum()])
    gap, variance = log_odds_gap(sums)

    assert gap == pytest.approx(0.1, rel=0.02)
    assert variance == pytest.approx(1 / sums[2], rel=0.02)  # the inverse of Fisher's information


def test_a_day_without_outcomes_gets_half_a_row_in_each_cell():
    gap, _ = log_odds_gap(np.array([10, 5, 2.5, 0]))

    assert gap == pytest.approx(np.log(0.5 / 10.5))


@pytest.mark.parametrize(("n", "sd"), [(100, 0.3), (100_000, 0.1), (100_000, 0.6)])
def test_the_between_day_variance_is_recovered_whatever_the_sampling_noise(n, sd):
    rng = np.random.default_rng(0)
    sums = simulated(rng.normal(0, sd, (120, 200)), n, rng)
    sums[:, ::10] = 0  # missing days

    assert between_days(sums) == pytest.approx(sd**2 + 0.03**2, rel=0.08)


def test_a_lasting_shift_hardly_counts_as_noise():
    rng = np.random.default_rng(0)
    day_effects = rng.normal(0, 0.1, (120, 200))
    day_effects[60:] += 2

    # Unclipped, the three pairs that span the jump would add 3 * 2^2 / 2 / 117, or 0.05.
    assert between_days(simulated(day_effects, 100_000, rng)) < 0.1**2 + 0.01


def test_few_pairs_are_widened_and_keep_some_of_the_prior():
    rows, gaps = np.full((7, 1), 1e12), np.array([[0, 0, 0, 0.2, 0.2, 0.2, 0]]).T
    sums = np.stack([rows, rows / 2, rows / 4, rows * expit(gaps)])

    # There are four pairs, and each differs by 0.2.
    assert between_days(sums) == pytest.approx(0.2**2 / 2 * 8 / 6 + 0.4**2 / 2 + 0.03**2)
    widened = 0.2**2 / 2 * (8 + 4 * np.log(10)) / 6
    assert between_days(sums, family_size=10) == pytest.approx(widened + 0.4**2 / 2 + 0.03**2)


def test_reference_days_teach_the_noise_until_a_series_has_its_own():
    rng = np.random.default_rng(0)
    noisy, calm = (simulated(rng.normal(0, sd, (123, 200)), 100_000, rng) for sd in (0.6, 0.1))

    assert between_days(calm[:, :1], reference=noisy) == pytest.approx(0.6**2, rel=0.08)
    assert between_days(calm, reference=noisy) == pytest.approx(between_days(calm))


def test_a_panel_is_told_from_new_rows():
    rng = np.random.default_rng(0)
    new_rows = simulated(np.zeros((100, 1)), 3000, rng)
    # Each night 100 of the 3,000 rows are replaced.
    panel = new_rows.copy()
    panel[3, :, 0] = np.convolve(rng.binomial(100, 0.5, 129), np.ones(30), "valid")

    assert overlap_days(daily(new_rows), 30) == 1
    assert overlap_days(daily(panel), 30) == 30
    assert overlap_days(Dated(30 * np.arange(100), panel), 30) == 1


def test_a_panel_whose_day_effects_outweigh_sampling_is_told_and_its_variance_recovered():
    rng = np.random.default_rng(0)
    panel, new_rows = (simulated(moving_mean(rng, 0.2, n), 10**7, rng) for n in (30, 1))

    assert np.mean(overlap_days(daily(panel), 30) == 30) > 0.95
    assert np.all(overlap_days(daily(new_rows), 30) == 1)
    assert between_days(panel, overlap=30) == pytest.approx(0.2**2 + 0.03**2, rel=0.08)


@pytest.mark.parametrize(("d", "m"), [(1, 30), (7, 30), (30, 30), (56, 30), (12, 3), (5, 1)])
def test_the_mean_overlap_is_that_of_every_pair_of_dates(d, m):
    apart = np.abs(np.subtract.outer(np.arange(d), np.arange(d)))

    assert mean_overlap(d, m) == pytest.approx(np.maximum(1 - apart / m, 0).mean())


def test_the_interval_counts_weekends_and_hardly_an_outage():
    weekdays = np.array([n for n in range(71) if n % 7 < 5])

    assert Dated(weekdays, None).interval == 1.4
    assert Dated(np.array([*range(100), 400]), None).interval == 1.03


def test_a_panel_stays_one_through_a_jump():
    rows, rate = np.full((60, 1), 3000), np.repeat([0.2, 0.6], 30)[:, None]
    sums = np.stack([rows, rows / 2, rows / 4, rows * rate])

    assert overlap_days(daily(sums), 30) == 30


def test_dates_of_two_rows_do_not_collapse_the_between_day_variance():
    rng = np.random.default_rng(0)
    n = np.where(rng.random((120, 200)) < 0.2, 2, 100_000)
    chance = expit(np.log(0.1 / 0.9) + rng.normal(0, 0.1, n.shape))
    sums = np.stack([n, n * 0.1, n * 0.09, rng.binomial(n, chance)])

    assert between_days(sums) == pytest.approx(0.1**2 + 0.03**2, rel=0.08)


def test_the_sharpest_models_gap_is_scaled_up_four_times_and_no_more():
    gap, _ = log_odds_gap(np.array([1e6, 5e5, 1, 6e5]))

    assert gap == pytest.approx(4 * np.log(0.6 / 0.4), rel=1e-4)
