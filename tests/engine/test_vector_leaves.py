"""Leaves of several values, against a plain walk and against a forest for each value."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.engine.forests import TARGETS, by_feature, plain_margins, random_forest, random_rows
from truerate.engine import crowns
from truerate.engine.runner import Engine
from truerate.errors import ModelError

SIZES = [1, 2, 16, 17, 40, 65, 128, 129, 256, 257, 600]  # on each side of every way to add a leaf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 2, 7])
def test_each_of_a_leafs_values_goes_to_its_own_output(width, dtype, monkeypatch):
    rng = np.random.default_rng(width)
    forest = random_forest(rng, SIZES, width=width, dtype=dtype)
    rows = random_rows(rng, forest, 600)
    expected = plain_margins(forest, rows)
    monkeypatch.setattr(crowns, "LEAST_REACH", 0)

    for (name, target), method in product(TARGETS.items(), ["masks", "walk"]):
        engine = Engine(forest, target=target, method=method)
        margins, _ = engine.margins(by_feature(rows), len(rows))
        assert_array_equal(margins, expected, err_msg=f"{name}, {method}")


def test_shap_values_are_the_sums_of_those_of_a_forest_for_each_value():
    rng = np.random.default_rng(0)
    forest = random_forest(rng, [1, 2, 9, 30, 30, 70], width=3)
    columns, engine = by_feature(random_rows(rng, forest, 100)), Engine(forest)
    parts = [
        Engine(replace(forest, base=0 * forest.base, outputs=forest.outputs + k, value=value))
        for k, value in enumerate(forest.value.T)
    ]

    means = sum(part.expected_margins for part in parts)
    assert_allclose(engine.expected_margins, forest.base + means)
    for output in range(len(forest.base)):
        expected = sum(part.shap(columns, 100, output) for part in parts)
        # SHAP values are summed in float32.
        assert_allclose(engine.shap(columns, 100, output), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 0), (3, 4), (2, 2), (3, 2, 1), ()])
def test_values_that_do_not_fit_the_nodes_or_outputs_never_reach_the_kernel(shape):
    forest = replace(random_forest(np.random.default_rng(0), [2], width=2), outputs=np.array([1]))

    with pytest.raises(ModelError, match="damaged"):
        replace(forest, value=np.zeros(shape))
