"""What monitoring needs to know of a night. It goes in the output, so bundles can be retired."""

from dataclasses import asdict, dataclass
from datetime import date
from functools import cache

from pydantic import TypeAdapter

from truerate.bundle.manifest import Span
from truerate.bundle.timing import Timing
from truerate.calibration.calibrators import Calibrator, Numbers
from truerate.calibration.links import Link
from truerate.columns.classes import Classes


@dataclass(frozen=True)
class Drift:
    """A row of `feature_drift`."""

    feature: str
    null_share: float
    unseen_share: float
    psi: float | None


@dataclass(frozen=True)
class Profile:
    """What later nights compare themselves with."""

    fingerprint: str  # of the ids and the features' values
    assigner: str  # a digest of the model, its calibrator before any `recalibrate`, and its rule
    assigned: tuple[int, ...]  # the rows of each class, and then the uncertain ones
    sizes: dict[str, float]  # by feature: the median absolute value, among those that are not 0
    effects: dict[str, dict[str, float]]  # by feature and class


@dataclass(frozen=True)
class Details:
    model_version: str
    model_id: str
    classes: Classes
    link: Link
    ids: tuple[str, ...]
    segments: tuple[str, ...]
    n_rows: int
    fitted_on: tuple[Span, ...]
    reference_days: dict[date, tuple[Numbers, ...]]
    frozen: Calibrator | None
    drift: tuple[Drift, ...]
    monitored: str | None = None  # the column that says which rows are compared with outcomes
    is_dated: bool = False  # the features depend on the date
    signals: tuple[str, ...] = ()  # the night's warnings about its rows
    profile: Profile | None = None
    timing: Timing | None = None

    def drift_rows(self, run_id: str) -> list[dict[str, object]]:
        stamp = {"model_version": self.model_version, "run_id": run_id}
        return [asdict(row) | stamp for row in self.drift]

    def to_json(self) -> str:
        return _adapter().dump_json(self).decode()

    @staticmethod
    def from_json(text: str) -> Details:
        return _adapter().validate_json(text)


@cache
def _adapter() -> TypeAdapter[Details]:
    return TypeAdapter(Details)
