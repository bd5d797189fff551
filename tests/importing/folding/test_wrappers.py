"""Models as teams save them go through `import` and a whole night, with no pickle in it."""

import re

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier

import truerate
from tests.importing.test_import import NUMBERS, encoded, lgbm, night, pickled, xgb
from tests.projects import FEATURES, customers, day
from truerate import DataError
from truerate.importing.folding import fold

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")


def forest(**options):
    return RandomForestClassifier(10, random_state=0, **options)


def categories_passed_through(booster):
    steps = make_column_transformer((StandardScaler(), NUMBERS), remainder="passthrough")
    return make_pipeline(steps.set_output(transform="pandas"), booster)


MODELS = {
    "folds of a booster with categories": lambda: CalibratedClassifierCV(lgbm(), cv=5),
    "folds behind the steps": lambda: encoded(CalibratedClassifierCV(xgb(), cv=2)),
    "hist with categories": lambda: HistGradientBoostingClassifier(max_iter=10),
    "exponential loss": lambda: encoded(GradientBoostingClassifier(loss="exponential")),
    "search": lambda: GridSearchCV(
        encoded(forest()), {"randomforestclassifier__max_depth": [2, 4]}
    ),
    "search as the last step": lambda: encoded(
        GridSearchCV(LogisticRegression(), {"fit_intercept": [False, True]})
    ),
    "pipeline as the last step": lambda: encoded(make_pipeline(StandardScaler(), lgbm())),
    "elimination as the last step": lambda: encoded(
        RFE(LogisticRegression(), n_features_to_select=3)
    ),
    "categories to lightgbm": lambda: categories_passed_through(lgbm()),
    "categories to xgboost": lambda: categories_passed_through(xgb()),
    "a step that gives Polars": lambda: encoded(
        make_pipeline(StandardScaler().set_output(transform="polars"), LogisticRegression())
    ),
    "samplers": lambda: make_sampling_pipeline(
        RandomOverSampler(), encoded(None)[0], SMOTE(), LogisticRegression()
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_wrapped_model_is_stored_as_plain_data_and_gives_its_own_numbers(empty, name):
    fit, rows = customers(seed=1), customers()
    model = MODELS[name]().fit(fit[FEATURES], fit.label)

    made = empty.set(chunk_rows=250, reasons=2).adopt(
        pickled(empty, model), data=fit, method="none"
    )

    found = night(empty, rows.astype({"plan": str})[["plan", "spend", "age", "id"]])
    tolerance = 1e-6 if "XGB" in repr(model) else 1e-12
    assert_allclose(found, model.predict_proba(rows[FEATURES]), atol=tolerance, rtol=0)
    assert "on made-up rows and on --data" in made.notes[-1]
    assert {path.name for path in empty.folder.glob("artifacts/v1*/*")} == {
        "manifest.json",
        "model.npz",
    }
    assert set() < set(empty.scores().reason_1.dropna()) <= set(FEATURES)


@pytest.mark.parametrize("last", [lgbm, forest, LogisticRegression])
def test_a_night_imports_no_training_library_and_unpickles_nothing(empty, last):
    rows = customers()
    model = CalibratedClassifierCV(encoded(last()), cv=2).fit(rows[FEATURES], rows.label)
    empty.write(rows).set(reasons=1).adopt(model)

    done = empty.cli("run", env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert done.returncode == 0
    imported = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))
    assert "duckdb" in imported
    assert not imported & {"sklearn", "lightgbm", "xgboost", "scipy", "pandas.core", "joblib"}


@pytest.mark.filterwarnings("ignore:.*unknown categories")
@pytest.mark.parametrize(
    "kind", [RandomForestClassifier, ExtraTreesClassifier, DecisionTreeClassifier]
)
def test_a_forests_own_categories_fold_where_scikit_learn_has_them(empty, kind):
    model, rows = kind(max_depth=6, random_state=0), customers()
    rows["shop"] = (rows.age * 7 % 40).astype(str).mask(rows.id % 9 == 0)
    columns = [*FEATURES, "shop"]
    if "categorical_features" in model.get_params():
        model.set_params(categorical_features=["plan", "shop"])
    else:  # before 1.10
        steps = make_column_transformer(
            (
                OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan),
                ["plan", "shop"],
            ),
            remainder="passthrough",
        )
        model = make_pipeline(steps, model)

    assert empty.adopt(model.fit(rows[columns], rows.label)).fallback_reason is None

    rows["shop"] = rows.shop.mask(rows.id % 7 == 0, "new")
    assert_allclose(night(empty, rows), model.predict_proba(rows[columns]), atol=1e-12, rtol=0)


