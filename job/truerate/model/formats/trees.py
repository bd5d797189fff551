"""What reading a tree model's file gives, and the pieces that both readers use."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.calibration.links import Link
from truerate.engine.forest import Forest
from truerate.errors import ModelError
from truerate.settings import Level


@dataclass(frozen=True)
class TreeModel:
    """A LightGBM or XGBoost model, read without its library."""

    names: tuple[str, ...]
    n_outputs: int
    objective: str
    link: Link | None  # None if the objective is not a classifier's
    forest: Forest | None  # None if the engine cannot express the model
    fallback_reason: str = ""  # which says why not
    scale: float = 1.0  # turns the library's raw score into log-odds
    categorical: frozenset[int] = frozenset()
    levels: Mapping[int, tuple[Level, ...]] = field(default_factory=dict)
    n_coded: int = 0  # features that the library turned into codes, with or without `levels`
    # LightGBM's levels name no feature, so `import` pairs them up by each feature's range.
    level_lists: tuple[tuple[Level, ...], ...] = ()
    value_ranges: tuple[tuple[float, float] | None, ...] = ()  # None for a constant feature
    n_rounds: int = 0  # 0 for a linear booster
    rounds_used: int = 0  # fewer, if the model has a best iteration
    weighting: Mapping[str, float] = field(default_factory=dict)


def as_one_output(model: TreeModel) -> TreeModel:
    """Restate a softmax over two classes as the second one's log-odds: the scores' difference."""
    if model.link == "logistic":
        raise ModelError("One-against-all needs three classes. Train with the binary objective.")
    if forest := model.forest:
        sign = 2 * forest.outputs[forest.tree] - 1
        base = np.diff(forest.base.astype(np.float64))
        forest = replace(forest, base=base, outputs=0 * forest.outputs, value=sign * forest.value)
    return replace(model, n_outputs=1, link=model.link and "logistic", forest=forest)


@contextmanager
def reading(library: str) -> Iterator[None]:
    """Turn whatever a malformed file trips over into one clear error."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as e:
        raise ModelError(
            f"This is not a whole {library} model ({type(e).__name__}: {str(e)[:120]}). "
            "Save it again with save_model, and check that the copy is complete."
        ) from e


def cut_below(threshold: NDArray[np.float32]) -> Floats:
    """Return the largest float64 that rounds to a float32 below `threshold`.

    XGBoost rounds a value to float32 and goes left if it is below the threshold. With this cut,
    unrounded values go the same way.
    """
    below = np.nextafter(threshold, np.float32(-np.inf))
    # As a neighbour, infinity stands where the next power of two would.
    low, high = (np.clip(x.astype(np.float64), -(2.0**128), 2.0**128) for x in (below, threshold))
    middle = (low + high) / 2
    return np.where(middle.astype(np.float32) < threshold, middle, np.nextafter(middle, -np.inf))


def cut_at(threshold: Floats) -> Floats:
    """Return the largest float64 that rounds to a float32 of at most `threshold`."""
    rounded = threshold.astype(np.float32)
    above = np.where(rounded > threshold, rounded, np.nextafter(rounded, np.float32(np.inf)))
    return np.where(np.isinf(threshold), threshold, cut_below(above))


def with_missing(cuts: Floats, span: tuple[float, float], missing_right: bool) -> Floats:
    """Change a split's cuts so that the values in (low, high] go the way of missing ones."""
    low, high = span
    below, above = cuts[cuts < low], cuts[cuts > high]
    flips_at_low = len(below) % 2 != missing_right
    flips_at_high = (len(cuts) - len(above)) % 2 != missing_right
    return np.concatenate([below, [low] * flips_at_low, [high] * flips_at_high, above])


def join_cuts(
    is_split: NDArray[np.bool_], plain: Floats, special: Mapping[int, Floats]
) -> tuple[Ints, Floats]:
    """Lay all nodes' cuts end to end: the one in `plain`, unless the node is in `special`."""
    n_cuts = is_split.astype(np.int64)
    n_cuts[list(special)] = [len(cuts) for cuts in special.values()]
    joined, ends = np.repeat(plain, n_cuts), np.cumsum(n_cuts)
    for node, cuts in special.items():
        joined[ends[node] - len(cuts) : ends[node]] = cuts
    return n_cuts, joined
