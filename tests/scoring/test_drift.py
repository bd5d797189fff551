"""Which feature moved, over any period."""

import shutil
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

import truerate
from tests.projects import DAY, FEATURES, classifier, customers, day
from truerate.warehouse.output.output import Output

ROOT = Path(__file__).parents[2]


def drift(project, **parameters):
    rows = truerate.query("drift", project.settings, **parameters).to_dicts()
    return {row["feature"]: row for row in rows}


def fitted(rows):
    model = lightgbm.LGBMClassifier(n_estimators=40, num_leaves=8, verbosity=-1, n_jobs=1)
    return model.fit(rows.drop(columns=["id", "label"]), rows.label)


def shap_change(model, now, then):
    """Return the change in the mean of the library's own SHAP values, by feature."""
    names = model.feature_name_
    after, before = (model.predict(r[names], pred_contrib=True).mean(axis=0) for r in (now, then))
    return dict(zip(names, after - before, strict=False))


def labelled(rng, risk, **columns):
    label = risk + rng.logistic(size=len(risk)) > 1
    return pd.DataFrame({"id": np.arange(len(risk)), **columns, "label": label.astype(int)})


def with_decoys(n, seed, shift=0.0, weekday=None, month=None):
    rng = np.random.default_rng(seed)
    usual = rng.normal(size=n)
    weekday = rng.integers(0, 7, n) if weekday is None else np.full(n, weekday)
    return labelled(
        rng,
        1.2 * (usual + shift) + 0.8 * (weekday > 4),
        planted=usual + shift,
        echo=usual + 3 * shift + rng.normal(size=n),
        weekday=weekday,
        month=rng.integers(1, 13, n) if month is None else np.full(n, month),
    )


def test_a_planted_shift_is_named_first_among_correlated_and_seasonal_decoys(empty):
    model, reference = fitted(with_decoys(8000, 0)), with_decoys(4000, 1)
    nights = [with_decoys(600, 2 + n, shift=0.4, weekday=n, month=3) for n in range(7)]
    empty.write_days(nights).adopt(model, data=reference)
    empty.backfill(7)

    found, expected = drift(empty), shap_change(model, pd.concat(nights), reference)

    assert next(iter(found)) == "planted"
    assert found["month"]["psi"] > found["echo"]["psi"] > found["planted"]["psi"]
    assert found["weekday"]["psi"] < 0.01
    # Bins flatten the curve a little.
    assert {k: v["effect"] for k, v in found.items()} == pytest.approx(expected, abs=0.04)
    assert found["planted"]["mean"] == pytest.approx(pd.concat(nights).planted.mean())
    assert found["planted"]["usual_mean"] == pytest.approx(reference.planted.mean())


def shops(n, seed):
    rng = np.random.default_rng(seed)
    shop, debt = rng.integers(0, 40, n), rng.exponential(size=n) * (rng.random(n) < 0.08)
    score = rng.normal(size=n)
    rows = labelled(rng, 2 * (shop % 2) + 2 * debt + score - 1, shop=shop, debt=debt, score=score)
    return rows.assign(shop=pd.Categorical([f"s{i:02}" for i in shop]))


@pytest.mark.parametrize(
    ("feature", "change"),
    [
        ("score", lambda r: r.score.where(r.score < 0)),  # NULLs, where there were none
        ("score", lambda r: r.score.abs() * 100),
        ("debt", lambda r: r.debt * 100),  # all within the top decile
        ("shop", lambda r: r.shop.map(lambda s: f"s{int(s[1:]) | 1:02}")),  # to a neighbour
        ("shop", lambda r: r.shop.astype(str).where(r.shop.cat.codes % 4 != 1, "new")),
    ],
    ids=["nulls", "100 times", "rare and 100 times", "many levels", "unseen"],
)
def test_effects_follow_the_library_where_deciles_would_not(empty, feature, change):
    model, reference = fitted(shops(8000, 0)), shops(4000, 1)
    night = reference.assign(**{feature: change})
    empty.write(night).adopt(model, data=reference)
    empty.run()

    found = drift(empty)

    known = night.shop.astype(str).where(night.shop != "new").astype(reference.shop.dtype)
    expected = shap_change(model, night.assign(shop=known), reference)[feature]
    assert next(iter(found)) == feature
    assert found[feature]["effect"] == pytest.approx(expected, rel=0.2)  # interactions are missed


