import json
import shutil
from dataclasses import astuple

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import truerate
from tests.outputs import location
from tests.projects import DAY, FEATURES, classifier, customers, day

N_DAYS = 4


def published(project, n_classes=2, **options):
    frames = [customers(seed=n, n_classes=n_classes) for n in range(N_DAYS)]
    options = {"labels": "rows.parquet", "horizon_days": 1, "segments": ["region"], **options}
    project.write_days(frames).set(**options).adopt(classifier(n_classes))
    truerate.score(project.settings, start=DAY, end=day(N_DAYS - 1))
    return pd.concat(frames, keys=range(N_DAYS), names=["day"]).reset_index(level=0)


def weak(n_classes=2):
    rows = customers(300, seed=7, n_classes=n_classes)
    model = lightgbm.LGBMClassifier(n_estimators=60, min_child_samples=3, verbosity=-1, n_jobs=1)
    return model.fit(rows[FEATURES], rows.label)


def shadow(project, model):
    project.adopt(model, promote=False)
    truerate.score(project.settings, start=DAY, end=day(N_DAYS - 1), shadow="v2")


def compare(project, version="v2", as_of=day(N_DAYS), **options):  # noqa: B008
    return truerate.compare_version(version, project.settings, as_of=as_of, **options)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_figures_are_those_of_scikit_learn(empty, n_classes):
    rows, model = published(empty, n_classes), weak(n_classes)
    shadow(empty, model)
    theirs, ours = (each.predict_proba(rows[FEATURES]) for each in (classifier(n_classes), model))

    result = compare(empty)

    assert (result.verdict, result.n_rows, result.n_labelled_dates) == ("worse", len(rows), N_DAYS)
    assert result.log_loss.published == pytest.approx(log_loss(rows.label, theirs))
    assert result.log_loss.challenger == pytest.approx(log_loss(rows.label, ours))
    assert result.changed_share == pytest.approx(np.mean(theirs.argmax(1) != ours.argmax(1)))
    assert result.class_shares[1].challenger == pytest.approx(np.mean(ours.argmax(1) == 1))
    last = result.agreement[-1]
    assert last.correlation == pytest.approx(np.corrcoef(theirs[:, -1], ours[:, -1])[0, 1])
    tops = rows.assign(a=theirs[:, -1], b=ours[:, -1]).groupby("day")[["a", "b"]].rank(pct=True)
    overlap = (tops > 0.9).all(axis=1).mean() * 10
    assert last.top_decile_overlap == pytest.approx(overlap, abs=0.02)  # ties are shared out
    assert len(result.performance) == 3 * len(result.agreement)
    for each in result.performance:
        chosen = (rows.region == each.segment_value).to_numpy() | (each.segment is None)
        code = int(each.class_name)
        y, p = (rows.label == code).to_numpy()[chosen], ours[chosen, code]
        assert each.challenger.auc == pytest.approx(roc_auc_score(y, p), abs=1e-5)
        assert each.challenger.brier == pytest.approx(brier_score_loss(y, p))
        assert each.published.log_loss == pytest.approx(log_loss(y, theirs[chosen, code]))
        top = np.argsort(-p)[: -(-len(p) // 10)]
        assert each.challenger.lift == pytest.approx(y[top].mean() / y.mean(), rel=0.02)


def test_a_new_calibrator_needs_no_shadow_scores_and_is_not_judged_on_its_own_dates(empty):
    rows = published(empty)
    empty.write(customers(3000, shift=2).assign(score_date=DAY), "holdout.parquet")
    truerate.calibrate(str(empty.folder / "holdout.parquet"), empty.settings, method="platt")
    later = rows[rows.day > 0]
    expected = truerate.load(empty.settings, "v2").score(later[FEATURES])["probability"]

    result = compare(empty)

    assert result.verdict == "worse"
    assert result.dates_not_judged == {"whose outcomes a version was fitted on": 1}
    assert result.log_loss.challenger == pytest.approx(log_loss(later.label, expected))
    assert result.agreement[0].top_decile_overlap == pytest.approx(1)


def test_only_shared_ids_and_monitored_rows_of_mature_dates_are_judged(empty):
    frames = [customers(seed=n).assign(control=lambda f: f.id % 2 == 0) for n in range(N_DAYS)]
    empty.write_days(frames).set(labels="rows.parquet", horizon_days=1, monitored="control").adopt()
    truerate.score(empty.settings, start=DAY, end=day(N_DAYS - 1))
    shadow(empty.write_days([f.assign(id=f.id + 10) for f in frames]), weak())
    empty.write_days(frames)

    result, early = compare(empty, as_of=day(3)), compare(empty, as_of=DAY)

    assert (result.n_only_published, result.n_only_challenger) == (40, 40)
    assert (result.n_labelled, result.dates_not_judged) == (3 * 295, {"not mature yet": 1})
    assert (early.verdict, early.log_loss) == ("unclear", None)
    assert "not mature yet" in early.reason
    shown = empty.cli("compare", "v2", "--as-of", day(3))
    assert "Verdict: " in shown.stdout, shown.stderr
    as_json = empty.cli("compare", "v2", "--as-of", day(3), "--json").stdout
    assert json.loads(as_json)["verdict"] == result.verdict


def test_events_are_labels_too(empty):
    rows = published(empty, labels=None, events="events.parquet", event_lag_days=0)
    events = rows[rows.label == 1]
    dated = pd.DataFrame({"id": events.id, "event_date": [day(n + 1) for n in events.day]})
    shadow(empty.write(dated, "events.parquet"), weak())

    result = compare(empty, as_of=day(N_DAYS + 1))

    assert result.performance[0].actual_rate == pytest.approx(rows.label.mean())


def test_a_dead_feed_of_labels_judges_nothing(empty):
    published(empty, labels="labels.parquet", unlabelled=0)
    shadow(empty.write_days([customers().assign(id=-1).head(1)], "labels.parquet"), weak())

    assert compare(empty).dates_not_judged == {"with too few labels": N_DAYS}


def test_what_cannot_be_compared_says_why(empty):
    published(empty)
    empty.adopt(weak(), promote=False)
    empty.adopt(classifier(3), promote=False)

    with pytest.raises(truerate.DataError, match=f"score --shadow v2.* --from {DAY} --to {day(3)}"):
        compare(empty)
    with pytest.raises(truerate.ModelError, match="other classes"):
        compare(empty, "v3")
    with pytest.raises(truerate.DataError, match="4 dates published by this version"):
        compare(empty, "v1")


def test_the_default_period_is_bounded_and_a_given_one_is_not(empty, monkeypatch):
    published(empty)
    shadow(empty, weak())
    monkeypatch.setattr("truerate.challenging.dates.MOST_DATES", 2)
    shutil.rmtree(empty.folder / f"output/scores/score_date={day(2)}")

    latest, whole = compare(empty), compare(empty, start=DAY)

    assert (latest.first_date, latest.n_dates, latest.verdict) == (day(1), 2, "unclear")
    assert (whole.n_dates, whole.dates_left_out) == (3, {"pruned or never published": 1})


def test_many_rows_in_chunks_and_in_a_database_give_the_same_figures(empty, monkeypatch):
    published(empty, output="output.duckdb")
    shadow(empty, weak())
    exact = compare(empty)
    monkeypatch.setattr("truerate.monitoring.cells.EXACT_UP_TO", 0)
    monkeypatch.setattr("truerate.challenging.pairing._CHUNK_VALUES", 200)

    coarse = compare(empty)

    assert astuple(coarse.log_loss) == pytest.approx(astuple(exact.log_loss))
    assert coarse.class_shares == exact.class_shares
    figures = [astuple(each.performance[0].challenger) for each in (coarse, exact)]
    assert figures[0] == pytest.approx(figures[1], rel=0.01)  # near scores count as tied


@pytest.mark.parametrize("kind", ["delta", "s3", "postgres"])
def test_a_warehouse_gives_the_librarys_log_loss(empty, request, kind):
    rows, model = published(empty, output=location(request, kind)), weak()
    shadow(empty, model)

    found = compare(empty).log_loss.challenger

    assert found == pytest.approx(log_loss(rows.label, model.predict_proba(rows[FEATURES])))