def test_a_pipeline_of_a_bare_array_takes_its_names_from_the_user(empty):
    rows = customers()
    array = rows[FEATURES].astype(object).to_numpy()
    steps = make_column_transformer((OneHotEncoder(), [2]), (SimpleImputer(), [0, 1]))
    model = make_pipeline(steps, lgbm()).fit(array, rows.label)

    assert empty.adopt(model, features=FEATURES).fallback_reason is None
    assert_allclose(night(empty, rows), model.predict_proba(array), atol=1e-12)


@pytest.mark.parametrize("positive", [0, 1])
def test_a_forests_votes_reach_a_threshold_that_they_equal(empty, positive):
    fit, rows = customers(seed=1), customers()
    model = FixedThresholdClassifier(encoded(forest()), threshold=0.3)
    model.fit(fit[FEATURES], fit.label)
    empty.set(positive=positive).adopt(model)

    votes = night(empty, rows)[:, positive]

    assert {0, 0.3} <= set(votes.round(12))
    assert_allclose(votes, model.predict_proba(rows[FEATURES])[:, 1], atol=1e-15)
    assert_array_equal(empty.scores().predicted_class, model.predict(rows[FEATURES]))


@pytest.mark.parametrize("is_folded", [True, False])
def test_platt_on_a_forest_is_as_good_as_scikit_learns(empty, is_folded):
    fit, held, rows = (customers(3000, seed) for seed in range(3))
    step = "passthrough" if is_folded else FunctionTransformer(np.negative)
    model = encoded(make_pipeline(step, RandomForestClassifier(30, random_state=0)))
    model.fit(fit[FEATURES], fit.label)
    theirs = CalibratedClassifierCV(FrozenEstimator(model)).fit(held[FEATURES], held.label)
    assert (model.predict_proba(rows[FEATURES])[:, 1] == 0).mean() > 0.05

    made = empty.adopt(model, data=held, method="platt")

    assert (made.fallback_reason is None) == is_folded
    best = log_loss(rows.label, theirs.predict_proba(rows[FEATURES]))
    assert log_loss(rows.label, night(empty, rows)) <= best


@pytest.mark.parametrize("n_classes", [2, 3])
def test_monitoring_shows_a_forests_own_mean_before_calibration(watched, n_classes):
    fit, rows = customers(seed=1, n_classes=n_classes), customers(n_classes=n_classes)
    model = encoded(forest()).fit(fit[FEATURES], fit.label)
    watched.write(rows).adopt(model, data=customers(seed=2, n_classes=n_classes))

    watched.run(as_of=day(1))

    own = model.predict_proba(rows[FEATURES]).mean(axis=0)
    assert_allclose(watched.overall()["raw_mean"], own[1:] if n_classes == 2 else own)


def test_a_new_calibrator_replaces_a_pipelines_own_and_none_keeps_it(empty):
    fit, held, rows = (customers(seed=seed) for seed in range(3))
    inner = encoded(lgbm()).fit(fit[FEATURES], fit.label)
    model = CalibratedClassifierCV(FrozenEstimator(inner), method="isotonic")
    model.fit(held[FEATURES], held.label)

    assert empty.adopt(model, method="none").method == "isotonic"
    kept = truerate.load(empty.settings).score(rows)
    assert empty.adopt(model, data=held, method="beta").method == "beta"
    replaced = truerate.load(empty.settings).score(rows)

    assert_allclose(kept["probability"], model.predict_proba(rows[FEATURES])[:, 1], atol=1e-12)
    assert_array_equal(replaced["margin"], kept["margin"])
    assert replaced["probability"].n_unique() > 5 * kept["probability"].n_unique()


