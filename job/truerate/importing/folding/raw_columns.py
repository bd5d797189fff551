"""What the steps show of each raw column, and that column in the form that they were fitted on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from truerate.arrays import Floats
from truerate.columns.categories import as_level
from truerate.columns.features import Feature
from truerate.importing.folding.steps import NotFoldable
from truerate.importing.folding.tracing import Making, Output, RawRows

# Attributes that are float32 exactly if their step was fitted on float32.
_SHOW_PRECISION = ("_fit_dtype", "data_min_", "max_abs_", "center_", "lambdas_")


@dataclass(frozen=True)
class OwnCategories:
    """Stands as the step by which a booster turns a pandas category into codes."""

    categories_: Sequence[Sequence[Any]]
    refuses_unseen = True  # in a pandas category, an unknown value is a missing one

    def transform(self, table: pd.DataFrame) -> Floats:
        code_of = {level: code for code, level in enumerate(self.categories_[0])}
        return np.array([[code_of.get(value, np.nan)] for value in table.iloc[:, 0]], np.float64)


@dataclass(frozen=True)
class RawColumn:
    """Its values are given as the engine has them: numbers or codes, and NaN for NULL."""

    name: str  # in the training frame
    levels: tuple[Any, ...] | None = None  # None for a number
    keeps_unseen: bool = False
    null: Any = np.nan  # or None, if that is what the steps learnt
    is_float32: bool | None = None  # None if the steps don't show it
    is_number: bool = False  # some step computes with it
    centre: float = 0.0  # its mean or median, if a step has kept that
    own_categories: Sequence[Any] = ()  # of the pandas category that it was, if a booster read that

    @cached_property
    def unseen(self) -> str | int:
        """A value of the levels' type that is none of them."""
        levels = self.levels or ()
        if levels and not isinstance(levels[0], str):
            return int(max(levels) // 1) + 1
        return max(map(str, levels), default="") + " (unseen)"

    @cached_property
    def _by_code(self) -> NDArray[Any]:
        values = [*(self.levels or ()), self.null, self.unseen]  # `UNSEEN` is -1, so the last
        are_floats = all(isinstance(x, int | float) and not abs(x) > 2**53 for x in values)
        return np.array(values, np.float64 if are_floats else object)

    def as_fitted(self, x: Floats) -> pd.Series:
        if self.levels is None:
            with np.errstate(over="ignore"):
                return pd.Series(x.astype(np.float32 if self.is_float32 else np.float64))
        values = self._by_code[np.nan_to_num(x, nan=len(self.levels)).astype(np.int64)]
        return pd.Series(values, dtype=values.dtype)

    def as_feature(self, name: str) -> Feature:
        if self.levels is None:  # a column that is only asked whether it is NULL may be of any type
            return Feature(name, "number" if self.is_number else "any")
        levels = tuple(map(as_level, self.levels))
        return Feature(name, "category", levels, keeps_unseen=self.keeps_unseen)


def raw_rows(columns: Sequence[RawColumn], values: Mapping[int, Floats], n_rows: int) -> RawRows:
    """Return rows with these values, by raw column, and the number or code 0 in the others."""

    def frame(sources: Sequence[int]) -> pd.DataFrame:
        zeros = np.zeros(n_rows)
        series = {i: columns[s].as_fitted(values.get(s, zeros)) for i, s in enumerate(sources)}
        return pd.DataFrame(series).set_axis([columns[s].name for s in sources], axis=1)

    return frame


def as_original_frame(columns: Sequence[RawColumn], values: Mapping[int, Floats]) -> pd.DataFrame:
    """Return the same rows for the whole model, with pandas categories where it had them."""
    frame = raw_rows(columns, values, max(map(len, values.values())))(range(len(columns)))
    for column in columns:
        if own := column.own_categories:
            codes = OwnCategories([own]).transform(frame[[column.name]])[:, 0]
            frame[column.name] = pd.Categorical.from_codes(
                np.nan_to_num(codes, nan=-1).astype(int), own
            )
    return frame


def describe_columns(
    names: Sequence[str], makings: Iterable[Making], reached: Iterable[Output]
) -> list[RawColumn]:
    """`reached` are the columns that arrive at the last step."""
    first_steps = defaultdict(list)
    for making in makings:
        if making.input.is_unchanged:
            first_steps[making.input.source].append(making)
    passed_through = {output.source for output in reached if output.is_unchanged}
    return [
        describe_column(name, first_steps[source], is_passed_through=source in passed_through)
        for source, name in enumerate(names)
    ]


def describe_column(name: str, makings: Sequence[Making], *, is_passed_through: bool) -> RawColumn:
    """`makings` are those that are handed the column's raw values."""
    encoders = [making for making in makings if making.role == "encodes"]
    known = [level for each in encoders for level in each.step.categories_[each.column]]
    markers = [m.step.missing_values for m in makings if m.role in ("fills", "indicates")]
    levels = [_plain(level) for level in known + markers if not pd.isna(level)]
    column = RawColumn(
        name,
        null=None if any(level is None for level in known + markers) else np.nan,
        is_float32=_is_float32(makings),
        is_number=is_passed_through or any(m.role in ("rescales", "bins") for m in makings),
    )
    has_text = any(isinstance(level, str) for level in levels)
    if column.is_number and has_text:
        raise NotFoldable(f"it reads {name} both as text and as a number")
    if column.is_number or not (encoders or has_text):
        return replace(column, is_number=column.is_number or bool(levels), centre=_centre(makings))
    if not all(isinstance(level, str | int | float) for level in levels):
        raise NotFoldable(f"the categories of {name} are neither text nor numbers")
    own = (each.step.categories_[0] for each in encoders if isinstance(each.step, OwnCategories))
    return replace(
        column,
        levels=tuple(dict.fromkeys(levels)),
        keeps_unseen=not any(hasattr(each.step, "refuses_unseen") for each in encoders),
        own_categories=next(own, ()),
    )


def _plain(level: Any) -> Any:
    is_number_or_text = isinstance(level, np.number | np.bool_ | np.str_)
    return level.item() if is_number_or_text else level


def _centre(makings: Sequence[Making]) -> float:
    """Return the mean or the median that the last of these steps has kept, or else zero."""
    for making in reversed(makings):
        step, column = making.step, making.column
        if hasattr(step, "quantiles_"):
            return float(np.nan_to_num(np.median(step.quantiles_[:, column])))
        if hasattr(step, "bin_edges_"):
            return float(np.nan_to_num(np.median(step.bin_edges_[column])))
        centres = [getattr(step, name, None) for name in ("mean_", "center_")]
        if getattr(step, "strategy", None) in ("mean", "median"):
            centres.append(step.statistics_)
        for centre in centres:
            if centre is not None:
                return float(np.nan_to_num(centre[column]))
    return 0.0


def _is_float32(makings: Sequence[Making]) -> bool | None:
    fitted = (getattr(m.step, name, None) for m in makings for name in _SHOW_PRECISION)
    dtypes = [getattr(each, "dtype", each) for each in fitted if each is not None]
    return np.float32 in dtypes if dtypes else None
