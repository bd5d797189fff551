"""A model that the engine cannot express, scored by its own library and never approximated."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NoReturn, Self

import numpy as np

from truerate.arrays import Floats, Ints
from truerate.columns.features import Inputs
from truerate.errors import ModelError
from truerate.model.bins import as_histograms, count_bins
from truerate.model.interface import Edges


@dataclass(frozen=True)
class LibraryModel:
    raw_scores: Callable[[Inputs], Floats]  # as outputs by rows
    scale: float  # from those to the margins
    n_outputs: int
    used_features: tuple[int, ...]
    scored_by: str
    fallback_reason: str
    edges: Edges = field(default_factory=dict)

    def with_edges(self, edges: Edges) -> Self:
        return replace(self, edges=edges)

    def margins(self, inputs: Inputs) -> tuple[Floats, Ints]:
        raw = self.raw_scores(inputs) if inputs.n_rows else np.empty((self.n_outputs, 0))
        return raw * self.scale, count_bins(self.edges, inputs)

    def histograms(self, counts: Ints) -> dict[int, Ints]:
        return as_histograms(self.edges, counts)

    def explainer(self) -> NoReturn:
        raise ModelError(
            f"This model cannot be explained, because {self.fallback_reason}. Set reasons = 0, or "
            "import a model that the engine scores."
        )
