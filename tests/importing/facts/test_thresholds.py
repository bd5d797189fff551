"""A model's own threshold becomes the bundle's rule."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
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

from tests.importing.facts.models import (
    HELD_OUT,
    NUMBERS,
    ROWS,
    fitted,
    lgbm,
    own_probability,
    scores,
    xgb,
)
from tests.projects import customers
from truerate import ModelError

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")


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
