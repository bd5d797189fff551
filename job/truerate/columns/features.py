"""The feature contract: which columns a model needs, and reading them from a batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, Protocol, Self

import numpy as np
import pyarrow as pa

from truerate.arrays import Column, Ints
from truerate.columns.categories import UNSEEN, Vocabulary
from truerate.columns.names import ColumnNames
from truerate.columns.values import Values, as_arrow, is_number, is_text, numbers
from truerate.errors import DataError, listing
from truerate.settings import Level

MAX_FEATURES = 20_000

# `level` is for categories that are numbers or booleans, and `instant` has a time zone.
Form = Literal["text", "level", "int64", "float64", "float32", "date", "timestamp", "instant"]


class Batch(Protocol):
    """Named columns of one length, such as an Arrow table or record batch."""

    @property
    def column_names(self) -> list[str]: ...

    @property
    def num_rows(self) -> int: ...

    def column(self, position: int, /) -> Values: ...

    def slice(self, offset: int, length: int, /) -> Self: ...


@dataclass(frozen=True)
class Feature:
    """A column that a model reads.

    - `number`: it is read as a float.
    - `category`: each value is looked up among `levels`, and its position there is its code.
    - `codes`: the user numbered the categories, so the column holds the codes themselves.
    - `any`: the model's own library reads the column, so a value need not be among any `levels`.
    """

    name: str
    kind: Literal["number", "category", "codes", "any"] = "number"
    levels: tuple[Level, ...] = ()
    keeps_unseen: bool = False  # an unseen category has the code `UNSEEN`, and is not missing
    takes_null: bool = True  # if not, the model has no answer for a missing value
    form: Form | None = None  # for `any`: the type that the estimator was fitted on, if known
    null_is_none: bool = False  # for `any`: the estimator learnt NULL as None, and not as NaN

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels)

    def level_like(self, value: object) -> Level | None:
        """Return the level that a value matches, in the level's own spelling."""
        code = self._vocabulary.code(value)
        return self.levels[int(code)] if code >= 0 else None

    def read(self, values: Values) -> tuple[Column, int]:
        """Return the numbers that the engine compares, and how many categories were unseen."""
        column, n_unseen = self._read(values)
        if not self.takes_null and np.isnan(column).any():
            if n_unseen and not self.keeps_unseen:
                raise ValueError(
                    "it has categories that the model never saw, and has no answer for; turn "
                    f"them into one of {listing(self.levels, 4)}"
                )
            raise ValueError(
                "it has NULLs, for which the model has no answer; fill them with coalesce, as "
                "they were filled for training"
            )
        return column, n_unseen

    def _read(self, values: Values) -> tuple[Column, int]:
        if self.kind == "number":
            return numbers(values), 0
        if self.kind == "category" or self.levels:
            unseen_code = UNSEEN if self.keeps_unseen else np.nan
            return self._vocabulary.codes(values, unseen_code=unseen_code)
        array = as_arrow(values)
        if self.kind == "any" and not is_number(array.type):  # only its NULLs can be counted
            return np.where(array.is_null().to_numpy(zero_copy_only=False), np.nan, 0.0), 0
        if is_text(array.type) and array.null_count < len(array):
            raise ValueError(
                "it is text, and the model holds only codes for it; import the model again with "
                "--levels, a JSON file that lists each such feature's levels in order"
            )
        return numbers(array), 0


@dataclass(frozen=True)
class Inputs:
    """A batch as numbers, by feature index."""

    batch: Batch
    positions: dict[int, int]  # of the features among the batch's columns
    columns: dict[int, Column]
    unseen: dict[int, int]
    rows: Ints | None = None  # those of the batch that are meant, if not all

    @property
    def n_rows(self) -> int:
        return self.batch.num_rows if self.rows is None else len(self.rows)

    def values(self, feature: int) -> pa.Array:
        """Return a feature's values as they came."""
        array = as_arrow(self.batch.column(self.positions[feature]))
        return array if self.rows is None else array.take(self.rows)

    def take(self, rows: Ints) -> Self:
        """Return these rows of the batch."""
        return replace(self, columns={i: x[rows] for i, x in self.columns.items()}, rows=rows)


class Contract:
    """Matches columns to features by name, never by position."""

    def __init__(self, features: Sequence[Feature], used: Iterable[int]) -> None:
        self.features, self.used = features, tuple(used)
        self.locate = lru_cache(16)(self._locate)

    def _locate(self, columns: tuple[str, ...], wanted: tuple[int, ...]) -> dict[int, int]:
        names, positions, missing, unclear = ColumnNames(columns), {}, [], []
        for feature in wanted:
            name = self.features[feature].name
            if not (found := names.positions(name)):
                missing.append(name)
            elif len(found) > 1:
                unclear.append(name)
            else:
                positions[feature] = found[0]
        taken = np.bincount(list(positions.values()), minlength=1)
        unclear += [self.features[f].name for f, at in positions.items() if taken[at] > 1]
        problems = []
        if missing:
            problems.append(
                f"These features are missing: {listing(missing, 30)}. Select them, or use a model "
                f"trained without them. The columns are: {listing(columns, 12)}."
            )
        if unclear:
            problems.append(
                f"These features do not match exactly one column: {listing(unclear)}. "
                "Select each of them once, under its own name."
            )
        if problems:
            raise DataError("\n".join(problems))
        return positions

    def check(self, columns: Sequence[str]) -> dict[int, int]:
        """Return every feature's position among the columns, or say what is wrong with them."""
        return self.locate(tuple(columns), tuple(range(len(self.features))))

    def read(self, batch: Batch) -> Inputs:
        """Read the features that the model uses."""
        positions = self.locate(tuple(batch.column_names), self.used)
        columns, unseen, problems = {}, {}, []
        for index, position in positions.items():
            try:
                columns[index], unseen[index] = self.features[index].read(batch.column(position))
            except ValueError as error:
                problems.append(f"- {self.features[index].name}: {str(error)[:240]}")
        if problems:
            raise DataError(
                "These features have values that the model cannot read. Correct or cast them:\n"
                + "\n".join(problems[:30])
            )
        return Inputs(batch, positions, columns, unseen)
