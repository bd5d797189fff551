"""Every form of saved model goes through `import` and a night, and gives the numbers it gave."""

import json
import pickle

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import truerate
from tests.projects import FEATURES, PLANS, classifier, customers
from truerate import DataError, ModelError, SettingsError

NUMBERS = ["age", "spend"]
QUICK = {"n_estimators": 15, "n_jobs": 1}


def lgbm(**options):
    return lightgbm.LGBMClassifier(verbosity=-1, **QUICK | options)


def xgb(**options):
    return xgboost.XGBClassifier(enable_categorical=True, **QUICK | options)


def night(project, rows):
    """Return the night's probabilities, laid out as `predict_proba` does."""
    project.write(rows).run(model="current")
    found = project.scores().filter(regex="^probability").to_numpy()
    return np.hstack([1 - found, found]) if found.shape[1] == 1 else found


def pickled(project, thing, name="model.pkl"):
    (project.folder / name).write_bytes(pickle.dumps(thing))
    return project.folder / name


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["m.txt", "m.json", "m.ubj", "lgbm.joblib", "xgb.joblib"])
def test_each_file_format_scores_as_its_library_does(empty, name, n_classes):
    rows, path = customers(n_classes=n_classes), empty.folder / name
    model = (lgbm() if name in ("m.txt", "lgbm.joblib") else xgb()).fit(rows[FEATURES], rows.label)
    if name.endswith("joblib"):
        joblib.dump(model, path, compress=3)
    else:
        getattr(model, "booster_", model).save_model(path)

    assert empty.adopt(path).fallback_reason is None
    assert_allclose(night(empty, rows), model.predict_proba(rows[FEATURES]), atol=1e-7)
    assert empty.scores().predicted_class.tolist() == model.predict(rows[FEATURES]).tolist()


@pytest.mark.parametrize("kind", ["isotonic", "platt"])
def test_a_dict_with_a_calibrator_of_probabilities_keeps_its_numbers(empty, kind):
    fit, held, rows = (customers(3000, seed) for seed in range(3))
    model = lgbm(is_unbalance=True).fit(fit[NUMBERS].to_numpy(), fit.label)
    seen, raw = (model.booster_.predict(each[NUMBERS].to_numpy()) for each in (held, rows))
    if kind == "isotonic":
        calibrator = IsotonicRegression(out_of_bounds="clip", y_min=0, y_max=1).fit(
            seen, held.label
        )
        expected = calibrator.predict(raw)
    else:
        calibrator = LogisticRegression().fit(seen[:, None], held.label)
        expected = calibrator.predict_proba(raw[:, None])[:, 1]
    saved = {"model": model, "calibrator": calibrator, "meta": {"features": NUMBERS, "by": "Ana"}}

    empty.adopt(pickled(empty, saved), method=None)

    assert_allclose(night(empty, rows)[:, 1], expected, atol=1e-9, rtol=0)
    assert '"by": "Ana"' in next(empty.folder.glob("artifacts/*/manifest.json")).read_text()


def test_an_isotonic_calibrator_asked_beyond_its_range_gives_finite_numbers(empty):
    narrow = IsotonicRegression().fit([1e-320, 0.1, 0.2, 0.4], [0, 0, 1, 1])
    empty.adopt(method=None, calibrator=pickled(empty, narrow))

    raw = classifier().predict_proba(customers()[FEATURES])[:, 1]
    assert raw.max() > 0.5
    assert_allclose(night(empty, customers())[:, 1], narrow.predict(raw.clip(0, 0.4)), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("make", [lgbm, xgb])
def test_calibrated_classifier_cv_keeps_its_numbers(empty, make, method, n_classes):
    fit, held, rows = (customers(900, seed, n_classes=n_classes) for seed in range(3))
    frozen = FrozenEstimator(make().fit(fit[FEATURES], fit.label))
    model = CalibratedClassifierCV(frozen, method=method).fit(held[FEATURES], held.label)

    made = empty.adopt(model, method=None)

    assert made.fallback_reason is None
    tolerance = 1e-9 if make is lgbm else 1e-6  # XGBoost's probabilities are float32
    assert_allclose(night(empty, rows), model.predict_proba(rows[FEATURES]), atol=tolerance)


def encoded(model):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((OneHotEncoder(), ["plan"]), (numbers, NUMBERS))
    return make_pipeline(columns, model)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "make", [lambda: encoded(KNeighborsClassifier()), lambda: lgbm(linear_tree=True)]
)
def test_other_models_are_scored_by_their_own_library_and_the_run_says_so(empty, make, n_classes):
    rows = customers(n_classes=n_classes)
    model = make().fit(rows[FEATURES], rows.label)
    empty.set(chunk_rows=250).adopt(pickled(empty, model))

    found = night(empty, rows.astype({"plan": str})[["plan", "spend", "age", "id"]])

    assert_allclose(found, model.predict_proba(rows[FEATURES]), atol=1e-9)
    (run,) = empty.sql("from runs where command = 'score'").to_dicts()
    assert run["scored_by"] != "engine"
    assert "slowly" in run["warnings"]


