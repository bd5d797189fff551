"""The daily tables, against scikit-learn and tables worked by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import truerate
from tests.projects import DAY, classifier, customers, day
from truerate import DataError


class Echo:
    """A classifier whose probability is its only feature."""

    classes_, feature_names_in_ = (0, 1), ("p",)

    def predict_proba(self, frame):
        p = frame.p.to_numpy() % 1.0001
        return np.c_[1 - p, p]


def by_hand(empty, probabilities, labels, **options):
    empty.set(labels="labels.parquet", horizon_days=1).set(**options).adopt(Echo())
    empty.write(pd.DataFrame({"id": range(len(probabilities)), "p": probabilities}))
    return empty.write(pd.DataFrame({"id": range(len(labels)), "label": labels}), "labels.parquet")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_labelled", [900, 880])
def test_every_figure_agrees_with_scikit_learn(empty, n_classes, n_labelled):
    rows = customers(900, n_classes=n_classes)
    rows.loc[:99, "region"] = None
    empty.set(
        labels="labels.parquet", horizon_days=1, segments=["region", "plan"], min_coverage=0.5
    )
    empty.write(rows).write(rows[:n_labelled].sample(frac=1, random_state=0), "labels.parquet")
    empty.adopt(classifier(n_classes), data=customers(900, 1, shift=0.5, n_classes=n_classes))

    empty.run(as_of=day(1))

    raw = classifier(n_classes).predict_proba(rows[["age", "spend", "plan"]])
    table = empty.sql("from monitoring").to_dicts()
    assert len(table) == (1 if n_classes == 2 else 3) * (1 + 3 + 3)
    for row in table:
        p = empty.scores()["probability" if n_classes == 2 else f"probability_{row['class']}"]
        values = rows[row["segment"]].astype(object).fillna("") if row["segment"] else p * 0
        inside = values == (row["segment_value"] or ("" if row["segment"] else 0))
        labelled = inside & (rows.id < n_labelled)
        y, q = rows.label[labelled] == int(row["class"]), p[labelled]
        false_rate, true_rate, _ = metrics.roc_curve(y, q)
        expected = {
            "n_scored": inside.sum(),
            "n_labelled": labelled.sum(),
            "predicted_mean": p[inside].mean(),
            "predicted_mean_labelled": q.mean(),
            "raw_mean": raw[inside, int(row["class"])].mean(),
            "actual_rate": y.mean(),
            "gap": y.mean() - q.mean(),
            "brier": metrics.brier_score_loss(y, q),
            "log_loss": metrics.log_loss(y, q),
            "auc": metrics.roc_auc_score(y, q),
            "ks": max(true_rate - false_rate),
            "ece": (y - q).groupby((q * 20).astype(int)).sum().abs().sum() / len(y),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_auc_on_a_large_date_is_within_a_ten_thousandth(watched, monkeypatch):
    monkeypatch.setattr("truerate.monitoring.cells.EXACT_UP_TO", 0)
    watched.write(rows := customers(20_000)).run(as_of=day(1))

    exact = metrics.roc_auc_score(rows.label, watched.scores().probability)
    assert watched.overall()["auc"][0] == pytest.approx(exact, abs=1e-4)


def test_the_gaps_interval_is_wilsons(empty):
    by_hand(empty, [0.2] * 100, [1] * 10 + [0] * 90).run(as_of=day(1))

    (row,) = empty.overall().to_dicts()
    assert (row["gap_low"], row["gap_high"]) == pytest.approx(
        (0.0552 - 0.2, 0.1744 - 0.2), abs=1e-4
    )


def test_bin_edges_belong_to_the_bin_above(empty):
    from sklearn.isotonic import IsotonicRegression

    by_hand(empty, [0.1, 0.5, 0.9], [0, 0, 1])
    steps = IsotonicRegression().fit([0, 0.2, 0.4, 0.6, 0.8, 1], [0.15, 0.15, 0.3, 0.3, 1, 1])
    empty.adopt(Echo(), calibrator=steps, method=None)

    empty.run(as_of=day(1))

    bins = empty.sql(
        "select bin_low, bin_high, count, positives from reliability order by 1"
    ).rows()
    assert bins == [(0.15, 0.2, 1, 0), (0.3, 0.35, 1, 0), (0.95, 1.0, 1, 1)]


def test_a_thinly_labelled_date_has_no_gap(empty):
    by_hand(empty, [0.9, 0.1, 0.5, 0.5], [1]).run(as_of=day(1))

    (row,) = empty.overall().to_dicts()
    assert (row["status"], row["n_labelled"] / row["n_scored"]) == ("unlabelled", 0.25)
    assert row["gap"] is row["actual_rate"] is None
    assert empty.sql("from alerts").is_empty()
    assert empty.sql("from reliability").is_empty()


def test_early_positives_leave_a_date_pending_until_its_horizon(empty):
    by_hand(empty, [0.1] * 1000, [1] * 60, horizon_days=30, unlabelled=0).run(as_of=day(3))
    assert empty.overall().select("status", "actual_rate").rows() == [("pending", None)]
    assert not empty.monitor(day(29)).figures

    empty.monitor(day(30))

    assert empty.overall().select("n_labelled", "actual_rate").rows() == [(1000, 0.06)]


@pytest.mark.parametrize(("p", "status", "rate"), [(0.1, "unlabelled", None), (0.001, "ok", 0)])
def test_no_label_where_many_were_expected_is_a_dead_feed(empty, p, status, rate):
    by_hand(empty, [p] * 1000, [], unlabelled=0).run(as_of=day(1))

    assert empty.overall().select("status", "actual_rate").rows() == [(status, rate)]


@pytest.mark.parametrize(
    ("select", "cause"),
    [
        ("select id, if(id = 5, 7, label) as label from rows", "none of the model's classes: 7"),
        (
            "from rows union all select * replace (1 - label as label) from rows where id = 5",
            "two different labels.*such as 5",
        ),
        (
            "select id::text as id, label from rows",
            "BIGINT in the scores and VARCHAR in the labels",
        ),
        ("select id from rows", "lacks the column label"),
    ],
)
def test_bad_labels_stop_monitoring_but_not_the_scores_and_can_be_mended(watched, select, cause):
    watched.set(sources={"rows": "rows.parquet"}).query_file("labels", select)
    with pytest.raises(DataError, match=cause):
        watched.run(as_of=day(1))
    assert len(watched.scores()) == 600

    watched.query_file("labels", "from rows union all from rows where id < 9").monitor(day(2))

    assert watched.overall().select("n_labelled", "actual_rate").row(0) == (
        600,
        customers().label.mean(),
    )


def test_a_night_revisits_only_dates_that_are_open_or_lately_restated(watched):
    frames = [customers(100, n) for n in range(12)]
    frames[1] = frames[1].assign(label=None)
    watched.set(restatement_days=3).write_days(frames).backfill(12, as_of=day(11))
    assert not watched.monitor(day(11)).figures

    frames = [customers(100, n).assign(label=1) for n in range(12)]
    visited = [row["score_date"] for row in watched.write_days(frames).monitor(day(12)).figures]

    assert visited == [day(1), day(8), day(9), day(10), day(11)]
    watched.monitor(day(12), start=DAY, end=day(20))
    assert watched.overall()["actual_rate"].to_list() == [1] * 12
    assert watched.sql("from open_dates order by 1")["score_date"].to_list() == [
        day(9),
        day(10),
        day(11),
    ]


def test_a_restatement_that_loses_most_labels_keeps_the_earlier_figures(watched):
    watched.run(as_of=day(1))
    watched.write(customers()[:590]).monitor(day(1))  # to lose a few is ordinary
    watched.write(customers()).monitor(day(1))
    before = watched.overall()
    watched.write(customers()[:200])

    with pytest.raises(DataError, match="had 600 labels and now has 200"):
        watched.monitor(day(2))
    watched.write(customers(), "all.parquet").set(features="all.parquet")
    with pytest.raises(DataError, match="had 600 labels"):
        watched.run(as_of=day(2))

    assert watched.overall().equals(before)
    watched.monitor(day(2), date=DAY, replace=True)
    assert watched.overall()["status"][0] == "unlabelled"


def test_rows_derived_from_scores_follow_a_rescored_date(watched):
    watched.run(as_of=day(100))
    (night,) = truerate.score(watched.write(customers(300)).settings, date=DAY, replace=True).nights

    watched.monitor(day(200))

    for table in ("monitoring", "reliability", "feature_drift"):
        assert set(watched.sql(f"from {table}")["run_id"]) == {night.run_id}


def test_dates_that_the_bundle_was_fitted_on_feed_no_alert(watched):
    watched.adopt(data=customers(900, 1).assign(score_date=DAY))

    watched.write_days([customers(2000, n, shift=4) for n in range(2)]).backfill(2)

    assert watched.overall()["status"].to_list() == ["in_sample", "underestimates"]
    assert watched.sql("select window_start from alerts").rows() == [(day(1),)]


def test_a_source_may_have_any_plain_name(watched):
    watched.set(labels="outcomes", sources={"outcomes": "rows.parquet"}).run(as_of=day(1))

    assert watched.overall()["n_labelled"][0] == 600


def test_a_class_that_is_absent_from_a_day_is_ordinary(watched):
    watched.adopt(classifier(3))

    watched.write(customers(n_classes=3).query("label < 2")).run(as_of=day(1))

    assert watched.overall().select("actual_rate", "auc").row(2) == (0, None)


def test_drift_and_row_counts_are_signalled_on_the_same_night(project):
    project.adopt(data=(reference := customers(2000, 1)))
    older = customers(2000, 9).assign(age=lambda rows: rows.age + 25)
    project.write_days([customers(600, n) for n in range(4)] + [older]).backfill(4)

    result = project.run(day(4))

    edges = np.quantile(reference.age, np.arange(1, 10) / 10, method="lower")
    now, then = (
        np.bincount(np.searchsorted(edges, r.age)).clip(0.2) / 2000 for r in (older, reference)
    )
    psi = dict(
        project.sql(f"select feature, psi from feature_drift where score_date = '{day(4)}'").rows()
    )
    assert psi["age"] == pytest.approx(np.sum((now - then) * np.log(now / then)))
    assert psi["spend"] < 0.05 < psi["(score)"]
    assert "(PSI): age" in result.scored.nights[0].warnings[0]
    assert "2,000 rows, and a usual date has 600." in result.scored.nights[0].warnings[-1]
