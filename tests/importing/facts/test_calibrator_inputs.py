"""`import` feeds a calibrator what it was fitted on, or refuses and names the flag."""

import copy
import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.importing.facts.models import (
    HELD_OUT,
    NUMBERS,
    ROWS,
    fitted,
    lgbm,
    margins,
    own_probability,
    platt_on_margins,
    scores,
    xgb,
)
from tests.projects import customers
from truerate import ModelError
from truerate.model.libraries.calibrated_members import load_pickle

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")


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