def test_the_command_scores_a_pickle_though_it_starts_without_pandas(project):
    rows = customers()
    model = encoded(KNeighborsClassifier()).fit(rows[FEATURES], rows.label)
    assert (
        project.cli("import", pickled(project, model), "--method", "none", "--promote").returncode
        == 0
    )

    assert project.cli("run").returncode == 0

    assert_allclose(project.scores().probability, model.predict_proba(rows[FEATURES])[:, 1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_pipeline(lgbm()),
        lambda: lgbm(zero_as_missing=True),
        lambda: lgbm(sigmoid=2.5),
        lambda: lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1),
        lambda: lgbm(objective="multiclass", num_class=2),
        lambda: xgb(missing=-999),
        lambda: xgb(booster="dart", rate_drop=0.3),
        lambda: xgb(objective="multi:softprob", num_class=2),
    ],
)
@pytest.mark.filterwarnings("ignore:.*dart")
def test_unusual_boosters_run_on_the_engine(empty, make):
    rows = customers()
    rows.loc[::5, "spend"], rows.loc[1::5, "spend"] = -999, 0
    model = make().fit(rows[FEATURES], rows.label)

    assert empty.adopt(pickled(empty, model)).fallback_reason is None
    assert_allclose(night(empty, rows), model.predict_proba(rows[FEATURES]), atol=1e-6)


def test_xgboost_that_stopped_early_uses_only_its_best_rounds(empty):
    fit, rows = customers(300, 1), customers()
    model = xgb(n_estimators=60, early_stopping_rounds=20, learning_rate=0.5)
    model.fit(fit[FEATURES], fit.label, eval_set=[(rows[FEATURES], rows.label)], verbose=False)
    model.save_model(empty.folder / "m.json")
    assert model.best_iteration < 10

    empty.adopt(empty.folder / "m.json")

    assert_allclose(night(empty, rows), model.predict_proba(rows[FEATURES]), atol=1e-7)


@pytest.mark.parametrize("make", [lgbm, xgb])
@pytest.mark.parametrize("stored_as", [int, str, float])
def test_categories_match_by_value_and_not_by_code(empty, make, stored_as):
    rows = customers()
    rows["plan"] = rows.plan.cat.rename_categories([10, 20, 30])
    model = make().fit(rows[FEATURES], rows.label)
    empty.adopt(model)

    found = night(empty, rows.astype({"plan": int}).astype({"plan": stored_as}))

    assert_allclose(found, model.predict_proba(rows[FEATURES]), atol=1e-7)


def test_codes_without_levels_refuse_text_until_levels_are_given(empty):
    rows = customers()
    coded = rows[FEATURES].assign(plan=rows.plan.cat.codes)
    model = lgbm().fit(coded, rows.label, categorical_feature=["plan"])
    empty.adopt(model)
    with pytest.raises(DataError, match=r"plan: it is text.*--levels"):
        night(empty, rows)

    (empty.folder / "levels.json").write_text(json.dumps({"plan": PLANS}))
    empty.adopt(model, levels=empty.folder / "levels.json")

    assert_allclose(night(empty, rows), model.predict_proba(coded), atol=1e-12)


def test_ordered_categories_whose_levels_have_no_owner_are_refused(empty):
    rows = customers()
    rows["plan"] = rows.plan.cat.as_ordered()
    model = lgbm().fit(rows[FEATURES], rows.label)
    with pytest.raises(ModelError, match="--levels"):
        empty.adopt(model)

    empty.adopt(model, levels={"plan": PLANS})

    assert_allclose(night(empty, rows), model.predict_proba(rows[FEATURES]), atol=1e-12)


@pytest.mark.parametrize("make", [lgbm, xgb])
def test_a_model_of_a_bare_array_is_refused_until_its_features_are_named(empty, make):
    rows = customers()
    model = make().fit(rows[NUMBERS].to_numpy(), rows.label)
    with pytest.raises(ModelError, match="--features"):
        empty.adopt(model)

    assert empty.adopt(model, features=NUMBERS).is_current


