"""Run the fitted steps on chosen raw values, and find where their outputs cross given cuts.

A number's range is divided at its *breaks*, such as the edges of bins or an imputer's -999, into
spans within which every output is monotonic. A column's *points* are the two ends of each span, or
each category, and last of all NULL. Between two points an output crosses a cut once at most.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from truerate.arrays import Floats, Ints
from truerate.columns.categories import UNSEEN
from truerate.importing.folding.raw_columns import RawColumn, raw_rows
from truerate.importing.folding.steps import NotFoldable, class_name
from truerate.importing.folding.tracing import Making, Output, Stage, Table
from truerate.model.formats.trees import cut_at

MAX_CUTS = 20_000_000  # on raw columns, in all; planning takes about 50 bytes for each
_CELLS_AT_ONCE = 4_000_000

Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class Crossings:
    """For each of several cuts, whether an output is above it, as a function of the raw value.

    In place of a cut, NaN asks whether the output is missing.
    """

    at_lowest: Bools  # by cut
    at_null: Bools
    cut: Ints  # by crossing, in the order of the cuts: whose it is
    raw_cut: Floats  # the answer flips above this raw value


class Asker:
    def __init__(self, columns: Sequence[RawColumn], outputs: Iterable[Output]) -> None:
        """Only `outputs`, and what they are made from, may be asked about."""
        self.columns = columns
        self._rows: dict[Stage, Table] = {}
        self.breaks: dict[int, Floats] = defaultdict(lambda: np.empty(0))
        by_depth: dict[int, dict[Making, None]] = defaultdict(dict)
        for output in outputs:
            if columns[output.source].levels is None:
                for depth, making in enumerate(output.history):
                    by_depth[depth][making] = None
        for depth in sorted(by_depth):  # a step's breaks are found within those of earlier steps
            jumps = dict(_jumps(by_depth[depth]))
            for output, found in zip(jumps, self.crossings(jumps), strict=True):
                self.breaks[output.source] = np.union1d(self.breaks[output.source], found.raw_cut)

    def points(self, source: int) -> Floats:
        if (levels := self.columns[source].levels) is not None:
            return np.append(np.arange(UNSEEN, len(levels)), np.nan)
        breaks = self.breaks[source]
        ends = np.column_stack([breaks, np.nextafter(breaks, np.inf)]).ravel()
        return np.concatenate([[-np.inf], ends, [np.inf, np.nan]])

    def one_row(self, stage: Stage) -> Table:
        """Return what a stage makes of any row, to see the kind of table that it gives."""
        if stage not in self._rows:
            self._rows[stage] = stage(raw_rows(self.columns, {}, n_rows=1))
        return self._rows[stage]

    def gives_float32(self, output: Output) -> bool:
        table = self.one_row(output.stage)
        table = table.to_pandas() if hasattr(table, "to_pandas") else table  # from Polars
        dtype = table.dtypes.iloc[output.position] if hasattr(table, "iloc") else table.dtype
        return bool(dtype == np.float32)

    def at_points(self, outputs: Sequence[Output]) -> Iterator[Floats]:
        """Yield each output's values at its raw column's points."""
        points = {output.source: self.points(output.source) for output in outputs}
        tables = {}
        for stage, own in _by_stage(outputs).items():
            values = {output.source: points[output.source] for output in own}
            # Sparse, since a one-hot encoding has as many outputs as points.
            chunks = [sparse.csr_array(chunk) for chunk in self._run(stage, values, own)]
            tables[stage] = sparse.vstack(chunks, format="csc")
        for output in outputs:
            table, position = tables[output.stage], output.position
            stored = slice(*table.indptr[position : position + 2])
            column = np.zeros(table.shape[0])
            column[table.indices[stored]] = table.data[stored]
            yield column[: len(points[output.source])]

    def crossings(self, cuts: Mapping[Output, Floats]) -> list[Crossings]:
        found, searches, n_found = {}, {}, 0
        for output, values in zip(cuts, self.at_points(list(cuts)), strict=True):
            own, points = cuts[output], self.points(output.source)
            column = self.columns[output.source]
            _require_few(len(own) * len(points) // 10, column)
            sides = _is_above(values, own[:, None])
            cut, point = np.nonzero(sides[:, :-2] != sides[:, 1:-1])
            _require_few(n_found := n_found + len(cut), column)
            if column.levels is not None:
                raw_cut = points[point] + 0.5
            elif not output.made_by:
                raw_cut = cut_at(own[cut]) if column.is_float32 else own[cut]
            else:
                raw_cut = points[point]
                searches[output] = _Search(own[cut], sides[cut, point], raw_cut, points[point + 1])
            found[output] = Crossings(sides[:, 0], sides[:, -1], cut, raw_cut)
        for stage, outputs in _by_stage(searches).items():
            raw_cuts = self._bisect(stage, {output: searches[output] for output in outputs})
            for output, raw_cut in zip(outputs, raw_cuts, strict=True):
                found[output] = replace(found[output], raw_cut=raw_cut)
        return list(found.values())

    def _bisect(self, stage: Stage, searches: Mapping[Output, _Search]) -> list[Floats]:
        """Narrow every search to two neighbouring floats, and return the lower ones.

        Halving the floats' ranks takes at most 64 rounds. One call of the steps serves a round,
        since each row can try a value in every raw column.
        """
        sizes = [len(search.cut) for search in searches.values()]
        source = np.repeat([output.source for output in searches], sizes)
        position = np.repeat([output.position for output in searches], sizes)
        cut, low_side, low, high = map(np.concatenate, zip(*searches.values(), strict=True))
        low, high = _rank(low), _rank(high)
        by_source = np.argsort(source, kind="stable")
        while len(open_ := by_source[(low + 1 < high)[by_source]]):
            middle = (low[open_] >> 1) + (high[open_] >> 1) + (low[open_] & high[open_] & 1)
            values = self._one_each(stage, searches, source[open_], position[open_], _float(middle))
            is_low = _is_above(values, cut[open_]) == low_side[open_]
            low[open_[is_low]], high[open_[~is_low]] = middle[is_low], middle[~is_low]
        return np.split(_float(low), np.cumsum(sizes)[:-1])

    def _one_each(
        self, stage: Stage, outputs: Iterable[Output], source: Ints, position: Ints, x: Floats
    ) -> Floats:
        """Return the output at each `position` when its `source`, which is sorted, holds `x`."""
        sources, starts, counts = np.unique(source, return_index=True, return_counts=True)
        row = np.arange(len(x)) - np.repeat(starts, counts)
        values = dict(zip(sources.tolist(), np.split(x, starts[1:]), strict=True))
        answers, start = np.empty(len(x)), 0
        for chunk in self._run(stage, values, outputs):
            inside = (row >= start) & (row < start + chunk.shape[0])
            if inside.any():
                answers[inside] = chunk[row[inside] - start, position[inside]]
            start += chunk.shape[0]
        return answers

    def _run(
        self, stage: Stage, values: Mapping[int, Floats], outputs: Iterable[Output]
    ) -> Iterator[Any]:
        """Yield a stage's table for these raw values, some rows at a time."""
        positions = sorted({output.position for output in outputs})
        n_rows = max(map(len, values.values()))
        padded = {source: np.resize(x, n_rows) for source, x in values.items()}
        step = _CELLS_AT_ONCE // (positions[-1] + 1) + 1
        for start in range(0, n_rows, step):
            chunk = {source: x[start : start + step] for source, x in padded.items()}
            table = stage(raw_rows(self.columns, chunk, min(step, n_rows - start)))
            if sparse.issparse(table):
                yield sparse.csr_array(table, dtype=np.float64)
            else:  # an imputer's other columns may hold text
                numbers = np.zeros((len(table), positions[-1] + 1))
                numbers[:, positions] = np.asarray(table)[:, positions]
                yield numbers


