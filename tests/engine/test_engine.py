"""The engine against LightGBM's and XGBoost's own answers, on generated models and hostile rows."""

from dataclasses import replace
from itertools import product

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

from tests.engine.forests import TARGETS, by_feature
from truerate.engine import crowns
from truerate.engine.runner import Engine
from truerate.errors import ModelError
from truerate.model.formats.lightgbm import read_lightgbm
from truerate.model.formats.xgboost import read_xgboost
from truerate.threads import map_in_order

N_FEATURES, CATEGORICAL = 6, [4, 5]


def training_rows(rng, n=1500):
    x = rng.standard_normal((n, N_FEATURES)) * 10.0 ** rng.integers(-3, 4, N_FEATURES)
    x[:, 2] = rng.integers(-2, 3, n)
    x[:, 4], x[:, 5] = rng.integers(0, 5, n), rng.integers(0, rng.choice([30, 400]), n)
    signal = (x[:, 0] > 0) + np.sin(x[:, 5]) + x[:, 2] / 2 + (x[:, 4] == 3) + rng.normal(size=n)
    x[:, 1:][rng.random((n, N_FEATURES - 1)) < rng.choice([0, 0.15])] = np.nan
    n_classes = rng.choice([2, 2, 3, 5])
    return x, np.argsort(np.argsort(signal)) * n_classes // n, int(n_classes)


def hostile_rows(rng, forest, x, n=700):
    """Real rows, with values on and beside every threshold, and the strangest floats."""
    rows = x[rng.integers(0, len(x), n)]
    strange = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-36, -1e-36, 1e-35, 5e-324, 3e38, -999, -1]
    strange += [-0.5, 0.5, 2.5, 1e6, 1e300, -1e300]
    for feature, where in forest.cuts_by_feature.items():
        cuts = forest.cuts[where]
        near = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
        for values, share in ((near, 0.4), (strange, 0.15)):
            chosen = rng.random(n) < share
            rows[chosen, feature] = rng.choice(values, chosen.sum())
    return rows


def lightgbm_case(seed):
    rng = np.random.default_rng(seed)
    x, y, n_classes = training_rows(rng)
    parameters = {
        "objective": "binary" if n_classes == 2 else rng.choice(["multiclass", "multiclassova"]),
        "num_class": 1 if n_classes == 2 else n_classes,
        "num_leaves": int(rng.choice([2, 9, 16, 17, 31, 64, 65, 256, 257, 700])),
        "min_data_in_leaf": 1,
        "min_sum_hessian_in_leaf": 0,
        "min_data_per_group": 1,
        "max_bin": int(rng.choice([15, 255, 1000])),
        "max_cat_threshold": 200,
        "cat_smooth": 1,
        "zero_as_missing": seed % 4 == 1,
        "use_missing": seed % 7 != 2,
        "boosting": ["gbdt", "dart", "rf"][seed % 3],
        "bagging_freq": 1,
        "bagging_fraction": 0.8,
        "verbosity": -1,
        "num_threads": 1,
    }
    data = lightgbm.Dataset(x, y, categorical_feature=CATEGORICAL if seed % 2 else [])
    booster = lightgbm.train(parameters, data, 5)
    forest = read_lightgbm(booster.model_to_string().encode()).forest
    rows = hostile_rows(rng, forest, x)
    margins = booster.predict(rows, raw_score=True).reshape(len(rows), -1).T
    return forest, rows, margins, lambda: booster.predict(rows, pred_contrib=True)


