"""What each kind of model is converted to."""

from dataclasses import dataclass, field

from truerate.arrays import Floats
from truerate.calibration.calibrators import Calibrator, Uncalibrated
from truerate.columns.features import Feature
from truerate.model.interface import ModelInfo
from truerate.settings import Level

ProbeColumns = dict[str, tuple[Level | None, ...]]


@dataclass(frozen=True)
class Converted:
    """Arrays are outputs by probe rows. Of two classes, they are about the model's second."""

    info: ModelInfo
    content: bytes
    features: tuple[Feature, ...]
    probes: ProbeColumns
    margins: Floats
    probability: Floats  # from the original, with any calibrator that is part of it
    calibrator: Calibrator = field(default_factory=Uncalibrated)  # that, unless `content` has it