@dataclass(frozen=True)
class _Search:
    """Crossings that lie from `low` up to, but not including, `high`."""

    cut: Floats
    low_side: Bools  # whether the output at `low` is above the cut
    low: Floats
    high: Floats

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter((self.cut, self.low_side, self.low, self.high))


def _jumps(makings: Iterable[Making]) -> Iterator[tuple[Output, Floats]]:
    """Yield outputs with cuts, at whose crossings these steps jump or turn back."""
    special: dict[Output, list[float]] = defaultdict(list)
    twins: dict[int, Stage] = {}
    for making in makings:
        step, source = making.step, making.input.source
        if making.input.is_stepwise:
            continue
        if making.role == "bins":
            stage = twins.setdefault(id(step), _bin_numbers(making))
            n_bins = step.n_bins_[making.column] if hasattr(step, "n_bins_") else 2
            yield Output(source, stage, making.column, making), np.arange(n_bins - 1) + 0.5
        elif making.role == "encodes":
            special[making.input] += list(step.categories_[making.column])
        elif making.role != "rescales":
            special[making.input].append(step.missing_values)
    for output, values in special.items():
        if len(exact := np.array([x for x in values if not pd.isna(x)], np.float64)):
            yield output, np.append(np.nextafter(exact, -np.inf), exact)


def _bin_numbers(making: Making) -> Stage:
    """Return a stage that gives each bin's number, which rises where a one-hot column does not."""
    twin = copy(making.step)
    if class_name(twin) == "KBinsDiscretizer":
        twin.encode, twin._sklearn_output_config = "ordinal", {"transform": "default"}
    return lambda rows: twin.transform(making.table(rows))


def _by_stage(outputs: Iterable[Output]) -> dict[Stage, list[Output]]:
    groups = defaultdict(list)
    for output in outputs:
        groups[output.stage].append(output)
    return groups


def _is_above(values: Floats, cuts: Floats) -> Bools:
    answer: Bools = (values > cuts) | (np.isnan(cuts) & np.isnan(values))
    return answer


def _require_few(n_cuts: int, column: RawColumn) -> None:
    if n_cuts > MAX_CUTS:
        raise NotFoldable(f"{column.name} has too many categories for trees of this size")


def _rank(x: Floats) -> Ints:
    """Number the floats in their order."""
    bits = np.abs(x).view(np.int64)
    return np.where(x < 0, -bits, bits)


def _float(rank: Ints) -> Floats:
    return np.copysign(np.abs(rank).view(np.float64), rank)
