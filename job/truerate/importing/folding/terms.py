"""Restate a linear model on the raw columns: a table by level, or steps and curves by number."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from truerate.arrays import Floats
from truerate.importing.folding.asking import Asker
from truerate.importing.folding.steps import class_name
from truerate.importing.folding.tracing import Making, Output
from truerate.model.formulas import Cast, Clip, Fill, Formula, Line, Power, Quantile
from truerate.model.linear import Curve, Steps, Term


def fold_terms(
    weights: Floats,
    outputs: Sequence[Output],
    asker: Asker,
    feature_of: Mapping[int, int],
    *,
    first_output: int,
) -> Iterator[Term]:
    """Yield a term for each raw column. `weights` are the model's outputs by `outputs`."""
    weighted = [(o, w) for o, w in zip(outputs, weights.T.astype(float), strict=True) if w.any()]
    stepwise = [(output, weight) for output, weight in weighted if output.is_stepwise]
    tables: dict[int, Floats] = defaultdict(lambda: np.zeros((1, 1)))
    at_points = asker.at_points([output for output, _ in stepwise])
    for (output, weight), values in zip(stepwise, at_points, strict=True):
        # NaN stands where the model has no answer. The night refuses such a row.
        tables[output.source] = tables[output.source] + np.outer(weight, np.nan_to_num(values))

    parts: dict[int, list[Steps | Curve]] = defaultdict(list)
    for source, table in tables.items():
        if asker.columns[source].levels is not None:
            parts[source].append(Steps(None, tuple(map(tuple, table.tolist()))))
        else:  # the first end of each span, and then NULL
            cuts = tuple(np.maximum(asker.breaks[source], np.finfo(float).min).tolist())
            parts[source].append(Steps(cuts, tuple(map(tuple, table[:, ::2].tolist()))))
    for output, weight in weighted:
        if not output.is_stepwise:
            formulas = tuple(_formulas(output, asker))
            parts[output.source].append(Curve(formulas, tuple(weight.tolist())))

    for source, own in sorted(parts.items()):
        term = Term(feature_of[source], first_output, tuple(own), typical=())
        column = asker.columns[source]
        rows = np.arange(float(len(column.levels))) if column.levels else np.array([column.centre])
        yield replace(term, typical=tuple(np.nan_to_num(term(rows)).mean(axis=1).tolist()))


def _formulas(output: Output, asker: Asker) -> Iterator[Formula]:
    """Yield what takes the raw column to this output, each step in its own precision."""
    if making := output.made_by:
        yield from _formulas(making.input, asker)
    yield Cast("float32" if asker.gives_float32(output) else "float64")
    if making:
        yield from _own_formulas(making)


def _own_formulas(making: Making) -> Iterator[Formula]:
    step = making.step

    def own(name: str, of: object = step) -> float:
        return float(getattr(of, name)[making.column])

    match class_name(step):
        case "SimpleImputer":
            missing = None if pd.isna(step.missing_values) else float(step.missing_values)
            value = step.statistics_[[making.column]].astype(step._fill_dtype)[0]
            yield Fill(missing, float(value))
        case "StandardScaler":
            origin = own("mean_") if step.with_mean else 0.0
            yield Line(origin, own("scale_") if step.with_std else 1.0)
        case "RobustScaler":
            origin = own("center_") if step.with_centering else 0.0
            yield Line(origin, own("scale_") if step.with_scaling else 1.0)
        case "MinMaxScaler":
            yield Line(slope=own("scale_"), intercept=own("min_"))
            if step.clip:
                low, high = map(float, step.feature_range)
                yield Clip(low, high)
        case "MaxAbsScaler":
            yield Line(unit=own("scale_"))
            if step.clip:
                yield Clip(-1.0, 1.0)
        case "PowerTransformer":
            yield Power(own("lambdas_"), step.method)
            if step.standardize:
                yield Line(own("mean_", step._scaler), own("scale_", step._scaler))
        case "QuantileTransformer":
            quantiles = tuple(step.quantiles_[:, making.column].tolist())
            yield Quantile(quantiles, step.output_distribution)
        case _:
            yield Line(slope=float(step.factor))
