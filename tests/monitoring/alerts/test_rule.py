"""The rule, on sums of rates made by hand and in simulated worlds."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from benchmarks import alerts as worlds
from benchmarks.alert_worlds import Noise, World, calendar
from truerate.monitoring.alerts.cadence import Dated
from truerate.monitoring.alerts.rate import rate_rule
from truerate.monitoring.alerts.rule import State, critical_z, judge

QUIET = [0.0] * 130  # so long that only the least between-day variance, 0.03^2, is assumed


def sums_of(gaps, n=1e9):
    """Return one series that predicts a half, with these exact gaps in log-odds."""
    n = np.broadcast_to(n, len(gaps))
    return np.stack([n, n / 2, n / 4, n * expit(gaps)])[:, :, None]


def dated(sums, every=1):
    return Dated(every * np.arange(sums.shape[1]), sums).take(dates=slice(-128, None))


def opens(gaps, *, n=1e9, tolerance=0.1, reference=(), horizon_days=1, every=1, **options):
    rule = rate_rule(tolerance=tolerance, horizon_days=horizon_days)
    history, reference = dated(sums_of(gaps, n), every), dated(sums_of(reference), every)
    return bool(judge(rule, history, State.quiet(1), reference=reference, **options).opens[0])


def changes(gaps, n=1e9, every=1):
    """Return each (date, change, first date of its window), counting dates from after `QUIET`."""
    sums = np.concatenate([sums_of(QUIET), sums_of(gaps, n)], axis=1)
    rule, state, found = rate_rule(tolerance=0.1, horizon_days=1), State.quiet(1), []
    for day in range(len(gaps)):
        history = dated(sums[:, : len(QUIET) + day + 1], every)
        verdict = judge(rule, history, state, reference=dated(sums[:, :0]))
        state, first = verdict.state, history.days[verdict.first[0]] // every - len(QUIET)
        found += [(day, "clears", first)] if verdict.clears[0] else []
        found += [(day, f"opens {state.direction[0]:+}", first)] if verdict.opens[0] else []
    return found


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("tolerance", [0, 0.1, 1])
def test_one_day_opens_at_three_and_a_half_errors_beyond_the_tolerance(tolerance, sign):
    edge = np.log(1 + tolerance) + 3.5 * 0.03

    assert opens([*QUIET, sign * (edge + 0.001)], tolerance=tolerance)
    assert not opens([*QUIET, sign * (edge - 0.001)], tolerance=tolerance)


def test_a_larger_family_needs_a_larger_gap():
    edge = np.log(1.1) + 4.632 * 0.03  # the root of 3.5^2 + 2 ln 100

    assert opens([*QUIET, edge + 0.001], family_size=100)
    assert not opens([*QUIET, edge - 0.001], family_size=100)


@pytest.mark.parametrize("family_size", [10, 10_000])
def test_a_family_has_no_more_false_alarms_than_one_series(family_size):
    z = critical_z(np.ones(1), family_size=family_size)

    assert 0.5 < family_size * norm.sf(z[0]) / norm.sf(3.5) < 1


def test_a_first_day_is_judged_by_the_prior_unless_there_are_reference_days():
    edge = np.log(1.1) + 3.5 * np.hypot(0.4, 0.03)

    assert opens([edge + 0.001])
    assert not opens([edge - 0.001])
    assert opens([0.21], reference=QUIET)


def test_a_small_lasting_gap_opens_over_the_longest_window():
    # The days' correlation is 0.45^k, and the critical value at 56 days is 2.49.
    correlation = 0.45 ** np.abs(np.subtract.outer(np.arange(56), np.arange(56)))
    edge = np.log(1.1) + 2.494 * 0.03 * np.sqrt(correlation.mean())

    assert opens([edge + 0.0005] * 130)
    assert not opens([edge - 0.0005] * 130)


def test_a_small_day_needs_a_larger_gap():
    edge = np.log(1.1) + 3.5 * np.sqrt(1 / (400 * 0.25) + 0.03**2)

    assert opens([*QUIET, edge + 0.02], n=400)
    assert not opens([*QUIET, edge - 0.02], n=400)


def test_a_panels_repeated_outcomes_are_weaker_evidence_than_new_rows():
    # The first rate never moves, so the rows must be the same.
    assert not opens([0.2] * 130, n=400, horizon_days=30)
    assert opens([0.1, 0.3] * 65, n=400, horizon_days=30)
    assert opens([0.2] * 130, n=400, horizon_days=30, every=30)  # no two horizons overlap


@pytest.mark.parametrize(("every", "z"), [(7, 3.014), (30, 2.650), (91, 2.494)])
def test_rare_dates_teach_the_noise_and_open_at_fewer_errors(every, z):
    edge = np.log(1.1) + z * 0.03

    assert opens([*QUIET, edge + 0.001], every=every)
    assert not opens([*QUIET, edge - 0.001], every=every)


@pytest.mark.parametrize("every", [7, 30, 91])
def test_rare_dates_clear_on_two_that_are_back_within_the_tolerance(every):
    assert changes([1, 0, 0, 0], every=every) == [(0, "opens +1", 0), (2, "clears", 1)]


def test_a_day_without_rows_neither_opens_nor_clears():
    assert not opens([*QUIET, 1, 0], n=[1e9] * 131 + [0])
    assert changes([1, *[0] * 7], n=[1e9] * 7 + [0]) == [(0, "opens +1", 0)]


def test_a_weekly_pattern_does_not_hide_a_shift_over_whole_weeks():
    week = [0.0] * 5 + [0.5, -0.5]

    assert not opens(week * 19)
    assert opens(np.array(week * 19) + 0.12)


def test_an_episode_clears_on_a_week_that_is_back_within_the_tolerance():
    assert changes([1, *[0] * 9]) == [(0, "opens +1", 0), (7, "clears", 1)]
    assert changes([-1, *[-0.1] * 9]) == [(0, "opens -1", 0)]


def test_days_before_an_episode_do_not_help_to_clear_it():
    assert changes([0.3, 0, 0, 0]) == [(0, "opens +1", 0), (3, "clears", 0)]


def test_a_reversal_clears_and_opens_on_one_day():
    assert changes([3, -1]) == [(0, "opens +1", 0), (1, "clears", 1), (1, "opens -1", 1)]


def test_days_up_to_a_clearing_cannot_reopen_the_episode():
    assert [change for _, change, _ in changes([*[2] * 3, *[0] * 20])] == ["opens +1", "clears"]


@pytest.mark.parametrize("n", [0, 0.5])
def test_a_week_with_next_to_no_rows_changes_nothing(n):
    assert changes([1, *[0] * 9], n=np.array([1e9, *[n] * 9])) == [(0, "opens +1", 0)]


@pytest.mark.parametrize("noise", ["large, lasting", "weekly", "same customers"])
def test_noisy_worlds_rarely_raise_an_alert_and_a_large_shift_soon_does(noise):
    days = calendar("daily", 200)
    world = World(np.random.default_rng(5), days, 40, 5_000, 0.15, worlds.NOISE[noise])

    assert worlds.episodes_a_year(world) < 1
    assert np.median(worlds.dates_to_see(world, worlds.rate, 60, shift=1.8)) <= 4


@pytest.mark.parametrize(("cadence", "horizon"), [("daily", 90), ("weekly", 365), ("monthly", 365)])
def test_a_large_panel_with_day_effects_rarely_raises_an_alert(cadence, horizon):
    noise = Noise(sd=0.6, rho=0.45, horizon=horizon, is_panel=True)
    world = World(np.random.default_rng(5), calendar(cadence, 400), 20, 10**6, 0.15, noise)

    assert worlds.episodes_a_year(world) < 1
