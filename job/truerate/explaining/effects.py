"""Learn what each range of each feature adds to the score, so that drift can be ranked by it.

A feature's *effect* on some rows is how far it moves their mean score from the reference's:

    effect = sum over bins of (share now - share then) x the bin's mean SHAP value

That assumes that a bin adds what it added on the reference rows, so it misses a change in how
features interact. These bins are finer than those of the PSI, which hide a move within the top
decile, or between two of many categories.
"""

from dataclasses import replace
from time import monotonic

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Column, Floats, Ints
from truerate.bundle.bundle import Bundle
from truerate.bundle.manifest import Curve, Effects, bins_of
from truerate.columns.categories import UNSEEN
from truerate.columns.features import Feature, Inputs
from truerate.errors import ModelError
from truerate.model.interface import Explainer

QUANTILES = (0.02, *np.linspace(0.1, 0.9, 9), 0.98, 1)
MOST_LEVELS = 50  # the commonest, which each get a bin of their own
ENOUGH_ROWS = 16  # for a bin's mean
MOST_CURVES = 4_000  # pairs of a feature and an output. Every night parses them.
# Work is rows times splits. This much is a thousand rows of a forest with half a million splits.
WORK = 500_000_000
FEWEST_ROWS, MOST_ROWS = 512, 8_192  # the engine takes no fewer at a time
MOST_SECONDS = 5  # only stops a library whose work cannot be foreseen


def learn_effects(bundle: Bundle, inputs: Inputs, class_rates: Floats) -> Effects | None:
    """Return None for a model that has no contributions, or whose contributions take too long.

    `inputs` are reference rows in random order.
    """
    try:
        explainer = bundle.model.explainer()
        if not inputs.columns or not (n_rows := _affordable_rows(bundle, explainer)):
            return None
        edges = {i: _edges(x, bundle.features[i]) for i, x in inputs.columns.items()}
        rows, is_used = _rows_to_explain(bundle, inputs, edges, n_rows)
        means = _bin_means(explainer, len(bundle.classes.outputs), rows, edges, is_used)
    except ModelError:
        return None
    if means is None:
        return None
    is_probability = explainer.sums_to == "probability"
    if not bundle.classes.is_binary and not is_probability:
        means = {i: _against_the_rest(each, class_rates) for i, each in means.items()}
    for i, each in means.items():  # so that the reference rows have an effect of 0
        counts = np.bincount(bins_of(edges[i], inputs.columns[i]), minlength=each.shape[1])
        means[i] = each - (each @ counts / inputs.n_rows)[:, None]
    spans = np.sort(np.concatenate([np.ptp(each, axis=1) for each in means.values()]))
    least = spans[-MOST_CURVES - 1] if len(spans) > MOST_CURVES else -1
    curves = {
        bundle.features[i].name: Curve(
            tuple(edges[i].tolist()),
            {k: tuple(row.round(5).tolist()) for k, row in enumerate(each) if np.ptp(row) > least},
        )
        for i, each in means.items()
    }
    return Effects("probability" if is_probability else "log-odds", curves)


