"""Trees on the engine."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Final, Self

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.columns.features import Inputs
from truerate.engine.forest import Forest
from truerate.model.interface import Edges

if TYPE_CHECKING:
    from truerate.engine.runner import Engine


@dataclass(frozen=True)
class ForestModel:
    """It is its own explainer: the contributions are SHAP values, in log-odds."""

    forest: Forest
    scale: float  # from the sum of the leaves to the margin
    edges: Edges = field(default_factory=dict)

    scored_by = "engine"
    fallback_reason = None
    sums_to: Final = "margin"

    @cached_property
    def _engine(self) -> Engine:
        # Late, since a linear model never needs LLVM, and a night loads it while DuckDB reads.
        from truerate.engine.runner import Engine

        return Engine(self.forest, edges=self.edges)

    @property
    def used_features(self) -> tuple[int, ...]:
        return tuple(self.forest.cuts_by_feature)

    def with_edges(self, edges: Edges) -> Self:
        return replace(self, edges=edges)

    def margins(self, inputs: Inputs) -> tuple[Floats, Ints]:
        sums, counts = self._engine.margins(inputs.columns, inputs.n_rows)
        return np.multiply(sums, self.scale, dtype=np.float64), counts

    def histograms(self, counts: Ints) -> dict[int, Ints]:
        return self._engine.histograms(counts)

    def explainer(self) -> Self:
        return self

    @property
    def bases(self) -> Floats:
        return self._engine.expected_margins * self.scale

    def contributions(self, inputs: Inputs, output: int) -> NDArray[np.float32]:
        values = self._engine.shap(inputs.columns, inputs.n_rows, output)
        return values if self.scale == 1 else values * np.float32(self.scale)

    def splits_and_gains(self) -> tuple[Ints, Floats]:
        forest, splits = self.forest, self.forest.splits
        shape = len(forest.base), forest.n_features
        cell = np.ravel_multi_index(
            (forest.outputs[forest.tree[splits]], forest.feature[splits]), shape
        )
        counts = np.bincount(cell, minlength=np.prod(shape))
        gains = np.bincount(cell, forest.gain[splits], minlength=np.prod(shape))
        first_output = np.arange(shape[0]) // forest.width * forest.width  # of each one's trees
        return counts.reshape(shape)[first_output], gains.reshape(shape)[first_output].astype(float)
