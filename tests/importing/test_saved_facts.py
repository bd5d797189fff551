"""`import` honours each fact in a saved model, or refuses and names the flag that settles it."""

import copy
import pickle
import re

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
import xgboost
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import truerate
from tests.projects import FEATURES, PLANS, classifier, customers
from truerate import DataError, ModelError, SettingsError
from truerate.model.libraries.calibrated_members import load_pickle

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")

NUMBERS = ["age", "spend"]
FIT, HELD_OUT, ROWS = (customers(900, seed) for seed in range(3))


def lgbm(**options):
    return lightgbm.LGBMClassifier(**{"n_estimators": 15, "n_jobs": 1, "verbosity": -1} | options)


def xgb(**options):
    return xgboost.XGBClassifier(**{"n_estimators": 10, "max_depth": 3, "n_jobs": 1} | options)


def fitted(model, rows=FIT):
    return model.fit(rows[NUMBERS], rows.label)


def scores(project, rows=ROWS):
    return truerate.load(project.settings).score(rows)


def own_probability(model, rows=ROWS):
    return model.predict_proba(rows[NUMBERS])[:, 1]


def margins(model, rows):
    return model.predict(rows[NUMBERS], raw_score=True)


# What a calibrator was fitted on


@pytest.mark.parametrize("make", [lgbm, xgb, lambda: make_pipeline(StandardScaler(), lgbm())])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibrated_folds_of_the_installed_releases_keep_their_numbers(
    empty, make, method, n_classes
):
    model = CalibratedClassifierCV(make(), method=method, cv=2)
    expected = fitted(model, customers(400, n_classes=n_classes)).predict_proba(ROWS[NUMBERS])

    empty.adopt(model, method=None)

    found = scores(empty).select("^probability.*$").to_numpy()
    assert_allclose(found, expected[:, n_classes == 2 :], atol=1e-6)
    assert not hasattr(model.calibrated_classifiers_[0], "calibrator_input")  # it was copied


def test_a_fold_that_lacks_a_class_keeps_its_numbers(empty):
    rows = customers(n_classes=3).assign(label=lambda r: r.label.where(r.id > 50, 3))
    every_row = rows.index.to_numpy()
    folds = [(every_row, every_row), (every_row[rows.label != 1], every_row)]
    model = fitted(CalibratedClassifierCV(lgbm(), cv=folds), rows)

    empty.adopt(model, method=None)

    found = scores(empty).select("^probability.*$")
    assert_allclose(found, model.predict_proba(ROWS[NUMBERS]), atol=1e-9)


def test_calibrated_folds_in_a_bundle_of_truerate_0_1_are_fed_as_under_scikit_learn_1_9():
    model = fitted(CalibratedClassifierCV(xgb(), cv=2))

    loaded = load_pickle(pickle.dumps(model))

    by_fold = [
        fold.calibrators[0].predict(own_probability(fold.estimator))
        for fold in model.calibrated_classifiers_
    ]
    assert (own_probability(loaded) == np.mean(by_fold, axis=0, dtype=float)).all()


def test_a_calibrator_of_a_saturated_xgboost_keeps_its_numbers(empty):
    sure = fitted(
        xgb(n_estimators=40, learning_rate=2, reg_lambda=0, min_child_weight=0, max_delta_step=2)
    )
    assert np.abs(sure.predict(ROWS[NUMBERS], output_margin=True)).max() > 17
    model = fitted(CalibratedClassifierCV(FrozenEstimator(sure)), HELD_OUT)

    assert empty.adopt(model, method=None).fallback_reason is None
    assert_allclose(scores(empty)["probability"], own_probability(model), atol=1e-6)


def test_a_model_of_lightgbm_4_6_that_was_calibrated_later_is_never_misread(empty):
    old = copy.deepcopy(fitted(lgbm()))
    vars(old).pop("_fitted_with_feature_names", None)  # all that tells an estimator of 4.7 apart
    model = fitted(CalibratedClassifierCV(FrozenEstimator(old)), HELD_OUT)
    options = {}
    if hasattr(old, "decision_function") and sklearn.__version__.startswith(("1.8.", "1.9.")):
        with pytest.raises(ModelError, match=r"--calibrator-input margin\|probability"):
            empty.adopt(model, method=None)
        options = {"calibrator_input": "margin"}

    empty.adopt(model, method=None, **options)

    assert_allclose(scores(empty)["probability"], own_probability(model), atol=1e-9)


