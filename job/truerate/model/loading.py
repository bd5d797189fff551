"""From a bundle's model file to a `Model`. This is the only place that chooses among the kinds."""

from collections.abc import Sequence
from functools import partial

from truerate.columns.features import Feature
from truerate.errors import ModelError
from truerate.model.forest import ForestModel
from truerate.model.formats.lightgbm import read_lightgbm
from truerate.model.formats.trees import TreeModel, as_one_output
from truerate.model.formats.xgboost import read_xgboost
from truerate.model.interface import Model, ModelFormat, ModelInfo
from truerate.model.libraries.calls import as_matrix, booster_scorer, pickle_scorer
from truerate.model.libraries.model import LibraryModel


def load_model(
    info: ModelInfo,
    content: bytes,
    features: Sequence[Feature],
    n_outputs: int,
    *,
    trees: TreeModel | None = None,
) -> Model:
    """`trees` saves reading a booster's file again, if the caller has read it."""
    by_library = partial(
        LibraryModel,
        scale=info.scale,
        n_outputs=n_outputs,
        used_features=tuple(range(len(features))),
        scored_by=info.library.split()[0],
    )
    if info.format == "pickle":
        scorer = pickle_scorer(content, features, info)
        reason = info.fallback_reason or "truerate 0.1 kept it as a pickle: import it again"
        return by_library(scorer, fallback_reason=reason)
    if info.format == "catboost":
        from truerate.model.libraries.catboost import CatBoostModel, read_catboost

        return CatBoostModel(read_catboost(content), features, info.scale)
    if info.format == "folded":
        from truerate.model.folded import folded_model, read_folded

        return folded_model(info, read_folded(content, len(features)), len(features))
    trees = trees or read_trees(info.format, content, info.missing)
    if (len(trees.names), trees.n_outputs) != (len(features), n_outputs):
        raise ModelError("The bundle's manifest does not fit its model. Import it again.")
    if trees.forest:
        return ForestModel(trees.forest, info.scale)
    score = booster_scorer(info.format, content, info.missing)
    return by_library(
        lambda inputs: score(as_matrix(inputs)), fallback_reason=trees.fallback_reason
    )


def read_trees(format_: ModelFormat, content: bytes, missing: float | None) -> TreeModel:
    read = read_lightgbm if format_ == "lightgbm" else partial(read_xgboost, missing=missing)
    trees = read(content)
    return as_one_output(trees) if trees.n_outputs == 2 else trees
