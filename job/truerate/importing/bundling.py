"""Make a bundle from a saved model, and prove that it gives the same answers."""

import logging
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa

from truerate.arrays import Floats
from truerate.bundle.bundle import Bundle
from truerate.bundle.manifest import Manifest, Probes
from truerate.calibration.calibrators import (
    Calibrator,
    Mirrored,
    Scale,
    Temperature,
    Uncalibrated,
    on_scale,
)
from truerate.calibration.decisions import Argmax, Rule
from truerate.calibration.links import Link, margins_of, probabilities
from truerate.columns.classes import Classes
from truerate.columns.features import Contract, Feature
from truerate.errors import DataError, ModelError
from truerate.importing import probes
from truerate.importing.columns import find_classes, find_features
from truerate.importing.facts import sklearn_calibrators
from truerate.importing.facts.calibrator_inputs import member_input, separate_input
from truerate.importing.facts.thresholds import carried_over, own_rule
from truerate.importing.options import ImportOptions
from truerate.importing.preparing import prepared
from truerate.importing.saved.model import (
    Saved,
    as_pickle,
    raw_score_scale,
    single_member,
)
from truerate.importing.saved.wrappers import find_all, library_of, parts, unwrapped
from truerate.model.calibrated_members import load_pickle, member_probabilities
from truerate.model.formats.trees import TreeModel
from truerate.model.interface import ModelInfo
from truerate.model.library_calls import estimator_probabilities, predict_proba
from truerate.model.loading import load_model

log = logging.getLogger(__name__)

_NOT_PROBABILITIES = ("binary:logitraw",)  # objectives for which `predict_proba` gives margins


def is_calibrated(saved: Saved) -> bool:
    return saved.calibrator is not None or bool(find_all(saved.estimator, "_CalibratedClassifier"))


def make_bundle(saved: Saved, options: ImportOptions) -> Bundle:
    if options.calibrator_input and not is_calibrated(saved):
        raise ModelError("The model comes with no calibrator. Leave out --calibrator-input.")
    saved = prepared(saved, options)
    trees = saved.trees
    member = single_member(saved.estimator) if trees else None
    own_calibrator: Calibrator = Uncalibrated()
    member_reads: Scale = "probability"
    if trees and member:
        if saved.calibrator is not None:
            raise ModelError("The model is calibrated already. Leave out the second calibrator.")
        member_reads = _booster_member_input(saved, trees, options)
        if not (converted := sklearn_calibrators.from_member(member, member_reads, trees)):
            return make_bundle(as_pickle(saved), options)
        own_calibrator = converted
    features, classes = find_features(saved, options), find_classes(saved, options)
    n_outputs = len(classes.output_names)
    link: Link = (trees and trees.link) or ("logistic" if classes.is_binary else "softmax")
    model = ModelInfo(
        saved.format,
        saved.file_name,
        sha256(saved.content).hexdigest(),
        probes.library_version(saved.format if trees else library_of(saved.estimator)),
        link,
        scale=trees.scale if trees else 1.0,
        is_classifier=not trees or trees.link is not None,
        missing=saved.missing,
        weighting={**(trees.weighting if trees else {}), **_weighting(saved), **options.weighting},
    )

    if trees:
        columns, margins, probability = _ask_booster(saved, trees, model, features)
    else:
        columns, margins, probability = _ask_pickle(saved, features, n_outputs)
    calibrator = own_calibrator
    if member:
        precision = np.float32 if link.endswith("32") else np.float64
        scores = margins / model.scale if member_reads == "margin" else probability
        probability = member_probabilities(member, scores.astype(precision), member_reads)
    elif saved.calibrator is not None:
        calibrator, probability = _separate(saved, trees, options, link, margins, probability)

    positive = 1 if classes.with_positive_last(options.positive) == classes else 0
    rule: Rule = Argmax() if options.has_rule else own_rule(saved, trees, positive=positive)
    if positive == 0:
        classes, model = Classes(classes[::-1]), replace(model, scale=-model.scale)
        own_calibrator, calibrator = Mirrored(own_calibrator), Mirrored(calibrator)
        margins, probability = -margins, 1 - probability
    rule = carried_over(rule, old=own_calibrator, new=calibrator, link=link)
    answers = Probes(columns, *(tuple(map(tuple, a.tolist())) for a in (margins, probability)))
    manifest = Manifest(
        model, features, classes, answers, calibrator, rule, origin=saved.origin, meta=saved.meta
    )
    loaded = load_model(model, saved.content, features, n_outputs, trees=trees)
    bundle = Bundle(manifest, saved.content, model=loaded)
    bundle.check_probes()
    return bundle


