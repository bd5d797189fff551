"""Run a CalibratedClassifierCV as it ran where it was fitted.

Each of its members is an estimator with calibrators. scikit-learn chooses anew at every call what
to feed them, and its choice varies with its own release and with LightGBM's. So `import` writes the
right choice on each member as `calibrator_input`, and here it is followed.
"""

import pickle
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats
from truerate.calibration.calibrators import Scale
from truerate.calibration.links import all_classes
from truerate.model.libraries.old_trees import for_any_release


def load_pickle(content: bytes) -> Any:
    return _Unpickler(BytesIO(content)).load()


class _Unpickler(pickle.Unpickler):
    """Swaps the class while loading, so that a stored pickle names none of truerate's own."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if (module, name) == ("sklearn.calibration", "_CalibratedClassifier"):
            return type(name, (found,), {"predict_proba": _predict_proba})
        return for_any_release(found)


def _predict_proba(member: Any, rows: Any) -> Any:
    estimator = member.estimator
    scale: Scale | None = getattr(member, "calibrator_input", None)
    if not scale:  # imported by truerate 0.1
        # That ran under scikit-learn 1.8 or 1.9, and this was their choice.
        scale = "margin" if hasattr(estimator, "decision_function") else "probability"
    if scale != "margin":
        scores = estimator.predict_proba(rows)
    elif hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(rows)
    else:  # LightGBM before 4.7
        scores = estimator.predict_proba(rows, raw_score=True)
    by_output = scores.reshape(len(scores), -1).T
    if len(member.classes) == 2:
        by_output = by_output[-1:]
    return all_classes(member_probabilities(member, by_output, scale)).T


def member_probabilities(member: Any, scores: NDArray[Any], scale: Scale) -> Floats:
    """Apply a member's own calibrators. Arrays are outputs by rows.

    `scores` are the estimator's margins if that is the scale, and else its probabilities, in the
    precision that it gives them.
    """
    from scipy.special import logit

    if member.method == "temperature" and scale != "margin":
        scores = all_classes(scores)
    if scale == "log_odds":
        eps = np.finfo(scores.dtype).eps
        scores = (np.log if member.method == "temperature" else logit)(scores.clip(eps, 1 - eps))
    if member.method == "temperature":
        probability: Floats = member.calibrators[0].predict(scores.T).T.astype(np.float64)
        return probability[1:] if len(probability) == 2 else probability
    pairs = zip(member.calibrators, scores, strict=True)
    probability = np.stack([calibrator.predict(x) for calibrator, x in pairs], dtype=np.float64)
    if len(member.classes) == 2:
        return probability
    if len(probability) < len(member.classes):  # a class was absent from this member's fold
        present, probability = probability, np.zeros((len(member.classes), scores.shape[1]))
        probability[np.searchsorted(member.classes, member.estimator.classes_)] = present
    probability += probability.sum(axis=0) == 0  # no evidence for any class gives even odds
    probability /= probability.sum(axis=0)
    return probability
