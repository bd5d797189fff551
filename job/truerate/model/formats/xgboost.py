"""Read XGBoost's JSON and UBJ formats."""

import ctypes
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic_core import from_json

from truerate.arrays import Ints
from truerate.calibration.links import Link
from truerate.engine.forest import Forest
from truerate.model.formats import ubjson
from truerate.model.formats.trees import TreeModel, cut_below, join_cuts, reading, with_missing
from truerate.settings import Level

Json = dict[str, Any]

_LINKS: dict[str, Link] = {
    "binary:logistic": "logistic32",
    "binary:logitraw": "logistic32",
    "reg:logistic": "logistic32",
    "multi:softprob": "softmax32",
    "multi:softmax": "softmax32",
}
_BASE_IS_PROBABILITY = ("binary:logistic", "reg:logistic")
_BASE_IS_MARGIN = ("binary:logitraw", "multi:", "rank:", "reg:squarederror", "reg:absoluteerror")
_MAX_WIDTH = 1_000_000  # far past the stated limits; it keeps a damaged count from using memory


def read_xgboost(content: bytes, *, missing: float | None = None) -> TreeModel:
    """Read a model as its estimator predicts: up to its best round, and with its `missing`."""
    with reading("XGBoost"):
        learner = (ubjson.loads if is_ubj(content) else from_json)(content)["learner"]
        sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
        n_features, n_outputs = int(sizes["num_feature"]), max(int(sizes["num_class"]), 1)
        if not 0 < max(n_features, n_outputs) < _MAX_WIDTH:
            raise ValueError("its features or classes are miscounted")
        names = tuple(map(str, learner["feature_names"] or (f"f{i}" for i in range(n_features))))
        if len(names) != n_features:
            raise ValueError("its features are miscounted")
        if int(sizes.get("num_target", 1)) > 1:
            raise ValueError("it has several targets, and a row can have only one class")
        objective, model = learner["objective"]["name"], booster.get("gbtree", booster)["model"]
        weight = float(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
        categorical = frozenset(i for i, kind in enumerate(learner["feature_types"]) if kind == "c")
        encodings = model.get("cats", {}).get("enc", [])
        levels = {i: _levels(encodings[i]) for i in categorical if encodings}
        round_ends = _round_ends(model, n_outputs)
        best = learner["attributes"].get("best_iteration")
        used = round_ends[: int(best) + 1] if best else round_ends
        fallback_reason = _fallback_reason(objective, model)
        if best and used:
            model["trees"] = model["trees"][: used[-1]]
        return TreeModel(
            names,
            n_outputs,
            objective,
            _LINKS.get(objective),
            None if fallback_reason else _forest(learner, model, n_features, n_outputs, missing),
            fallback_reason=fallback_reason,
            categorical=categorical,
            levels={i: found for i, found in levels.items() if found},
            # Before 3.1, a file does not say whether the library turned categories into codes.
            n_coded=len(levels if "cats" in model else categorical),
            n_rounds=len(round_ends),
            rounds_used=len(used),
            weighting={} if weight == 1 else {"scale_pos_weight": weight},
        )


def is_ubj(content: bytes) -> bool:
    return content[:2] in (b"{L", b"{i", b"{U")


def _round_ends(model: Json, n_outputs: int) -> list[int]:
    """Return how many trees there are after each round."""
    if "trees" not in model:
        return []
    if "iteration_indptr" in model:  # from 2.0 on
        return [int(end) for end in model["iteration_indptr"][1:]]
    per_round = n_outputs * int(model["gbtree_model_param"]["num_parallel_tree"])
    return list(range(per_round, len(model["trees"]) + 1, per_round))


def _fallback_reason(objective: str, model: Json) -> str:
    if "trees" not in model:
        return "it is linear"
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in model["trees"]):
        return "its leaves are vectors"
    if not objective.startswith((*_BASE_IS_PROBABILITY, *_BASE_IS_MARGIN)):
        return f"its objective is {objective}"
    return ""


