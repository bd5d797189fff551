"""Hand a pickled estimator a DataFrame like the one that it was fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from truerate.arrays import Column
from truerate.columns.categories import as_level
from truerate.columns.features import Feature, Inputs
from truerate.columns.values import is_text, numbers
from truerate.errors import DataError

_TIMES = {
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}


def as_frame(
    features: Sequence[Feature], inputs: Inputs, all_columns: Sequence[str]
) -> pd.DataFrame:
    """`all_columns` may name more than the features: those that the model drops come as NaN."""
    columns = {}
    for index, feature in enumerate(features):
        try:
            columns[feature.name] = as_fitted(feature, inputs.values(index), inputs.columns[index])
        except (ValueError, pa.ArrowNotImplementedError) as error:
            raise DataError(
                f"The model was given {feature.name} as {feature.form}, and cannot read these "
                f"values ({str(error)[:160]}). Correct or cast them."
            ) from error
    frame = pd.DataFrame(columns)
    return frame.reindex(columns=all_columns) if all_columns else frame


def as_fitted(feature: Feature, array: pa.Array, codes: Column) -> Any:
    if feature.kind == "category":
        return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), feature.levels)
    if feature.form in ("text", "level"):
        return _as_levels(feature, array, codes)
    if feature.form in ("float64", "float32"):
        return numbers(array).astype(feature.form)
    if feature.form == "int64":
        floats = array.to_numpy(False) if pa.types.is_integer(array.type) else numbers(array)
        return floats.astype(np.int64) if np.array_equal(floats, floats.round()) else floats
    if feature.form:
        return array.cast(_TIMES[feature.form], safe=False).to_pandas()
    if is_text(array.type) or (array.null_count == len(array) and feature.levels):
        texts = array.cast(pa.string()).to_numpy(zero_copy_only=False)
        return pd.Series(texts, dtype=object).where(pd.notna(texts), np.nan)
    if pa.types.is_decimal(array.type) or (array.null_count and array.type == pa.bool_()):
        return numbers(array)
    return array.to_pandas()


def _as_levels(feature: Feature, array: pa.Array, codes: Column) -> pd.Series:
    """Spell each value as the level that it matches. One that matches none keeps its own."""
    values = np.full(len(array), None if feature.null_is_none else np.nan, object)
    is_known = ~np.isnan(codes) if feature.levels else np.zeros(len(array), bool)
    values[is_known] = np.array(feature.levels, object)[codes[is_known].astype(int)]
    others = np.flatnonzero(~is_known & ~array.is_null(nan_is_null=True).to_numpy(False))
    if feature.form == "level":
        values[others] = numbers(array.take(others))
        return pd.Series(values, dtype=object).infer_objects()
    unseen = array.take(others).to_pylist()
    values[others] = unseen if is_text(array.type) else [str(as_level(each)) for each in unseen]
    return pd.Series(values, dtype=object)
