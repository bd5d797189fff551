"""Turn scikit-learn's calibrators into plain numbers that give the same answers."""

from typing import Any

import numpy as np

from truerate.arrays import Floats
from truerate.calibration.calibrators import (
    Calibrator,
    Curves,
    Interpolated,
    LogitSigmoid,
    Scale,
    Sigmoid,
    Temperature,
    Tempered,
)
from truerate.calibration.links import Link, is_float32, sigmoid
from truerate.errors import ModelError


def from_member(member: Any, on: Scale, link: Link, scale: float) -> Calibrator | None:
    """Convert a member of a CalibratedClassifierCV, or return None if no calibrator equals it.

    `scale` takes its estimator's raw score to log-odds.
    """
    if len(member.estimator.classes_) < len(member.classes):  # one was absent from its fold
        return None
    if member.method == "temperature":
        return _temperature(member, on, link, scale)
    if on == "log_odds" and member.method == "sigmoid":
        bits: Any = 32 if is_float32(link) else 64
        curves = (LogitSigmoid(-float(c.a_), -float(c.b_), bits) for c in member.calibrators)
        return Curves(tuple(curves), "probability", "platt")
    return _curves(member.calibrators, on, scale)


def _temperature(member: Any, on: Scale, link: Link, scale: float) -> Calibrator | None:
    beta = float(member.calibrators[0].beta_)
    if on == "probability":
        return Tempered(beta, added=1e-12, clipped_at=0.0)
    if on == "log_odds":
        eps = np.finfo(np.float32 if is_float32(link) else np.float64).eps
        return Tempered(beta, added=0.0, clipped_at=float(eps))
    if len(member.classes) == 2:  # it scales the scores -x and x
        return Temperature(scale / beta / 2)
    return None if link == "logistic" else Temperature(scale / beta)


def is_temperature(calibrator: Any) -> bool:
    return isinstance(calibrator, float | int | np.floating) and bool(calibrator > 0)


def from_separate(calibrator: Any, on: Scale, n_outputs: int, scale: float) -> Curves:
    """Convert a calibrator, or a list with one for each class."""
    curves = _curves(each_calibrator(calibrator), on, scale)
    if len(curves.curves) != n_outputs:
        raise ModelError(f"The model needs {n_outputs} calibrators, and has {len(curves.curves)}.")
    return curves


def own_answer(calibrator: Any, inputs: Floats) -> Floats:
    """Return what separate calibrators themselves make of their inputs, as outputs by rows."""
    pairs = zip(each_calibrator(calibrator), inputs, strict=True)
    answers = np.stack([_own_answer(each, x) for each, x in pairs], dtype=float)
    if len(answers) > 1:
        answers += answers.sum(axis=0) == 0
        answers /= answers.sum(axis=0)
    return answers


def _own_answer(fitted: Any, x: Floats) -> Any:
    if hasattr(fitted, "X_min_"):
        return fitted.predict(np.clip(x, fitted.X_min_, fitted.X_max_))
    if hasattr(fitted, "a_"):
        return fitted.predict(x)
    if _is_multinomial(fitted):
        return sigmoid(2 * fitted.decision_function(x[:, None]))
    return fitted.predict_proba(x[:, None])[:, 1]


def _is_multinomial(logistic: Any) -> bool:
    """Up to scikit-learn 1.7, this option gave two classes a softmax of the scores -x and x."""
    return getattr(logistic, "multi_class", None) == "multinomial"


def each_calibrator(calibrator: Any) -> list[Any]:
    return list(calibrator) if isinstance(calibrator, list | tuple) else [calibrator]


def line_of(fitted: Any) -> Sigmoid | None:
    """Return a logistic calibrator's line in log-odds, or None for any other kind."""
    if hasattr(fitted, "a_"):
        return Sigmoid(-float(fitted.a_), -float(fitted.b_))
    if hasattr(fitted, "predict_proba") and np.shape(getattr(fitted, "coef_", ())) == (1, 1):
        factor = 2 if _is_multinomial(fitted) else 1
        return Sigmoid(factor * float(fitted.coef_[0, 0]), factor * float(fitted.intercept_[0]))
    return None


def _curves(calibrators: list[Any], on: Scale, scale: float) -> Curves:
    """`scale` takes the library's raw score, which a calibrator of margins read, to log-odds."""
    curves = tuple(_curve(each, scale if on == "margin" else 1) for each in calibrators)
    is_isotonic = any(isinstance(curve, Interpolated) for curve in curves)
    return Curves(curves, on, "isotonic" if is_isotonic else "platt")


def _curve(fitted: Any, scale: float) -> Sigmoid | Interpolated:
    if hasattr(fitted, "X_thresholds_"):
        x = fitted.X_thresholds_.astype(float) * scale
        return Interpolated(tuple(x.tolist()), tuple(fitted.y_thresholds_.tolist()))
    if line := line_of(fitted):
        return Sigmoid(line.slope / scale, line.intercept)
    raise ModelError(
        f"A {type(fitted).__name__} is not a calibrator that can be imported. Give a fitted "
        "IsotonicRegression, a LogisticRegression of one input or a temperature, or leave it "
        "out and fit a new one with --data."
    )
