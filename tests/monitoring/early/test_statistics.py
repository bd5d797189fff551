"""The triangle, the timing and the pace, against sums worked by hand and simulated worlds."""

from datetime import date
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.estimates import delay, errors, warnings_by_night
from benchmarks.event_worlds import World, seen_on
from truerate.bundle.timing import Timing
from truerate.monitoring.early import pace
from truerate.monitoring.early.ages import checkpoints, is_due
from truerate.monitoring.early.estimates import Nowcast
from truerate.monitoring.early.timing import learn_baseline
from truerate.monitoring.early.triangle import RunOff, Triangle


def triangle(*events, n_rows=1000, horizon=3):
    """Dates on 1, 2, ... March, with these events by age."""
    night = date(2024, 3, 1 + max(n + len(each) for n, each in enumerate(events)))
    run_offs = [
        RunOff(
            date(2024, 3, 1 + n), "", "", night, n_rows, 0.5, np.array(each), np.arange(len(each))
        )
        for n, each in enumerate(events)
    ]
    return Triangle.of(run_offs, horizon, night)


def test_rows_leave_the_risk_set_and_an_earlier_night_knows_less():
    now = triangle([100, 50, 10], [80, 40], [70])

    assert now.at_risk.tolist() == [[1000, 900, 850], [1000, 920, 0], [1000, 0, 0]]
    assert now.is_mature.tolist() == [True, False, False]
    assert now.as_of(now.night - 1).events.tolist() == [[100, 50, 0], [80, 0, 0]]


def test_the_timing_gives_back_the_run_off_that_it_was_learnt_from():
    matured = triangle([30_000, 10_000, 5_000], n_rows=10**7)
    of_bundle = Timing(10**7, (30_000, 10_000, 5_000), 45_000)

    for baseline in learn_baseline(matured, None), learn_baseline(triangle([1]), of_bundle):
        rates = baseline.rate_by(np.array([1, 2, 3]), 0.0045)
        assert_allclose(rates, [0.003, 0.004, 0.0045], rtol=1e-3)


@pytest.mark.parametrize("of_bundle", [None, Timing(1000, (5, 5, 5), 15), Timing(900, (90, 9), 99)])
def test_few_events_or_another_horizon_give_no_timing(of_bundle):
    assert learn_baseline(triangle([100, 50]), of_bundle) is None


def test_the_pace_equals_a_sum_over_every_path():
    weeks = pace.Weeks(np.array([30.0, 16]), np.array([15.0, 14]))
    likelihoods = [
        np.exp(o * pace.PACES - e * np.exp(pace.PACES)) ** (1 / (1 + 0.01 * e))
        for o, e in zip(weeks.observed, weeks.expected, strict=True)
    ]
    moves = (1 - pace.CHANGE_A_WEEK) * np.eye(len(pace.PACES)) + pace.CHANGE_A_WEEK * pace.PRIOR
    paths = (pace.PRIOR * likelihoods[0])[:, None] * moves * likelihoods[1]

    posterior = pace.fit_pace(weeks, swing_variance=0.01).posterior

    assert_allclose(posterior, np.array([paths.sum(axis=1), paths.sum(axis=0)]) / paths.sum())


def test_a_swing_is_learnt_and_one_step_is_told_from_wandering():
    rng, expected = np.random.default_rng(0), np.full(200, 1000.0)
    step, seasons = 0.5 * (np.arange(200) < 30), 0.2 * np.sin(np.arange(200) / 3)
    swinging, wandering = (
        pace.Weeks(rng.poisson(expected * np.exp(each)).astype(float), expected)
        for each in (step + rng.normal(0, 0.1, 200), seasons)
    )

    assert swinging.swing_variance() ** 0.5 == pytest.approx(0.1, rel=0.2)
    assert swinging.course().break_week == 30
    assert wandering.course().break_week is None
    assert wandering.course().wander_variance == pytest.approx(0.2**2 / 2, rel=0.2)


@pytest.mark.parametrize(("is_panel", "low", "high"), [(False, 0, 0.01), (True, 0.8, 1)])
def test_a_panel_is_known_by_its_shared_events(is_panel, low, high):
    world = World(30, is_panel)

    seen = seen_on(world.simulate(np.random.default_rng(0), 0), 100)

    assert low <= seen.sharing <= high


@pytest.mark.parametrize("horizon", [1, 2, 7, 30, 365, 3650])
def test_a_date_is_counted_at_a_few_ages_and_at_its_end(horizon):
    counted = [0]
    for age in range(1, horizon + 1):
        if is_due(counted_age=counted[-1], age=age, horizon_days=horizon):
            counted.append(age)

    assert tuple(counted[1:]) == checkpoints(horizon)
    assert len(counted) <= 16
    assert {horizon // 4, horizon // 2, horizon} <= set(counted)


@pytest.mark.parametrize(
    ("is_panel", "shifted"), [*product([False, True], [None, "all rows"]), (False, "new rows")]
)
def test_the_estimate_beats_the_model_and_its_interval_covers(is_panel, shifted):
    world, rng = World(30, is_panel, shifted), np.random.default_rng(3)
    days = world.shift_day + np.arange(5, 90, 17)

    found = [each for _ in range(8) for each in errors(world.simulate(rng, 100), days, age=7)]

    model, estimate, coverage = np.mean(found, axis=0)
    assert estimate < (0.5 if shifted else 1.05) * model  # forty dates leave some noise
    assert coverage >= 0.8


def test_the_warning_is_quiet_until_new_rows_shift():
    world, rng = World(90, shifted="new rows"), np.random.default_rng(0)

    assert not any(warnings_by_night(world.simulate(rng, 0), range(120, world.shift_day, 2)))
    assert delay(world, rng, longest=30) <= 20


@pytest.mark.parametrize("seed", range(60))
def test_any_dates_and_counts_give_ordered_rates(seed):
    """Rare dates, tiny ones, rates of nearly 0 or 1, and a model that is wildly off."""
    rng = np.random.default_rng(seed)
    horizon, longest_gap = rng.choice([2, 7, 30, 200]), rng.choice([1, 7, 31, 92])
    days = 700_000 + rng.integers(1, longest_gap + 1, rng.integers(1, 30)).cumsum()
    night, run_offs = date.fromordinal(days[-1] + 1), []
    for ordinal in days.tolist():
        n_rows, rate = int(rng.choice([1, 30, 10**7])), rng.choice([0, 0.01, 0.3, 1])
        by_age = rng.multinomial(rng.binomial(n_rows, rate), rng.dirichlet(np.ones(horizon)))
        events, predicted = by_age[: days[-1] + 1 - ordinal], rng.choice([0, 1e-6, 0.1, 1])
        tags = rng.integers(0, 2, len(events))
        day = date.fromordinal(ordinal)
        run_offs.append(RunOff(day, "", "", night, n_rows, predicted, events, tags))
    seen = Triangle.of(run_offs, horizon, night)

    nowcast = Nowcast.of(
        seen, np.full(len(days), True), Timing(9000, (20,) * horizon, 20 * horizon)
    )

    found = nowcast.estimates
    in_order = [seen.so_far / seen.n_rows, found.low, found.rate, found.high, np.ones(len(days))]
    assert (np.diff(in_order, axis=0) >= 0).all()
    assert all(0 <= each.chance <= 1 + 1e-9 for each in nowcast.deviations(tolerance=0.1))
