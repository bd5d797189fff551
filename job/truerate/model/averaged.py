"""Models that average probabilities: a random forest, or the folds of a CalibratedClassifierCV."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.calibration.calibrators import Calibrator, Uncalibrated
from truerate.calibration.links import Link, Padded, total
from truerate.columns.features import Inputs
from truerate.model.forest import ForestModel
from truerate.model.interface import Edges, Explained
from truerate.model.linear import LinearModel


@dataclass(frozen=True)
class Member:
    """How one model's sums, of leaves or of terms, become probabilities."""

    scale: float  # to its margins; or, if its link is `Padded`, straight to its probabilities
    link: Link
    calibrator: Calibrator = field(default_factory=Uncalibrated)

    @property
    def has_margins(self) -> bool:
        return not isinstance(self.link, Padded)

    def __call__(self, sums: Floats) -> Floats:
        scaled = sums * self.scale
        margins = self.link.margins(scaled) if isinstance(self.link, Padded) else scaled
        return self.calibrator(margins, self.link)


@dataclass(frozen=True)
class AveragedModel:
    """It is its own explainer, of the mean of its members' scaled sums.

    Shapley values are linear, so those of that mean are the mean of each member's.
    """

    sums: ForestModel | LinearModel  # the members side by side, each with its own run of outputs
    members: tuple[Member, ...]
    link: Padded
    sign: float  # -1 if the positive class is the model's first

    scored_by = "engine"
    fallback_reason = None

    @property
    def used_features(self) -> tuple[int, ...]:
        return self.sums.used_features

    def with_edges(self, edges: Edges) -> Self:
        return replace(self, sums=self.sums.with_edges(edges))

    def margins(self, inputs: Inputs) -> tuple[Floats, Ints]:
        sums, counts = self.sums.margins(inputs)
        by_member = zip(self.members, np.split(sums, len(self.members)), strict=True)
        with np.errstate(all="ignore"):
            mean = total(member(own) for member, own in by_member) / len(self.members)
        return self.link.margins(mean) * self.sign, counts

    def histograms(self, counts: Ints) -> dict[int, Ints]:
        return self.sums.histograms(counts)

    def explainer(self) -> Self:
        return self

    @property
    def sums_to(self) -> Explained:
        return "mean_margin" if self.members[0].has_margins else "probability"

    @property
    def _weights(self) -> Floats:
        return np.array([m.scale * self.sign / len(self.members) for m in self.members])

    @property
    def bases(self) -> Floats:
        mean: Floats = self._weights @ self.sums.bases.reshape(len(self.members), -1)
        return 1 + mean if self.sums_to == "probability" and self.sign < 0 else mean

    def contributions(self, inputs: Inputs, output: int) -> NDArray[np.float32]:
        n_outputs = len(self.bases)
        each = (
            weight * self.sums.contributions(inputs, member * n_outputs + output)
            for member, weight in enumerate(self._weights)
        )
        return total(each).astype(np.float32)

    def splits_and_gains(self) -> tuple[Ints, Floats] | None:
        if not (found := self.sums.splits_and_gains()):
            return None
        (splits, gains), by_member = found, (len(self.members), len(self.bases), -1)
        return splits.reshape(by_member).sum(axis=0), gains.reshape(by_member).sum(axis=0)
