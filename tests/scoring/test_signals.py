"""Warnings on the same night."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest

import truerate
from tests.projects import DAY, customers, day
from truerate.scoring.signals import share_jump, unusual_row_count
from truerate.warehouse.output.output import Output


def warnings(project, n, **options):
    (night,) = truerate.score(project.settings, date=day(n), **options).nights
    return night.warnings


def accounts(seed, n=3000):
    rng = np.random.default_rng(seed)
    calls, age = rng.exponential(size=n), rng.normal(size=n)
    label = 0.9 * calls + 0.3 * age + rng.logistic(size=n) > 4
    return pd.DataFrame({"id": np.arange(n), "calls": calls, "age": age, "label": label})


@cache
def model():
    rows = accounts(99, 20_000)
    made = lightgbm.LGBMClassifier(n_estimators=40, num_leaves=6, verbosity=-1, n_jobs=1)
    return made.fit(rows[["calls", "age"]], rows.label)


@pytest.mark.parametrize("has_reference", [False, True])
@pytest.mark.parametrize("days_apart", [1, 7, 92])
def test_a_feature_100_times_larger_warns_on_the_second_night(empty, has_reference, days_apart):
    first, second = accounts(0), accounts(1).eval("calls = calls * 100")
    empty.write(first).adopt(model(), **({"data": accounts(2)} if has_reference else {}))
    assert warnings(empty, 0) == []

    found = warnings(empty.write(second), days_apart)

    before, after = empty.scores().groupby("score_date").predicted_class.sum()
    assert found[-1] == (
        f"{day(days_apart)}: The rows assigned class true went from {before} of 3,000 to "
        f"{after:,} of 3,000. The typical size of calls went from {first.calls.median():.5g} to "
        f"{second.calls.median():.5g}."
    )
    assert warnings(empty.write(accounts(3)), 2 * days_apart) == []


def test_a_feature_that_keeps_its_size_is_named_by_its_effect(project):
    project.adopt(data=customers(3000, 1))
    warnings(project.write(customers(3000)), 0)

    found = warnings(
        project.write(customers(3000, 2).assign(age=79, spend=lambda r: r.spend - 9)), 1
    )

    assert "(PSI): age" in found[0]
    assert found[1].endswith("did most to move the score is age.")


@pytest.mark.parametrize("expected", [0.5, 3, 10, 40, 1000])
@pytest.mark.parametrize("n_earlier", [1, 7])
def test_sampling_noise_is_no_jump(expected, n_earlier):
    draws = np.random.default_rng(0).binomial(2000, expected / 2000, (2000, n_earlier + 1)).tolist()

    assert not any(share_jump((k, 2000), [(e, 2000) for e in rest], 0) for k, *rest in draws)


def test_a_jump_is_beyond_every_recent_date_and_the_swing_of_the_reference():
    week = [(100, 5000)] * 7

    assert [share_jump((k, 5000), week, 0) for k in (0, 100, 400, 5000)] == [-1, 0, 1, 1]
    assert share_jump((400, 5000), [*week, (300, 5000)], 0) == 0
    assert share_jump((400, 5000), week, 1.5) == 0


def test_a_new_rule_is_no_jump(project):
    warnings(project, 0)
    project.set(decision={"threshold": 0.01}).write(customers(seed=1)).adopt()

    assert warnings(project, 1) == []
    assert project.scores().predicted_class.sum() > 600


def test_a_feed_is_stale_in_any_order_and_chunks_but_not_with_one_value_changed(project):
    rows = customers(3000)
    assert warnings(project.write(rows), 0) == warnings(project, 0) == []

    (stale,) = warnings(project.write(rows[::-1]).set(chunk_rows=700), 30)
    assert stale.startswith(f"{day(30)}: The rows and their values are the same as on {DAY}.")

    nudged = rows.assign(spend=rows.spend + 1e-9 * (rows.index == rows.spend.idxmax()))
    assert warnings(project.write(nudged), 30) == []
    assert warnings(project, 60)  # against the run that stands
    assert warnings(project.write(nudged.assign(id=rows.id.to_numpy()[::-1])), 90) == []


def test_monthly_dates_know_their_usual_rows_and_nulls(project):
    for n in range(3):
        assert warnings(project.write(customers(seed=n)), 30 * n) == []

    nulls, count = warnings(project.write(customers(200).eval("age = age.where(id < 100)")), 90)

    assert nulls == f"{day(90)}: age is NULL in 50% of the rows, up from 0%."
    assert count == f"{day(90)}: There are 200 rows, and a usual date has 600."


@pytest.mark.parametrize(("n_rows", "warns"), [(49, True), (50, False), (600, False), (601, True)])
def test_a_row_count_is_unusual_against_three_dates(n_rows, warns):
    assert any(unusual_row_count(n_rows, [100, 200, 300])) == warns
    assert not any(unusual_row_count(n_rows, [100, 200]))


def test_a_daily_night_reads_one_week(project, monkeypatch):
    project.write_days([customers(60, n) for n in range(10)]).backfill(9)
    rows, read = Output.rows, []

    def noted(self, table, *arguments):
        read.append((table, *arguments))
        return rows(self, table, *arguments)

    monkeypatch.setattr(Output, "rows", noted)
    warnings(project, 9)

    assert read[-1] == ("run_details", day(2), day(8))
    assert min(first for _, first, *_ in read) == day(2)