@pytest.mark.parametrize("names", [FEATURES[::-1], ["Spend", "AGE", "plan"]])
def test_names_in_another_order_never_relabel_a_models_own(empty, names):
    with pytest.raises(ModelError, match="spend has another place"):
        empty.adopt(features=["spend", "years", "plan"])

    empty.adopt(features=names)

    assert_allclose(night(empty, customers()), classifier().predict_proba(customers()[FEATURES]))


def test_names_that_lightgbm_rewrote_and_names_that_differ_in_case_still_match(empty):
    rows = customers().rename(columns={"spend": "total spend"}).assign(AGE=lambda r: -r.id % 7)
    names = ["AGE", "age", "total spend"]
    model = lgbm().fit(rows[names], rows.label)
    empty.adopt(model)
    empty.write(rows.rename(columns={"AGE": "other"}))
    empty.query_file(
        "features", """select id, age, other as "AGE", "total spend" from 'rows.parquet'"""
    )

    empty.run()

    assert_allclose(empty.scores().probability, model.booster_.predict(rows[names]))


@pytest.mark.parametrize(
    ("make", "objective"),
    [
        (lambda: lightgbm.LGBMRegressor(verbosity=-1, **QUICK), "regression"),
        (lambda: xgboost.XGBRegressor(enable_categorical=True, **QUICK), "reg:squarederror"),
        (lambda: lgbm(objective=lambda y, m: (1 / (1 + np.exp(-m)) - y, m * 0 + 0.25)), "custom"),
    ],
)
def test_other_objectives_are_refused_by_name_unless_a_calibrator_is_fitted(empty, make, objective):
    rows, held = customers(), customers(3000, 1)
    model = make().fit(rows[FEATURES], rows.label)
    with pytest.raises(ModelError, match=objective):
        empty.adopt(model)

    empty.adopt(model, data=held)

    assert night(empty, held)[:, 1].mean() == pytest.approx(held.label.mean(), abs=1e-3)


def test_a_model_without_a_calibrator_needs_data_or_an_explicit_none(empty):
    with pytest.raises(SettingsError, match=r"--data.*--method none"):
        empty.adopt(method=None)


def test_the_positive_class_must_be_named_and_may_be_the_models_first(empty):
    rows = customers()
    model = lgbm().fit(rows[FEATURES], np.where(rows.label, "churn", "stay"))
    staying = model.predict_proba(rows[FEATURES])[:, 1]
    calibrator = IsotonicRegression().fit(staying, 1 - rows.label)
    with pytest.raises(SettingsError, match="positive"):
        empty.adopt(model)

    empty.set(positive="churn").adopt(model, calibrator=calibrator, method=None)

    assert_allclose(night(empty, rows)[:, 1], 1 - calibrator.predict(staying), atol=1e-9)
    assert_allclose(empty.scores().margin, np.log((1 - staying) / staying), atol=1e-9)
    with pytest.raises(SettingsError, match="gives the probability of 'churn'"):
        empty.set(positive="stay").run()


@pytest.mark.parametrize("classes", [[1, 2, 3, 4, 5], [False, True], list("高中低潜无")])
def test_labels_keep_their_own_type_in_every_table(empty, classes):
    rows = customers()
    rows["label"] = pd.Series(classes)[rows.age % len(classes)].to_numpy()
    model = lgbm().fit(rows[FEATURES], rows.label)
    empty.set(labels="rows.parquet", horizon_days=0).write(rows).adopt(model)

    empty.run()

    assigned = empty.sql("from scores order by id")["predicted_class"].to_list()
    assert repr(assigned) == repr(model.predict(rows[FEATURES]).tolist())
    named = {str(each).lower() for each in classes[len(classes) == 2 :]}
    assert set(empty.overall()["class"]) == set(empty.sql("from reliability")["class"]) == named


def test_a_later_version_becomes_current_only_when_promoted(project):
    first = truerate.models(project.settings)[0].version
    second = project.adopt(classifier(3), promote=False)
    assert not second.is_current
    assert truerate.load(project.settings).version == first

    assert truerate.promote("v2", project.settings) == second.version
    assert [each.is_current for each in truerate.models(project.settings)] == [False, True]
    assert truerate.load(project.folder / "artifacts" / first).version == first
    with pytest.raises(ModelError, match="v9 names no one version"):
        truerate.promote("v9", project.settings)


def test_a_lightgbm_file_with_windows_line_ends_and_a_byte_order_mark_imports(empty):
    text = classifier().booster_.model_to_string().replace("\n", "\r\n")
    (empty.folder / "m.txt").write_bytes(text.encode("utf-8-sig"))

    empty.adopt(empty.folder / "m.txt")

    assert_allclose(night(empty, customers()), classifier().predict_proba(customers()[FEATURES]))