def _affordable_rows(bundle: Bundle, explainer: Explainer) -> int:
    n_outputs = len(bundle.classes.outputs)
    if not (known := explainer.splits_and_gains()):  # each call then computes every output
        return int(np.clip(8_192 // n_outputs**2, 256, 2_048))
    per_row = int(known[0].sum()) + 10 * len(bundle.features) * n_outputs
    if per_row * FEWEST_ROWS > 2 * WORK:
        return 0
    return int(np.clip(WORK // per_row // FEWEST_ROWS * FEWEST_ROWS, FEWEST_ROWS, MOST_ROWS))


def _edges(values: Column, feature: Feature) -> Floats:
    """Cut around the commonest levels, or at quantiles and at both ends of the values."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if feature.levels or feature.kind == "codes":
        codes, counts = np.unique(np.append(finite, range(len(feature.levels))), return_counts=True)
        own = np.append(codes[np.argsort(-counts, kind="stable")[:MOST_LEVELS]], UNSEEN)
        return np.unique([own - 0.5, own + 0.5])[1:]
    if not len(finite):
        return np.empty(0)
    below_all = np.nextafter(finite.min(), -np.inf)
    return np.unique([below_all, *np.quantile(finite, QUANTILES, method="lower")])


def _example(feature: Feature, edges: Floats, bin_: int) -> float | None:
    """Return a value in a bin that the reference lacks, or None if no night can have one."""
    if bin_ > len(edges):
        return np.nan if feature.takes_null else None
    if feature.levels or feature.kind == "codes":
        if bin_ == 0:
            return UNSEEN if feature.keeps_unseen else None
        code = float(edges[bin_ - 1] + 0.5)
        return None if 0 < len(feature.levels) <= code else code
    if not len(edges):
        return None
    if 0 < bin_ < len(edges):
        return float(edges[bin_])
    # Beyond the reference, by its own width. Trees are flat out there, and a line is understated.
    width = float(edges[-1] - edges[0] + abs(edges[-1]) * 1e-3) or 1.0
    return float(edges[-1] + width if bin_ else edges[0] - width)


def _rows_to_explain(
    bundle: Bundle, inputs: Inputs, edges: dict[int, Floats], n_rows: int
) -> tuple[Inputs, NDArray[np.bool_]]:
    """Return real rows and made-up ones, and as features by rows, which values are to count.

    A made-up row is a real one with a value from a bin that has too few rows, such as a NULL
    where the reference had none. It counts only for that bin.
    """
    n_real, n_made_up = min(n_rows // 2, inputs.n_rows), n_rows // 2
    rows = inputs.take(np.append(np.arange(n_real), np.arange(n_made_up) % inputs.n_rows))
    is_used = np.zeros((len(edges), rows.n_rows), bool)
    is_used[:, :n_real] = True
    wanted = []
    for place, (i, x) in enumerate(rows.columns.items()):
        counts = np.bincount(bins_of(edges[i], x[:n_real]), minlength=len(edges[i]) + 2)
        bins = bins_of(edges[i], inputs.columns[i])
        for bin_ in np.flatnonzero(counts < ENOUGH_ROWS).tolist():
            if len(known := np.sort(inputs.columns[i][bins == bin_])):
                wanted.append((place, i, float(known[len(known) // 2])))
            elif (value := _example(bundle.features[i], edges[i], bin_)) is not None:
                wanted.append((place, i, value))
    columns: dict[int, Column] = {i: x.astype(np.float64) for i, x in rows.columns.items()}
    n_groups = min(len(wanted), n_made_up // 4)  # with many features, a row stands in for several
    for number, (place, i, value) in enumerate(wanted):
        group = slice(n_real + number % n_groups, None, n_groups)
        columns[i][group], is_used[place, group] = value, True
    return replace(rows, columns=columns), is_used


def _bin_means(
    explainer: Explainer,
    n_outputs: int,
    rows: Inputs,
    edges: dict[int, Floats],
    is_used: NDArray[np.bool_],
) -> dict[int, Floats] | None:
    """Return each feature's mean contributions, as outputs by bins. A bin without rows has 0."""
    starts: Ints = np.cumsum([0, *(len(each) + 2 for each in edges.values())])
    bins = np.array([bins_of(edges[i], x) for i, x in rows.columns.items()]) + starts[:-1, None]
    bins, sums, deadline = bins[is_used], [], monotonic() + MOST_SECONDS
    for output in range(n_outputs):
        if monotonic() > deadline:
            return None
        values = explainer.contributions(rows, output)[list(edges)][is_used]
        sums.append(np.bincount(bins, np.where(np.isfinite(values), values, 0), starts[-1]))
    means = np.array(sums) / np.bincount(bins, minlength=starts[-1]).clip(1)
    return dict(zip(edges, np.split(means, starts[1:-1], axis=1), strict=True))


def _against_the_rest(margins: Floats, rates: Floats) -> Floats:
    """Turn changes in the classes' margins into changes in each one's log-odds, to first order.

    Under a softmax that is m[k] less the mean of the other m[j], weighted by their rates. So what
    raises every margin alike has no effect.

    >>> _against_the_rest(np.array([[1.0], [0], [0]]), np.array([0.2, 0.4, 0.4])).round(2).ravel()
    array([ 1.  , -0.33, -0.33])
    """
    changes: Floats = (margins - rates @ margins) / np.maximum(1 - rates, 1e-3)[:, None]
    return changes
