"""Contributions of folded models: they add up, and are the Shapley values of the raw columns."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import truerate
from tests.importing.folding.pipelines import CLASSIFIERS, hostile_rows, quietly, random_pipeline
from tests.importing.test_import import encoded
from tests.projects import DAY, FEATURES, customers

RAW_COLUMN = ["plan", "plan", "plan", "age", "spend"]  # of each column that `encoded` makes


def shapley(value_of):
    """By the definition: each feature's mean gain, over all coalitions of the others."""
    return np.stack(
        [
            sum(
                (value_of({*known, feature}) - value_of({*known})) / comb(2, size) / 3
                for size in range(3)
                for known in combinations(set(FEATURES) - {feature}, size)
            )
            for feature in FEATURES
        ],
        axis=-1,
    )


def expected_leaf(tree, table, known, node=0):
    """Follow splits on known raw columns, and at the others weigh both sides by training rows."""
    left, right = tree.children_left[node], tree.children_right[node]
    if left < 0:
        return np.tile(tree.value[node, 0], (len(table), 1))
    share = tree.weighted_n_node_samples[left] / tree.weighted_n_node_samples[node]
    if RAW_COLUMN[tree.feature[node]] in known:
        share = table[:, [tree.feature[node]]].astype(np.float32) <= tree.threshold[node]
    sides = (expected_leaf(tree, table, known, child) for child in (left, right))
    return share * next(sides) + (1 - share) * next(sides)


def tree_sums(pipeline, rows, known):
    table = pipeline[:-1].transform(rows[FEATURES])
    return sum(
        expected_leaf(each.tree_, table, known) for each in np.ravel(pipeline[-1].estimators_)
    )


def shap(project, rows):
    """Rows by classes by features."""
    by_class = truerate.load(project.settings).shap(rows).values()
    return np.stack([frame.select(FEATURES).to_numpy() for frame in by_class], axis=1)


@pytest.mark.parametrize(("n_classes", "positive"), [(2, 1), (2, 0), (3, None)])
def test_a_forests_contributions_are_shapley_values_of_its_probability(empty, n_classes, positive):
    fit, rows = customers(n_classes=n_classes), customers(40, seed=1)
    model = encoded(RandomForestClassifier(3, max_depth=5, random_state=0))
    empty.set(positive=positive).adopt(model.fit(fit[FEATURES], fit.label))
    classes = [0, 1, 2] if positive is None else [positive]

    found = shap(empty, rows)

    assert_allclose(
        found, shapley(lambda known: tree_sums(model, rows, known) / 3)[:, classes], atol=1e-6
    )
    loaded = truerate.load(empty.settings)
    assert loaded.shap_sums_to == "probability"
    totals = found.sum(axis=2) + list(loaded.base_margins.values())
    assert_allclose(totals, model.predict_proba(rows[FEATURES])[:, classes], atol=1e-6)


def test_those_of_calibrated_folds_are_shapley_values_of_their_mean_margin(empty):
    fit, rows = customers(), customers(40, seed=1)
    boosting = encoded(GradientBoostingClassifier(n_estimators=4, learning_rate=0.5))
    model = CalibratedClassifierCV(boosting, cv=2).fit(fit[FEATURES], fit.label)
    folds = [fold.estimator for fold in model.calibrated_classifiers_]
    empty.write(rows).adopt(model)

    found = shap(empty, rows)

    expected = shapley(lambda known: sum(0.5 * tree_sums(fold, rows, known) for fold in folds) / 2)
    assert_allclose(found, expected, atol=1e-6)
    empty.run()
    why = truerate.explain_row(7, empty.settings, date=DAY)
    mean_margin = np.mean([fold.decision_function(rows[FEATURES])[7] for fold in folds])
    assert why.sums_to == "mean_margin"
    assert why.base_margin + found[7].sum() == pytest.approx(mean_margin, abs=1e-6)
    assert f"a mean margin of {mean_margin:.3f}" in empty.cli("explain", "--id", 7).stdout


def test_a_linear_models_are_shapley_values_against_the_rows_of_data(empty):
    background, rows = customers(200), customers(5, seed=1)
    model = encoded(LogisticRegression()).fit(background[FEATURES], background.label)
    empty.adopt(model, data=background)

    def mean_margin(known):
        mixed = (background[FEATURES].assign(**row[list(known)]) for _, row in rows.iterrows())
        return np.array([model.decision_function(each).mean() for each in mixed])

    assert_allclose(shap(empty, rows)[:, 0], shapley(mean_margin), atol=1e-6)
    ranked = truerate.explain(empty.settings, data=background)
    assert {(each.feature, each.splits) for each in ranked} == {(name, None) for name in FEATURES}


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_contributions_of_a_random_pipeline_add_up(empty, kind):
    seed = len(kind)
    empty.adopt(quietly(random_pipeline, kind, seed, n_classes=2 + seed % 2))
    rows, model = hostile_rows({}, seed, n=200), truerate.load(empty.settings)

    totals = [
        values.to_numpy().sum(axis=1, dtype=float) + model.base_margins[name]
        for name, values in model.shap(rows).items()
    ]

    # Contributions are float32, and a linear model's are large on hostile rows.
    explained = model.score(rows).select(f"^{model.shap_sums_to}.*$").to_numpy().T
    assert_allclose(totals, explained, atol=2e-5, rtol=1e-5)
