"""Summarise the calibration rows, for nights to be compared with."""

from datetime import date

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Codes, Column, Floats
from truerate.bundle.bundle import Bundle, Prediction
from truerate.bundle.manifest import Histogram, Reference
from truerate.calibration.calibrators import Numbers
from truerate.calibration.links import outcomes
from truerate.calibration.metrics import count_into
from truerate.columns.categories import UNSEEN
from truerate.columns.features import Feature, Inputs
from truerate.training.labelled import Times

MOST_DAYS = 120
MOST_LEVELS = 20  # that each get a bin of their own
SKETCH_ROWS = 64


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
    return Histogram(tuple(edges.tolist()), tuple(count_into(edges, values).tolist()))


def summarise(
    bundle: Bundle, prediction: Prediction, labels: Codes, days: Times | None
) -> Reference:
    columns = prediction.inputs.columns.items()
    hashes, repeats = np.unique(row_hashes(prediction.inputs, labels), return_counts=True)
    return Reference(
        n_rows=len(labels),
        class_rates=tuple(
            (np.bincount(labels, minlength=len(bundle.classes)) / len(labels)).tolist()
        ),
        features={bundle.features[i].name: histogram(x, bundle.features[i]) for i, x in columns},
        margins=tuple(map(histogram, prediction.margins)),
        days={} if days is None else _daily_sums(prediction.probability, labels, days),
        sketch=tuple(hashes[repeats == 1][:SKETCH_ROWS].tolist()),
    )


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
