"""A split by time keeps each row's outcome window out of the later parts."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss

import truerate
from tests.projects import day
from truerate import DataError
from truerate.bundle.store import Store
from truerate.training import splits


def parts(split):
    return split.fit, split.stop, split.calibration, split.test


def times(n_days, n_rows, seed=0, unit="D"):
    offsets = np.random.default_rng(seed).integers(0, n_days * 24, n_rows).astype("timedelta64[h]")
    return (np.datetime64(day(0)) + offsets).astype(f"datetime64[{unit}]").astype("datetime64[us]")


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 60), st.sampled_from(["D", "h"]))
def test_no_window_reaches_a_later_part_and_the_shares_hold(seed, horizon, unit):
    when, gap = times(300, 5000, seed, unit), np.timedelta64(horizon, "D")

    found = parts(splits.by_time(when, horizon))

    for earlier, later in pairwise(found):
        ends = when[later].min() - gap
        assert when[earlier].max() == when[when <= ends].max()  # and no row is lost needlessly
    sizes = np.array([len(part) for part in found])
    assert sizes / sizes.sum() == pytest.approx([0.56, 0.08, 0.16, 0.20], abs=0.015)


def test_a_horizon_of_one_day_costs_daily_rows_nothing():
    when = times(90, 3000)

    for ours, plain in zip(*(parts(splits.by_time(when, n)) for n in (1, 0)), strict=True):
        assert ours.tolist() == plain.tolist()


def test_dates_that_are_too_few_for_the_gaps_are_refused():
    assert all(map(len, parts(splits.by_time(times(91, 3000), 30))))
    with pytest.raises(DataError, match=r"span 89 days.*more dates.*entity"):
        splits.by_time(times(90, 3000), 30)


def snapshots(seed, n_customers=600, n_weeks=70, horizon_weeks=13):
    """Return weekly rows of the same customers, whose fixed traits tell nothing but who is who."""
    rng = np.random.default_rng(seed)
    traits = pd.DataFrame(rng.standard_normal((n_customers, 5))).add_prefix("x")
    events = rng.random((n_weeks + horizon_weeks + 1, n_customers)) < 0.004
    return pd.concat(
        traits.assign(
            id=traits.index,
            score_date=day(7 * week),
            label=events[week + 1 : week + 1 + horizon_weeks].any(axis=0),
        )
        for week in range(n_weeks)
    )


def trees_and_later_loss(project, rows, horizon_days):
    """Train on 48 weeks, and judge on those whose outcomes begin after all of theirs."""
    known, later = rows[rows.score_date < day(7 * 48)], rows[rows.score_date >= day(7 * 61)]
    chosen = project.set(horizon_days=horizon_days).settings
    made = truerate.train(chosen, data=known, time_column="score_date", promote=True)
    return (
        Store(chosen).load().content.count(b"\nTree="),
        truerate.evaluate(later, chosen).after.log_loss,
        log_loss(later.label, np.full(len(later), known.label.mean())),
        made.evaluation.notes,
    )


def test_snapshots_of_the_same_customers_are_not_learnt_by_heart(empty):
    rows = snapshots(seed=2)

    trees_before, loss_before, constant, _ = trees_and_later_loss(empty, rows, None)
    trees, loss, _, notes = trees_and_later_loss(empty, rows, 91)

    assert trees < trees_before / 4
    assert loss < 1.03 * constant < loss_before
    assert notes[0].startswith(f"{3 * 12 * 600:,} rows are left out")  # 12 weeks in each gap
