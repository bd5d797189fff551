"""From a fitted scikit-learn model to plain data on its raw columns."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from truerate.arrays import Floats
from truerate.columns.features import Feature
from truerate.engine.forest import Forest
from truerate.errors import TruerateError
from truerate.importing.folding.asking import Asker
from truerate.importing.folding.last_steps import Finder, LastStep
from truerate.importing.folding.raw_columns import RawColumn, describe_columns
from truerate.importing.folding.steps import NotFoldable
from truerate.importing.folding.terms import fold_terms
from truerate.importing.folding.tracing import Flow, Output, Tracer
from truerate.importing.folding.trees import fold_forest, side_by_side
from truerate.importing.options import ImportOptions
from truerate.importing.saved.wrappers import is_a
from truerate.model.folded import Folded, Linear
from truerate.model.linear import Term


@dataclass(frozen=True)
class Folding:
    folded: Folded
    columns: Sequence[RawColumn]  # all that the model was fitted on
    features: dict[int, Feature]  # by raw column: those that reach its last step
    breaks: dict[int, Floats]  # by raw column: see `asking`


def fold(model: Any, names: Sequence[str], options: ImportOptions) -> Folding:
    """Raises `NotFoldable`."""
    with _asking_steps():
        tracer, raw = Tracer(), Flow.raw(range(len(names)))
        last_steps = list(Finder(tracer, names, options).last_steps(model, raw))
        reached = [output for last in last_steps for output in last.flow.outputs]
        fitted_names = list(getattr(model, "feature_names_in_", names))
        described = zip(describe_columns(fitted_names, tracer.makings, reached), names, strict=True)
        columns = [_with_precision(column, options.data_column(name)) for column, name in described]
        asker = Asker(_with_levels_in_order(columns, reached), reached)

        features = _features(last_steps, asker, names)
        feature_of = {source: index for index, source in enumerate(features)}
        members = tuple(last.member for last in last_steps)
        folded = Folded(members, _sums(last_steps, asker, feature_of))
        return Folding(folded, asker.columns, features, asker.breaks)


def _with_precision(column: RawColumn, in_data: pa.Array | None) -> RawColumn:
    """Where the steps don't show that they were fitted on float32, `--data` may."""
    if column.is_float32 is not None or in_data is None:
        return column
    return replace(column, is_float32=pa.types.is_float32(in_data.type))


def _features(
    last_steps: Sequence[LastStep], asker: Asker, names: Sequence[str]
) -> dict[int, Feature]:
    sources = sorted({output.source for last in last_steps for output in last.flow.outputs})
    no_null = {source for last in last_steps for source in _without_answer_for_null(last, asker)}
    features = {source: asker.columns[source].as_feature(names[source]) for source in sources}
    return {s: replace(feature, takes_null=s not in no_null) for s, feature in features.items()}


@contextmanager
def _asking_steps() -> Iterator[None]:
    """Let infinities and NaN through every step in silence. If one still fails, nothing folds."""
    from sklearn import config_context

    try:
        with (
            config_context(assume_finite=True),
            warnings.catch_warnings(),
            np.errstate(all="ignore"),
        ):
            warnings.simplefilter("ignore")
            yield
    except NotFoldable, TruerateError:
        raise
    except Exception as error:  # the steps' own code, which can raise anything
        raise NotFoldable(
            f"its steps cannot be asked one by one ({type(error).__name__}: {str(error)[:120]})"
        ) from error


def _sums(
    last_steps: Sequence[LastStep], asker: Asker, feature_of: dict[int, int]
) -> Forest | Linear:
    forests, intercepts, terms = list[Forest](), list[float](), list[Term]()
    for last in last_steps:
        sums, outputs = last.sums, last.flow.outputs
        if isinstance(sums, Forest):
            if last.for_sparse and _is_sparse(last.flow, asker):
                sums = last.for_sparse() or sums
            forests.append(fold_forest(sums, outputs, asker, feature_of))
        else:
            terms += fold_terms(
                sums.weights, outputs, asker, feature_of, first_output=len(intercepts)
            )
            intercepts += sums.intercepts.tolist()
    if forests and intercepts:  # a search in each fold can choose another kind of model
        raise NotFoldable("its folds are models of different kinds")
    return side_by_side(forests) if forests else Linear(tuple(intercepts), tuple(terms))


def _is_sparse(flow: Flow, asker: Asker) -> bool:
    return bool(sparse.issparse(asker.one_row(flow.stage)))


def _without_answer_for_null(last: LastStep, asker: Asker) -> Iterator[int]:
    """Yield the raw columns whose NULL would arrive, as NaN, at a step that raises on that."""
    outputs = last.flow.outputs
    refusing = [m.input for output in outputs for m in output.history if m.role == "bins"]
    if not last.takes_nan or (not last.takes_sparse_nan and _is_sparse(last.flow, asker)):
        refusing += outputs
    for output, values in zip(refusing, asker.at_points(refusing), strict=True):
        if np.isnan(values[-1]):
            yield output.source


def _with_levels_in_order(columns: list[RawColumn], reached: Sequence[Output]) -> list[RawColumn]:
    """Sort each column's levels by a target or ordinal encoding, so that a split is one cut."""
    encoded = [
        output
        for output in reached
        if columns[output.source].levels
        and any(m.role == "encodes" and not is_a(m.step, "OneHotEncoder") for m in output.history)
    ]
    ordered = list(columns)
    encoded.reverse()  # so that a column's first encoding has the last word
    for output, values in zip(encoded, Asker(columns, ()).at_points(encoded), strict=True):
        column, order = columns[output.source], np.argsort(values[1:-1], kind="stable")
        levels = np.array(column.levels, object)[order]
        ordered[output.source] = replace(column, levels=tuple(levels))
    return ordered