def test_an_isotonic_calibrator_of_margins_is_fed_margins(empty):
    model = fitted(lgbm())
    isotonic = IsotonicRegression(out_of_bounds="clip")
    isotonic.fit(margins(model, HELD_OUT), HELD_OUT.label)

    empty.adopt({"model": model, "calibrator": isotonic}, method=None)

    expected = isotonic.predict(margins(model, ROWS))
    assert_allclose(scores(empty)["probability"], expected, atol=1e-9)


@pytest.mark.parametrize("reads", ["margin", "log_odds"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_where_margins_are_not_log_odds_the_flag_says_which_it_was(empty, reads, n_classes):
    rows = customers(n_classes=n_classes)
    model = fitted(lgbm(sigmoid=2.5) if n_classes == 2 else lgbm(), rows)
    outputs = range(n_classes == 2, n_classes)
    inputs = logit(model.predict_proba(rows[NUMBERS])[:, outputs])
    if reads == "margin":
        inputs = margins(model, rows).reshape(len(rows), -1)
    curves = [IsotonicRegression(y_min=0.01, out_of_bounds="clip") for _ in outputs]
    columns = zip(curves, inputs.T, outputs, strict=True)
    expected = np.stack([c.fit(x, rows.label == k).predict(x) for c, x, k in columns], axis=1)
    with pytest.raises(ModelError, match=r"--calibrator-input margin\|log_odds"):
        empty.adopt(model, calibrator=curves, method=None)

    empty.adopt(model, calibrator=curves, method=None, calibrator_input=reads)

    if n_classes > 2:
        expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(scores(empty, rows).select("^probability.*$"), expected, atol=1e-9)


def platt_on_margins():
    model = fitted(lgbm())
    platt = LogisticRegression().fit(margins(model, HELD_OUT)[:, None], HELD_OUT.label)
    expected = platt.predict_proba(margins(model, ROWS)[:, None])[:, 1]
    return {"model": model, "calibrator": platt}, expected


def test_a_logistic_calibrator_of_margins_is_refused_until_that_is_said(empty):
    saved, expected = platt_on_margins()
    with pytest.raises(ModelError, match="--calibrator-input margin"):
        empty.adopt(saved, method=None)

    empty.adopt(saved, method=None, calibrator_input="margin")

    assert_allclose(scores(empty)["probability"], expected, atol=1e-9)


@pytest.mark.parametrize("shift", [-3, 1.5, 4])
@pytest.mark.parametrize("options", [{}, {"is_unbalance": True}, {"learning_rate": 0.01}])
def test_a_logistic_calibrator_of_margins_is_never_fed_probabilities(empty, shift, options):
    model = fitted(lgbm(**options), customers(2000, shift=shift))
    held_out = customers(3000, seed=1, shift=shift)
    platt = LogisticRegression().fit(margins(model, held_out)[:, None], held_out.label)

    with pytest.raises(ModelError, match="--calibrator-input margin"):
        empty.adopt(model, calibrator=platt, method=None)


def test_a_calibrator_that_is_replaced_raises_no_question(empty):
    saved, _ = platt_on_margins()

    empty.adopt(saved, method="none")

    assert_allclose(scores(empty)["probability"], own_probability(saved["model"]))


def test_a_flat_calibrator_could_be_of_either_scale_and_is_asked_about(empty):
    model = fitted(lgbm(), customers(2000, shift=-3))
    few = customers(150, seed=1, shift=-3)
    platt = LogisticRegression().fit(own_probability(model, few)[:, None], few.label)
    with pytest.raises(ModelError, match="--calibrator-input"):
        empty.adopt(model, calibrator=platt, method=None)

    empty.adopt(model, calibrator=platt, method=None, calibrator_input="probability")

    expected = platt.predict_proba(own_probability(model)[:, None])[:, 1]
    assert_allclose(scores(empty)["probability"], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("shift", "n_rows"), [(-3, 3000), (0, 150), (0, 3000), (1.5, 150), (1.5, 3000), (4, 3000)]
)
@pytest.mark.parametrize("is_unbalance", [False, True])
def test_a_logistic_calibrator_of_probabilities_needs_no_flag(empty, shift, n_rows, is_unbalance):
    model = fitted(lgbm(is_unbalance=is_unbalance), customers(2000, shift=shift))
    held_out = customers(n_rows, seed=1, shift=shift)
    platt = LogisticRegression().fit(own_probability(model, held_out)[:, None], held_out.label)

    empty.adopt(model, calibrator=platt, method=None)

    expected = platt.predict_proba(own_probability(model)[:, None])[:, 1]
    assert_allclose(scores(empty)["probability"], expected, atol=1e-9)


def test_old_logistic_regressions_whose_option_is_now_ignored_are_not_misread(empty):
    model = fitted(lgbm())
    platt = LogisticRegression().fit(own_probability(model, HELD_OUT)[:, None], HELD_OUT.label)
    expected = platt.predict_proba(own_probability(model)[:, None])[:, 1]
    # Up to scikit-learn 1.7, this was the same curve.
    platt.multi_class, platt.coef_, platt.intercept_ = (
        "multinomial",
        platt.coef_ / 2,
        platt.intercept_ / 2,
    )

    empty.adopt(model, calibrator=platt, method=None)

    assert_allclose(scores(empty)["probability"], expected, atol=1e-9)
    with pytest.raises(ModelError, match='multi_class="multinomial"'):
        empty.adopt(platt, features=["age"])


# Levels


def with_ordered_category(months, n_zones):
    rng = np.random.default_rng(0)
    rows = FIT.assign(
        months=pd.Categorical(rng.choice(months[:6], len(FIT)), months, ordered=True),
        zone=rng.integers(0, n_zones, len(FIT)),
        shop=rng.integers(0, 2, len(FIT)),
    )
    return rows.assign(label=rows.label | (rows.months == months[2]) | (rows.zone == 1))


@pytest.mark.parametrize(
    "columns", [["age", "months", "zone"], ["zone", "shop", "months"], ["zone", "plan", "months"]]
)
@pytest.mark.parametrize(
    ("months", "n_zones"),
    [([0, 1, 2, 6, 12, 24], 3), ([3, 6, 12], 3), ([0, 1, 2, 6, 12, 24, 36], 3), (list("SMLX"), 3)],
)
def test_an_ordered_categorys_levels_never_go_to_a_column_of_codes(empty, columns, months, n_zones):
    rows = with_ordered_category(months, n_zones)
    coded = [name for name in columns if name in ("zone", "shop", "plan")]
    model = lgbm().fit(rows[columns], rows.label, categorical_feature=coded)
    for too_little in ({}, {"zone": None}):
        with pytest.raises(ModelError, match="--levels"):
            empty.adopt(model, levels=too_little)

    levels = {"months": months, "plan": PLANS}
    empty.adopt(model, levels={name: levels[name] for name in columns if name in levels})

    expected = model.predict_proba(rows[columns])[:, 1]
    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)


def test_levels_inside_a_pickle_are_not_mispaired_either(empty):
    months, columns = [0, 1, 2, 6, 12, 24], ["age", "months", "zone"]
    rows = with_ordered_category(months, 3)
    model = CalibratedClassifierCV(lgbm(), cv=2)
    model.fit(rows[columns], rows.label, categorical_feature=["zone"])
    with pytest.raises(ModelError, match="--levels"):
        empty.adopt(model, method=None)

    empty.adopt(model, method=None, levels={"months": months})

    expected = model.predict_proba(rows[columns])[:, 1]
    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)


