"""Each row's reasons: the features that push it most towards its class."""

import numpy as np
import pyarrow as pa

from truerate.arrays import Ints
from truerate.bundle.bundle import Bundle, Prediction

_VALUES_AT_ONCE = 1_000_000


def explained_outputs(bundle: Bundle, prediction: Prediction) -> Ints:
    """Return each row's assigned class: the positive of two, or the likeliest when uncertain."""
    if bundle.classes.is_binary:
        return np.zeros(prediction.inputs.n_rows, np.int64)
    return np.where(prediction.assigned < 0, prediction.probability.argmax(0), prediction.assigned)


def reason_columns(bundle: Bundle, prediction: Prediction, n_reasons: int) -> dict[str, pa.Array]:
    """Return the columns `reason_N`, with features' names, and `reason_N_shap`."""
    explainer, used, inputs = (
        bundle.model.explainer(),
        list(bundle.contract.used),
        prediction.inputs,
    )
    outputs = explained_outputs(bundle, prediction)
    n_known, step = min(n_reasons, len(used)), max(_VALUES_AT_ONCE // len(bundle.features), 512)
    features, pushes = (np.zeros((n_reasons, inputs.n_rows), kind) for kind in (np.int32, float))
    for output in np.unique(outputs).tolist():
        alike = np.flatnonzero(outputs == output)
        for rows in np.split(alike, range(step, len(alike), step)):
            by_row = explainer.contributions(inputs.take(rows), output)[used].T.copy(order="C")
            for rank in range(n_known):  # for a few ranks, quicker than sorting
                best = np.arange(len(rows)), by_row.argmax(axis=1)
                features[rank, rows], pushes[rank, rows] = best[1], by_row[best]
                by_row[best] = -np.inf
    names = pa.array([bundle.features[index].name for index in used], pa.string())
    absent = [None if rank < n_known else np.ones(inputs.n_rows, bool) for rank in range(n_reasons)]
    return {
        f"reason_{rank + 1}": pa.DictionaryArray.from_arrays(features[rank], names, absent[rank])
        for rank in range(n_reasons)
    } | {f"reason_{r + 1}_shap": pa.array(pushes[r], mask=absent[r]) for r in range(n_reasons)}
