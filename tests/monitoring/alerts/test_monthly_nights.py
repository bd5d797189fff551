"""Monthly dates, through whole nights."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import truerate
from tests.monitoring.histories import episodes
from tests.projects import FEATURES, Project, classifier, customers

MONTHS = [date(2024, month, 1) for month in range(1, 13)]


def write_months(project, frames):
    dated = [frame.assign(score_date=MONTHS[n]) for n, frame in enumerate(frames)]
    return project.set(horizon_days=30).write(pd.concat(dated))


def run_monthly(project, n_months):
    for month in MONTHS[:n_months]:
        result = project.run(month, as_of=month + timedelta(30))
    return result.monitored


def test_a_model_that_is_wrong_from_its_first_month_alerts_soon_and_stays_so(watched, tmp_path):
    history = customers(20_000, seed=99, shift=-2.62)
    model = type(classifier())(**classifier().get_params()).fit(history[FEATURES], history.label)
    write_months(watched, [customers(3000, n, shift=-1.4) for n in range(12)]).adopt(model)
    replayed = Project(tmp_path, watched.options | {"output": "replayed"})

    result = run_monthly(watched, 12)
    for month in MONTHS:
        truerate.score(replayed.settings, date=month)
    replayed.monitor(date(2025, 1, 1))

    overall = watched.overall()
    assert overall["predicted_mean"].mean() == pytest.approx(0.04, abs=0.005)
    assert overall["actual_rate"].mean() == pytest.approx(0.107, abs=0.01)
    assert overall["status"].to_list()[2:] == ["underestimates"] * 10
    assert [(each["kind"], each["sequence"]) for each in result.open_alerts] == [("rate", 1)]
    assert episodes(replayed) == episodes(watched)


def test_a_shift_shows_on_its_first_month_and_clears_over_a_window_told_in_days(watched):
    shifts = [0] * 8 + [-1, 0, 0]
    write_months(watched, [customers(3000, n, shift) for n, shift in enumerate(shifts)])

    run_monthly(watched, 11)

    found = watched.sql("select event, window_start, score_date, window_days from alerts")
    assert sorted(found.rows(), reverse=True) == [
        ("opened", MONTHS[8], MONTHS[8], 1),
        ("cleared", MONTHS[9], MONTHS[10], 32),
    ]


def test_a_lost_ranking_shows_on_its_first_month(watched):
    frames = [customers(1000, n) for n in range(3)]
    frames[2]["label"] = np.roll(frames[2].label, 1)

    (event,) = run_monthly(write_months(watched, frames), 3).open_alerts

    assert (event["kind"], event["score_date"]) == ("ranking", MONTHS[2])
