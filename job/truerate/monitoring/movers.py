"""Name the segments and features that moved most in an alert's window.

They are where to look first, and no proof of a cause. Nothing here reads a date after the window,
so a replay gives the text that the night gave. The thresholds are judgements.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from math import exp, log, sqrt
from statistics import NormalDist, median

import numpy as np

from truerate.arrays import Floats
from truerate.calibration.metrics import is_large, log_odds_of
from truerate.monitoring.alerts.evidence import Evidence
from truerate.monitoring.alerts.rate import LEAST_SENSITIVITY
from truerate.monitoring.figures import segment_is
from truerate.project import Project
from truerate.warehouse.faults import was_interrupted
from truerate.warehouse.output.drift import read_drift
from truerate.warehouse.session import Row

logger = logging.getLogger(__name__)

MOST_NAMED = 3
FALSE_NAMES = 0.01  # the chance of naming any segment value, if all moved alike
# In log-odds, a value must be beyond the others by this much, plus this part of their own shift.
LEAST_EXCESS, EXCESS_PER_SHIFT = 0.15, 0.25
LEAST_EFFECT = {"log-odds": 0.1, "probability": 0.015}
LEAST_PART_OF_LARGEST = 0.25  # smaller effects would only distract from it
USUAL_DAYS = 95  # before the window. They hold the last date of even a quarterly job.


def what_moved(
    project: Project, evidence: Evidence, first: date, last: date, class_name: str, sign: int
) -> str:
    """Return a sentence on segments and one on features, or less if nothing stands out.

    `sign` is that of the actual rate less the predicted, or 0 to name only features.
    """
    window, sentences = (project, evidence, first, last, class_name), []
    if sign:
        with _only_logged(project):
            sentences.append(_segments(*window, sign))
    with _only_logged(project):
        sentences.append(_features(*window))
    return " ".join(filter(None, sentences))


@contextmanager
def _only_logged(project: Project) -> Iterator[None]:
    """An alert matters more than its explanation."""
    try:
        yield
    except Exception as error:
        if was_interrupted(error):
            raise
        problem = project.session.secrets.redact(str(error))
        logger.warning("An alert does not say all that moved. %s", problem)


def _segments(
    project: Project, evidence: Evidence, first: date, last: date, class_name: str, sign: int
) -> str:
    rows = [
        (day, row)
        for day, piece in evidence.rows(first, last)
        for row in piece.filter(piece["class"].to_numpy() == class_name).to_pylist()
        if row["segment"] is not None
    ]
    sums: dict[str, dict[str | None, Floats]] = defaultdict(
        lambda: defaultdict(lambda: np.zeros(4))
    )
    for _, row in sorted(rows, key=lambda each: each[0]):
        means = 1, row["predicted_mean_labelled"], row["predicted_variance"], row["actual_rate"]
        sums[row["segment"]][row["segment_value"]] += row["n_labelled"] * np.array(means)
    if not sums:
        return ""
    overlap = _overlap(sorted({day for day, _ in rows}), project.settings.horizon_days or 1)
    least_z = NormalDist().inv_cdf(1 - FALSE_NAMES / sum(map(len, sums.values())))
    found = []
    for segment, values in sums.items():
        whole = np.sum([values[value] for value in sorted(values, key=str)], axis=0)
        for value, own in values.items():
            if (
                len(values) > 1
                and (z := excess_z(own, whole - own, sign) / sqrt(overlap)) > least_z
            ):
                n, predicted, _, actual = own
                rates = f"{predicted / n:.1%} predicted, {actual / n:.1%} happened"
                found.append((-z, f"{segment_is(segment, value)} ({rates})"))
    named = [text for _, text in sorted(found)[:MOST_NAMED]]
    return f"The gap stands out where {_joined(named)}." if named else ""


def _overlap(days: Sequence[date], horizon_days: int) -> int:
    """Return the most dates within one horizon. In a panel, they repeat the same outcomes."""
    return max(sum(0 <= (day - start).days < horizon_days for day in days) for start in days)


def excess_z(own: Floats, others: Floats, sign: int) -> float:
    """Return by how many standard errors some rows shifted further than the others, or 0.

    Each argument is rows, and their sums of p, p(1 - p) and the outcome. If every row's log-odds
    shift by d, those of the rows' mean p̄ shift by about s d, where s = mean p(1 - p) / p̄(1 - p̄).
    So d is comparable between base rates, and a gap in points is not.

    The test is the likelihood ratio of the own rate against that which the others' d predicts:
    z² = 2 n KL(own, predicted) / (1 + own events' variance / others'). It assumes independent rows,
    and unlike a normal approximation holds for a handful of events.
    """
    shift, others_shift = _shift(own), _shift(others)
    least = LEAST_EXCESS + EXCESS_PER_SHIFT * abs(others_shift)
    if sign * shift <= 0 or sign * (shift - others_shift) < least:
        return 0
    n, predicted, variance, actual = own.tolist()
    expected = n / (1 + exp(-log_odds_of(predicted, n) - _sensitivity(own) * others_shift))
    if sign * (actual - expected) <= 0:
        return 0
    pairs = (actual, expected), (n - actual, n - expected)
    deviance = 2 * sum(seen * log(seen / max(due, 1e-9)) for seen, due in pairs if seen > 1e-9)
    return sqrt(max(deviance, 0) / (1 + variance / max(others[2], 1e-9)))


def _shift(sums: Floats) -> float:
    n, predicted, _, actual = sums.tolist()
    return (log_odds_of(actual, n) - log_odds_of(predicted, n)) / _sensitivity(sums)


def _sensitivity(sums: Floats) -> float:
    n, predicted, variance, _ = map(float, sums)
    return max(variance * n / max(predicted * (n - predicted), 1e-9), LEAST_SENSITIVITY)


def _features(
    project: Project, evidence: Evidence, first: date, last: date, class_name: str
) -> str:
    model_id = evidence.details.model_id
    rows = read_drift(project.output, first, last, class_name=class_name, model_id=model_id)
    if not any(row["effect_unit"] for row in rows):
        named = list(_unusual_distributions(project, rows, first))[:MOST_NAMED]
        return f"The largest drift is in {_joined(named)}." if named else ""
    largest = abs(rows[0]["effect"] or 0)
    named = [
        f"{row['feature']} ({_effect(row)})"
        for row in rows[:MOST_NAMED]
        if row["effect"]
        and abs(row["effect"])
        >= max(LEAST_EFFECT[row["effect_unit"]], LEAST_PART_OF_LARGEST * largest)
    ]
    return f"The score was moved most by {_joined(named)}." if named else ""


def _effect(row: Row) -> str:
    if row["effect_unit"] == "probability":
        return f"{100 * row['effect']:+.1f} points"
    return f"{row['effect']:+.2f} in log-odds"


def _unusual_distributions(project: Project, rows: Sequence[Row], first: date) -> Iterator[str]:
    """Without effects, a PSI must be large beyond twice its median on the dates before."""
    if not (large := [row for row in rows if is_large(row["psi"] or 0, row["n_rows"])]):
        return
    before = defaultdict(list)
    days = first - timedelta(USUAL_DAYS), first - timedelta(1)
    for row in project.output.rows("feature_drift", *days, columns="feature, psi"):
        before[row["feature"]].append(row["psi"] or 0)
    for row in large:
        if is_large(row["psi"] - 2 * median(before[row["feature"]] or [0]), row["n_rows"]):
            yield f"{row['feature']} (PSI {row['psi']:.2f})"


def _joined(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
