"""Choose the `Padded` link of a model that gives only probabilities."""

from typing import Any

import numpy as np

from truerate.arrays import Floats
from truerate.calibration.links import Padded, all_classes
from truerate.importing.facts.calibrator_inputs import separate_input
from truerate.importing.facts.sklearn_calibrators import is_temperature
from truerate.importing.options import ImportOptions
from truerate.importing.saved.model import Saved
from truerate.importing.saved.wrappers import is_a, layers

AVERAGED_TREES = (
    "RandomForestClassifier",
    "ExtraTreesClassifier",
    "DecisionTreeClassifier",
    "ExtraTreeClassifier",
)
LEAST_PADDING = 1e-9  # it keeps margins within 21 of zero, and moves no ordinary one


def padded(padding: float, saved: Saved, options: ImportOptions) -> Padded:
    """Return the link. A saved calibrator that was fitted on log-odds must get the true ones."""
    if saved.calibrator is None:
        return Padded(padding)
    reads = not is_temperature(saved.calibrator) and separate_input(
        saved, None, options.calibrator_input
    )
    return Padded(padding if reads == "probability" else 0.0)


def padding_of(estimator: Any, answers: Floats) -> float:
    last = layers(estimator)[-1]
    return forest_padding(last) if is_a(last, *AVERAGED_TREES) else observed_padding(answers)


def forest_padding(forest: Any) -> float:
    """Return half of the least that one tree adds to a class, but for the rarest 1% of leaves."""
    trees = [each.tree_ for each in getattr(forest, "estimators_", [forest])]
    shares = np.concatenate([tree.value[tree.children_left < 0].ravel() for tree in trees])
    return float(np.quantile(shares[shares > 0], 0.01)) / len(trees) / 2


def observed_padding(probability: Floats) -> float:
    """Return half of the least probability above 0, if the model ever gave 0."""
    shares = all_classes(probability)
    if shares.all():
        return LEAST_PADDING
    return max(float(shares[shares > 0].min()) / 2, LEAST_PADDING)