def xgboost_case(seed):
    rng = np.random.default_rng(seed)
    x, y, n_classes = training_rows(rng)
    missing = -999.0 if seed % 4 == 1 else np.nan
    kinds = ["c" if seed % 2 and i in CATEGORICAL else "q" for i in range(N_FEATURES)]
    parameters = {
        "objective": "binary:logistic" if n_classes == 2 else "multi:softprob",
        "num_class": 0 if n_classes == 2 else n_classes,
        "max_depth": int(rng.choice([1, 4, 5, 6, 14])),
        "min_child_weight": 0,
        "lambda": 0.01,
        "max_bin": int(rng.choice([16, 256, 1000])),
        "num_parallel_tree": 1 + (seed % 5 == 3),
        "tree_method": "exact" if seed % 6 == 2 else "hist",
        "gamma": 0.5 * (seed % 6 == 2),
        "nthread": 1,
    }

    def matrix(values, **more):
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
        return xgboost.DMatrix(values, missing=missing, feature_types=kinds, **more)

    booster = xgboost.train(parameters, matrix(x, label=y), 5)
    forest = read_xgboost(
        booster.save_raw("json" if seed % 3 else "ubj"), missing=missing if seed % 4 == 1 else None
    )
    rows = hostile_rows(rng, forest.forest, x)
    margins = booster.inplace_predict(rows, predict_type="margin", missing=missing)
    rows_for_shap = np.clip(rows, -3.4e38, 3.4e38)  # a DMatrix refuses infinity

    def contributions():
        return booster.predict(matrix(rows_for_shap), pred_contribs=True)

    return forest.forest, rows, margins.reshape(len(rows), -1).T, contributions


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("case", [lightgbm_case, xgboost_case])
def test_margins_equal_the_librarys_bit_for_bit_on_every_code_path(case, seed, monkeypatch):
    forest, rows, expected, _ = case(seed)
    monkeypatch.setattr(crowns, "CROWN_LEAVES", [1, 4, 12, 40, 256][seed % 5])

    for (name, target), method in product(TARGETS.items(), ["masks", "walk"]):
        engine = Engine(forest, target=target, method=method)
        margins, _ = engine.margins(by_feature(rows), len(rows))
        assert_array_equal(margins, expected, err_msg=f"{name}, {method}")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("case", [lightgbm_case, xgboost_case])
def test_shap_values_equal_the_librarys_and_sum_to_the_margin(case, seed):
    forest, rows, margins, contributions = case(seed)
    expected = contributions().reshape(len(rows), len(margins), -1)

    for target in TARGETS.values():
        engine = Engine(forest, target=target)
        for output, base in enumerate(engine.expected_margins):
            values = engine.shap(by_feature(rows), len(rows), output)
            assert_allclose(values.T, expected[:, output, :-1], atol=1e-4)
            assert_allclose(values.sum(axis=0) + base, margins[output], atol=1e-4)


@pytest.mark.parametrize("n_rows", [0, 1, 7, 63, 511, 512, 513])
def test_a_rows_margin_does_not_depend_on_its_neighbours_or_layout(n_rows):
    forest, rows, expected, _ = lightgbm_case(3)
    columns = by_feature(np.asfortranarray(rows[:n_rows]))

    assert_array_equal(Engine(forest).margins(columns, n_rows)[0], expected[:, :n_rows])


def test_threads_can_share_an_engine():
    forest, rows, expected, _ = xgboost_case(0)
    engine = Engine(forest)

    def margins(_):
        return engine.margins(by_feature(rows), len(rows))[0]

    for result in map_in_order(margins, range(50), threads=4):
        assert_array_equal(result, expected)


def test_histograms_equal_numpys():
    forest, rows, _, _ = lightgbm_case(0)
    edges = np.array([-1.0, 0.0, 1.0])
    engine = Engine(forest, edges={2: edges})

    counts = engine.histograms(engine.margins(by_feature(rows), len(rows))[1])[2]

    numbers = rows[~np.isnan(rows[:, 2]), 2]
    assert counts.tolist() == [*np.bincount(np.searchsorted(edges, numbers)), 700 - len(numbers)]


def test_a_column_of_the_wrong_type_or_length_never_reaches_the_kernel():
    forest, rows, _, _ = lightgbm_case(0)
    for wrong in (np.zeros(rows.shape, np.int32), rows[:10]):
        with pytest.raises(TypeError, match="float32 or float64"):
            Engine(forest).margins(by_feature(wrong), len(rows))


@pytest.mark.parametrize("field", ["left", "right", "feature", "roots", "outputs", "n_cuts"])
def test_an_index_out_of_bounds_never_reaches_the_kernel(field):
    forest, *_ = lightgbm_case(0)
    damaged = getattr(forest, field).copy()
    damaged[0] = 10**9

    with pytest.raises(ModelError, match="damaged"):
        replace(forest, **{field: damaged})