@pytest.mark.parametrize("levels", [PLANS, [0, 1, 2]])
def test_a_count_with_as_many_values_as_a_category_has_levels_raises_no_doubt(empty, levels):
    rows = FIT.assign(children=FIT.id % 3, plan=FIT.plan.cat.rename_categories(levels))
    model = lgbm().fit(rows[["children", *FEATURES]], rows.label)

    empty.adopt(model)

    expected = model.predict_proba(rows[["children", *FEATURES]])[:, 1]
    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)


def test_data_can_show_that_a_count_is_no_ordered_category(empty):
    rows = FIT.assign(children=FIT.id % 3, plan=FIT.plan.cat.rename_categories([1, 2, 3]))
    model = lgbm().fit(rows[["children", *FEATURES]], rows.label)
    with pytest.raises(ModelError, match=r"look at children.*--levels"):
        empty.adopt(model)

    empty.adopt(model, data=rows, method="none")

    expected = model.predict_proba(rows[["children", *FEATURES]])[:, 1]
    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)


# Thresholds


def logistic():
    return make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())


THRESHOLDS = {
    "fixed": lambda: FixedThresholdClassifier(lgbm(), threshold=0.2),
    "tuned": lambda: TunedThresholdClassifierCV(xgb(), cv=2, thresholds=20),
    "fixed for the other class": lambda: FixedThresholdClassifier(
        lgbm(), threshold=0.8, pos_label=0
    ),
    "tuned for the other class": lambda: TunedThresholdClassifierCV(
        lgbm(), cv=2, thresholds=20, scoring=make_scorer(f1_score, pos_label=0)
    ),
    "on margins": lambda: FixedThresholdClassifier(
        logistic(), threshold=1.0, pos_label=0, response_method="decision_function"
    ),
    "in a search": lambda: GridSearchCV(
        FixedThresholdClassifier(lgbm()), {"threshold": [0.2, 0.25]}, cv=2
    ),
    "in a pipeline": lambda: make_pipeline(
        StandardScaler(), FixedThresholdClassifier(lgbm(), threshold=0.2)
    ),
    "frozen, in another": lambda: FixedThresholdClassifier(
        FrozenEstimator(fitted(FixedThresholdClassifier(lgbm(), threshold=0.7))), threshold=0.2
    ),
    "around a calibrator": lambda: FixedThresholdClassifier(
        CalibratedClassifierCV(lgbm(), cv=2, ensemble=False), threshold=0.2
    ),
}


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("kind", THRESHOLDS)
def test_a_threshold_classifiers_threshold_becomes_the_rule(empty, kind, positive):
    model = fitted(THRESHOLDS[kind]())
    expected = model.predict(ROWS[NUMBERS])
    assert (expected != (own_probability(model) > 0.5)).any()

    made = empty.set(positive=positive).adopt(model, method=None if "calib" in kind else "none")

    assert scores(empty)["predicted_class"].to_list() == expected.tolist()
    assert made.rule == "threshold"
    assert made.fallback_reason is None


