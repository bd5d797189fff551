"""Fit a bundle's calibrator, decision rule and reference on labelled rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from truerate.arrays import Codes, Floats
from truerate.bundle.bundle import Bundle
from truerate.calibration import decisions
from truerate.calibration.decisions import Rule
from truerate.calibration.fitting import FEWEST_ROWS, fit_calibrator
from truerate.columns.classes import Classes
from truerate.errors import DataError, SettingsError, listing
from truerate.settings import Decision, Method
from truerate.training.labelled import Labelled
from truerate.training.reference import summarise


def calibrated(
    bundle: Bundle, rows: Labelled, labels: Codes, method: Method | None, decision: Decision
) -> Bundle:
    """Return the bundle fitted to these rows. With no `method`, its calibrator stays."""
    manifest = bundle.manifest
    bundle.contract.check(rows.table.column_names)
    prediction, calibrator = bundle.predict(rows.table), manifest.calibrator
    if method:
        if method != "none":
            require_enough(labels, bundle.classes)
        calibrator = fit_calibrator(prediction.margins, manifest.model.link, labels, method)
        prediction = replace(
            prediction, probability=calibrator(prediction.margins, manifest.model.link)
        )
    refitted = {"frozen": None, "fitted_on": manifest.fitted_on + rows.spans} if method else {}
    rule = decision_rule(decision, bundle, (prediction.probability, labels))
    prediction = replace(prediction, assigned=rule(prediction.probability))
    return bundle.with_calibrator(
        calibrator if method else None,
        decision=rule,
        reference=summarise(bundle, prediction, labels, rows.days),
        **refitted,
    )


def require_enough(labels: Codes, classes: Classes) -> None:
    counts = zip(classes, np.bincount(labels, minlength=len(classes)), strict=True)
    if few := [f"{level!r} has {n}" for level, n in counts if n < FEWEST_ROWS]:
        raise DataError(
            f"A calibrator needs {FEWEST_ROWS} rows of each class, and among its {len(labels):,} "
            f"rows {listing(few)}. Give more rows, or merge rare classes."
        )


def decision_rule(decision: Decision, bundle: Bundle, rows: tuple[Floats, Codes] | None) -> Rule:
    """Return the rule that the settings ask for, or else the bundle's own kind, refitted."""
    classes, earlier = bundle.classes, bundle.manifest.decision
    rule = decision.chosen or (earlier.rule if earlier.rule == "macro_f1" and rows else None)
    if rule is None:
        return earlier
    if rule == "argmax":
        return decisions.Argmax()
    if rule == "threshold":
        if not classes.is_binary or decision.threshold is None:
            raise SettingsError("The threshold rule needs two classes, and a threshold.")
        return decisions.Threshold(decision.threshold)
    if rule == "costs":
        if not decision.costs:
            raise SettingsError("The costs rule needs a [decision.costs] table.")
        by_actual = _by_class("costs", decision.costs, classes)
        given = [_by_class("costs", by_actual.get(i, {}), classes) for i in range(len(classes))]
        costs = (
            tuple(row.get(j, float(i != j)) for j in range(len(classes)))
            for i, row in enumerate(given)
        )
        return decisions.Costs(tuple(costs))
    fixed = _by_class("thresholds", decision.thresholds, classes)
    if rule == "per_class" and len(fixed) == len(classes):
        return decisions.PerClass(tuple(fixed[i] for i in range(len(classes))))
    if rows is None:
        raise SettingsError(f"The {rule} rule is fitted to labelled rows. Give them with --data.")
    if rule == "macro_f1":
        return decisions.fit_macro_f1(*rows, max_accuracy_drop=decision.max_accuracy_drop)
    fitted = decisions.fit_per_class(*rows).thresholds
    return decisions.PerClass(tuple(fixed.get(i, threshold) for i, threshold in enumerate(fitted)))


def _by_class[Item](name: str, values: Mapping[str, Item], classes: Classes) -> dict[int, Item]:
    return {
        classes.require(key, setting=f"A class in {name}"): item for key, item in values.items()
    }
