"""What every kind of model offers.

A kind may be anything that can turn named columns into margins. `forest.py` leaves the counting of
drift bins to the engine, and the others count them with `bins.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.calibration.calibrators import Numbers
from truerate.calibration.links import Link
from truerate.columns.features import Inputs

ModelFormat = Literal["lightgbm", "xgboost", "catboost", "folded", "pickle"]
ModelFile = Literal["model.txt", "model.json", "model.ubj", "model.cbm", "model.npz", "model.pkl"]
# A forest's own probability, before any calibrator; and the mean of several folds' own margins.
Explained = Literal["margin", "probability", "mean_margin"]
Edges = Mapping[int, Floats]  # by feature: where its drift histogram is cut


@dataclass(frozen=True)
class ModelInfo:
    """What a manifest records of its model."""

    format: ModelFormat
    file: ModelFile
    sha256: str
    library: str  # the name and version that answered the probes
    link: Link
    scale: float = 1.0  # from the model's raw score to the positive class's log-odds
    is_classifier: bool = True  # if not, only a fitted calibrator gives its margins a meaning
    missing: float | None = None
    weighting: dict[str, float] = field(default_factory=dict)
    fallback_reason: str | None = None  # why it is a pickle, if it is
    frame_columns: tuple[str, ...] = ()  # those that a pickle was fitted on, unused ones too
    mean_terms: tuple[Numbers, ...] = ()  # of a linear model: what its contributions count from

    @property
    def id(self) -> str:
        """What all the versions of one model share, whatever their calibrators."""
        return self.sha256[:12]


class Model(Protocol):
    """Any number of threads may use one at once. Features are known by their index."""

    @property
    def used_features(self) -> tuple[int, ...]:
        """Those that can change a margin. Only they are read."""

    @property
    def scored_by(self) -> str:
        """`engine`, or the library that has to."""

    @property
    def fallback_reason(self) -> str | None:
        """Why the engine cannot score it, if it cannot."""

    def with_edges(self, edges: Edges) -> Model:
        """Return the same model, counting each used feature into these bins as it scores."""

    def margins(self, inputs: Inputs) -> tuple[Floats, Ints]:
        """Return the margins, as outputs by rows, and counts that add up over batches."""

    def histograms(self, counts: Ints) -> dict[int, Ints]:
        """Return each used feature's rows up to each of its edges, above the last, and missing."""

    def explainer(self) -> Explainer:
        """Raise a ModelError that says why, if the model has no contributions."""


class Explainer(Protocol):
    """Shapley values, with the model's own features as the players."""

    @property
    def sums_to(self) -> Explained:
        """What a row's contributions and the base sum to."""

    @property
    def bases(self) -> Floats:
        """By output, that sum when no feature is known."""

    def contributions(self, inputs: Inputs, output: int) -> NDArray[np.float32]:
        """Return one output's, as features by rows."""

    def splits_and_gains(self) -> tuple[Ints, Floats] | None:
        """Return the number of splits and their summed gain, if known, as outputs by features."""
