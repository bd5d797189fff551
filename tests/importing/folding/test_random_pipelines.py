"""Whatever the steps, the folded model gives the original's numbers on hostile rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV

import truerate
from tests.importing.folding.pipelines import (
    BOOSTERS,
    CLASSIFIERS,
    hostile_rows,
    quietly,
    random_pipeline,
    rows,
)
from truerate.bundle.store import Store
from truerate.engine.forest import Forest
from truerate.model.folded import read_folded


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--pipelines")))


def raw_cuts(project):
    """The folded model's own thresholds, by raw column: where it would first go wrong."""
    bundle = Store(project.settings).load()
    sums = read_folded(bundle.content, len(bundle.features)).sums
    if isinstance(sums, Forest):
        return {bundle.features[i].name: sums.cuts[at] for i, at in sums.cuts_by_feature.items()}
    return {
        bundle.features[term.feature].name: part.cuts
        for term in sums.terms
        for part in term.parts
        if getattr(part, "cuts", None)
    }


def folded_scores(project, model, seed, dtype=np.float64):
    data = rows(seed=seed, dtype=dtype)[0].assign(label=lambda x: x.index % len(model.classes_))
    made = project.adopt(model, method="none", **({"data": data} if dtype == np.float32 else {}))
    assert made.fallback_reason is None
    frame = hostile_rows(raw_cuts(project), seed, dtype)
    return frame, truerate.load(project.settings).score(frame)


def probabilities(model, frame):
    every = quietly(model.predict_proba, frame)
    return every[:, 1:] if every.shape[1] == 2 else every


def raw_scores(model, frame):
    table, last = quietly(model[:-1].transform, frame), model[-1]
    if hasattr(last, "get_booster"):
        return last.predict(table, output_margin=True)
    if hasattr(last, "booster_"):
        return quietly(last.predict, table, raw_score=True)
    return last.decision_function(table)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_random_pipeline_folds_to_the_same_numbers(empty, kind, seed):
    dtype = np.float32 if seed % 4 == 3 else np.float64
    model = random_pipeline(kind, seed, n_classes=3 if seed % 3 == 2 else 2, dtype=dtype)

    frame, scores = folded_scores(empty, model, seed, dtype)

    in_float32 = kind == "xgboost" or (kind == "logistic" and works_in_float32(model, dtype))
    found = scores.select("^probability.*$").to_numpy()
    assert_allclose(found, probabilities(model, frame), rtol=0, atol=1e-6 if in_float32 else 1e-12)
    if kind in BOOSTERS:
        margins = scores.select("^margin.*$").to_numpy()
        assert_array_equal(margins, raw_scores(model, frame).reshape(margins.shape))


def works_in_float32(model, dtype):
    return dtype == np.float32 or model[-1].coef_.dtype == np.float32


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_calibrated_folds_of_a_random_pipeline_fold_too(empty, kind, method):
    seed = len(kind + method)
    n_classes, is_ensemble = 2 + seed % 2, seed % 3 > 0
    model = CalibratedClassifierCV(
        random_pipeline(kind, seed), method=method, cv=3, ensemble=is_ensemble
    )
    quietly(model.fit, *rows(seed=seed, n_classes=n_classes))

    frame, scores = folded_scores(empty, model, seed)

    found = scores.select("^probability.*$").to_numpy()
    tolerance = 1e-6 if kind == "xgboost" else 1e-12
    assert_allclose(found, probabilities(model, frame), rtol=0, atol=tolerance)