def _booster_member_input(saved: Saved, trees: TreeModel, options: ImportOptions) -> Scale:
    is_prefit = unwrapped(saved.estimator).cv == "prefit"
    member = single_member(saved.estimator)
    reads = member_input(member, saved, options.calibrator_input, is_prefit=is_prefit)
    if trees.objective not in _NOT_PROBABILITIES:
        return reads
    if reads == "log_odds" or member.method == "temperature":
        raise ModelError(
            f"The calibrator took the margins of {trees.objective} for probabilities. Import the "
            "booster alone, and fit a new calibrator with --data."
        )
    return "margin"


def _separate(
    saved: Saved,
    trees: TreeModel | None,
    options: ImportOptions,
    link: Link,
    margins: Floats,
    probability: Floats,
) -> tuple[Calibrator, Floats]:
    """Convert a calibrator that is not part of the model, and return its answers to the probes."""
    if sklearn_calibrators.is_temperature(saved.calibrator):
        temperature = Temperature(float(saved.calibrator))
        return temperature, temperature(margins, link)
    reads = separate_input(saved, trees, options.calibrator_input)
    scale = raw_score_scale(saved.estimator, trees) if reads == "margin" else 1.0
    if scale is None:
        raise ModelError(
            "Only this model's probabilities are known, and not its margins. Give "
            "--calibrator-input probability or log_odds, or leave the calibrator out and fit a "
            "new one with --data."
        )
    calibrator = sklearn_calibrators.from_separate(saved.calibrator, reads, len(margins), scale)
    if not margins.size:
        return calibrator, probability
    inputs = probability if reads == "probability" else on_scale(margins, link, reads) / scale
    return calibrator, sklearn_calibrators.own_answer(saved.calibrator, inputs)


def _weighting(saved: Saved) -> dict[str, float]:
    for part in parts(unwrapped(saved.estimator)):
        weights = getattr(part, "class_weight", None)
        if isinstance(weights, dict) and len(weights) == 2:
            low, high = (weights[level] for level in sorted(weights))
            return {"scale_pos_weight": high / low}
        if weights:
            return {"class_weight": 1.0}
    return {}


def _ask_booster(
    saved: Saved, trees: TreeModel, model: ModelInfo, features: tuple[Feature, ...]
) -> tuple[dict[str, Any], Floats, Floats]:
    """Return probe rows, with the library's margins and uncalibrated probabilities for them."""
    matrix = probes.probe_matrix(features, trees.forest)
    ask = probes.library_scores if saved.is_trusted else probes.library_scores_apart
    margins = ask(saved.format, saved.content, model.missing, matrix) * model.scale
    probability = probabilities(margins, model.link)
    can_answer = model.is_classifier and trees.objective not in _NOT_PROBABILITIES
    if can_answer and hasattr(saved.booster_owner, "predict_proba"):
        unnamed = {"validate_features": False} if saved.format == "xgboost" else {}
        probability = predict_proba(saved.booster_owner, matrix, **unnamed)
    return probes.as_columns(features, matrix), margins, probability


def _ask_pickle(
    saved: Saved, features: tuple[Feature, ...], n_outputs: int
) -> tuple[dict[str, Any], Floats, Floats]:
    """Return probe rows, with the estimator's answers. There are none if it takes no such rows."""
    columns = probes.as_columns(features, probes.probe_matrix(features, None))
    try:
        inputs = Contract(features, range(len(features))).read(pa.table(columns))
        probability = estimator_probabilities(load_pickle(saved.content), features, inputs)
    except DataError as error:
        if saved.sklearn_version and isinstance(error.__cause__, AttributeError):
            raise ModelError(
                f"The model was pickled under scikit-learn {saved.sklearn_version}, and does not "
                f"run under {probes.library_version('sklearn')} ({error.__cause__}). Fit it again "
                "under the installed release."
            ) from error
        log.warning("The pickle takes no made-up rows, so its answers are not checked at night.")
        return {}, np.empty((n_outputs, 0)), np.empty((n_outputs, 0))
    if saved.sklearn_version:
        log.warning(
            "The model was pickled under scikit-learn %s, and will be run by %s, which may answer "
            "differently. --expect can check.",
            saved.sklearn_version,
            probes.library_version("sklearn"),
        )
    return columns, margins_of(probability), probability
