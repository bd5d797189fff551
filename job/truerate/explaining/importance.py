"""Which features matter to a model overall."""

from dataclasses import dataclass

import numpy as np

from truerate.arrays import Floats, Ints
from truerate.bundle.bundle import Bundle
from truerate.columns.features import Inputs


@dataclass(frozen=True)
class Importance:
    feature: str
    class_name: str | None  # None for all classes together
    splits: int | None  # None for a linear model, and for CatBoost
    gain: float | None  # summed over the splits
    mean_abs_shap: float | None  # None without rows to take it over


def importances(bundle: Bundle, inputs: Inputs | None) -> list[Importance]:
    """Return every feature's importance overall and then for each class, greatest first."""
    explainer, names = bundle.model.explainer(), bundle.classes.output_names
    sizes = np.zeros((len(names), len(bundle.features)))
    splits, gains = (known := explainer.splits_and_gains()) or (sizes.astype(int), sizes.copy())
    if inputs:
        for output in range(len(names)):
            contributions = explainer.contributions(inputs, output)
            sizes[output] = np.abs(contributions).mean(axis=1)

    def ranked(name: str | None, n_splits: Ints, gain: Floats, size: Floats) -> list[Importance]:
        return [
            Importance(
                feature=bundle.features[i].name,
                class_name=name,
                splits=int(n_splits[i]) if known else None,
                gain=float(gain[i]) if known else None,
                mean_abs_shap=float(size[i]) if inputs else None,
            )
            for i in np.lexsort((-gain, -size))
        ]

    found = ranked(None, splits.sum(axis=0), gains.sum(axis=0), sizes.mean(axis=0))
    if not bundle.classes.is_binary:
        for each in zip(names, splits, gains, sizes, strict=True):
            found += ranked(*each)
    return found
