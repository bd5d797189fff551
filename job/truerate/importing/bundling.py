"""Make a bundle from a saved model, and prove that it gives the same answers."""

import logging
from dataclasses import replace

from truerate.arrays import Floats
from truerate.bundle.bundle import Bundle
from truerate.bundle.manifest import Manifest, Probes
from truerate.calibration.calibrators import (
    Calibrator,
    Mirrored,
    Temperature,
    on_scale,
)
from truerate.calibration.decisions import Argmax, Rule
from truerate.calibration.links import Link
from truerate.columns.classes import Classes
from truerate.errors import ModelError
from truerate.importing.columns import find_classes
from truerate.importing.facts import sklearn_calibrators
from truerate.importing.facts.calibrator_inputs import separate_input
from truerate.importing.facts.thresholds import carried_over, own_rule
from truerate.importing.folding.steps import NotFoldable
from truerate.importing.kinds.boosters import convert_booster
from truerate.importing.kinds.catboost import convert_catboost
from truerate.importing.kinds.converted import Converted
from truerate.importing.kinds.folded import convert_folded
from truerate.importing.kinds.pickles import convert_pickle
from truerate.importing.options import ImportOptions
from truerate.importing.preparing import prepared
from truerate.importing.probes import library_version
from truerate.importing.saved.model import (
    Saved,
    as_pickle,
    raw_score_scale,
)
from truerate.importing.saved.wrappers import find_all, parts, unwrapped
from truerate.model.formats.trees import TreeModel
from truerate.model.loading import load_model

log = logging.getLogger(__name__)


def is_calibrated(saved: Saved) -> bool:
    return saved.calibrator is not None or bool(find_all(saved.estimator, "_CalibratedClassifier"))


def make_bundle(saved: Saved, options: ImportOptions) -> Bundle:
    if options.calibrator_input and not is_calibrated(saved):
        raise ModelError("The model comes with no calibrator. Leave out --calibrator-input.")
    saved = prepared(saved, options)
    trees, classes = saved.trees, find_classes(saved, options)
    converted = convert_booster(saved, trees, options) if trees else _convert_object(saved, options)
    if not converted:
        return make_bundle(as_pickle(saved), options)
    features, link = converted.features, converted.info.link
    weighting = {**converted.info.weighting, **_weighting(saved), **options.weighting}
    model = replace(converted.info, weighting=weighting)
    margins, probability = converted.margins, converted.probability
    calibrator = own_calibrator = converted.calibrator
    if saved.calibrator is not None:
        calibrator, probability = _separate(saved, trees, options, link, margins, probability)

    positive = 1 if classes.with_positive_last(options.positive) == classes else 0
    rule: Rule = Argmax() if options.has_rule else own_rule(saved, trees, positive=positive)
    if positive == 0:
        classes, model = Classes(classes[::-1]), replace(model, scale=-model.scale)
        own_calibrator, calibrator = Mirrored(own_calibrator), Mirrored(calibrator)
        margins, probability = -margins, 1 - probability
    rule = carried_over(rule, old=own_calibrator, new=calibrator, link=link)
    answers = (tuple(map(tuple, each.tolist())) for each in (margins, probability))
    probes = Probes(converted.probes, *answers)
    manifest = Manifest(
        model, features, classes, probes, calibrator, rule, origin=saved.origin, meta=saved.meta
    )
    loaded = load_model(model, converted.content, features, len(classes.outputs), trees=trees)
    bundle = Bundle(manifest, converted.content, model=loaded)
    bundle.check_probes()
    return bundle


def _convert_object(saved: Saved, options: ImportOptions) -> Converted:
    """Choose the fastest form that gives the model's own answers."""
    if converted := convert_catboost(saved, options):
        return converted
    try:
        converted = convert_folded(saved, options)
    except NotFoldable as obstacle:
        converted = convert_pickle(saved, options, because=str(obstacle))
    if saved.sklearn_version:
        log.warning(
            "The model was pickled under scikit-learn %s, and was read by %s, which may answer "
            "differently. --expect can check.",
            saved.sklearn_version,
            library_version("sklearn"),
        )
    return converted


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
