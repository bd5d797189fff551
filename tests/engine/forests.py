"""Seeded forests of every shape that `Forest` allows, and a plain walk that scores them."""

import platform

import numpy as np

from truerate.engine.forest import Forest
from truerate.engine.jit import Target

HOST = Target.host()
TARGETS = {"host": HOST, "generic": Target("generic", "", 16)}
if platform.machine() == "x86_64" and HOST.has_avx2:
    TARGETS["avx2"] = Target("haswell", "+avx2", 32)
STRANGE = [np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e300, -1e300, 1.0]


def by_feature(rows):
    return dict(enumerate(rows.T))


def random_forest(rng, leaves_by_tree, *, width=1, n_features=5, dtype=np.float64):
    """Return trees of these sizes, whose splits have from 0 to 12 cuts."""
    left, right, cover, roots = [], [], [], []
    for n_leaves in leaves_by_tree:
        roots.append(len(left))
        tips = [len(left)]
        left, right, cover = [*left, -1], [*right, -1], [*cover, 1000.0]
        for _ in range(n_leaves - 1):
            node, share = tips.pop(rng.integers(len(tips))), rng.uniform(0.1, 0.9)
            left[node], right[node] = len(left), len(left) + 1
            tips += [left[node], right[node]]
            left += [-1, -1]
            right += [-1, -1]
            cover += [cover[node] * share, cover[node] * (1 - share)]
    n, n_outputs = len(left), width + 2
    n_cuts = rng.choice([0, 1, 1, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 12], n) * (np.array(left) >= 0)
    pool = np.append(rng.standard_normal(200), STRANGE)
    return Forest(
        n_features,
        base=rng.standard_normal(n_outputs).astype(dtype),
        roots=np.array(roots, np.int64),
        outputs=rng.integers(0, n_outputs - width + 1, len(roots)),
        left=np.array(left, np.int64),
        right=np.array(right, np.int64),
        feature=rng.integers(0, n_features, n),
        nan_right=rng.random(n) < 0.5,
        n_cuts=n_cuts,
        cuts=np.concatenate([[], *(np.sort(rng.choice(pool, count)) for count in n_cuts)]),
        value=rng.standard_normal(n if width == 1 else (n, width)),
        cover=np.array(cover),
        gain=np.zeros(n),
    )


def random_rows(rng, forest, n):
    """Return rows with values on and beside the cuts, NaN, and the strangest floats."""
    rows = rng.standard_normal((n, forest.n_features))
    cuts = np.append(forest.cuts, 0.0)
    near = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    for values, share in ((near, 0.4), (STRANGE, 0.1), ([np.nan], 0.1)):
        chosen = rng.random(rows.shape) < share
        rows[chosen] = rng.choice(values, chosen.sum())
    return rows


def plain_margins(forest, rows):
    """Follow the docstring of `Forest`, a row at a time."""
    cuts = [own.tolist() for own in np.split(forest.cuts, np.cumsum(forest.n_cuts))]
    left, right, feature = forest.left.tolist(), forest.right.tolist(), forest.feature.tolist()

    def leaf(node, row):
        while left[node] >= 0:
            x = row[feature[node]]
            flips = forest.nan_right[node] if x != x else sum(x > cut for cut in cuts[node])
            node = right[node] if flips % 2 else left[node]
        return node

    margins = np.repeat(forest.base[:, None], len(rows), axis=1)
    for root, output in zip(forest.roots, forest.outputs, strict=True):
        values = forest.vectors[[leaf(root, row) for row in rows.tolist()]]
        margins[output : output + forest.width] += values.T.astype(margins.dtype)
    return margins
