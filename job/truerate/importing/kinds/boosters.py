"""LightGBM or XGBoost on its own, which stays in its library's format."""

from hashlib import sha256

import numpy as np

from truerate.calibration.calibrators import Calibrator, Scale, Uncalibrated
from truerate.calibration.links import Link, is_float32, probabilities
from truerate.errors import ModelError
from truerate.importing import probes
from truerate.importing.columns import feature_names, tree_features
from truerate.importing.facts import sklearn_calibrators
from truerate.importing.facts.calibrator_inputs import member_input
from truerate.importing.kinds.converted import Converted
from truerate.importing.options import ImportOptions
from truerate.importing.saved.model import Saved, single_member
from truerate.importing.saved.wrappers import unwrapped
from truerate.model.formats.trees import TreeModel
from truerate.model.interface import ModelInfo
from truerate.model.libraries.calibrated_members import member_probabilities
from truerate.model.libraries.calls import predict_proba

_NOT_PROBABILITIES = ("binary:logitraw",)  # objectives for which `predict_proba` gives margins


def convert_booster(saved: Saved, trees: TreeModel, options: ImportOptions) -> Converted | None:
    """Return None if it has a calibrator that plain numbers cannot express."""
    link: Link = trees.link or ("logistic" if trees.n_outputs == 1 else "softmax")
    calibrator: Calibrator | None = Uncalibrated()
    if member := single_member(saved.estimator):
        if saved.calibrator is not None:
            raise ModelError("The model is calibrated already. Leave out the second calibrator.")
        reads = _member_input(saved, trees, options)
        calibrator = sklearn_calibrators.from_member(member, reads, link, trees.scale)
    if not calibrator:
        return None
    features = tree_features(trees, feature_names(saved, options), options)
    info = ModelInfo(
        saved.format,
        saved.file_name,
        sha256(saved.content).hexdigest(),
        probes.library_version(saved.format),
        link,
        scale=trees.scale,
        is_classifier=trees.link is not None,
        missing=saved.missing,
        weighting=dict(trees.weighting),
    )

    matrix = probes.probe_matrix(features, trees.forest)
    ask = probes.library_scores if saved.is_trusted else probes.library_scores_apart
    margins = ask(saved.format, saved.content, saved.missing, matrix) * trees.scale
    probability = probabilities(margins, link)
    can_answer = info.is_classifier and trees.objective not in _NOT_PROBABILITIES
    if can_answer and hasattr(saved.booster_owner, "predict_proba"):
        unnamed = {"validate_features": False} if saved.format == "xgboost" else {}
        probability = predict_proba(saved.booster_owner, matrix, **unnamed)
    if member:
        scores = margins / trees.scale if reads == "margin" else probability
        precision = np.float32 if is_float32(link) else np.float64
        probability = member_probabilities(member, scores.astype(precision), reads)
    columns = probes.as_columns(features, matrix)
    return Converted(info, saved.content, features, columns, margins, probability, calibrator)


def _member_input(saved: Saved, trees: TreeModel, options: ImportOptions) -> Scale:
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