def _levels(encoding: Json) -> tuple[Level, ...]:
    """Return a feature's levels, or none if the file does not hold them whole."""
    if "offsets" not in encoding:
        return tuple(map(int, encoding["values"]))
    text = bytes(int(byte) & 0xFF for byte in encoding["values"])
    # XGBoost counts characters where it stores bytes, which cuts up levels that are not ASCII.
    if not text.isascii():
        return ()
    return tuple(text[start:end].decode() for start, end in pairwise(encoding["offsets"]))


def _forest(
    learner: Json, model: Json, n_features: int, n_outputs: int, missing: float | None
) -> Forest:
    trees = model["trees"]
    sizes = np.array([len(tree["left_children"]) for tree in trees], np.int64)
    roots, tree = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(trees)), sizes)

    def column(key: str, dtype: DTypeLike) -> NDArray[Any]:
        if [len(tree[key]) for tree in trees] != sizes.tolist():
            raise ValueError(f"{key} has the wrong length")
        if trees and isinstance(trees[0][key], np.ndarray):
            return np.concatenate([tree[key] for tree in trees]).astype(dtype)
        return np.fromiter(chain.from_iterable(tree[key] for tree in trees), dtype, len(tree))

    def children(key: str) -> Ints:
        child = column(key, np.int64)
        if (child >= sizes[tree]).any():
            raise ValueError("a child is outside its tree")
        node: Ints = np.where(child < 0, -1, child + roots[tree])
        return node

    left, nan_right = children("left_children"), ~column("default_left", bool)
    condition = column("split_conditions", np.float32)  # a threshold, or a leaf's value
    cut, special = cut_below(condition), {}
    for root, fields in zip(roots.tolist(), trees, strict=True):
        sets = (fields.get(f"categories_{key}", []) for key in ("nodes", "segments", "sizes"))
        for node, start, size in zip(*sets, strict=True):
            codes = np.array(fields["categories"][start : start + size], np.int64)
            special[root + int(node)] = cut_below(np.setxor1d(codes, codes + 1).astype(np.float32))
    if missing is not None:
        stand_in = np.float32(missing)
        low, high = cut_below(np.array([stand_in, np.nextafter(stand_in, np.float32(np.inf))]))
        for node in np.flatnonzero(left >= 0).tolist():
            cuts = special.get(node, cut[node : node + 1])
            special[node] = with_missing(cuts, (low, high), bool(nan_right[node]))
    n_cuts, cuts = join_cuts(left >= 0, cut, special)
    for holder in (learner["gradient_booster"], model):  # DART's weights, up to 3.2 and after
        if len(weights := holder.get("weight_drop", [])):
            condition = condition * np.array(weights, np.float32)[tree]
    return Forest(
        n_features,
        base=_base_margin(learner, n_outputs),
        roots=roots,
        outputs=np.array(model["tree_info"][: len(trees)], np.int64),
        left=left,
        right=children("right_children"),
        feature=column("split_indices", np.int64),
        nan_right=nan_right,
        n_cuts=n_cuts,
        cuts=cuts,
        value=condition.astype(np.float64),
        cover=column("sum_hessian", np.float64),
        gain=column("loss_changes", np.float64),
    )


def _base_margin(learner: Json, n_outputs: int) -> NDArray[np.float32]:
    scores = learner["learner_model_param"]["base_score"].strip("[]").split(",")
    base = np.broadcast_to(np.array(scores, np.float64).astype(np.float32), n_outputs)
    if learner["objective"]["name"] not in _BASE_IS_PROBABILITY:
        return base
    # The C library's logf is the one that XGBoost calls. NumPy's can differ in the last bit.
    logf = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(("logf", ctypes.CDLL(None)))
    return np.array([-logf(odds) for odds in 1 / base - 1], np.float32)
