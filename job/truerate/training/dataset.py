"""From a labelled table to the features, classes and matrix that a booster trains on."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truerate.arrays import Codes, Floats
from truerate.columns.categories import as_level
from truerate.columns.classes import Classes
from truerate.columns.features import MAX_FEATURES, Feature
from truerate.columns.names import ColumnNames, folded
from truerate.columns.values import MISSING, as_arrow, is_number, is_text
from truerate.errors import DataError, SettingsError, listing
from truerate.settings import Settings
from truerate.training.labelled import Labelled

log = logging.getLogger(__name__)

MOST_CORRELATED = 0.85
_UNNAMED = re.compile(r"column0+|Unnamed: 0|__index_level_0__")
_LOOKS_NUMERIC = re.compile(r"[-+$€£]?\d[\d., ]*%?")


@dataclass(frozen=True)
class Dataset:
    features: tuple[Feature, ...]
    x: Floats  # rows by features, with categories as codes
    y: Codes
    n_classes: int

    @staticmethod
    def of(table: pa.Table, features: Sequence[Feature], y: Codes, n_classes: int) -> Dataset:
        x = np.empty((len(y), len(features)), order="F")
        for index, feature in enumerate(features):
            x[:, index] = feature.read(table[feature.name])[0]
        largest = np.finfo(np.float32).max  # XGBoost refuses to train on infinity
        return Dataset(tuple(features), np.clip(x, -largest, largest, out=x), y, n_classes)

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.features, self.x[rows], self.y[rows], self.n_classes)

    @property
    def categorical(self) -> list[int]:
        return [i for i, feature in enumerate(self.features) if feature.kind == "category"]


def find_classes(rows: Labelled, settings: Settings) -> Classes:
    """Return the classes in order. Of two, the positive one is last."""
    if rows.is_from_events:
        positive, zero_one = settings.positive, Classes((0, 1))
        if positive is None or zero_one.find(positive) is not None:
            return zero_one.with_positive_last(positive)
        return Classes((f"not {positive}", str(positive)))
    distinct = {
        as_level(label) for label in rows.labels.drop_null().unique().to_pylist() if label == label
    }
    if unclear := [label for label in distinct if label in MISSING]:
        raise DataError(
            f"Some labels are {unclear[0]!r}, which could be a class or no label. "
            "Leave them empty, or give that class another name."
        )
    if settings.unlabelled is not None and rows.labels.null_count and len(distinct) == 1:
        distinct.add(type(next(iter(distinct)))(settings.unlabelled))
    return Classes.checked(sorted(distinct)).with_positive_last(settings.positive)


def columns_named(
    table: pa.Table, names: Sequence[str], *, required_by: str | None = None
) -> list[str]:
    """Return the table's spelling of these names."""
    own = ColumnNames(table.column_names)
    if required_by and (absent := [name for name in names if not own.matches(name)]):
        raise SettingsError(
            f"{required_by} names {listing(absent)}, which the training rows lack. "
            f"They have: {listing(table.column_names, 20)}."
        )
    return [column for name in names for column in own.matches(name)]


def choose_features(table: pa.Table, settings: Settings, notes: list[str]) -> list[Feature]:
    """Make a feature of every column that can be one. Levels come from these rows alone."""
    options = settings.train
    not_features = columns_named(
        table, [*settings.id, *options.entity, options.time_column or "", "score_date"]
    )
    if settings.events:  # one table may hold both, and this column gives the label away
        not_features += [name for name in table.column_names if folded(name) == "event_date"]
    not_features += columns_named(table, options.exclude, required_by="exclude")
    if len(set(table.column_names)) < table.num_columns:
        raise DataError("The training rows have two columns of one name. Select each once.")
    features = []
    for name in (name for name in table.column_names if name not in not_features):
        column = as_arrow(table[name])
        if _UNNAMED.fullmatch(name):
            notes.append(f"{name} is left out, because it looks like a saved row number.")
        elif is_number(column.type):
            features.append(Feature(name))
        elif not is_text(column.type):
            notes.append(f"{name} is left out, because a model cannot read {column.type}.")
        elif len(levels := _levels(name, column)) > max(len(column) / 2, 100) or not levels:
            notes.append(f"{name} is left out, because it is empty or nearly every value differs.")
        else:
            features.append(Feature(name, "category", levels))
    if not 0 < len(features) <= MAX_FEATURES:
        raise DataError(
            f"The training rows have {len(features):,} features; give 1 to {MAX_FEATURES:,}."
        )
    return features


def _levels(name: str, column: pa.Array) -> tuple[str, ...]:
    levels: list[str] = sorted(column.cast(pa.string()).drop_null().unique().to_pylist())
    numeric = [level for level in levels if _LOOKS_NUMERIC.fullmatch(level)]
    are_codes = all(level.isdigit() for level in levels) or any(
        re.match(r"0\d", n) for n in numeric
    )
    if len(numeric) > max(0.9 * len(levels), 30) and not are_codes:
        odd = sorted(set(levels) - set(numeric)) or numeric
        raise DataError(
            f"The column {name} is text, though it looks like numbers "
            f"({listing(map(repr, odd), 3)}). "
            "Clean or cast it in the training query. To keep it as categories, put a letter first."
        )
    return tuple(levels)


def prune(data: Dataset, prefer: Sequence[str], notes: list[str]) -> list[Feature]:
    """Keep one of each group of correlated numbers: the preferred one, or else the first."""
    import pandas as pd

    ranks = {name: rank for rank, name in enumerate(prefer)}
    numbers = [i for i, feature in enumerate(data.features) if feature.kind == "number"]
    sample = pd.DataFrame(data.x[:: len(data.x) // 20_000 + 1, numbers], columns=numbers)
    correlation, names = sample.corr().abs(), [feature.name for feature in data.features]
    kept: list[int] = []
    for index in sorted(numbers, key=lambda i: ranks.get(names[i], len(ranks))):
        alike = correlation.loc[index, kept]
        if alike.max() > MOST_CORRELATED:
            notes.append(
                f"{names[index]} is left out, because its correlation with "
                f"{names[alike.idxmax()]} is {alike.max():.2f}."
            )
        else:
            kept.append(index)
    return [f for i, f in enumerate(data.features) if i in kept or f.kind != "number"]
