"""Summarise the calibration rows, for nights to be compared with."""

from dataclasses import replace
from datetime import date

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Codes, Column, Floats, Ints
from truerate.bundle.bundle import Bundle, Prediction
from truerate.bundle.manifest import Histogram, Reference, bins_of, is_quantity
from truerate.calibration.calibrators import Numbers
from truerate.calibration.links import outcomes
from truerate.calibration.metrics import count_into, psi
from truerate.columns.categories import UNSEEN
from truerate.columns.features import Feature, Inputs
from truerate.explaining.effects import learn_effects
from truerate.training.labelled import Times

MOST_DAYS = 120
MOST_LEVELS = 20  # that each get a bin of their own
SKETCH_ROWS = 64
SAMPLE_VALUES, FEWEST_SAMPLED = 5_000_000, 5_000  # effects and swings are learnt from a sample
ROWS_FOR_A_DATE = 100  # with fewer, its swing is mostly chance


def histogram(values: Column, feature: Feature | None = None) -> Histogram:
    """Cut at the deciles, or between a few levels. Unseen categories count as missing."""
    if feature and feature.keeps_unseen:
        values = np.where(values == UNSEEN, np.nan, values)
    finite = values[np.isfinite(values)].astype(np.float64)
    if feature and 0 < len(feature.levels) <= MOST_LEVELS:
        edges = np.arange(len(feature.levels) - 1) + 0.5
    else:
        deciles = np.linspace(0.1, 0.9, 9)
        edges = np.unique(np.quantile(finite, deciles, method="lower") if len(finite) else [])
    mean = float(finite.mean()) if feature and is_quantity(feature) and len(finite) else None
    return Histogram(tuple(edges.tolist()), tuple(count_into(edges, values).tolist()), mean)


def summarise(
    bundle: Bundle, prediction: Prediction, labels: Codes, days: Times | None
) -> Reference:
    inputs, n_classes = prediction.inputs, len(bundle.classes)
    hashes, repeats = np.unique(row_hashes(inputs, labels), return_counts=True)
    class_rates = np.bincount(labels, minlength=n_classes) / len(labels)
    n_sampled = max(
        SAMPLE_VALUES // (len(inputs.columns) + len(prediction.margins)), FEWEST_SAMPLED
    )
    sample = np.random.default_rng(0).choice(len(labels), min(n_sampled, len(labels)), False)
    dates = None if days is None else np.unique(days[sample], return_inverse=True)[1]

    def described(values: Column, feature: Feature | None = None) -> Histogram:
        whole = histogram(values, feature)
        bins = bins_of(whole.edges, values[sample])
        if feature and feature.keeps_unseen:
            bins[values[sample] == UNSEEN] = len(whole.counts) - 1
        by_date = _counts_by_date(dates, bins, len(whole.counts))
        return replace(
            whole,
            highest_psi=_highest_psi(by_date, np.array(whole.counts)),
            highest_missing=float((by_date[:, -1] / by_date.sum(axis=1)).max(initial=0).round(3)),
        )

    assigned = prediction.assigned[sample].astype(np.int64) % (n_classes + 1)  # uncertain is last
    return Reference(
        n_rows=len(labels),
        class_rates=tuple(class_rates.tolist()),
        features={
            bundle.features[i].name: described(x, bundle.features[i])
            for i, x in inputs.columns.items()
        },
        margins=tuple(map(described, prediction.margins)),
        days={} if days is None else _daily_sums(prediction.probability, labels, days),
        sketch=tuple(hashes[repeats == 1][:SKETCH_ROWS].tolist()),
        effects=learn_effects(bundle, inputs.take(sample), class_rates),
        class_swings=_swings(_counts_by_date(dates, assigned, n_classes + 1)),
    )


def _counts_by_date(dates: Ints | None, bins: Ints, n_bins: int) -> Ints:
    """Return counts as dates by bins, for the last dates that have enough rows."""
    if dates is None:
        return np.empty((0, n_bins), np.int64)
    cells = np.bincount(dates * n_bins + bins, minlength=(dates.max() + 1) * n_bins)
    counts = cells.reshape(-1, n_bins)
    enough: Ints = counts[counts.sum(axis=1) >= ROWS_FOR_A_DATE][-MOST_DAYS:]
    return enough


def _highest_psi(by_date: Ints, whole: Ints) -> float:
    """Return the highest PSI of one date, less twice the bins / rows that chance gives."""
    return round(max([0, *(psi(day, whole) - 2 * len(day) / day.sum() for day in by_date)]), 3)


def _swings(by_date: Ints) -> Numbers:
    """Return how far each column's share strayed from its median date, in log-odds.

    Two rows are added to each side, as in the Agresti-Coull interval, so that 0 has a log.
    """
    if not len(by_date):
        return ()
    log_odds = np.log((by_date + 2) / (by_date.sum(axis=1, keepdims=True) - by_date + 2))
    return tuple(np.abs(log_odds - np.median(log_odds, axis=0)).max(axis=0).round(3).tolist())


def _daily_sums(probability: Floats, labels: Codes, days: Times) -> dict[date, tuple[Numbers, ...]]:
    distinct, day = np.unique(days, return_inverse=True)
    by_output = [
        [np.bincount(day, weights) for weights in (None, p, p * (1 - p), happened)]
        for p, happened in zip(probability, outcomes(labels, len(probability)), strict=True)
    ]
    by_day = np.array(by_output).transpose(2, 0, 1).round(3).tolist()
    dated = list(zip(distinct.tolist(), by_day, strict=True))[-MOST_DAYS:]
    return {when: tuple(map(tuple, sums)) for when, sums in dated}


def row_hashes(inputs: Inputs, labels: Codes) -> NDArray[np.uint32]:
    mixed = labels.astype(np.uint64)
    for column in inputs.columns.values():
        bits = np.nan_to_num(column.astype(np.float64), nan=-1.5).view(np.uint64)
        mixed = (mixed ^ bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> 29
    return (mixed >> 32).astype(np.uint32)


def are_the_reference_rows(reference: Reference | None, inputs: Inputs, labels: Codes) -> bool:
    """Tell whether these rows include most of those that the calibrator was fitted on."""
    if not reference or len(reference.sketch) < 8:
        return False
    return bool(np.isin(reference.sketch, row_hashes(inputs, labels)).mean() > 0.8)
