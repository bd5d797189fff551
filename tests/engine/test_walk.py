"""The kernel for large trees, against a plain walk, scikit-learn and the masks."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from tests.engine.forests import TARGETS, by_feature, plain_margins, random_forest, random_rows
from truerate.engine import crowns, walk_plan
from truerate.engine.forest import Forest
from truerate.engine.runner import Engine
from truerate.threads import map_in_order


def margins(engine, rows):
    return engine.margins(by_feature(rows), len(rows))[0]


@pytest.fixture(scope="module")
def large():
    """A forest of large and small trees, rows for over two tiles, and their margins."""
    rng = np.random.default_rng(0)
    forest = random_forest(rng, [900, 1, 30, 257, 1500], width=2)
    rows = random_rows(rng, forest, 2 * walk_plan.TILE_ROWS + 77)
    return forest, rows, plain_margins(forest, rows)


@pytest.mark.parametrize("seed", range(30))
def test_any_forest_gets_the_margins_of_a_plain_walk(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(crowns, "CROWN_LEAVES", [1, 2, 17, 64, 256][seed % 5])
    monkeypatch.setattr(crowns, "LEAST_REACH", 0.01 * (seed % 4 == 1))
    monkeypatch.setattr(walk_plan, "TILE_ROWS", [512, 1024][seed // 2 % 2])
    monkeypatch.setattr(walk_plan, "PLANNED", 100)
    forest = random_forest(
        rng,
        rng.choice([1, 2, 20, 256, 257, 700], seed % 7),
        width=[1, 1, 3][seed % 3],
        n_features=int(rng.choice([1, 5, 1200])),
        dtype=[np.float32, np.float64][seed % 2],
    )
    rows = random_rows(rng, forest, rng.integers(1, 1300))
    expected = plain_margins(forest, rows)

    for name, target in TARGETS.items():
        found = margins(Engine(forest, target=target, method="walk"), rows)
        assert_array_equal(found, expected, err_msg=name)


def test_a_random_forest_gets_scikit_learns_probabilities():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 4), np.float32)
    x[rng.random(x.shape) < 0.1] = np.nan
    estimator = RandomForestClassifier(4, random_state=0).fit(x[:4000], rng.integers(0, 3, 4000))
    trees = [member.tree_ for member in estimator.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum(sizes) - sizes

    def joined(name):
        return np.concatenate([getattr(tree, name) for tree in trees])

    is_split = joined("children_left") >= 0
    forest = Forest(
        4,
        base=np.zeros(3),
        roots=roots,
        outputs=0 * roots,
        left=np.where(is_split, joined("children_left") + np.repeat(roots, sizes), -1),
        right=np.where(is_split, joined("children_right") + np.repeat(roots, sizes), -1),
        feature=joined("feature"),
        nan_right=joined("missing_go_to_left") == 0,
        n_cuts=is_split.astype(np.int64),
        cuts=joined("threshold")[is_split],
        value=joined("value")[:, 0],
        cover=joined("weighted_n_node_samples"),
        gain=joined("impurity"),
    )

    assert_array_equal(margins(Engine(forest, method="walk"), x).T / 4, estimator.predict_proba(x))


@pytest.mark.parametrize("n_rows", [0, 1, 7, 8, 9, 512, 513, 4095, 4096, 4097, None])
def test_a_rows_margin_does_not_depend_on_its_neighbours_or_layout(large, n_rows):
    forest, rows, expected = large
    engine = Engine(forest, method="walk")

    assert_array_equal(margins(engine, np.asfortranarray(rows[:n_rows])), expected[:, :n_rows])
    assert_array_equal(margins(engine, rows[:n_rows][::-1]), expected[:, :n_rows][:, ::-1])


def test_threads_can_share_an_engine(large):
    forest, rows, expected = large
    engine = Engine(forest, method="walk")

    results = map_in_order(lambda start: margins(engine, rows[start:]), range(40), threads=4)
    for start, result in enumerate(results):
        assert_array_equal(result, expected[:, start:])


@pytest.mark.parametrize("scale", [0, 1, 1e300])
def test_covers_that_make_no_sense_and_unsorted_cuts_change_no_margin(large, scale):
    forest, rows, _ = large
    cover = scale * np.random.default_rng(0).standard_normal(len(forest.cover))
    forest = replace(forest, cover=cover, cuts=forest.cuts[::-1])

    found = margins(Engine(forest, method="walk"), rows[:300])

    assert_array_equal(found, plain_margins(forest, rows[:300]))


def test_histograms_and_shap_values_are_those_of_the_masks(large):
    forest, rows, _ = large
    edges = {2: np.array([-1.0, 0.0, 1.0])}
    walk, masks = (Engine(forest, edges=edges, method=method) for method in ("walk", "masks"))
    counts = [engine.margins(by_feature(rows), len(rows))[1] for engine in (walk, masks)]
    few, output = by_feature(rows[:50]), forest.outputs[0]

    assert walk.features == masks.features
    assert_array_equal(walk.histograms(counts[0])[2], masks.histograms(counts[1])[2])
    assert_array_equal(walk.shap(few, 50, output), masks.shap(few, 50, output))


def test_a_column_that_only_the_walk_reads_is_checked_too(large, monkeypatch):
    forest, rows, _ = large
    monkeypatch.setattr(crowns, "CROWN_LEAVES", 1)

    with pytest.raises(TypeError, match="float32 or float64"):
        Engine(forest, method="walk").margins(by_feature(rows[:10]), 11)


@pytest.mark.parametrize("least_reach", [0, 0.05])
def test_a_crown_holds_the_splits_with_the_most_cover(least_reach, monkeypatch):
    forest = random_forest(np.random.default_rng(0), [1000])
    monkeypatch.setattr(crowns, "LEAST_REACH", least_reach)

    below = crowns.cut_crowns(forest).below

    by_cover = forest.splits[np.argsort(-forest.cover[forest.splits])]
    n_reached = np.sum(forest.cover[by_cover] >= least_reach * forest.cover[0])
    assert set(below) == set(by_cover[min(n_reached, crowns.CROWN_LEAVES - 1) :])


@pytest.mark.parametrize(("n_leaves", "method"), [(31, "masks"), (256, "masks"), (4000, "walk")])
def test_only_large_trees_are_walked(n_leaves, method):
    assert Engine(random_forest(np.random.default_rng(0), [n_leaves] * 3)).method == method


def test_a_small_model_imports_none_of_the_walk():
    script = """
import sys, numpy
from tests.engine.forests import random_forest
from truerate.engine.runner import Engine
Engine(random_forest(numpy.random.default_rng(0), [256]))
assert not {"truerate.engine.crowns", "truerate.engine.walk"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