def test_many_classes_each_have_an_effect_on_their_log_odds(empty):
    reference = customers(3000, 1, n_classes=3)
    night = reference.assign(age=reference.age + 8)
    empty.write(night).adopt(classifier(3), data=reference)
    empty.run()

    after, before = (classifier(3).predict_proba(r[FEATURES]) for r in (night, reference))
    expected = (np.log(after / (1 - after)) - np.log(before / (1 - before))).mean(axis=0)
    found = [drift(empty, **{"class": k})["age"]["effect"] for k in range(3)]

    assert found == pytest.approx(expected, abs=0.08)  # to first order
    assert abs(drift(empty)["age"]["effect"]) == max(map(abs, found))


def test_a_forest_has_effects_in_probability_and_a_pickle_has_none(empty):
    reference = customers(3000, 1).fillna({"spend": 50})
    night, names = reference.assign(age=reference.age + 10), ["spend", "age"]
    forest = RandomForestClassifier(20, min_samples_leaf=30, random_state=0)
    empty.write(night).adopt(forest.fit(reference[names], reference.label), data=reference)
    empty.run()
    after, before = (forest.predict_proba(r[names])[:, 1].mean() for r in (night, reference))

    age = drift(empty)["age"]
    assert age["effect_unit"] == "probability"
    assert age["effect"] == pytest.approx(after - before, rel=0.15)

    empty.adopt(KNeighborsClassifier(50).fit(reference[names], reference.label), data=reference)
    empty.run(model="current")
    first = next(iter(drift(empty).values()))
    assert (first["feature"], first["effect"], first["n_rows"]) == ("age", None, 3000)


def test_a_period_pools_each_reference_by_itself(project):
    nights = [customers(300 * (n + 1), n).eval(f"age = age + {5 * n}") for n in range(4)]
    project.write_days(nights).run()
    assert drift(project)["age"]["psi"] is drift(project)["age"]["effect"] is None
    expected = 0
    for dates, reference in (([1, 2], customers(2000, 8)), ([3], customers(900, 9))):
        project.adopt(data=reference)
        for n in dates:
            project.run(day(n))
        ages = pd.concat(nights[n] for n in dates).age
        edges = np.quantile(reference.age, np.arange(1, 10) / 10, method="lower")
        now, then = (
            (np.bincount(np.searchsorted(edges, x)) / len(x)).clip(1e-4)
            for x in (ages, reference.age)
        )
        expected += len(ages) / 2700 * np.sum((now - then) * np.log(now / then))

    assert drift(project)["age"]["psi"] == pytest.approx(expected)
    assert drift(project)["spend"]["null_share"] == pytest.approx(
        pd.concat(nights).spend.isna().mean()
    )
    assert drift(project, start=day(1), end=day(2))["age"]["n_rows"] == 1500
    assert drift(project, end=DAY)["age"]["n_rows"] == 300


def test_chunks_leave_the_sample_unchanged_and_a_crash_leaves_the_earlier_result(
    project, monkeypatch
):
    project.write(customers(20_000)).adopt(data=customers(2000, 1))
    project.run()
    expected = drift(project)
    project.set(chunk_rows=777).run()
    assert drift(project) == expected

    def crash(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Output, "publish", crash)
    with pytest.raises(KeyboardInterrupt):
        project.write(customers(20_000, 5)).run()
    assert drift(project) == expected


def test_on_flights_the_weekday_does_not_lead(tmp_path):
    for folder in ("sql", "artifacts", "job/truerate/example"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "truerate.toml", tmp_path)
    truerate.calibrate(tmp_path / "sql/calibration.sql", tmp_path, promote=True)

    nights = truerate.score(tmp_path, start="2013-09-01", end="2013-09-07").nights

    found = truerate.query("drift", tmp_path)
    assert "weekday" not in found["feature"][:3]
    assert found.filter(feature="weekday")["psi"].item() < 0.1
    assert not [night.warnings for night in nights if "weekday" in str(night.warnings)]
