"""What a user tells `import`, and the refusal that asks for more."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from truerate.calibration.calibrators import Scale
from truerate.columns.names import ColumnNames
from truerate.columns.values import as_arrow
from truerate.errors import ModelError
from truerate.settings import Level

_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 4_000_000


@dataclass(frozen=True)
class ImportOptions:
    """What a user says that the saved model does not."""

    features: Sequence[str] = ()
    classes: Sequence[Level] = ()
    levels: Mapping[str, Sequence[Level] | None] = field(default_factory=dict)
    missing: float | None = None
    positive: Level | None = None
    weighting: Mapping[str, float] = field(default_factory=dict)
    calibrator_input: Scale | None = None
    rounds: int | None = None
    has_rule: bool = False  # the settings choose a decision rule, so the model's own is not needed
    read_data: Callable[[], pa.Table] | None = None  # cached, and called only where it can help

    def sample(self, n_columns: int) -> pa.Table | None:
        """Return rows from all over `--data`, as many as can be checked quickly."""
        if not self.read_data or not len(data := self.read_data()):
            return None
        n_rows = min(len(data), _SAMPLE_ROWS, _SAMPLE_VALUES // n_columns)
        return data.take(np.linspace(0, len(data) - 1, n_rows).astype(np.int64))

    def data_column(self, name: str) -> pa.Array | None:
        """Return a column of `--data`, if it was given and has one of that name."""
        data = self.read_data() if self.read_data else pa.table({})
        found = ColumnNames(data.column_names).positions(name)
        return as_arrow(data.column(found[0])) if found else None


class Unsettled(ModelError):
    """A saved model can be read in several ways. `--expect` can try them.

    Each reading is fields of `ImportOptions` that would settle the question.
    """

    def __init__(self, message: str, readings: Sequence[Mapping[str, Any]] = ()) -> None:
        super().__init__(message)
        self.readings = readings