def test_an_encoder_that_raises_on_unseen_values_has_them_scored_as_missing_and_counted(empty):
    rows = customers().astype({"plan": object})
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    steps = make_column_transformer((text, ["plan"]), remainder="passthrough")
    model = make_pipeline(steps, lgbm()).fit(rows[FEATURES], rows.label)
    empty.adopt(model)
    is_odd = rows.id % 10 == 0

    found = night(empty, rows.assign(plan=rows.plan.mask(is_odd, "platinum")))

    as_missing = rows.assign(plan=rows.plan.mask(is_odd))
    assert_allclose(found, model.predict_proba(as_missing[FEATURES]), atol=1e-12)
    assert empty.sql("from feature_drift where feature = 'plan'")["unseen_share"].item() == 0.1


@pytest.mark.parametrize("last", [LogisticRegression, GradientBoostingClassifier])
def test_a_null_that_the_original_raises_on_stops_the_night_and_is_named(empty, last):
    rows = customers()
    filled = rows.fillna({"spend": 50})
    empty.adopt(make_pipeline(StandardScaler(), last()).fit(filled[NUMBERS], rows.label))

    with pytest.raises(DataError, match=r"spend: it has NULLs.*coalesce"):
        empty.write(rows).run()


def test_an_infinite_feature_is_no_certainty_for_a_linear_model(empty):
    rows = customers()
    empty.adopt(encoded(LogisticRegression()).fit(rows[FEATURES], rows.label))

    with pytest.raises(DataError, match="Look for infinite"):
        empty.write(rows.assign(spend=rows.spend.mask(rows.id == 3, np.inf))).run()


class Scaler(StandardScaler):
    pass


@pytest.mark.parametrize("step", [PCA(), Scaler(), FunctionTransformer(np.tanh)])
def test_a_step_that_keeps_a_model_a_pickle_is_named(empty, step):
    rows = customers()
    model = encoded(Pipeline([("odd one", step), ("last", lgbm())])).fit(rows[FEATURES], rows.label)

    made = empty.adopt(model)

    named = f"its step odd one ({type(step).__name__}) cannot be folded"
    assert made.fallback_reason == named
    assert_allclose(night(empty, rows), model.predict_proba(rows[FEATURES]), atol=1e-12)
    assert named in empty.sql("from runs where command = 'score'")["warnings"].item()


def test_a_fold_that_differs_from_the_original_is_never_used(empty, monkeypatch):
    monkeypatch.setattr(fold, "_is_sparse", lambda *_: False)
    rows = customers()
    steps = make_column_transformer((OneHotEncoder(), ["plan"]), sparse_threshold=1)
    model = make_pipeline(steps, xgb()).fit(rows[FEATURES], rows.label)

    assert "its folded form differs" in empty.adopt(model).fallback_reason
    assert_allclose(night(empty, rows), model.predict_proba(rows[FEATURES]), atol=1e-6)


def test_thousands_of_target_encoded_levels_make_one_cut_a_split(empty):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(20_000), "shop": rng.integers(3000, size=20_000)})
    label = rng.random(len(rows)) < (rows.shop * 7919 % 100) / 100
    model = make_pipeline(TargetEncoder(), lgbm()).fit(rows[["shop"]], label)

    empty.adopt(model)

    assert_allclose(night(empty, rows), model.predict_proba(rows[["shop"]]), atol=1e-12)
    with np.load(next(empty.folder.glob("artifacts/*/model.npz"))) as stored:
        assert stored["n_cuts"].max() <= 2  # the second sets the unseen ones apart