@pytest.mark.parametrize("kind", ["fixed", "fixed for the other class", "around a calibrator"])
def test_a_threshold_cuts_the_same_rows_after_a_new_calibrator(empty, kind):
    model = fitted(THRESHOLDS[kind]())

    empty.adopt(model, data=customers(seed=1, shift=-1.5), method="beta")

    assert scores(empty)["probability"].mean() < own_probability(model).mean() - 0.1
    assert scores(empty)["predicted_class"].to_list() == model.predict(ROWS[NUMBERS]).tolist()


def test_a_rule_in_the_settings_comes_before_the_models_own(empty):
    model = fitted(THRESHOLDS["fixed"]())

    empty.set(decision={"threshold": 0.6}).adopt(model, data=HELD_OUT)

    found = scores(empty)
    assert found["predicted_class"].to_list() == (found["probability"] >= 0.6).to_list()


class Margins(LinearSVC):
    """A classifier whose probabilities are not the sigmoid of its decision function."""

    def predict_proba(self, rows):
        probability = np.clip(0.5 + self.decision_function(rows) / 4, 0, 1)
        return np.stack([1 - probability, probability], axis=1)


def test_a_threshold_on_scores_that_are_not_log_odds_is_refused(empty):
    inner = make_pipeline(SimpleImputer(), StandardScaler(), Margins())
    model = fitted(FixedThresholdClassifier(inner, response_method="decision_function"))
    with pytest.raises(ModelError, match="--threshold"):
        empty.adopt(model)

    assert empty.set(decision={"rule": "argmax"}).adopt(model).rule == "argmax"


def test_catboosts_own_threshold_becomes_the_rule(empty):
    catboost = pytest.importorskip("catboost")
    model = fitted(catboost.CatBoostClassifier(10, verbose=0, allow_writing_files=False))
    model.set_probability_threshold(0.2)

    empty.adopt(model)

    assert scores(empty)["predicted_class"].to_list() == model.predict(ROWS[NUMBERS]).tolist()


# Missing values, rounds and formats


def trained_on_sparse(model):
    """Return a model, rows with many zeros, and its answers for them as a sparse matrix."""
    rows = FIT.assign(spend=(FIT.spend.fillna(50) - 50).where(FIT.label + FIT.id % 3 < 2, 0))
    matrix = scipy.sparse.csr_matrix(rows[NUMBERS].to_numpy())
    return model.fit(matrix, rows.label), rows, model.predict_proba(matrix)[:, 1]


