"""The steps that fold: those that act on one column at a time, by level or in the numbers' order.

Classes are known by their exact name, since a subclass can do anything.
"""

from copy import deepcopy
from typing import Any, Literal

import numpy as np

from truerate.importing.saved.wrappers import find_all, is_a, library_of

# What a step does to a column. `rescales` never lowers its output as the number rises.
Role = Literal["fills", "indicates", "rescales", "bins", "encodes"]

_RESCALERS = (
    "StandardScaler",
    "MinMaxScaler",
    "MaxAbsScaler",
    "RobustScaler",
    "PowerTransformer",
    "QuantileTransformer",
)


class NotFoldable(Exception):
    """Its message completes "The model stays a pickle, because"."""


def class_name(step: Any) -> str:
    """Return the name of one of scikit-learn's own classes, and else an empty string."""
    return type(step).__name__ if library_of(step) == "sklearn" else ""


def changes_nothing(step: Any) -> bool:
    if step is None or isinstance(step, str):  # "passthrough"
        return True
    if class_name(step) == "FunctionTransformer":
        from sklearn.utils import check_array

        # HistGradientBoosting passes its numbers through a `partial` of `check_array`.
        return step.func is None or getattr(step.func, "func", None) is check_array
    return False


def is_selector(step: Any) -> bool:
    return bool(class_name(step)) and is_a(step, "SelectorMixin")


def origins(step: Any) -> list[tuple[int, Role]] | None:
    """Return each output's input and what is done to it, or None for a step that doesn't fold."""

    def each(role: Role, n_outputs: Any = 1) -> list[tuple[int, Role]]:
        return [(int(i), role) for i in np.repeat(np.arange(step.n_features_in_), n_outputs)]

    match class_name(step):
        case "SimpleImputer":
            is_kept = (step.statistics_ == step.statistics_) | step.keep_empty_features  # not NaN
            return each("fills", is_kept.astype(int)) + (origins(step.indicator_) or [])
        case "MissingIndicator":
            return [(int(i), "indicates") for i in step.features_]
        case "KBinsDiscretizer":
            return each("bins", 1 if step.encode == "ordinal" else step.n_bins_)
        case "Binarizer":
            return each("bins")
        case "OneHotEncoder":
            return each("encodes", step._n_features_outs)
        case "OrdinalEncoder":
            return each("encodes")
        case "TargetEncoder":
            return each("encodes", len(step.encodings_) // step.n_features_in_)
        case name if name in _RESCALERS:
            return each("rescales")
    return None


def lenient(step: Any) -> Any:
    """Return a copy that gives the same answers, and some answer where the step would raise.

    For a value that it doesn't know, an encoder then gives zeros or NaN.
    """
    step = deepcopy(step)
    for encoder in find_all(step, "OneHotEncoder", "OrdinalEncoder"):
        if encoder.handle_unknown != "error":
            continue
        encoder.refuses_unseen = True
        if is_a(encoder, "OneHotEncoder"):
            encoder.handle_unknown = "ignore"
        else:
            encoder.handle_unknown, encoder.unknown_value = "use_encoded_value", np.nan
            encoder.dtype = encoder.dtype if np.dtype(encoder.dtype).kind == "f" else np.float64
    for indicator in find_all(step, "MissingIndicator"):
        indicator.error_on_new = False
    for power in find_all(step, "PowerTransformer"):
        if power.method == "box-cox":
            _raise_to_positive(power)
    for parallel in find_all(step, "ColumnTransformer", "FeatureUnion"):
        parallel.n_jobs = None
    return step


def _raise_to_positive(power: Any) -> None:
    transform = power.transform
    power.transform = lambda table: transform(np.maximum(table, np.finfo(np.float32).tiny))
