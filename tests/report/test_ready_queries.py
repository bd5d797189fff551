"""The ready queries for downstream readers, against pandas."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose

import truerate
from tests.outputs import location
from tests.projects import FEATURES, classifier, customers, day
from truerate.api.insight import ready_queries
from truerate.cli import insight


@pytest.mark.parametrize("kind", ["parquet", "duckdb"])
def test_ties_go_by_the_ids_in_top_and_latest(project, request, kind):
    rows = (
        customers()
        .assign(age=lambda x: x.age // 30 * 30, spend=50.0)
        .sample(frac=1, random_state=0)
    )
    project.write(rows).set(output=location(request, kind), id=["region", "id"]).run()
    rows["p"] = classifier().predict_proba(rows[FEATURES])[:, 1]
    expected = rows.sort_values(["p", "region", "id"], ascending=[False, True, True]).id.tolist()

    latest = truerate.query("latest", project.settings)

    assert latest["id"].to_list() == expected
    assert latest["rank"].to_list() == list(range(1, 601))
    assert latest["decile"].to_list() == np.repeat(range(1, 11), 60).tolist()
    for n in (4, 10):
        assert truerate.query("top", project.settings, n=n)["id"].to_list() == expected[:n]
    assert truerate.query("top", project.settings, date=day(5)).is_empty()
    assert truerate.query("class_shares", project.settings)["n_rows"].sum() == 600


def test_class_shares_count_uncertain_rows_and_missing_segment_values(project):
    rows = customers().assign(segment=lambda x: x.region.where(x.id % 5 > 0))
    project.write(rows).set(segments=["segment"], decision={"thresholds": {"0": 0.8, "1": 0.6}})
    project.adopt()
    project.run()
    scores = project.scores().astype({"predicted_class": float})
    scores = scores.fillna({"segment": "", "predicted_class": -1})
    expected = scores.groupby("segment").predicted_class.value_counts(normalize=True).to_dict()

    found = truerate.query("class_shares", project.settings).drop_nulls("segment")

    keys = zip(
        found["segment_value"].fill_null(""), found["predicted_class"].fill_null(-1), strict=True
    )
    assert ("", -1) in expected
    assert dict(zip(keys, found["share"], strict=True)) == pytest.approx(expected)


def test_lift_pools_matured_dates_that_are_out_of_sample_and_no_query_reads_others(watched):
    frames = [customers(seed=seed) for seed in range(4)]
    watched.write_days(frames).adopt(data=frames[0].assign(score_date=day(0)), method="platt")
    watched.backfill(4, as_of=day(3))
    scores = watched.scores().sort_values(["score_date", "id"])
    outcomes = np.zeros(10)
    for n in (1, 2):
        rows = frames[n].assign(p=scores.probability.to_numpy()[600 * n :][:600])
        rows["shared"] = rows.groupby("p").label.transform("mean")  # among ties
        outcomes += rows.sort_values("p").shared.to_numpy()[::-1].reshape(10, 60).sum(axis=1)

    lift = truerate.query("lift", watched.settings)

    assert_allclose(lift["actual_rate"], outcomes / 120)
    assert_allclose(lift["lift"], outcomes / outcomes.mean())
    assert_allclose(lift["cumulative_share"], outcomes.cumsum() / outcomes.sum())
    for table in ("scores", "deciles"):
        (watched.folder / f"output/{table}/score_date={day(1)}/data.parquet").write_text("damaged")
    assert truerate.query("lift", watched.settings, start=day(2))["n_rows"].sum() == 600
    for name in ("top", "latest", "class_shares"):
        assert set(truerate.query(name, watched.settings)["score_date"]) == {day(3)}


def test_the_help_names_every_ready_query():
    argument = inspect.signature(insight.query).parameters["sql"].annotation.__metadata__[0]

    listed = argument.help.partition("one of ")[2].rstrip(".").replace(" and", ",")

    assert listed.split(", ") == ready_queries()
