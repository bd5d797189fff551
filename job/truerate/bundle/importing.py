"""Make a bundle from a saved model, and prove that it gives the same answers."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa

from truerate.bundle import probes, sklearn_calibrators
from truerate.bundle.bundle import Bundle, read_trees
from truerate.bundle.classes import as_level, check_classes, output_names, positive_class
from truerate.bundle.features import MAX_FEATURES, Contract, Feature
from truerate.bundle.libraries import estimator_probabilities, predict_proba
from truerate.bundle.manifest import Manifest, ModelInfo, Probes
from truerate.bundle.saved import (
    Saved,
    from_object,
    library_of,
    missing_value,
    parts,
    single_calibrated,
)
from truerate.bundle.trees import TreeModel
from truerate.calibration.calibrators import Calibrator, Mirrored, Uncalibrated
from truerate.calibration.links import Floats, Link, margins_of, probabilities
from truerate.engine import Forest
from truerate.errors import DataError, ModelError, listing
from truerate.settings import Level

log = logging.getLogger(__name__)

_MADE_UP_NAME = re.compile(r"(Column_|f)?(\d+)")
_NOT_PROBABILITIES = ("binary:logitraw",)  # objectives for which `predict_proba` gives margins


@dataclass(frozen=True)
class Given:
    """What a user says that the saved model does not."""

    features: Sequence[str] = ()
    classes: Sequence[Level] = ()
    levels: Mapping[str, Sequence[Level] | None] = field(default_factory=dict)
    missing: float | None = None
    positive: Level | None = None
    weighting: Mapping[str, float] = field(default_factory=dict)


def is_calibrated(saved: Saved) -> bool:
    inside = (hasattr(part, "calibrated_classifiers_") for part in parts(saved.estimator))
    return saved.calibrator is not None or any(inside)


def make_bundle(saved: Saved, given: Given) -> Bundle:
    missing = missing_value(saved) if given.missing is None else given.missing
    if missing is not None and saved.format != "xgboost":
        raise ModelError("Only XGBoost models have a --missing value. Use nullif in the query.")
    trees = None if saved.format == "pickle" else read_trees(saved.format, saved.content, missing)
    names = _names(saved, trees, given)
    features = (
        _tree_features(trees, names, given) if trees else _pickle_features(saved, names, given)
    )
    classes = _classes(saved, trees, given)
    n_outputs = len(output_names(classes))
    link: Link = (trees and trees.link) or ("logistic" if n_outputs == 1 else "softmax")
    model = ModelInfo(
        saved.format,
        saved.file_name,
        sha256(saved.content).hexdigest(),
        probes.library_version(saved.format if trees else library_of(saved.estimator)),
        link,
        scale=trees.scale if trees else 1.0,
        is_classifier=not trees or trees.link is not None,
        missing=missing,
        weighting={**(trees.weighting if trees else {}), **_weighting(saved), **given.weighting},
    )
    calibrator: Calibrator = Uncalibrated()
    if trees and (member := single_calibrated(saved.estimator)):
        calibrator = sklearn_calibrators.from_calibrated(member, model.scale)
    if saved.calibrator is not None:
        if calibrator != Uncalibrated():
            raise ModelError("The model is calibrated already. Leave out the second calibrator.")
        calibrator = sklearn_calibrators.from_separate(saved.calibrator, n_outputs)

    columns, margins, probability = _ask_library(saved, trees, model, features, calibrator)
    if n_outputs == 1 and positive_class(classes, given.positive) == 0:
        classes, model = classes[::-1], replace(model, scale=-model.scale)
        calibrator, margins, probability = Mirrored(calibrator), -margins, 1 - probability
    answers = Probes(columns, *(tuple(map(tuple, a.tolist())) for a in (margins, probability)))
    manifest = Manifest(model, features, classes, answers, calibrator, meta=saved.meta)
    bundle = Bundle(manifest, saved.content, trees=trees)
    bundle.check_probes()
    return bundle


def _names(saved: Saved, trees: TreeModel | None, given: Given) -> tuple[str, ...]:
    own = trees.names if trees else ()
    for attribute in ("feature_names_in_", "feature_names_"):
        own = own or tuple(map(str, getattr(saved.estimator, attribute, ())))
    count = len(own) or getattr(saved.estimator, "n_features_in_", None)
    if all((m := _MADE_UP_NAME.fullmatch(name)) and int(m[2]) == i for i, name in enumerate(own)):
        own = ()
    names = tuple(map(str, given.features or saved.meta.get("features") or own))
    if not names:
        raise ModelError(
            "The model was trained on a bare array, so nothing says which column is which. "
            f"Name its {count} features in order: --features a,b,c"
        )
    if len(names) > MAX_FEATURES:
        raise ModelError(f"The model has {len(names):,} features; the limit is {MAX_FEATURES:,}.")
    if len(set(names)) != (count or len(names)) or len(set(names)) != len(names):
        raise ModelError(f"The model has {count} features. Give that many different names.")
    for fold in (str, str.lower):
        spelled, stored = ([fold(name.replace(" ", "_")) for name in each] for each in (names, own))
        if sorted(spelled) == sorted(stored):  # a list of the same names says nothing of the order
            return tuple(names[spelled.index(name)] for name in stored)
    if moved := [name for i, name in enumerate(spelled) if name in stored and stored[i] != name]:
        raise ModelError(
            f"{moved[0]} has another place in the model. Its order is {listing(own, 30)}."
        )
    return names if trees or not own else own


def _tree_features(trees: TreeModel, names: tuple[str, ...], given: Given) -> tuple[Feature, ...]:
    if strangers := given.levels.keys() - set(names):
        raise ModelError(f"Levels are given for {listing(strangers)}, which the model lacks.")
    levels = {i: given.levels.get(name, trees.levels.get(i)) for i, name in enumerate(names)}
    if (
        sum(i in trees.levels or name in given.levels for i, name in enumerate(names))
        < trees.n_coded
    ):
        unknown = [names[i] for i in sorted(trees.categorical) if not levels[i]]
        raise ModelError(
            f"The model's library turned {trees.n_coded} features into codes, and its file does "
            f"not say how (look at {listing(unknown) or 'ordered categories'}). Give --levels, a "
            'JSON file such as {"colour": ["blue", "red"]} with each one\'s categories in their '
            "training order, or null for a column that holds the codes themselves."
        )
    return tuple(
        Feature(name, "category", tuple(map(as_level, known)))
        if (known := levels[i]) or (known is not None and i in trees.categorical)
        else Feature(name, "codes" if i in trees.categorical else "number")
        for i, name in enumerate(names)
    )


def _pickle_features(saved: Saved, names: tuple[str, ...], given: Given) -> tuple[Feature, ...]:
    """Learn what can be learnt of a pickle's categories from the encoders and boosters in it."""
    found: dict[str, Feature] = {}
    for part in parts(saved.estimator):
        if hasattr(part, "categories_"):
            for name, levels in zip(getattr(part, "feature_names_in_", ()), part.categories_):  # noqa: B905
                known = (
                    as_level(level) for level in levels if level is not None and level == level
                )
                found.setdefault(name, Feature(name, "any", tuple(known)))
        elif library_of(part) in ("lightgbm", "xgboost") and type(part).__name__ == "Booster":
            inner = from_object(part)
            trees = read_trees(inner.format, inner.content, None)
            by_stored_name = {name.replace(" ", "_"): name for name in names}
            for index, levels in trees.levels.items():
                stored = trees.names[index].rpartition("__")[2].replace(" ", "_")
                if name := by_stored_name.get(stored):
                    found.setdefault(name, Feature(name, "category", levels))
    found |= {name: Feature(name, "category", tuple(v)) for name, v in given.levels.items() if v}
    return tuple(found.get(name, Feature(name, "any")) for name in names)


