"""Margins from a model's own library: for probes, and for models that the engine cannot express."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from truerate.arrays import Floats
from truerate.calibration.links import Padded
from truerate.columns.features import Feature, Inputs
from truerate.errors import DataError, ModelError
from truerate.model.interface import ModelInfo
from truerate.model.libraries.calibrated_members import load_pickle

Scorer = Callable[[Inputs], Floats]

_LARGEST = float(np.finfo(np.float32).max)


def booster_scorer(
    library: str, content: bytes, missing: float | None
) -> Callable[[Floats], Floats]:
    """Return a function from rows by features to raw scores, as outputs by rows."""
    if library == "lightgbm":
        import lightgbm

        model = lightgbm.Booster(model_str=content.decode())
        return lambda x: by_output(model.predict(x, raw_score=True, num_threads=1))
    import xgboost

    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(content))
    # Rounds (0, 0) are all of them.
    rounds = 0, min(int(booster.attr("best_iteration") or -1) + 1, booster.num_boosted_rounds())

    def score(x: Floats) -> Floats:
        rows = xgboost.DMatrix(
            np.clip(x, -_LARGEST, _LARGEST), missing=missing, feature_types=booster.feature_types
        )
        scores = booster.predict(
            rows, output_margin=True, iteration_range=rounds, validate_features=False
        )
        return by_output(scores)

    return score


def by_output(scores: Any) -> Floats:
    """Return a library's raw scores as outputs by rows. Of two, the output is their difference."""
    outputs = np.array(scores, np.float64).reshape(len(scores), -1).T.copy()
    return np.diff(outputs, axis=0) if len(outputs) == 2 else outputs


def as_matrix(inputs: Inputs) -> Floats:
    return np.stack(
        [inputs.columns[index] for index in sorted(inputs.columns)], axis=1, dtype=float
    )


def pickle_scorer(content: bytes, features: Sequence[Feature], info: ModelInfo) -> Scorer:
    from truerate.model.libraries.frames import as_frame

    try:
        estimator = load_pickle(content)
    except Exception as error:  # unpickling runs the model's own code, which can raise anything
        raise ModelError(
            f"The pickled model does not load here ({type(error).__name__}: {error}). Install the "
            "packages that it was made with, at the same versions."
        ) from error
    link = info.link if isinstance(info.link, Padded) else Padded(0.0)

    def score(inputs: Inputs) -> Floats:
        frame = as_frame(features, inputs, info.frame_columns)
        try:
            return link.margins(predict_proba(estimator, frame))
        except Exception as error:  # the model's own code again
            raise DataError(
                f"The pickled model refused these rows ({type(error).__name__}: "
                f"{str(error)[:300]}). Give the features the types and values that it was "
                "trained on."
            ) from error

    return score


def predict_proba(estimator: Any, rows: object, **options: Any) -> Floats:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*feature names")  # the contract has matched them
        warnings.filterwarnings("ignore", ".*unknown categories")  # and has counted them
        probability = np.array(estimator.predict_proba(rows, **options), np.float64).T.copy()
    return probability[1:] if len(probability) == 2 else probability