@pytest.mark.parametrize("make", [xgb, lambda: CalibratedClassifierCV(xgb(), cv=2)])
def test_a_pickled_xgboost_of_a_sparse_matrix_takes_missing_0(empty, make):
    model, rows, expected = trained_on_sparse(make())
    joblib.dump(model, empty.folder / "model.pkl")

    empty.adopt(empty.folder / "model.pkl", features=NUMBERS, missing=0)

    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-6)


def continued():
    """Return a booster that stopped early and was trained further, and the rounds it stopped at."""
    fit, watched = (xgboost.DMatrix(each[NUMBERS], each.label) for each in (FIT, HELD_OUT))
    options = {"objective": "binary:logistic", "eta": 0.6, "nthread": 1}
    first = xgboost.train(
        options, fit, 50, evals=[(watched, "")], early_stopping_rounds=3, verbose_eval=False
    )
    return xgboost.train(options, fit, 10, xgb_model=first), first.best_iteration + 1


def test_the_command_says_how_many_rounds_of_how_many_it_uses(empty):
    booster, n_best = continued()
    booster.save_model(empty.folder / "model.json")
    n_rounds = booster.num_boosted_rounds()

    imported = empty.cli("import", "model.json", "--method", "none")

    assert f"It uses {n_best} of {n_rounds} rounds." in imported.stdout
    assert f"--rounds {n_rounds}" in imported.stderr
    expected = booster.predict(xgboost.DMatrix(ROWS[NUMBERS]), iteration_range=(0, n_best))
    assert_allclose(scores(empty)["probability"], expected, atol=1e-7)


@pytest.mark.parametrize("name", ["m.json", "m.ubj", "xgb.pkl", "m.txt", "lgbm.pkl"])
def test_rounds_says_how_many_to_use(empty, name):
    path = empty.folder / name
    if name in ("m.txt", "lgbm.pkl"):
        model = lgbm(n_estimators=10).fit(FIT[FEATURES], FIT.label)
        expected = model.predict_proba(ROWS[FEATURES], num_iteration=4)[:, 1]
    else:
        model = xgb(enable_categorical=True).fit(FIT[FEATURES], FIT.label)
        expected = model.predict_proba(ROWS[FEATURES], iteration_range=(0, 4))[:, 1]
    joblib.dump(model, path) if ".pkl" in name else getattr(model, "booster_", model).save_model(
        path
    )
    with pytest.raises(ModelError, match="--rounds from 1 to 10"):
        empty.adopt(path, rounds=11)

    assert empty.adopt(path, rounds=4).notes == ("It uses 4 of 10 rounds.",)
    assert_allclose(scores(empty)["probability"], expected, atol=1e-7)


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("is_even", [False, True])
def test_lightgbm_trained_with_an_offset_gets_a_warning(empty, caplog, has_offset, is_even):
    rows = FIT.groupby("label").head(200) if is_even else FIT
    offset = rows.age / 20 - 3 if has_offset else None

    empty.adopt(lgbm().fit(rows[NUMBERS], rows.label, init_score=offset))

    assert ("init_score" in caplog.text) == has_offset


def test_lightgbm_that_stops_summing_trees_early_keeps_its_numbers(empty):
    early = {"pred_early_stop": True, "pred_early_stop_freq": 2, "pred_early_stop_margin": 2}
    model = fitted(lgbm(**early))

    empty.adopt(model)

    assert_allclose(scores(empty)["probability"], own_probability(model), atol=1e-12)


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
@pytest.mark.parametrize("dump_format", ["text", "json"])
@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_a_dump_is_refused_by_name(empty, booster, dump_format):
    model = fitted(xgb(booster=booster, max_depth=None)).get_booster()
    model.dump_model(empty.folder / "dump", dump_format=dump_format)

    with pytest.raises(ModelError, match=r"dump_model.*save_model"):
        empty.adopt(empty.folder / "dump")


def test_xgboosts_configuration_is_refused_by_name(empty):
    (empty.folder / "m.json").write_text(fitted(xgb()).get_booster().save_config())

    with pytest.raises(ModelError, match=r"save_config.*save_model"):
        empty.adopt(empty.folder / "m.json")


def test_what_a_saved_dict_holds_besides_is_named(empty, caplog):
    empty.adopt({"model": classifier(), "scaler": StandardScaler()})

    assert "and not scaler" in caplog.text


# --expect


def answered(model=None, rows=ROWS):
    answers = (model or classifier()).predict_proba(rows[FEATURES])[:, 1]
    return rows.assign(p=answers).drop(columns="label")


