"""A CatBoost model from its own file, scored and explained by its library, which is fast."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.columns.categories import as_level
from truerate.columns.features import Feature, Inputs
from truerate.errors import DataError, ModelError, import_extra
from truerate.model.bins import as_histograms, count_bins
from truerate.model.interface import Edges
from truerate.model.libraries.calls import by_output


def read_catboost(content: bytes) -> Any:
    catboost = import_extra("catboost", extra="catboost")
    try:
        return catboost.CatBoostClassifier().load_model(blob=content)
    except catboost.CatBoostError as error:
        raise ModelError(f"This is not a whole CatBoost classifier: {error}") from error


@dataclass(frozen=True)
class CatBoostModel:
    """It is its own explainer: the contributions are the library's SHAP values."""

    classifier: Any
    features: Sequence[Feature]
    scale: float
    edges: Edges = field(default_factory=dict)

    scored_by = "catboost"
    fallback_reason = None
    sums_to: Final = "margin"

    @property
    def used_features(self) -> tuple[int, ...]:
        return tuple(range(len(self.features)))

    def with_edges(self, edges: Edges) -> Self:
        return replace(self, edges=edges)

    def margins(self, inputs: Inputs) -> tuple[Floats, Ints]:
        import catboost

        try:
            raw = self.classifier.predict(self._pool(inputs), "RawFormulaVal", thread_count=1)
        except catboost.CatBoostError as error:
            raise DataError(
                f"CatBoost refused these rows ({str(error)[:300]}). Give the features the values "
                "that it was trained on."
            ) from error
        return by_output(raw) * self.scale, count_bins(self.edges, inputs)

    def histograms(self, counts: Ints) -> dict[int, Ints]:
        return as_histograms(self.edges, counts)

    def explainer(self) -> Self:
        return self

    @property
    def bases(self) -> Floats:
        import catboost

        categorical = self.classifier.get_cat_feature_indices()
        any_row = catboost.Pool([[0] * len(self.features)], cat_features=categorical)
        return self._shap(any_row)[:, -1, 0]

    def contributions(self, inputs: Inputs, output: int) -> NDArray[np.float32]:
        return self._shap(self._pool(inputs))[output, :-1].astype(np.float32)

    def splits_and_gains(self) -> None:
        return None

    def _shap(self, pool: Any) -> Floats:
        """Return outputs by features by rows, with the base as one more feature."""
        values = self.classifier.get_feature_importance(pool, "ShapValues", thread_count=1)
        values = values.reshape(len(values), -1, len(self.features) + 1).transpose(1, 2, 0)
        scaled: Floats = (np.diff(values, axis=0) if len(values) == 2 else values) * self.scale
        return scaled

    def _pool(self, inputs: Inputs) -> Any:
        import catboost
        import pandas as pd

        categorical = self.classifier.get_cat_feature_indices()
        columns = {
            name: _categories(feature, inputs.values(i)) if i in categorical else inputs.columns[i]
            for i, (name, feature) in enumerate(
                zip(self.classifier.feature_names_, self.features, strict=True)
            )
        }
        frame = pd.DataFrame(columns, copy=False)
        return catboost.Pool(frame, cat_features=categorical, thread_count=1)


def _spelled(feature: Feature, value: object) -> str:
    if (level := feature.level_like(value)) is None:
        level = as_level(value)
    return str(int(level) if isinstance(level, bool) else level)


def _categories(feature: Feature, array: pa.Array) -> Any:
    """Return the values as the text that CatBoost hashes, each distinct one spelled once."""
    import pandas as pd

    encoded = array.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    if array.null_count or any(value != value for value in distinct):
        raise DataError(
            f"{feature.name} has NULLs, for which a CatBoost category has no answer. Fill them "
            "with coalesce, as they were filled for training."
        )
    spelled = [_spelled(feature, value) for value in distinct]
    texts, position = np.unique(np.array(spelled, object), return_inverse=True)
    return pd.Categorical.from_codes(position[encoded.indices.to_numpy()], texts)
