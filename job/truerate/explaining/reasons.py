"""Each row's reasons: the features that push it most towards its class."""

from collections.abc import Mapping
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truerate.arrays import Ints
from truerate.bundle.bundle import Bundle, Prediction
from truerate.columns.names import ColumnNames, folded
from truerate.errors import listing

_VALUES_AT_ONCE = 1_000_000


def explained_outputs(bundle: Bundle, prediction: Prediction) -> Ints:
    """Return each row's assigned class: the positive of two, or the likeliest when uncertain."""
    if bundle.classes.is_binary:
        return np.zeros(prediction.inputs.n_rows, np.int64)
    return np.where(prediction.assigned < 0, prediction.probability.argmax(0), prediction.assigned)


def reason_columns(
    bundle: Bundle, prediction: Prediction, n_reasons: int, texts: Mapping[str, str] | None = None
) -> dict[str, pa.Array]:
    """Return the columns `reason_N` and `reason_N_shap`, NULL where no more push towards the class.

    A reason is called by its feature's text, or else by the feature's name.
    """
    explainer, inputs = bundle.model.explainer(), prediction.inputs
    groups, outputs = reason_groups(bundle, texts or {}), explained_outputs(bundle, prediction)
    step = max(_VALUES_AT_ONCE // len(bundle.features), 512)
    chosen, pushes = (np.zeros((n_reasons, inputs.n_rows), kind) for kind in (np.int32, float))
    for output in np.unique(outputs).tolist():
        alike = np.flatnonzero(outputs == output)
        for rows in np.split(alike, range(step, len(alike), step)):
            contributions = explainer.contributions(inputs.take(rows), output)
            by_row = summed_by_reason(contributions, groups).T.copy(order="C")
            for rank in range(min(n_reasons, len(groups))):  # for a few, quicker than sorting
                best = np.arange(len(rows)), by_row.argmax(axis=1)
                chosen[rank, rows], pushes[rank, rows] = best[1], by_row[best]
                by_row[best] = -np.inf
    names, absent = pa.array(list(groups), pa.string()), ~(pushes > 0)
    return {
        f"reason_{rank + 1}": pa.DictionaryArray.from_arrays(chosen[rank], names, absent[rank])
        for rank in range(n_reasons)
    } | {f"reason_{r + 1}_shap": pa.array(pushes[r], mask=absent[r]) for r in range(n_reasons)}


def reason_groups(bundle: Bundle, texts: Mapping[str, str]) -> dict[str, list[int]]:
    """Return, for each reason, the positions of the used features that count towards it."""
    by_position = _texts_by_position(bundle, texts)
    groups: dict[str, list[int]] = {}
    for index in bundle.contract.used:
        groups.setdefault(by_position.get(index) or bundle.features[index].name, []).append(index)
    return groups


def summed_by_reason(
    contributions: NDArray[np.float32], groups: Mapping[str, list[int]]
) -> NDArray[np.float32]:
    """Turn features by rows into reasons by rows. SHAP values are additive, so a group's add up."""
    sums = contributions[[members[0] for members in groups.values()]]
    for place, members in enumerate(groups.values()):
        for index in members[1:]:
            sums[place] += contributions[index]
    return sums


def check_reason_texts(bundle: Bundle, texts: Mapping[str, str]) -> list[str]:
    """Return warnings of texts that name no feature, and of used features that lack a text."""
    names = [feature.name for feature in bundle.features]
    columns, spellings = ColumnNames(names), {folded(name): name for name in names}
    warnings = []
    for name in texts:
        if not columns.positions(name):
            (nearest,) = get_close_matches(folded(name), spellings, n=1, cutoff=0)
            warnings.append(
                f"reason_texts names {name}, which is no feature of {bundle.version}. "
                f"The nearest is {spellings[nearest]}."
            )
    by_position = _texts_by_position(bundle, texts)
    if texts and (bare := [names[i] for i in bundle.contract.used if not by_position.get(i)]):
        warnings.append(
            f"These features have no text, so reasons show their names: {listing(bare)}. "
            "Add them to reason_texts."
        )
    return warnings


def _texts_by_position(bundle: Bundle, texts: Mapping[str, str]) -> dict[int, str]:
    """Of two spellings of a feature's name, the exact one wins."""
    if not texts:
        return {}
    names = [feature.name for feature in bundle.features]
    columns = ColumnNames(names)
    matched = {index: text for name, text in texts.items() for index in columns.positions(name)}
    return matched | {index: texts[name] for index, name in enumerate(names) if name in texts}