def _classes(saved: Saved, trees: TreeModel | None, given: Given) -> tuple[Level, ...]:
    own = list(getattr(saved.estimator, "classes_", ()))
    count = max(trees.n_outputs, 2) if trees else len(own)
    classes = tuple(
        map(as_level, given.classes or saved.meta.get("classes") or own or range(count))
    )
    if len(classes) != count:
        raise ModelError(f"The model has {count} classes. Give that many, in the model's order.")
    if own and own != list(classes) and set(map(as_level, own)) == set(classes):
        raise ModelError(f"The model's own order of these classes is {listing(own)}.")
    check_classes(classes)
    return classes


def _weighting(saved: Saved) -> dict[str, float]:
    for part in parts(saved.estimator):
        weights = getattr(part, "class_weight", None)
        if isinstance(weights, dict) and len(weights) == 2:
            low, high = (weights[level] for level in sorted(weights))
            return {"scale_pos_weight": high / low}
        if weights:
            return {"class_weight": 1.0}
    return {}


def _ask_library(
    saved: Saved,
    trees: TreeModel | None,
    model: ModelInfo,
    features: tuple[Feature, ...],
    calibrator: Calibrator,
) -> tuple[dict[str, Any], Floats, Floats]:
    """Return probe rows, with margins and probabilities from the objects that were saved."""
    forest = trees.forest if trees and isinstance(trees.forest, Forest) else None
    matrix = probes.probe_matrix(features, forest)
    columns = probes.as_columns(features, matrix)
    if trees:
        ask = probes.library_scores if saved.is_trusted else probes.library_scores_apart
        margins = ask(saved.format, saved.content, model.missing, matrix) * model.scale
        probability = probabilities(margins, model.link)
        can_answer = model.is_classifier and trees.objective not in _NOT_PROBABILITIES
        if can_answer and hasattr(saved.estimator, "predict_proba"):
            probability = predict_proba(saved.estimator, matrix)
    else:
        try:
            inputs = Contract(features, range(len(features))).read(pa.table(columns))
            probability = estimator_probabilities(saved.estimator, features, inputs)
        except DataError:
            log.warning(
                "The pickle takes no made-up rows, so its answers are not checked at night."
            )
            return {}, np.empty((0, 0)), np.empty((0, 0))
        margins = margins_of(probability)
    if isinstance(saved.calibrator, float | int):
        probability = calibrator(margins, model.link)
    elif saved.calibrator is not None:
        probability = sklearn_calibrators.own_answer(saved.calibrator, probability)
    return columns, margins, probability
