"""Turn scikit-learn's calibrators into plain numbers that give the same answers."""

from typing import Any

import numpy as np

from truerate.calibration.calibrators import Calibrator, Curves, Interpolated, Sigmoid, Temperature
from truerate.calibration.links import Floats
from truerate.errors import ModelError


def from_calibrated(member: Any, scale: float) -> Calibrator:
    """Convert a member of a CalibratedClassifierCV, which read raw scores if it could get them."""
    if member.method == "temperature":  # of two classes, it scales the scores -x and x
        both_sides = 2 if len(member.classes) == 2 else 1
        return Temperature(scale / float(member.calibrators[0].beta_) / both_sides)
    on_margins = hasattr(member.estimator, "decision_function")
    curves = tuple(_curve(each, scale if on_margins else 1) for each in member.calibrators)
    method: Any = "isotonic" if member.method == "isotonic" else "platt"
    return Curves(curves, "margin" if on_margins else "probability", method)


def from_separate(calibrator: Any, n_outputs: int) -> Calibrator:
    """Convert a calibrator of probabilities, a list with one for each class, or a temperature."""
    if isinstance(calibrator, float | int) and calibrator > 0:
        return Temperature(float(calibrator))
    curves = tuple(_curve(each, 1) for each in _each(calibrator))
    if len(curves) != n_outputs:
        raise ModelError(f"The model needs {n_outputs} calibrators, and has {len(curves)}.")
    return Curves(curves, "probability", "platt" if isinstance(curves[0], Sigmoid) else "isotonic")


def own_answer(calibrator: Any, probability: Floats) -> Floats:
    """Return what separate calibrators themselves make of probabilities, as outputs by rows."""
    answers = np.stack(
        [
            each.predict(np.clip(p, each.X_min_, each.X_max_))
            if hasattr(each, "X_min_")
            else each.predict_proba(p[:, None])[:, 1]
            for each, p in zip(_each(calibrator), probability, strict=True)
        ],
        dtype=float,
    )
    if len(answers) > 1:
        answers += answers.sum(axis=0) == 0
        answers /= answers.sum(axis=0)
    return answers


def _each(calibrator: Any) -> list[Any]:
    return list(calibrator) if isinstance(calibrator, list | tuple) else [calibrator]


def _curve(fitted: Any, scale: float) -> Sigmoid | Interpolated:
    if hasattr(fitted, "X_thresholds_"):
        x = fitted.X_thresholds_.astype(float) * scale
        return Interpolated(tuple(x.tolist()), tuple(fitted.y_thresholds_.tolist()))
    if hasattr(fitted, "a_"):
        return Sigmoid(-float(fitted.a_) / scale, -float(fitted.b_))
    if hasattr(fitted, "predict_proba") and np.shape(getattr(fitted, "coef_", ())) == (1, 1):
        return Sigmoid(float(fitted.coef_[0, 0]), float(fitted.intercept_[0]))
    raise ModelError(
        f"A {type(fitted).__name__} is not a calibrator that can be imported. Give a fitted "
        "IsotonicRegression, a LogisticRegression on probabilities or a temperature, or leave it "
        "out and fit a new one with --data."
    )
