"""A linear model on raw columns: each margin is an intercept plus a term for each feature."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Final, Self

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Column, Floats, Ints
from truerate.calibration.calibrators import Numbers
from truerate.columns.categories import UNSEEN
from truerate.columns.features import Inputs
from truerate.model.bins import as_histograms, count_bins
from truerate.model.formulas import Formula
from truerate.model.interface import Edges


@dataclass(frozen=True)
class Steps:
    """A value for each category, or for each span between cuts."""

    cuts: Numbers | None  # None for a category: its first value is then that of an unseen one
    values: tuple[Numbers, ...]  # by output; the last of each is for a missing value

    @cached_property
    def _table(self) -> Floats:
        return np.array(self.values)

    def __call__(self, x: Column) -> Floats:
        if self.cuts is None:
            place = np.fmin(x - UNSEEN, self._table.shape[1] - 1).astype(np.intp)
        else:
            place = np.searchsorted([*self.cuts, np.inf], x)  # NaN sorts last
        values: Floats = self._table.take(place, axis=1)
        return values


@dataclass(frozen=True)
class Curve:
    """Formulas in turn, and then a coefficient for each output."""

    formulas: tuple[Formula, ...]
    weights: Numbers

    def __call__(self, x: Column) -> Floats:
        for formula in self.formulas:
            x = formula(x)
        return np.outer(self.weights, x).astype(np.float64, copy=False)


@dataclass(frozen=True)
class Term:
    """All that one feature adds to the margins of one model."""

    feature: int
    first_output: int  # several folds' models stand side by side
    parts: tuple[Steps | Curve, ...]
    typical: Numbers  # by output: its value for a typical row

    @property
    def outputs(self) -> range:
        return range(self.first_output, self.first_output + len(self.typical))

    def __call__(self, x: Column) -> Floats:
        with np.errstate(all="ignore"):
            return reduce(np.add, (part(x) for part in self.parts))


@dataclass(frozen=True)
class LinearModel:
    """It is its own explainer. A feature's Shapley value is its term, less that term's mean."""

    intercepts: Numbers
    terms: tuple[Term, ...]
    n_features: int
    scale: float
    edges: Edges = field(default_factory=dict)

    scored_by = "engine"
    fallback_reason = None
    sums_to: Final = "margin"

    @property
    def used_features(self) -> tuple[int, ...]:
        return tuple(sorted({term.feature for term in self.terms}))

    def with_edges(self, edges: Edges) -> Self:
        return replace(self, edges=edges)

    def margins(self, inputs: Inputs) -> tuple[Floats, Ints]:
        sums = np.repeat(np.array(self.intercepts)[:, None], inputs.n_rows, axis=1)
        with np.errstate(invalid="ignore"):
            for term in self.terms:
                outputs = term.outputs
                sums[outputs.start : outputs.stop] += term(inputs.columns[term.feature])
        sums[np.isinf(sums)] = np.nan  # an infinite feature is a fault, and no certainty
        return sums * self.scale, count_bins(self.edges, inputs)

    def histograms(self, counts: Ints) -> dict[int, Ints]:
        return as_histograms(self.edges, counts)

    def explainer(self) -> Self:
        return self

    @property
    def bases(self) -> Floats:
        sums: Floats = np.array(self.intercepts)
        for term in self.terms:
            sums[term.outputs] += term.typical
        return sums * self.scale

    def contributions(self, inputs: Inputs, output: int) -> NDArray[np.float32]:
        values = np.zeros((self.n_features, inputs.n_rows), np.float32)
        for term in self.terms:
            if output in term.outputs:
                own = output - term.first_output
                above_typical = term(inputs.columns[term.feature])[own] - term.typical[own]
                values[term.feature] = above_typical * self.scale
        return values

    def splits_and_gains(self) -> None:
        return None


def mean_terms(terms: tuple[Term, ...], columns: Mapping[int, Column]) -> Iterator[Numbers]:
    """Yield each term's mean over some rows, by output."""
    for term in terms:
        yield tuple(term(columns[term.feature]).mean(axis=1).tolist())