@pytest.mark.parametrize("float_format", ["%.17g", "%.6f", "%.3f", "%.3g"])
def test_expect_takes_a_rounded_column_and_needs_no_label(empty, float_format):
    rows = answered()
    rows.assign(p=[float_format % p for p in rows.p]).to_csv(empty.folder / "p.csv", index=False)

    made = empty.adopt(data=empty.folder / "p.csv", expect="P", method="none")

    assert made.notes[0].startswith("It reproduces P on 900 rows")


def test_expect_refuses_one_wrong_row_and_saves_nothing(empty):
    rows = answered()
    rows.loc[7, "p"] += 1e-4
    empty.write(rows, "p.parquet")
    classifier().booster_.save_model(empty.folder / "m.txt")

    refused = empty.cli(
        "import", "m.txt", "--data", "p.parquet", "--expect", "p", "--method", "none"
    )

    assert refused.returncode == 2
    assert re.search(
        r"1 of 900 rows differ, by up to 0\.0001.*--levels.*init_score", refused.stderr
    )
    assert not list(empty.folder.glob("artifacts/*"))


def test_expect_is_checked_before_a_new_calibrator_is_fitted(empty):
    rows = customers(2000, shift=-1.5)

    made = empty.adopt(data=answered(rows=rows).assign(label=rows.label), expect="p")

    assert made.method == "beta"
    assert scores(empty, rows)["probability"].mean() == pytest.approx(rows.label.mean(), abs=1e-3)


@pytest.mark.parametrize("form", ["lists", "columns"])
def test_expect_for_many_classes(empty, form):
    def rows(answers):
        if form == "lists":
            return ROWS.assign(p=list(answers))
        return ROWS.join(pd.DataFrame(answers).add_prefix("p_"))

    answers = classifier(3).predict_proba(ROWS[FEATURES])
    with pytest.raises(ModelError, match="--classes"):
        empty.adopt(classifier(3), data=rows(answers[:, ::-1]), expect="p", method="none")

    assert empty.adopt(classifier(3), data=rows(answers), expect="p", method="none").is_current


def test_expect_names_the_one_flag_that_makes_the_answers_agree(empty):
    sparse, rows, expected = trained_on_sparse(xgb())
    with pytest.raises(ModelError, match="With --missing 0 it does"):
        empty.adopt(sparse, features=NUMBERS, data=rows.assign(p=expected), expect="p")

    booster, _ = continued()
    rows = ROWS.assign(p=booster.predict(xgboost.DMatrix(ROWS[NUMBERS])))
    with pytest.raises(ModelError, match=f"With --rounds {booster.num_boosted_rounds()} it does"):
        empty.adopt(booster, data=rows, expect="p")

    with pytest.raises(ModelError, match="--positive 0"):
        empty.adopt(data=answered().assign(p=lambda r: 1 - r.p), expect="p")


def test_expect_settles_what_a_calibrator_was_fitted_on(empty):
    saved, expected = platt_on_margins()

    empty.adopt(saved, data=ROWS.assign(p=expected), expect="p")

    assert_allclose(scores(empty)["probability"], expected, atol=1e-9)


def test_expect_settles_whose_levels_they_are(empty):
    rows, columns = with_ordered_category([3, 6, 12], 3), ["age", "months", "zone"]
    model = lgbm().fit(rows[columns], rows.label, categorical_feature=["zone"])
    expected = model.predict_proba(rows[columns])[:, 1]
    with pytest.raises(ModelError, match="--levels"):
        empty.adopt(model, data=rows)

    empty.adopt(model, data=rows.assign(p=expected), expect="p", method="none")

    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        (lambda: {"data": answered(), "expect": "q"}, DataError, "needs the column q"),
        (lambda: {"data": answered(), "expect": "age"}, DataError, "outside 0 to 1"),
        (lambda: {"data": answered(), "expect": "region"}, DataError, "not hold probabilities"),
        (lambda: {"data": answered().assign(p=np.nan), "expect": "p"}, DataError, "missing"),
        (lambda: {"data": answered(), "expect": "p"}, SettingsError, "label.*--method none"),
        (lambda: {"expect": "p"}, SettingsError, "Give --data"),
        (lambda: {"calibrator_input": "margin"}, ModelError, "no calibrator"),
    ],
)
def test_a_mistaken_option_is_named(empty, options, error, cause):
    with pytest.raises(error, match=cause):
        empty.adopt(**options())
